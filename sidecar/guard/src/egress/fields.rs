//! Picks out only the values of listed fields: an owner's name may leave, their phone may not.

use std::collections::BTreeSet;

use picket_mcp::json::{Kind, Value};

use super::values::{Collector, Print};
use crate::Keys;
use crate::redaction::nested_json;

/// The words of `work_phone`, `Work Phone` or `workPhone`.
pub fn name_words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_alphanumeric()).flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let hump = rest.as_bytes().windows(2).position(|pair| matches!(pair, [b'a'..=b'z', b'A'..=b'Z']));
            let word;
            (word, rest) = rest.split_at(hump.map_or(rest.len(), |at| at + 1));
            Some(word).filter(|word| !word.is_empty())
        })
    })
}

pub fn values_in(keys: &Keys, body: Value<'_>, fields: &BTreeSet<String>) -> Vec<Print> {
    let fields = fields.iter().map(|field| name_words(field).collect()).filter(|words: &Vec<_>| !words.is_empty());
    let mut finder = Finder { fields: fields.collect(), collector: Collector::new(keys) };
    finder.value(body, 0);
    finder.collector.prints
}

struct Finder<'a> {
    fields: Vec<Vec<&'a str>>,
    collector: Collector<'a>,
}

impl Finder<'_> {
    /// What follows the first listed field that the text names, in the singular or the plural.
    fn after_field<'t>(&self, text: &'t str) -> Option<&'t str> {
        let words: Vec<_> = name_words(text).collect();
        let same = |(word, wanted): (&&str, &&str)| {
            word.trim_end_matches(['s', 'S']).eq_ignore_ascii_case(wanted.trim_end_matches(['s', 'S']))
        };
        let found = self
            .fields
            .iter()
            .filter_map(|field| words.windows(field.len()).find(|run| run.iter().zip(field).all(same))?.last());
        text.get(found.map(|last| last.as_ptr().addr() - text.as_ptr().addr() + last.len()).min()?..)
    }

    fn value(&mut self, value: Value<'_>, nesting: usize) {
        let is_listed =
            |finder: &Self, name: Value<'_>| name.as_str().is_some_and(|name| finder.after_field(&name).is_some());
        match value.kind() {
            Kind::Array => value.items().for_each(|item| self.value(item, nesting)),
            Kind::Object => {
                // As in `{"type": "phone", "value": "…"}`.
                let is_labelled = ["name", "key", "type", "label", "field"]
                    .iter()
                    .filter_map(|key| value.get(key))
                    .any(|it| is_listed(self, it));
                for (key, member) in value.members() {
                    if is_listed(self, key) || is_labelled && key.is("value") {
                        let leaves = member.values().filter_map(super::text_of);
                        leaves.for_each(|text| self.collector.wanted(&text));
                    } else {
                        self.value(member, nesting);
                    }
                }
            }
            Kind::String => {
                let text = value.as_str().unwrap_or_default();
                match nested_json(&text, nesting) {
                    Some(json) => self.value(json.root(), nesting + 1),
                    None => self.text(&text),
                }
            }
            _ => {}
        }
    }

    /// Reads `phone: …`, `phone=…`, "her phone is …", and the columns of a table.
    fn text(&mut self, text: &str) {
        let mut columns: Vec<bool> = Vec::new();
        for line in text.lines() {
            let cells = cells(line);
            if cells.len() > 1 && cells.len() == columns.len() {
                cells
                    .iter()
                    .zip(&columns)
                    .filter(|(_, is_listed)| **is_listed)
                    .for_each(|(cell, _)| self.collector.wanted(cell));
            }
            let rests: Vec<_> = cells.iter().map(|cell| self.after_field(cell)).collect();
            let mut is_header = rests.iter().any(Option::is_some);
            for (rest, next) in rests.iter().zip(cells.iter().skip(1).map(Some).chain([None])) {
                let Some(rest) = rest else { continue };
                let value = rest
                    .split_once([':', '=', '>'])
                    .map(|(_, value)| value)
                    .or(rest.split_once(" is ").map(|(_, value)| value));
                is_header &= value.is_none();
                match value {
                    Some(value) => self.collector.wanted(value.split('<').next().unwrap_or_default()),
                    // The value may be in the words that follow, or in the next cell of a row.
                    None => next
                        .into_iter()
                        .chain([rest])
                        .filter(|it| it.contains(|c: char| c.is_numeric() || c == '@'))
                        .for_each(|it| self.collector.wanted(it)),
                }
            }
            if is_header && cells.len() != columns.len() {
                columns = rests.iter().map(Option::is_some).collect();
            } else if cells.len() < 2 && !line.contains("--") {
                columns.clear();
            }
        }
    }
}

/// Splits a line at the marks that part columns or pairs, outside double quotes.
fn cells(line: &str) -> Vec<&str> {
    let (marks, mut is_quoted): (&[char], _) =
        (if line.contains(['|', '\t']) { &['|', '\t'] } else { &[',', ';'] }, false);
    let parts = line.split(|c| {
        is_quoted ^= c == '"';
        !is_quoted && marks.contains(&c)
    });
    parts.collect()
}
