//! What a change would have done to the calls on record.

use picket_domain::model::{Replay, ReplayedChange};
use picket_guard::decision::Prediction;

use super::prelude::*;

const MAX_CHANGES: usize = 50;
const MAX_CALLERS: usize = 5;

fn row(change: &ReplayedChange) -> [Markup; 5] {
    let fate = match change.decision {
        Prediction::Allowed => "allowed",
        Prediction::NeedsApproval => "asked",
        Prediction::Refused => "refused",
    };
    let mut callers = Vec::from_iter(&change.callers);
    callers.sort_by_key(|(_, calls)| std::cmp::Reverse(**calls));
    let named = callers
        .iter()
        .take(MAX_CALLERS)
        .map(|(caller, calls)| format!("{caller:.60} ({calls})"));
    [
        html! { (text(&change.server)) "/" (truncated(&change.tool)) small { "in " (text(&change.profile)) } },
        html! { (badge(fate)) " " span.muted { (change.defence.map(|defence| defence.as_str()).unwrap_or_default()) } },
        text(number(change.calls)),
        html! { (text_list(named)) @if callers.len() > MAX_CALLERS { ", and others" } },
        html! {
            (truncated(change.reason.as_deref().unwrap_or_default())) " "
            a href=(page_of("audit", &change.example)) { "See one" }
        },
    ]
}

pub fn card_of(replay: &Replay) -> Markup {
    let headings = ["Tool", "Would be", "Calls#", "Whose", "Why"];
    let rows = replay.changes.iter().take(MAX_CHANGES).map(row);
    let body = html! {
        p {
            "Of " (replay.judged()) " since " (time(replay.since)) ", "
            strong { (number(replay.refused)) " would now be refused" } ", "
            (number(replay.asked)) " asked about, and " (number(replay.allowed)) " newly allowed."
        }
        @for (why, calls) in &replay.unjudged {
            p.notice.warn { "Not judged: " (counted(*calls, "call")) ", since " (text(why)) "." }
        }
        @for caveat in &replay.caveats {
            p.notice.warn { (message(caveat)) }
        }
        @if !replay.changes.is_empty() {
            (table("Replayed calls", headings, rows, ""))
        }
        @if replay.changes.len() > MAX_CHANGES {
            p.muted { "These are the largest of " (replay.changes.len()) "." }
        }
    };
    card("What it would have done", body)
}
