//! Calls that wait for a person.

use picket_mcp::json::{self, Json};

use super::kit::*;
use crate::api::CallApproval;

/// With every digit as it was sent.
pub fn literal(source: Option<&str>) -> Markup {
    html! { @match source {
        Some(source) => pre { (text(Json::parse(source).map_or_else(|_| source.into(), |it| json::pretty(it.root())))) },
        None => (needs("reviewer or responder", "see what was sent")),
    } }
}

fn waiting(visit: &Visit, it: &CallApproval) -> Markup {
    let typed = visit.typed(&["approve", "deny"]).filter(|form| form.get("id") == Some(&it.id));
    html! { section.card id={ "call-" (hex::encode(&it.id)) } {
        div.spread { h2 { (text(&it.tool)) " of " (server(Some(&it.server))) } span.muted { "Lapses at " (time(it.expires_at)) } }
        (facts([("Caller", html! { (text(&it.caller)) span.muted { ", in profile " (text(&it.profile)) } }), ("Why it waits", text(&it.reason))]))
        (literal(it.arguments.as_deref()))
        @if visit.may(may::DECIDE) { (post(visit, "stack", html! {
            input type="hidden" name="id" value=(it.id);
            (no_enter())
            (input(typed, "reason", "Reason, if you like", "", false))
            div.answer { button name="action" value="deny" { "Deny" } button.primary name="action" value="approve" { "Approve" } }
        })) }
    } }
}

pub async fn view(visit: Arc<Visit>) -> Result<Reply> {
    let all = visit.query.get("all").is_some();
    let page = visit.store().approvals(all, &visit.paging(), &visit.actor).await?;
    let row = |it: &CallApproval| {
        [
            time(it.opened_at),
            brief(&it.caller),
            server(Some(&it.server)),
            brief(&it.tool),
            badge(it.state),
            maybe(it.decided_by.as_ref()),
        ]
    };
    let body = html! {
        @if all {
            section.card { (table("Approvals", ["Asked", "Caller", "Server", "Tool", "State", "Decided by"], page.items.iter().map(row), "No call has waited yet.")) }
        } @else { div #calls .stack.narrow data-live="1" data-append aria-live="polite" {
            @for it in &page.items { (waiting(&visit, it)) }
            @if page.items.is_empty() { section #none .card { (empty("No call is waiting. Under `approver: second-person`, each write appears here as it is made.")) } }
        } }
        div #more data-follow { @if !all && page.next_cursor.is_some() { p.muted { "Newer calls wait too." } } (pager(&visit, page.next_cursor)) }
    };
    let about = "An approval covers one call, with exactly these arguments.";
    Page::new("Approvals", body)
        .about(about)
        .controls(choices(&visit, "all", &[("", "Waiting"), ("true", "All")]))
        .show()
}

pub async fn act(visit: Arc<Visit>) -> Result<Reply> {
    let is_granted = visit.action() == "approve";
    visit
        .store()
        .decide_approval(visit.form.get("id").unwrap_or_default(), is_granted, &visit.acting(may::DECIDE)?)
        .await?;
    visit.again(if is_granted { "granted" } else { "denied" })
}
