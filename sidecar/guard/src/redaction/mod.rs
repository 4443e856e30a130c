//! Replaces secrets in a server's text before the model or the audit trail sees them.

mod assignments;
mod shapes;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use picket_mcp::json::{Edits, Json, Kind, Value, quote};
use regex::bytes::{Regex, RegexBuilder};

use crate::Keys;

/// How many times JSON inside a string is opened; deeper text is scanned as it stands.
const MAX_NESTING: usize = 3;

/// A secret's place in a text, and its kind.
type Found = (Range<usize>, &'static str);

#[expect(clippy::expect_used, reason = "every pattern is a constant that the tests compile")]
fn pattern(source: &str) -> Regex {
    RegexBuilder::new(source).unicode(false).build().expect("a valid pattern")
}

/// Matches wherever a secret could be, at any level of JSON escaping, so that most messages need
/// one pass and no decoding. An escape that could hide a letter is a match in itself.
static SUSPECT: LazyLock<Regex> = LazyLock::new(|| {
    let key = assignments::KEY_ENDINGS;
    pattern(&format!(r#"(?i:{key})[\\"'\st]*[=:]|{}|\\u00[02-7]|\\/"#, shapes::ANCHORS))
});

/// What every marker of this sidecar ends with.
pub fn marker(keys: &Keys) -> String {
    format!(":{}]", keys.tag())
}

/// Adds an edit for each string in `value` that holds a secret, and returns the kinds found.
pub fn scrub(keys: &Keys, value: Value<'_>, edits: &mut Edits) -> BTreeSet<&'static str> {
    let mut scrubber = Scrubber { keys, kinds: BTreeSet::new() };
    if SUSPECT.is_match(value.raw().as_bytes()) {
        scrubber.value(value, 0, edits);
    }
    scrubber.kinds
}

pub fn scrub_text<'a>(keys: &Keys, text: &'a str) -> Cow<'a, str> {
    Scrubber { keys, kinds: BTreeSet::new() }.text(text, 0).map_or(Cow::Borrowed(text), Cow::Owned)
}

struct Scrubber<'a> {
    keys: &'a Keys,
    kinds: BTreeSet<&'static str>,
}

impl Scrubber<'_> {
    fn mark(&mut self, kind: &'static str) -> String {
        self.kinds.insert(kind);
        format!("[REDACTED:{kind}{}", marker(self.keys))
    }

    fn value(&mut self, value: Value<'_>, nesting: usize, edits: &mut Edits) {
        match value.kind() {
            Kind::Array => value.items().for_each(|item| self.value(item, nesting, edits)),
            Kind::Object => {
                value.members().enumerate().for_each(|(index, pair)| self.member(index, pair, nesting, edits))
            }
            Kind::String => {
                if let Some(clean) = value.as_str().and_then(|text| self.text(&text, nesting)) {
                    edits.replace(value, quote(&clean));
                }
            }
            _ => {}
        }
    }

    fn member(&mut self, index: usize, (key, value): (Value<'_>, Value<'_>), nesting: usize, edits: &mut Edits) {
        let name = key.as_str().unwrap_or_default();
        if let Some(clean) = self.text(&name, MAX_NESTING) {
            // Two redacted keys must not become one.
            edits.replace(key, quote(&format!("{clean}#{index}")));
        }
        match assignments::secret_key(&name).filter(|key| value.as_str().is_some_and(|text| key.holds(&text))) {
            Some(key) => edits.replace(value, quote(&self.mark(key.kind))),
            None => self.value(value, nesting, edits),
        }
    }

    /// The text with its secrets replaced, if it has any.
    fn text(&mut self, text: &str, nesting: usize) -> Option<String> {
        if !SUSPECT.is_match(text.as_bytes()) {
            return None;
        }
        if nesting < MAX_NESTING
            && text.trim_start().starts_with(['{', '['])
            && let Ok(json) = Json::parse(text)
        {
            let (root, mut edits) = (json.root(), Edits::default());
            self.value(root, nesting + 1, &mut edits);
            let (before, after) = (text.get(..root.span().start)?, text.get(root.span().end..)?);
            return (!edits.is_empty()).then(|| [before, &edits.apply(root), after].concat());
        }
        let mut found = Vec::new();
        shapes::find(text, &mut found);
        assignments::find(text, &mut found);
        found.sort_by_key(|(span, _)| span.start);
        let (mut clean, mut at) = (String::new(), 0);
        for (span, kind) in &found {
            if let Some(between) = text.get(at..span.start) {
                clean.push_str(between);
                clean.push_str(&self.mark(kind));
            }
            at = at.max(span.end);
        }
        (!found.is_empty()).then(|| clean + text.get(at..).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests;
