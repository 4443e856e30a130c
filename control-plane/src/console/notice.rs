//! What a page says of the action that led to it. It is shown once, so a reload never repeats it.

use maud::{Markup, html};
use picket_domain::export::joined;
use picket_domain::model::{Applied, AppliedResource, Effect};
use serde::{Deserialize, Serialize};

use super::components::{message, text};

#[derive(Default, Serialize, Deserialize)]
pub struct Notice {
    /// What has taken effect.
    done: Vec<String>,
    /// What has not, and what to beware of.
    warnings: Vec<String>,
    /// A new token, or other text to be copied.
    copy: Option<String>,
}

/// Who a proposal waits for.
pub fn deciders(resource: &AppliedResource) -> String {
    match &resource.team {
        Some(team) => format!("a reviewer of team {team}"),
        None => "a reviewer".into(),
    }
}

impl Notice {
    pub fn new(sentence: impl ToString) -> Self {
        Self {
            done: vec![sentence.to_string()],
            ..Self::default()
        }
    }

    pub fn warning(self, warnings: impl IntoIterator<Item = String>) -> Self {
        Self {
            warnings: self.warnings.into_iter().chain(warnings).collect(),
            ..self
        }
    }

    pub fn with_copy(self, copy: &str) -> Self {
        Self {
            copy: Some(copy.into()),
            ..self
        }
    }

    pub fn is_empty(&self) -> bool {
        self.done.is_empty() && self.warnings.is_empty()
    }

    /// Adds a sentence for what became of each resource, and every warning.
    pub fn of_applied(mut self, applied: &Applied) -> Self {
        for resource in &applied.resources {
            self.add(resource);
        }
        self.warning(applied.warnings.iter().cloned())
    }

    fn add(&mut self, resource: &AppliedResource) {
        let what = format!("{} {}", resource.kind.noun(), resource.name);
        match (resource.effect, resource.review) {
            (Effect::Waiting, review) => {
                let review = review.unwrap_or_default();
                let meanwhile = if resource.tightened.is_empty() {
                    "None of it is in force yet.".into()
                } else {
                    format!("Only what it tightens is in force: {}.", joined(&resource.tightened))
                };
                let who = deciders(resource);
                self.warnings.push(format!(
                    "The change to {what} waits in review {review}, for {who}. {meanwhile}"
                ));
            }
            (Effect::Created, _) if resource.needs_approval => {
                self.done
                    .push(format!("Submitted. No agent can use {what} until it is approved."));
            }
            (Effect::Changed, _) if resource.needs_approval => {
                self.warnings
                    .push(format!("Changed {what}. No agent can use it until it is approved."));
            }
            (Effect::Created, _) => self.done.push(format!("Created {what}.")),
            (Effect::Changed, _) => self.done.push(format!("Changed {what}.")),
            (Effect::Deleted, _) => self.done.push(format!("Deleted {what}.")),
            (Effect::Unchanged, _) => self.done.push(format!("Nothing was changed in {what}.")),
            (Effect::Canary, _) => self.done.push(format!("The change to {what} is in a canary.")),
        }
    }

    pub fn show(&self) -> Markup {
        html! {
            div #done .stack.step role="status" {
                @for sentence in &self.done {
                    p.notice.good { (message(sentence)) }
                }
                @for sentence in &self.warnings {
                    p.notice.warn.sentence { (message(sentence)) }
                }
                @if let Some(copy) = &self.copy {
                    pre.copy { (text(copy)) }
                }
            }
        }
    }
}
