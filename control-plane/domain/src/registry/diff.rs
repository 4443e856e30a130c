//! Shows a reviewer what changed.

use std::collections::BTreeMap;

use picket_mcp::json::{self, Json, Value};
use picket_proto::lock::Lock;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use similar::{ChangeTag, TextDiff};

const MAX_FIELDS: usize = 20;

/// JSON, indented. A package's lock, which no server's definition can pass for, has a line for each package.
pub fn pretty(text: &str) -> String {
    if let Ok(lock) = Lock::parse(text) {
        return lock.summary() + "\n";
    }
    Json::parse(text).map_or_else(|_| json::visible(text).into_owned(), |json| json::pretty(json.root())) + "\n"
}

/// All of both JSON texts, line by line, with `-` and `+` marking the change. Hidden characters are
/// spelled out.
pub fn lines(old: Option<&str>, new: &str) -> String {
    let old = old.map(pretty).unwrap_or_default();
    let new = pretty(new);
    // A hostile server chooses `new`, and an exact diff is quadratic at worst.
    let diff = TextDiff::configure()
        .timeout(std::time::Duration::from_millis(200))
        .diff_lines(&old, &new);
    let marked = diff.iter_all_changes().map(|change| match change.tag() {
        ChangeTag::Delete => format!("- {}", change.value()),
        ChangeTag::Insert => format!("+ {}", change.value()),
        ChangeTag::Equal => format!("  {}", change.value()),
    });
    marked.collect()
}

/// One member that differs. Its values are JSON text, and none where it is absent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Difference {
    /// Such as `inputSchema.properties.zone.description`; empty for the whole.
    pub field: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

/// The first members that differ.
pub fn differences(old: &str, new: &str) -> Vec<Difference> {
    let mut found = Vec::new();
    if let (Ok(old), Ok(new)) = (Json::parse(old), Json::parse(new)) {
        compare(Some(old.root()), Some(new.root()), "", &mut found);
    }
    found
}

/// One member's value before and after.
#[derive(Default)]
struct Sides<'a> {
    old: Option<Value<'a>>,
    new: Option<Value<'a>>,
}

fn compare(old: Option<Value<'_>>, new: Option<Value<'_>>, path: &str, found: &mut Vec<Difference>) {
    let (Some(old), Some(new)) = (old.filter(|old| old.is_object()), new.filter(|new| new.is_object())) else {
        let old = old.map(json::canonical);
        let new = new.map(json::canonical);
        if old != new && found.len() < MAX_FIELDS {
            found.push(Difference {
                field: json::visible(path).into_owned(),
                old,
                new,
            });
        }
        return;
    };
    let mut members = BTreeMap::<_, Sides<'_>>::new();
    for (key, value) in old.members() {
        members.entry(key.as_str().unwrap_or_default()).or_default().old = Some(value);
    }
    for (key, value) in new.members() {
        members.entry(key.as_str().unwrap_or_default()).or_default().new = Some(value);
    }
    let separator = if path.is_empty() { "" } else { "." };
    for (key, Sides { old, new }) in members {
        compare(old, new, &format!("{path}{separator}{key:.80}"), found);
    }
}
