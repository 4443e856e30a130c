//! A switch for each defence, and what everyday calls do with those switches.

use picket_proto::policy::Defence;

use tokio::sync::OnceCell;

use super::{Step, Tour};
use crate::console::pages::audit::decision;
use crate::console::pages::prelude::*;

pub fn description(defence: Defence) -> &'static str {
    match defence {
        Defence::Allowlist => "Only approved servers and tools",
        Defence::Namespacing => "No server takes another's tool name",
        Defence::Screening => "Planted orders are kept from the model",
        Defence::Pinning => "A changed definition is held",
        Defence::Audience => "Another service's token is refused",
        Defence::Scopes => "A token allows only its own tools",
        Defence::Rules => "Who may call what, with which arguments",
        Defence::Schemas => "Arguments must fit the pinned schema",
        Defence::Quotas => "Each caller has a limit",
        Defence::Redaction => "Secrets are taken out of results",
        Defence::Flow => "Asks before what was read goes where nobody has allowed",
        Defence::Egress => "Trusted data stays from third parties",
        Defence::Approvals => "A person agrees to each write",
        Defence::Fencing => "Untrusted results are marked as data",
        Defence::Audit => "Every decision is recorded",
        Defence::Authentication
        | Defence::Lease
        | Defence::Disconnect
        | Defence::Deprecation
        | Defence::Protocol
        | Defence::Upstream => "Always on",
    }
}

/// The run with every defence on. It is always the same, so it is made once.
static BASELINE: OnceCell<Tour> = OnceCell::const_new();

fn story(step: &Step) -> Markup {
    html! {
        p {
            strong { (step.story) }
            " "
            span.mono.muted { (text(&step.tool)) " " (text(&step.arguments)) }
        }
    }
}

fn outcome(step: &Step) -> Markup {
    html! {
        p {
            (badge(if step.is_ok { "allowed" } else { "refused" })) " "
            span.muted {
                @if !step.asked.is_empty() {
                    "The person is asked, and says " (if step.person_agrees { "yes" } else { "no" }) ". "
                }
                @if !step.reached.is_empty() { "It reaches " (text_list(&step.reached)) "." }
            }
        }
        pre { (text(&step.reply)) }
    }
}

fn step_details(step: &Step) -> Markup {
    html! { div.stack.step { (story(step)) (outcome(step)) } }
}

/// Each step that went another way with these defences off, beside the run with all of them on.
fn comparison(off: &[&str], tour: &Tour, baseline: &Tour) -> Markup {
    let pairs = tour.steps.iter().zip(&baseline.steps);
    let body = html! {
        div #changed .items {
            @for (step, guarded) in pairs.filter(|(step, guarded)| step.differs_from(guarded)) {
                div.stack.step {
                    (story(step))
                    div.columns {
                        div.stack.step { h3 { "With every defence on" } (outcome(guarded)) }
                        div.stack.step { h3 { "With " (text_list(off)) " off" } (outcome(step)) }
                    }
                }
            }
        }
    };
    card("What that changed", body)
}

fn show(tour: &Tour) -> Markup {
    let tools = tour
        .tools
        .iter()
        .map(|[name, description]| [html! { span.mono { (text(name)) } }, text(description)]);
    let records = tour.records.iter().map(|record| {
        [
            text(&record.caller),
            text_or_dash(record.server.as_ref()),
            text_or_dash(record.tool.as_ref()),
            decision(record),
            text_or_dash(record.reason.as_ref()),
        ]
    });
    html! {
        (card("The tools that the model sees", table("Tools", ["Name", "Description"], tools, "None.")))
        (card("Everyday calls", html! {
            div.items {
                @for step in &tour.steps {
                    (step_details(step))
                }
            }
        }))
        div.columns {
            @for [heading, log] in &tour.received {
                (card(heading, html! {
                    @if log.is_empty() {
                        (empty_state("Nothing."))
                    } @else {
                        pre { (text(log)) }
                    }
                }))
            }
        }
        (card(
            "Their audit records",
            table("Records", ["Caller", "Server", "Tool", "Decision", "Reason"], records, "None, since audit is off."),
        ))
    }
}

fn page(request: &PageRequest, result: Markup) -> Result<Reply> {
    let is_on = |defence: Defence| {
        request
            .submitted(&["run"])
            .is_none_or(|form| form.has_value("on", defence.as_str()))
    };
    let switches = html! {
        div.fields {
            @for defence in Defence::SWITCHED {
                label.tick {
                    input type="checkbox" role="switch" name="on" value=(defence) checked[is_on(defence)];
                    span {
                        strong { (defence) }
                        small { (description(defence)) }
                    }
                }
            }
        }
        @if request.actor.can(Permission::RunLab) {
            div.row {
                button.primary name="action" value="run" data-busy="Running…" { "Run the calls" }
                span.muted { "It takes up to half a minute." }
            }
        } @else {
            (role_needed(Permission::RunLab, "run the lab"))
        }
    };
    let switches = post_form(request, "stack", switches);
    let body = html! {
        (card("Defences", switches))
        (result)
    };
    super::page(
        request,
        "Naive and poisoned example servers, in a Picket of their own. Your registry is not touched.",
        body,
    )
}

pub async fn view(request: Arc<PageRequest>) -> Result<Reply> {
    page(&request, Markup::default())
}

pub async fn handle_form(request: Arc<PageRequest>) -> Result<Reply> {
    request.actor.authorize::<can::RunLab>()?;
    let names = Defence::SWITCHED.map(Defence::as_str).into_iter();
    let (on, off): (Vec<_>, Vec<_>) = names.partition(|name| request.form.has_value("on", name));
    let baseline = BASELINE.get_or_try_init(|| super::run(&request, &["tour"])).await?;
    if off.is_empty() {
        return page(&request, show(baseline));
    }
    let defences = if on.is_empty() { "none".into() } else { on.join(",") };
    let tour = super::run(&request, &["tour", "--defences", &defences]).await?;
    page(&request, html! { (comparison(&off, &tour, baseline)) (show(&tour)) })
}
