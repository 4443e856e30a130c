//! What a server's message leaves on the caller who reads it.

use picket_mcp::json::{Kind, Value};
use picket_mcp::revision::meta;
use picket_proto::labels::{Data, Labels, Reach, Text};
use picket_proto::policy::Defence;

use super::copied_links::{self, LinkHash};
use super::state::Mark;
use crate::defences::Context;
use crate::message::Inbound;

/// The members of a message that say nothing to a model.
const ENVELOPE: [&str; 5] = ["_meta", "resultType", "ttlMs", "cacheScope", "isError"];
const LISTS: [&str; 4] = ["content", "contents", "messages", "resources"];

#[derive(Debug, Default)]
pub struct Reading {
    pub(super) marks: [Option<Mark>; 3],
    pub(super) links: Vec<LinkHash>,
}

impl Reading {
    pub(crate) fn of(context: &Context<'_>, message: &Inbound<'_>) -> Self {
        if says_nothing(message.body) {
            return Self::default();
        }
        let labels = message.labels();
        // A result can tighten its labels, and never loosen them.
        let claims = |label: &str, value: &str| {
            message
                .body
                .at(&["_meta", meta::LABELS, label])
                .is_some_and(|claim| claim.is(value))
        };
        let is_private = labels.data == Data::Private || claims("data", "private");
        let is_untrusted = labels.text == Text::Untrusted || claims("text", "untrusted");
        let is_open = labels.reach == Reach::Open || claims("reach", "open");
        Self {
            marks: marks(is_private, is_untrusted, is_open),
            links: if context.settings.runs(Defence::Flow) {
                copied_links::hashes_in(context.keys, message.body.raw())
            } else {
                Vec::new()
            },
        }
    }

    /// What a result leaves if nothing is known of it but its labels.
    pub fn of_labels(labels: &Labels) -> Self {
        Self {
            marks: marks(
                labels.data == Data::Private,
                labels.text == Text::Untrusted,
                labels.reach == Reach::Open,
            ),
            links: Vec::new(),
        }
    }

    /// Whether an outsider could have written it.
    pub fn exposes(&self) -> bool {
        self.marks.contains(&Some(Mark::Exposed))
    }

    pub fn is_empty(&self) -> bool {
        self.marks.iter().all(Option::is_none) && self.links.is_empty()
    }
}

fn marks(is_private: bool, is_untrusted: bool, is_open: bool) -> [Option<Mark>; 3] {
    [
        is_private.then_some(Mark::Holds),
        is_untrusted.then_some(Mark::Exposed),
        (is_untrusted && is_open).then_some(Mark::ExposedByOpenTool),
    ]
}

/// Whether it is like an empty list of resources, or a request for roots. A `_meta` alone can hold text.
fn says_nothing(body: Value<'_>) -> bool {
    let is_empty = |(key, member): (Value<'_>, Value<'_>)| {
        let is_empty_list =
            LISTS.iter().any(|name| key.is(name)) && member.kind() == Kind::Array && member.items().next().is_none();
        let is_plain_envelope = ENVELOPE.iter().any(|name| key.is(name)) && holds_no_text(key, member);
        is_empty_list || is_plain_envelope
    };
    body.is_object() && body.members().all(is_empty)
}

fn holds_no_text(key: Value<'_>, member: Value<'_>) -> bool {
    if key.is("_meta") {
        return member
            .members()
            .all(|(name, _)| meta::PER_HOP.iter().any(|hop| name.is(hop)));
    }
    member.raw().len() <= r#""complete""#.len()
}
