//! The result of putting a reading through the intake gate: its checks, its definitions, and the form that grants
//! exceptions and approves.

use picket_domain::model::{Examination, ServerDetail};
use picket_domain::registry::gate::{Novelty, Report, Seen, Status};
use picket_guard::screening::Verdict;
use picket_mcp::definition::DefinitionKind;
use picket_proto::token;

use super::prelude::*;
use crate::console::definition;
use crate::service::Rejections;

pub const ACTIONS: &[&str] = &["approve", "except"];

pub fn report(report: &Report) -> Markup {
    let rows = report.answers.iter().map(|answer| {
        let evidence = html! {
            @for line in &answer.evidence {
                p.muted[line.status == Status::Ok] { (message(&line.text)) }
                @if let Some(exhibit) = &line.exhibit {
                    pre { (text(exhibit)) }
                }
            }
            @if let Some(exception) = &answer.exception {
                p {
                    "Excepted until " (time(exception.until)) " by " (text(&exception.granted_by)) ": "
                    (text(&exception.reason))
                }
            }
        };
        [
            badge(answer.status),
            html! {
                (text(&answer.question))
                small { (answer.check) }
            },
            evidence,
        ]
    });
    html! {
        p.muted {
            "Examined by " (text(&report.examined_by)) " at " (time(report.examined_at)) ", under "
            (if report.strict { "strict" } else { "advisory" }) " settings."
        }
        div.wide { (table("Checks", ["Status", "Question", "Evidence"], rows, "")) }
    }
}

/// A digest of all that an approval would replace or overturn. The form carries it, so that a stale page approves
/// nothing.
pub fn state_digest(detail: &ServerDetail, rejected: &Rejections) -> String {
    let pins: Vec<_> = detail.pins.iter().map(|pin| (&pin.fingerprint, pin.access)).collect();
    token::digest(picket_proto::to_json(&(
        &detail.spec_digest,
        pins,
        detail.server.approved_at,
        rejected,
    )))
}

fn definition_details(request: &PageRequest, seen: &Seen) -> Markup {
    let submitted = request.submitted(ACTIONS);
    let field = format!("access-{}", seen.fingerprint);
    let fingerprint = seen.fingerprint.as_str();
    let access = value_of(submitted, &field).unwrap_or(seen.access.as_str());
    let rejection = seen.rejection.as_ref();
    let is_expanded = seen.state != Novelty::Pinned && (seen.kind != DefinitionKind::Version || rejection.is_some());
    let previous = seen.previous.as_deref().filter(|_| seen.state == Novelty::Changed);
    let override_label = "Overrule the screen, and let the model see it; this needs a reason";
    let overturn_label = "Overturn the rejection, which needs a reason; otherwise it stays held";
    html! {
        details open[is_expanded] {
            summary {
                strong { (text(&seen.name)) }
                " "
                @if seen.name != seen.kind.as_str() {
                    span.muted { (seen.kind) }
                    " "
                }
                (badge(seen.state))
            }
            div.stack.step {
                @if let Some(rejection) = rejection {
                    p.notice.bad {
                        "Rejected by " (text(&rejection.by)) " at " (time(Some(rejection.at))) ": "
                        (text_or_dash(rejection.reason.as_ref()))
                    }
                }
                (definition::labels(seen.labels.as_ref()))
                (definition::show(previous, &seen.definition, &seen.findings))
                @for gap in &seen.schema_gaps {
                    p.muted { (text(gap)) }
                }
                @for mend in &seen.mends {
                    p.muted { "Mended for clients: " (text(mend)) }
                }
                @if request.actor.can_somewhere(Permission::Review) {
                    div.row {
                        @if seen.kind == DefinitionKind::Tool {
                            label.tick {
                                "Pin it as" (select(&field, Some(access), [("read", "a read"), ("write", "a write")]))
                            }
                        }
                        @if seen.verdict == Verdict::Refuse {
                            (checkbox(submitted, "override", fingerprint, override_label))
                        }
                        @if rejection.is_some() {
                            (checkbox(submitted, "overturn", fingerprint, overturn_label))
                        }
                    }
                }
            }
        }
    }
}

pub fn show(request: &PageRequest, detail: &ServerDetail, examination: &Examination, rejected: &Rejections) -> Markup {
    let submitted = request.submitted(ACTIONS);
    let open = examination.report.with(Status::Open).collect::<Vec<_>>();
    let exception_fields = html! {
        fieldset {
            legend { "Open checks" }
            div.fields {
                @for answer in &open {
                    (checkbox(submitted, "check", answer.check.as_str(), &answer.question))
                }
            }
        }
        div.line {
            (optional_input(submitted, "until", "Until", "2027-03-01"))
            (optional_input(submitted, "excuse", "Why they are excused", ""))
            button name="action" value="except" { "Grant the exception" }
        }
    };
    let decision = html! {
        @for obstacle in &examination.obstacles {
            p.notice.warn { (message(obstacle)) }
        }
        @if request.actor.can_somewhere(Permission::Review) {
            div.line {
                (optional_input(submitted, "reason", "Reason", ""))
                button.primary name="action" value="approve" {
                    "Approve and pin these " (examination.report.pins.len())
                    @if examination.report.pins.len() < examination.definitions.len() { ", and any overturned" }
                }
            }
        } @else {
            (role_needed(Permission::Review, "approve it"))
        }
    };
    let form = html! {
        input type="hidden" name="seen" value=(state_digest(detail, rejected));
        (disable_enter_key())
        (card("The checks", report(&examination.report)))
        @if !open.is_empty() && request.actor.can_somewhere(Permission::Review) {
            (card("Grant an exception", exception_fields))
        }
        (card("What it offers", html! {
            div.items {
                @for seen in &examination.definitions {
                    (definition_details(request, seen))
                }
            }
        }))
        (card("Decision", decision))
    };
    post_form(request, "stack", form)
}
