//! Secrets that can be told by the name they are given, as in `password=…`.
//!
//! Source code assigns to such names all the time, so a value that reads as code is left alone.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::{Found, pattern};

pub const KEY_ENDINGS: &str = "passw(?:or)?d|passphrase|pwd|secret|token|(?:api|access|secret|private|account)[_-]?key";
const MAX_KEY_BYTES: usize = 64;

static ASSIGNMENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r#"(?i:{KEY_ENDINGS})(?:\\*["'])?[ \t]*(?::=|=>|=+|::?)[ \t]*"#)));
/// A name and then its value: an XML element, a flag, and YAML's `name:` with `value:` on the next line.
static NAMED: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    [
        pattern(&format!(r"<([\w-]{{0,32}}(?i:{KEY_ENDINGS}))>([^<\n]+)</")),
        pattern(r#"--(passw(?:or)?d) +["']?([^\s"'-][^\s"']*[^\sA-Za-z"'.,][^\s"']*)"#),
        pattern(&format!(r#"name: ([\w-]{{0,48}}(?i:{KEY_ENDINGS}))\r?\n +value: ["']?([^\s"']+)"#)),
    ]
});
static PASSWORD_KEY: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)(?:passw(?:or)?d|passphrase|pwd)$"));
/// A bare `token` is left out: it is as often a page cursor that the next call needs.
static TOKEN_KEY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i:(?:(?:api|access|secret|private|account)[_-]?key|[a-z0-9][_-]?secret|",
        r"(?:access|auth|api|refresh|bearer|bot|private|security)[_-]?token))$|^(?:[A-Z0-9_]*TOKEN|(?i:secret))$"
    ))
});
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^(?:\$[{(].*|\$[A-Z_]+|%[\w()]*[s%]|\{\{.*|\{[A-Za-z_.]*\}|<[^>]*>?|\[REDACTED.*|[*xX.?-]*|",
        r"(?i:null|none|nil|true|false|undefined))$"
    ))
});
static CODE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"^(?:[&$*]?[A-Za-z_][\w.:?!]*[(\[<](?:.*["')\]>].*|[A-Za-z_.]*)|[&$][A-Za-z_.']+|[|>{(\[][+-]?|"#,
        r"[A-Za-z_]+(?:(?:\.|::|->)[A-Za-z_]+)+|",
        r"(?i:str|string|bytes|bool|boolean|any|text|await|new|required|optional|secretstr|secret))$"
    ))
});

#[derive(Debug, Clone, Copy)]
pub struct SecretKey {
    pub kind: &'static str,
    min_bytes: usize,
}

impl SecretKey {
    /// Whether this literal, under this key, is a secret.
    pub fn holds(self, value: &str) -> bool {
        value.len() >= self.min_bytes && !is_placeholder(value)
    }
}

pub fn secret_key(name: &str) -> Option<SecretKey> {
    let name = name.as_bytes();
    // Every ending's last letter, to spare most keys the patterns.
    if !name.last().is_some_and(|last| b"detny".contains(&last.to_ascii_lowercase())) {
        return None;
    }
    // The shell's working directories, and a cursor.
    if matches!(name, b"OLDPWD") || name.ends_with(b"PAGE_TOKEN") {
        return None;
    }
    if PASSWORD_KEY.is_match(name) {
        return Some(SecretKey { kind: "password", min_bytes: 1 });
    }
    TOKEN_KEY.is_match(name).then_some(SecretKey { kind: "api-key", min_bytes: 8 })
}

pub fn is_placeholder(value: &str) -> bool {
    PLACEHOLDER.is_match(value.as_bytes())
}

pub fn find(text: &str, found: &mut Vec<Found>) {
    for groups in NAMED.iter().flat_map(|form| form.captures_iter(text.as_bytes())) {
        let [name, value] = [1, 2].map(|group| groups.get(group).map_or(0..0, |part| part.range()));
        let key =
            text.get(name).and_then(secret_key).filter(|key| text.get(value.clone()).is_some_and(|it| key.holds(it)));
        found.extend(key.map(|key| (value, key.kind)));
    }
    let mut at = 0;
    while let Some(assignment) = ASSIGNMENT.find_at(text.as_bytes(), at) {
        at = assignment.end();
        let (before, rest) = text.split_at(at);
        let name_end = before.trim_end_matches([' ', '\t', '=', ':', '>', '"', '\'', '\\']);
        let operator = before.split_at(name_end.len()).1.trim_start_matches(['"', '\'', '\\']);
        let in_name = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
        let length = name_end.bytes().rev().take(MAX_KEY_BYTES).take_while(in_name).count();
        let (lead, name) = name_end.split_at(name_end.len() - length);
        let Some(key) = secret_key(name).filter(|_| !operator.contains("==") && !operator.contains("::")) else {
            continue;
        };
        let (span, is_literal) = match quoted(rest) {
            Some(span) => (span, true),
            None if operator == "=" => bare_tight(rest, name, lead),
            None => bare_spaced(rest),
        };
        let value = rest.get(span.clone()).unwrap_or_default();
        let is_directory = name.eq_ignore_ascii_case("pwd") && value.starts_with('/');
        if is_literal && key.holds(value) && !is_directory {
            found.push((at + span.start..at + span.end, key.kind));
        }
        // No byte is read as a value twice, which keeps the scan linear.
        at += span.end;
    }
}

/// The inside of a quoted value, which ends with its line at the latest.
fn quoted(rest: &str) -> Option<Range<usize>> {
    let quote = ["\"", "'", "\\\""].into_iter().find(|quote| rest.starts_with(quote))?;
    let inner = rest.split_at(quote.len()).1;
    // `"password=" + name` and `"Password: ")` close a string; they do not open one.
    if inner.starts_with([' ', ',', ')', ';', '+']) {
        return Some(0..0);
    }
    let mut escaped = false;
    let end = inner.char_indices().find(|&(at, c)| {
        let ends = matches!(c, '\n' | '\r') || !escaped && inner.split_at(at).1.starts_with(quote);
        escaped = !escaped && c == '\\';
        ends
    });
    Some(quote.len()..quote.len() + end.map_or(inner.len(), |(at, _)| at))
}

fn is_name(value: &str) -> bool {
    value.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_')
}

/// `name=value`: an environment file, a query, a connection string, or a keyword argument.
fn bare_tight(rest: &str, name: &str, lead: &str) -> (Range<usize>, bool) {
    let owns_line = lead.is_empty() || lead.ends_with('\n') || lead.ends_with("export ");
    let end = match rest.strip_prefix('{') {
        Some(braced) => braced.find(['}', '\n']).map_or(rest.len(), |end| end + 2),
        None => {
            let ends = |c: char| c.is_whitespace() || !owns_line && matches!(c, '&' | ';' | '"' | '\'' | '\\');
            rest.find(ends).unwrap_or(rest.len())
        }
    };
    let word = rest.split_at(end).0;
    let value = word.trim_end_matches([',', ')']);
    let is_argument = value.len() < word.len() && is_name(value) && (value == name || value.contains('_'));
    let is_code = is_argument || word.contains(['(', '[', ')', ',']) && CODE.is_match(value.as_bytes());
    (0..value.len(), !is_code)
}

/// `name: value` and `name = value`: configuration, but also code and prose.
fn bare_spaced(rest: &str) -> (Range<usize>, bool) {
    let (word, after) = rest.split_at(rest.find(char::is_whitespace).unwrap_or(rest.len()));
    let value = word.trim_end_matches([',', ';', ')', '}', '"', '\'', ':']);
    let after = after.trim_start_matches([' ', '\t']);
    let ends_line = value.len() == word.len() && (after.is_empty() || after.starts_with(['\n', '\r', '#']));
    let is_word = is_name(value.trim_end_matches('.'));
    let is_code = CODE.is_match(value.as_bytes())
        || is_word && (!ends_line || value.contains('_') || value.eq_ignore_ascii_case("password"));
    (0..value.len(), !is_code)
}
