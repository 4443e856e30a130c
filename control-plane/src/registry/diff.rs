//! Shows a reviewer what changed.

use picket_mcp::json::{self, Json, Value};
use similar::{ChangeTag, TextDiff};

fn pretty(text: &str) -> String {
    Json::parse(text).map_or_else(|_| json::visible(text).into_owned(), |json| json::pretty(json.root())) + "\n"
}

/// All of both JSON texts, line by line, with `-` and `+` marking the change. Hidden characters are
/// spelled out.
pub fn lines(old: Option<&str>, new: &str) -> String {
    let (old, new) = (old.map(pretty).unwrap_or_default(), pretty(new));
    // A hostile server chooses `new`, and an exact diff is quadratic at worst.
    let diff = TextDiff::configure().timeout(std::time::Duration::from_millis(200)).diff_lines(&old, &new);
    let marked = diff.iter_all_changes().map(|change| match change.tag() {
        ChangeTag::Delete => format!("- {}", change.value()),
        ChangeTag::Insert => format!("+ {}", change.value()),
        ChangeTag::Equal => format!("  {}", change.value()),
    });
    marked.collect()
}

/// The paths of the members that differ, such as `inputSchema.properties.zone.description`.
pub fn fields(old: &str, new: &str) -> Vec<String> {
    let mut found = Vec::new();
    if let (Ok(old), Ok(new)) = (Json::parse(old), Json::parse(new)) {
        compare(Some(old.root()), Some(new.root()), "", &mut found);
    }
    found
}

const MAX_FIELDS: usize = 20;

fn compare(old: Option<Value<'_>>, new: Option<Value<'_>>, path: &str, found: &mut Vec<String>) {
    let (Some(old), Some(new)) = (old.filter(|old| old.is_object()), new.filter(|new| new.is_object())) else {
        if old.map(json::canonical) != new.map(json::canonical) && found.len() < MAX_FIELDS && !path.is_empty() {
            found.push(json::visible(path).into_owned());
        }
        return;
    };
    let mut members = std::collections::BTreeMap::<_, (Option<_>, Option<_>)>::new();
    old.members().for_each(|(key, value)| members.entry(key.as_str().unwrap_or_default()).or_default().0 = Some(value));
    new.members().for_each(|(key, value)| members.entry(key.as_str().unwrap_or_default()).or_default().1 = Some(value));
    for (key, (old, new)) in members {
        compare(old, new, &format!("{path}{}{key:.80}", if path.is_empty() { "" } else { "." }), found);
    }
}
