//! The fields of a review in which a tool's labels are corrected.

use std::collections::BTreeSet;

use picket_domain::model::ReviewDetail;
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
pub fn fields(request: &PageRequest, id: &str, labels: &Labels) -> Markup {
    let present = json!(labels);
    let list = |key: &str| {
        let names = present.get(key).and_then(Value::as_array).into_iter().flatten();
        names.filter_map(Value::as_str).collect::<Vec<_>>().join(", ")
    };
    html! {
        details open[request.form.get("labels") == Some(id)] {
            summary.link { "Correct its labels" }
            div.stack {
                div.fields {
                    @for (key, question, answers) in CHOICES {
                        @let chosen = present.get(key).and_then(Value::as_str);
                        label { (question) (select(&format!("{key}-{id}"), chosen, answers.iter().copied())) }
                    }
                    @for (key, question) in LISTS {
                        label { (question) input name={ (key) "-" (id) } autocomplete="off" value=(list(key)); }
                    }
                }
                div { button name="labels" value=(id) formnovalidate { "Save the labels" } }
            }
        }
    }
}

/// Only the labels that differ from `present`, so that the others go on following the definition.
fn overrides(form: &Fields, id: i64, present: &Labels) -> Result<LabelOverrides> {
    let present = json!(present);
    let chosen = CHOICES.map(|(key, ..)| (key, json!(form.get(&format!("{key}-{id}")))));
    let listed = LISTS.map(|(key, _)| (key, json!(BTreeSet::from_iter(form.words(&format!("{key}-{id}"))))));
    let changed = chosen
        .into_iter()
        .chain(listed)
        .filter(|(key, value)| present.get(key) != Some(value));
    let changed: Map<_, _> = changed.map(|(key, value)| (key.into(), value)).collect();
    serde_json::from_value(changed.into()).map_err(|error| Error::Invalid(format!("labels: {error}")))
}

pub async fn save(request: &PageRequest, detail: &ReviewDetail) -> Result<Reply> {
    let actor = request.authorize_action::<can::InTeam<can::Prepare>>()?;
    let review = &detail.review;
    let (Some(server), Some(change)) = (&review.server, detail.labels.first()) else {
        return Err(Error::Invalid("only a tool has labels".into()));
    };
    let labels = overrides(&request.form, review.id, &change.new)?;
    if labels == LabelOverrides::default() {
        return Ok(Reply::with_notice(request, "The labels are as they were."));
    }
    let applied = request
        .service()
        .set_labels(server, &change.tool, labels, &actor)
        .await?;
    Ok(Reply::applied(request.here(), &applied))
}
