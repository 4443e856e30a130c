//! The fields of a review in which a tool's labels are corrected.

use std::collections::BTreeSet;

use picket_domain::model::{Applied, Review};
use picket_proto::labels::{LabelOverrides, Labels};
use serde_json::{Map, Value, json};

use super::prelude::*;

const CHOICES: [Choice; 4] = [
    (
        "effect",
        "What it does",
        &[
            ("read", "Only reads"),
            ("add", "Adds"),
            ("change", "Changes or removes"),
        ],
    ),
    (
        "reach",
        "Where data can go",
        &[("closed", "Stays in the server"), ("open", "On to others")],
    ),
    (
        "data",
        "What it returns",
        &[("public", "Public"), ("private", "Private")],
    ),
    (
        "text",
        "Who writes that",
        &[("trusted", "Only insiders"), ("untrusted", "Outsiders too")],
    ),
];
const LISTS: [(&str, &str); 2] = [
    ("destinations", "Arguments that say where it goes"),
    ("bounded", "Arguments too narrow to carry data"),
];

/// They lie inside the review's own form, so their names end with its id.
pub fn fields(submitted: Option<&Fields>, id: &str, labels: &Labels) -> Markup {
    let present = json!(labels);
    let entered = |key: &str| value_of(submitted, &format!("{key}-{id}"));
    let list = |key: &str| {
        let names = present.get(key).and_then(Value::as_array).into_iter().flatten();
        names.filter_map(Value::as_str).collect::<Vec<_>>().join(", ")
    };
    html! {
        input type="hidden" name={ "labels-" (id) } value=(present);
        details {
            summary.link { "Correct its labels" }
            div.stack {
                div.fields {
                    @for (key, question, answers) in CHOICES {
                        @let chosen = entered(key).or(present.get(key).and_then(Value::as_str));
                        label { (question) (select(&format!("{key}-{id}"), chosen, answers.iter().copied())) }
                    }
                    @for (key, question) in LISTS {
                        label { (question) input name={ (key) "-" (id) } autocomplete="off" value=(entered(key).map_or_else(|| list(key), Into::into)); }
                    }
                }
                p.muted { "They are saved when you approve." }
            }
        }
    }
}

/// Only the labels that differ from those shown, so that the others go on following the definition.
fn overrides(form: &Fields, id: i64) -> Result<LabelOverrides> {
    let Some(shown) = form.parsed::<Value>(&format!("labels-{id}"))? else {
        return Ok(LabelOverrides::default());
    };
    let chosen = CHOICES.map(|(key, ..)| (key, json!(form.get(&format!("{key}-{id}")))));
    let listed = LISTS.map(|(key, _)| (key, json!(BTreeSet::from_iter(form.words(&format!("{key}-{id}"))))));
    let changed = chosen
        .into_iter()
        .chain(listed)
        .filter(|(key, value)| shown.get(key) != Some(value));
    let changed: Map<_, _> = changed.map(|(key, value)| (key.into(), value)).collect();
    serde_json::from_value(changed.into()).map_err(|error| Error::Invalid(format!("labels: {error}")))
}

/// Saves the labels that the form has corrected, if it has any.
pub async fn save(request: &PageRequest, review: &Review) -> Result<Applied> {
    let labels = overrides(&request.form, review.id)?;
    match &review.server {
        Some(server) if labels != LabelOverrides::default() => {
            request
                .service()
                .set_labels(server, &review.name, labels, &request.authorize_action()?)
                .await
        }
        _ => Ok(Applied::default()),
    }
}
