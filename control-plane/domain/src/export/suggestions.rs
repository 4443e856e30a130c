//! Suggestions in words, and as a diff against the exported resources.

use picket_proto::flow::Names;
use picket_proto::labels::EVERY_TOOL;
use serde_json::{Value, json};
use similar::TextDiff;

use super::yaml;
use crate::model::{Exported, SuggestedChange, Suggestion};
use crate::registry::Kind;

/// The trail cannot show that a label is true, so each says what a reviewer must check.
pub fn describe(change: &SuggestedChange) -> String {
    match change {
        SuggestedChange::ReceiverGrant { from, server } => format!("let {server} receive the data of {from}"),
        SuggestedChange::DestinationGrant { from, destination } if from.is_empty() => {
            format!("let a caller that holds no private data send to {destination}")
        }
        SuggestedChange::DestinationGrant { from, destination } => {
            format!("let the data of {} go to {destination}", Names(from))
        }
        SuggestedChange::Destination { destination } => format!("let any data go to {destination}"),
        SuggestedChange::ClosedLabel { server, tool } => {
            format!("label {tool} of {server} closed, only if it passes nothing on; it then needs no grant")
        }
        SuggestedChange::PublicLabel { server } => {
            format!("label {server} public, only if anyone may see what it returns; its data then needs no grant")
        }
    }
}

/// The member at the end of these keys, which is made if it is missing.
fn member<'a>(mut value: &'a mut Value, keys: &[&str]) -> Option<&'a mut Value> {
    for key in keys {
        if value.is_null() {
            *value = json!({});
        }
        value = value.as_object_mut()?.entry(*key).or_insert(Value::Null);
    }
    Some(value)
}

fn append(spec: &mut Value, key: &str, item: Value) {
    match member(spec, &[key]) {
        Some(Value::Array(items)) => items.push(item),
        Some(missing) => *missing = json!([item]),
        None => {}
    }
}

fn set_label(spec: &mut Value, tool: &str, label: &str, value: &str) {
    if let Some(old) = member(spec, &["labels", tool, label]) {
        *old = value.into();
    }
}

/// Makes the change in the spec of its resource.
pub fn apply(spec: &mut Value, change: &SuggestedChange) {
    match change {
        SuggestedChange::ReceiverGrant { from, server } => {
            append(spec, "grants", json!({"from": [from], "server": server}));
        }
        SuggestedChange::DestinationGrant { from, destination } => {
            append(spec, "grants", json!({"from": from, "destination": destination}));
        }
        SuggestedChange::Destination { destination } => append(spec, "destinations", json!(destination)),
        SuggestedChange::ClosedLabel { tool, .. } => set_label(spec, tool, "reach", "closed"),
        SuggestedChange::PublicLabel { .. } => set_label(spec, EVERY_TOOL, "data", "public"),
    }
}

pub fn resource_of<'a>(change: &'a SuggestedChange, profile: &'a str) -> (Kind, &'a str) {
    match change {
        SuggestedChange::ClosedLabel { server, .. } | SuggestedChange::PublicLabel { server } => {
            (Kind::Server, server.as_str())
        }
        _ => (Kind::Profile, profile),
    }
}

/// A unified diff against the files that `picket export --plain --out-dir` writes.
pub fn diff(profile: &str, suggestions: &[Suggestion], resources: &[Exported]) -> anyhow::Result<String> {
    let mut diff = String::new();
    for Exported { kind, name, spec, .. } in resources {
        let mut changed = spec.clone();
        for Suggestion { change, .. } in suggestions {
            if resource_of(change, profile) == (*kind, name.as_str()) {
                apply(&mut changed, change);
            }
        }
        if changed == *spec {
            continue;
        }
        let old = yaml(&[kind.document(name, spec)])?;
        let new = yaml(&[kind.document(name, &changed)])?;
        let file = format!("{}-{name}.yaml", kind.as_str().to_lowercase());
        diff += &TextDiff::from_lines(&old, &new)
            .unified_diff()
            .header(&file, &file)
            .to_string();
    }
    Ok(diff)
}
