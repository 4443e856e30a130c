//! A profile's flow: its paths, where its data may go, and the grants that would spare its callers questions.

use std::collections::BTreeMap;

use picket_domain::export::suggestions;
use picket_domain::model::{SuggestedChange, SuggestionQuery, Suggestions};
use picket_proto::flow::{Names, OperatorGrant};
use picket_proto::to_json;
use serde_json::{Value, json};

use super::{Editor, grants, paths};
use crate::console::pages::change;
use crate::console::pages::prelude::*;

const MAX_SUGGESTIONS: usize = 25;

fn describe(grant: &OperatorGrant) -> String {
    let to = grant
        .server
        .as_ref()
        .map(|server| server.as_str())
        .or(grant.destination.as_deref());
    let to = to.unwrap_or_default();
    if grant.from.is_empty() {
        return format!("A caller that holds no private data may send to {to}");
    }
    format!("The data of {} may go to {to}", Names(&grant.from))
}

fn destinations_form(editor: &Editor<'_>) -> Markup {
    let submitted = editor.submitted("destinations");
    let stored = Vec::from_iter(editor.spec.destinations.iter().cloned()).join("\n");
    let listed = submitted.map_or(&*stored, |form| form.get("destinations").unwrap_or_default());
    let fields = html! {
        (text_area("destinations", "Destinations for any data, one to a line", 4, listed))
        p.muted { (message("Such as `docs.example.com`, `*.example.com`, `*@example.com`, `#alerts` or `acme/*`.")) }
        @if !editor.spec.grants.is_empty() {
            fieldset.stack.step {
                legend { "Operators' grants. Tick those to revoke." }
                @for (index, grant) in editor.spec.grants.iter().enumerate() {
                    (checkbox(submitted, "revoke", &index.to_string(), text(describe(grant))))
                }
            }
        }
    };
    editor.form("destinations", "Preview the change", fields)
}

pub fn edit(form: &Fields, spec: &mut Value) -> Result<()> {
    change::set(
        spec,
        &["destinations"],
        json!(Vec::from_iter(form.words("destinations"))),
    );
    change::edit_list(spec, "grants", |grants| {
        let numbered = std::mem::take(grants).into_iter().enumerate();
        let kept = numbered.filter(|(index, _)| !form.has_value("revoke", &index.to_string()));
        grants.extend(kept.map(|(_, grant)| grant));
    });
    Ok(())
}

fn suggestions_form(editor: &Editor<'_>, found: &Suggestions) -> Markup {
    if found.suggestions.is_empty() {
        return empty_state(
            "None. They come from flow's questions of the last 7 days, and leave out whatever somebody has refused or left unanswered.",
        );
    }
    let fields = html! {
        p.muted { "Flow asked " (counted(found.questions as u64, "question")) " in the last 7 days. Tick only what you know to be safe." }
        @for suggestion in found.suggestions.iter().take(MAX_SUGGESTIONS) {
            (checkbox(editor.submitted("suggestions"), "take", &to_json(&suggestion.change), html! {
                span.sentence { (text(suggestions::describe(&suggestion.change))) }
                small {
                    (counted(suggestion.questions as u64, "question")) ", to " (counted(suggestion.callers as u64, "caller"))
                }
            }))
        }
    };
    editor.form("suggestions", "Preview those ticked", fields)
}

/// The documents of the profile and of its servers that the ticked suggestions change.
pub async fn with_suggestions(editor: &Editor<'_>) -> Result<Vec<Value>> {
    let request = editor.request;
    let taken: Result<Vec<SuggestedChange>, _> = request.form.all("take").map(serde_json::from_str).collect();
    let taken = taken.map_err(|error| Error::Invalid(format!("a suggestion cannot be read: {error}")))?;
    let mut by_resource = BTreeMap::<_, Vec<_>>::new();
    for suggested in &taken {
        by_resource
            .entry(suggestions::resource_of(suggested, &request.name))
            .or_default()
            .push(suggested);
    }
    let mut documents = Vec::new();
    for ((kind, name), changes) in by_resource {
        let draft = request.service().draft(kind, name, &request.actor).await?;
        let mut spec = draft.resource.spec();
        for suggested in changes {
            suggestions::apply(&mut spec, suggested);
        }
        documents.push(change::document(&draft, spec));
    }
    if documents.is_empty() {
        return Err(Error::Invalid("tick the suggestions to take".into()));
    }
    Ok(documents)
}

pub async fn tab(editor: &Editor<'_>) -> Result<Markup> {
    let request = editor.request;
    let service = request.service();
    let flows = service.flows(&request.name, &request.actor).await?;
    let suggested = service
        .suggestions(&request.name, SuggestionQuery { since: None }, &request.actor)
        .await?;
    Ok(html! {
        (card("How private data can get out", paths::draw(&flows)))
        div.columns {
            (card("Suggested grants", suggestions_form(editor, &suggested)))
            (card("Where data may go unasked", destinations_form(editor)))
        }
        (card("People's grants", grants::list(editor).await?))
    })
}
