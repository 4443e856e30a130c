//! What needs a person now, and how calls have gone.

use picket_proto::time::Time;

use super::prelude::*;
use crate::console::chart::{self, Count, Period};
use crate::service::{Need, NeedKind, Totals};

/// The period of the charts, for the query's `over`. Its last slice includes the present.
fn chart_period(over: Option<&str>) -> Period {
    let (slices, seconds) = match over {
        Some("1h") => (30, 120),
        Some("7d") => (28, 21_600),
        _ => (24, 3600),
    };
    let slice_millis = i64::from(seconds) * 1000;
    let current_slice = crate::clock::now().millis() / slice_millis;
    let first_slice = current_slice + 1 - i64::from(slices);
    Period {
        since: Time::from_millis(first_slice * slice_millis),
        slices,
        seconds,
    }
}

/// The words for one and for several, and the page that lists them.
fn wording(kind: NeedKind) -> [&'static str; 3] {
    match kind {
        NeedKind::Approval => ["call waits for approval", "calls wait for approval", "/approvals"],
        NeedKind::Disconnect => ["disconnect stands", "disconnects stand", "/incident"],
        NeedKind::Faulty => ["server is failing", "servers are failing", "/servers?only=faulty"],
        NeedKind::LostTool => [
            "tool is lost to agents, since its change was rejected",
            "tools are lost to agents, since their changes were rejected",
            "/servers?only=lost-tools",
        ],
        NeedKind::PastSunset => [
            "server is past its sunset, and still in a profile",
            "servers are past their sunset, and still in a profile",
            "/servers?only=deprecated",
        ],
        NeedKind::ToolSunset => [
            "tool has passed its sunset in the last 30 days",
            "tools have passed their sunset in the last 30 days",
            "/servers?only=deprecated",
        ],
        NeedKind::Review => ["change waits for review", "changes wait for review", "/reviews"],
        NeedKind::Request => [
            "request waits for an answer",
            "requests wait for an answer",
            "/requests",
        ],
        NeedKind::Unapproved => [
            "server waits for intake",
            "servers wait for intake",
            "/servers?only=unapproved",
        ],
        NeedKind::OutOfReach => [
            "sidecar is out of reach",
            "sidecars are out of reach",
            "/fleet?only=out-of-reach",
        ],
        NeedKind::Behind => [
            "sidecar has an old policy",
            "sidecars have an old policy",
            "/fleet?only=behind",
        ],
        NeedKind::Webhook => ["webhook is failing", "webhooks are failing", "/webhooks"],
        NeedKind::Canary => ["canary is running", "canaries are running", "/profiles"],
        NeedKind::Lapsing => [
            "exception ends within 30 days",
            "exceptions end within 30 days",
            "/servers?only=excepted",
        ],
        NeedKind::NearSunset => [
            "sunset is within 30 days",
            "sunsets are within 30 days",
            "/servers?only=deprecated",
        ],
    }
}

fn need_row(need: &Need) -> Markup {
    let [singular, plural, path] = wording(need.kind);
    let tone = match need.kind {
        kind if kind <= NeedKind::PastSunset => "bad",
        kind if kind <= NeedKind::Webhook => "warn",
        _ => "plain",
    };
    html! {
        a.need href={ "/console" (path) } {
            b.(tone) { (number(need.count)) }
            span {
                strong { (if need.count == 1 { singular } else { plural }) }
                small { (truncated(picket_domain::export::joined(&need.names))) }
            }
        }
    }
}

fn charts(period: &Period, Totals { slices, .. }: &Totals) -> Markup {
    const NO_SERVER: &str = "(none)";
    let mut calls_by_server = Vec::new();
    let mut refusals_by_defence = Vec::new();
    let mut refusals_by_server = Vec::new();
    for slice in slices {
        let count = |series| Count {
            series,
            slice: slice.slice,
            calls: slice.count.calls,
        };
        let server = slice.count.server.as_deref().unwrap_or(NO_SERVER);
        calls_by_server.push(count(server));
        if let Some(defence) = &slice.count.defence {
            refusals_by_defence.push(count(defence));
            refusals_by_server.push(count(server));
        }
    }
    let since = &period.since.to_string();
    let audit_link = |filter, decision| {
        move |series: &str| {
            let value = if series == NO_SERVER { "" } else { series };
            url(
                "/console/audit",
                &[(filter, value), ("decision", decision), ("since", since)],
            )
        }
    };
    let no_calls = "No calls in this time. Point a client at a sidecar with `picket connect`.";
    let no_refusals = "Nothing was refused in this time.";
    html! {
        div.columns {
            (card("Calls by server", chart::bars(period, &calls_by_server, audit_link("server", ""), no_calls)))
            (card(
                "Refusals by defence",
                chart::bars(period, &refusals_by_defence, audit_link("defence", "refused"), no_refusals),
            ))
            (card(
                "Refusals by server",
                chart::bars(period, &refusals_by_server, audit_link("server", "refused"), no_refusals),
            ))
        }
    }
}

pub async fn view(request: Arc<PageRequest>) -> Result<Reply> {
    let service = request.service();
    let period = chart_period(request.query.get("over"));
    let (needs, totals) = tokio::try_join!(
        service.needs(&request.actor),
        service.totals(period.since, period.seconds, &request.actor)
    )?;
    let body = html! {
        section #needs .card data-live="3" {
            h2 { "Needs a person" }
            @if needs.is_empty() {
                p.notice.good { "Nothing is waiting, and nothing is known to be failing." }
            }
            div.needs {
                @for need in &needs {
                    (need_row(need))
                }
            }
        }
        div.spread {
            h2 { "Calls" }
            (link_tabs(&request, "over", &[("1h", "Last hour"), ("", "Last day"), ("7d", "Last week")]))
        }
        div #figures .stack data-follow {
            @if totals.is_partial {
                p.notice.warn { "Counting. These charts leave out some calls, and fill in by themselves." }
            }
            (charts(&period, &totals))
        }
    };
    Ok(Page::new("Overview", body).into())
}
