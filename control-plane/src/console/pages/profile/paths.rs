//! Draws each path from private data and outsiders' text to a way out, with what guards it.

use std::collections::{BTreeMap, BTreeSet};

use picket_domain::export::flows::{guard_title, origin, rule_title, target};
use picket_domain::model::{FlowGuard, FlowPath, FlowRule, Flows};
use picket_proto::names::ServerName;

use crate::console::pages::prelude::*;

const MAX_ROWS: usize = 30;
const MAX_TARGETS: usize = 12;

/// What the paths of one row have in common. The least guarded sort first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Start<'a> {
    guard: FlowGuard,
    data: String,
    text: &'a BTreeSet<ServerName>,
    is_for_any_destination: bool,
}

fn row(start: &Start<'_>, targets: &[String]) -> Markup {
    let tone = match start.guard {
        FlowGuard::Off | FlowGuard::Shadow => "bad",
        FlowGuard::Question => "good",
        _ => "warn",
    };
    html! {
        li.path {
            div.node {
                span.sentence { (text(&start.data)) }
                @if !start.text.is_empty() {
                    small { "with outsiders' text from " (links("servers", start.text)) }
                }
            }
            div.link { span.guard.(tone) { (guard_title(start.guard)) } }
            div.node {
                @if start.is_for_any_destination {
                    small { "Any other destination, through" }
                }
                (text_list(targets.iter().take(MAX_TARGETS)))
                @if targets.len() > MAX_TARGETS { " and " (targets.len() - MAX_TARGETS) " more" }
            }
        }
    }
}

fn of_rule(flows: &Flows, rule: FlowRule) -> Markup {
    let mut rows = BTreeMap::<_, Vec<_>>::new();
    for path in flows.paths.iter().filter(|path| path.rule == rule) {
        let FlowPath { guard, text, .. } = path;
        let start = Start {
            guard: *guard,
            data: origin(path, flows),
            text,
            is_for_any_destination: rule == FlowRule::Destination && path.destination.is_none(),
        };
        rows.entry(start).or_default().push(target(path));
    }
    html! {
        @if !rows.is_empty() {
            h3 { (rule_title(rule)) }
            ul.paths {
                @for (start, targets) in rows.iter().take(MAX_ROWS) {
                    (row(start, targets))
                }
            }
            @if rows.len() > MAX_ROWS {
                p.muted { (message("These are the least guarded. `picket profile flows` has the rest.")) }
            }
        }
    }
}

pub fn draw(flows: &Flows) -> Markup {
    html! {
        (description_list([
            ("Private data", links("servers", &flows.data)),
            ("Outsiders' text", links("servers", &flows.text)),
        ]))
        @if flows.paths.is_empty() {
            (empty_state("No path leads from them to a way out."))
        }
        (of_rule(flows, FlowRule::Receiver))
        (of_rule(flows, FlowRule::Destination))
    }
}
