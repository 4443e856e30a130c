//! Calls that wait for approval. Deciding one leads to a page of that call alone, so that no other call's button moves
//! under the pointer.

use picket_domain::model::CallApproval;
use picket_mcp::json::{self, Json};
use picket_proto::policy::ApprovalState;

use super::prelude::*;

const PATH: &str = "/console/approvals";

fn pretty(source: &str) -> String {
    match Json::parse(source) {
        Ok(parsed) => json::pretty(parsed.root()),
        Err(_) => source.into(),
    }
}

/// JSON with every digit as it was sent. `None` if the operator may not see it.
pub fn json_block(source: Option<&str>) -> Markup {
    html! {
        @match source {
            Some(source) => pre { (text(pretty(source))) },
            None => (role_needed(Permission::SeeArguments, "see what was sent")),
        }
    }
}

fn heading(approval: &CallApproval) -> Markup {
    let caller = html! {
        (text(&approval.caller))
        span.muted { ", in profile " (text(&approval.profile)) }
    };
    html! {
        div.spread {
            h2 { (text(&approval.tool)) " of " (server_link(Some(&approval.server))) }
            span.muted { "Lapses at " (time(approval.expires_at)) }
        }
        (description_list([("Caller", caller), ("Why it waits", text(&approval.reason))]))
    }
}

fn decision_form(request: &PageRequest, approval: &CallApproval, buttons: Markup) -> Markup {
    let submitted = request
        .submitted(&["approve", "deny"])
        .filter(|form| form.get("id") == Some(&approval.id));
    html! {
        @if request.actor.can_somewhere(Permission::Decide) {
            (post_form(request, "stack", html! {
                input type="hidden" name="id" value=(approval.id);
                (disable_enter_key())
                (optional_input(submitted, "reason", "Reason, if you like", ""))
                div.answer { (buttons) }
            }))
        }
    }
}

fn pending_card(request: &PageRequest, approval: &CallApproval) -> Markup {
    html! {
        section.card id={ "call-" (hex::encode(&approval.id)) } {
            (heading(approval))
            (json_block(approval.arguments.as_deref()))
            (decision_form(request, approval, html! {
                button name="action" value="deny" { "Deny" }
                button.primary name="action" value="approve" { "Approve" }
            }))
        }
    }
}

fn state_badge(approval: &CallApproval) -> Markup {
    match approval.state {
        ApprovalState::Denied if approval.is_still_usable() => badge("not yet withdrawn"),
        ApprovalState::Denied if approval.withdrawn_by.is_some() => badge("withdrawn"),
        state => badge(state),
    }
}

fn decided_card(request: &PageRequest, approval: &CallApproval) -> Markup {
    // Just after an answer, a double click could land on Withdraw.
    let is_just_answered = request.notice.is_some() || !request.action().is_empty();
    html! {
        section.card {
            (heading(approval))
            div #state .stack data-live=[approval.is_still_usable().then_some("1")] {
                p {
                    (state_badge(approval))
                    @if let Some(by) = &approval.decided_by {
                        " Answered by " (text(by)) " at " (time(approval.decided_at)) "."
                    }
                    @if let Some(by) = &approval.withdrawn_by {
                        " Withdrawn by " (text(by)) " at " (time(approval.withdrawn_at)) "."
                    }
                }
                @if approval.is_still_usable() {
                    p.notice.warn role="alert" { (message(approval.withdrawal_warning())) }
                }
            }
            @if approval.state == ApprovalState::Granted && !is_just_answered {
                (decision_form(request, approval, html! {
                    button.danger name="action" value="deny" { "Withdraw" }
                }))
            }
        }
    }
}

async fn view_one(request: &PageRequest, id: &str) -> Result<Reply> {
    let approval = request.service().approval(id, &request.actor).await?;
    let body = html! {
        div.stack.narrow {
            @if approval.state == ApprovalState::Pending {
                (pending_card(request, &approval))
            } @else {
                (decided_card(request, &approval))
            }
        }
    };
    let links = html! {
        a.button href=(PATH) { "Calls that wait" }
        a.button href=(url(PATH, &[("all", "true")])) { "All approvals" }
    };
    Ok(Page::new(format!("Approval {}", approval.id), body)
        .controls(links)
        .into())
}

fn row(request: &PageRequest, approval: &CallApproval) -> [Markup; 6] {
    let link = url(PATH, &[("id", &approval.id)]);
    let can_withdraw = approval.state == ApprovalState::Granted && request.actor.can_somewhere(Permission::Decide);
    [
        html! { a href=(link) { (time(approval.opened_at)) } },
        html! {
            (state_badge(approval))
            @if can_withdraw {
                " "
                a href=(link) { "Withdraw…" }
            }
        },
        truncated(&approval.caller),
        server_link(Some(&approval.server)),
        truncated(&approval.tool),
        text_or_dash(approval.decided_by.as_ref()),
    ]
}

pub async fn view(request: Arc<PageRequest>) -> Result<Reply> {
    if let Some(id) = request.form.get("id").or(request.query.get("id")) {
        return view_one(&request, id).await;
    }
    let shows_all = request.query.get("all").is_some();
    let page = request
        .service()
        .approvals(shows_all, &request.paging(), &request.actor)
        .await?;
    let headings = ["Asked", "State", "Caller", "Server", "Tool", "Decided by"];
    let rows = page.items.iter().map(|approval| row(&request, approval));
    let none_waiting = "No call is waiting. Under `approver: second-person`, each write appears here as it is made.";
    let body = html! {
        @if shows_all {
            section.card { (table("Approvals", headings, rows, "No call has waited yet.")) }
        } @else {
            div #calls .stack.narrow data-live="1" data-append aria-live="polite" {
                @for approval in &page.items {
                    (pending_card(&request, approval))
                }
                @if page.items.is_empty() {
                    section #none .card { (empty_state(none_waiting)) }
                }
            }
        }
        div #more data-follow {
            @if !shows_all && page.next_cursor.is_some() {
                p.muted { "Newer calls wait too." }
            }
            (pager(&request, page.next_cursor))
        }
    };
    let about =
        "An approval covers one call, with exactly these arguments. Until it is used, it can be withdrawn under All.";
    Ok(Page::new("Approvals", body)
        .about(about)
        .controls(link_tabs(&request, "all", &[("", "Waiting"), ("true", "All")]))
        .into())
}

pub async fn handle_form(request: Arc<PageRequest>) -> Result<Reply> {
    let id = request.form.get("id").unwrap_or_default();
    let is_granted = request.action() == "approve";
    let approval = request
        .service()
        .decide_approval(id, is_granted, &request.authorize_action::<can::InTeam<can::Decide>>()?)
        .await?;
    let notice = if is_granted {
        "Approved. The caller can now make that call, once."
    } else if approval.is_still_usable() {
        "The withdrawal is on record."
    } else if approval.withdrawn_by.is_some() {
        "Withdrawn. No call can use it now."
    } else {
        "Denied."
    };
    Ok(Reply::done(url(PATH, &[("id", id)]), Notice::new(notice)))
}
