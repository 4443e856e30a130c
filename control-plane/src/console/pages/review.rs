//! One review or several: the old definition beside the new, and the decision.

use picket_domain::model::{ReviewDecision, ReviewDetail, ReviewKind, ReviewState};
use picket_domain::registry::labels::describe;
use picket_guard::screening::Verdict;

use super::prelude::*;
use super::reviews::origin;
use crate::console::definition;
use crate::console::request::PAGE_SIZE;

const ACTIONS: &[&str] = &["approve", "reject"];

fn review_card(request: &PageRequest, detail: &ReviewDetail) -> Markup {
    let review = &detail.review;
    let submitted = request.submitted(ACTIONS);
    let id = detail.review.id.to_string();
    let is_proposal = matches!(review.kind, ReviewKind::Server | ReviewKind::Profile);
    let field = format!("access-{id}");
    let access_options = [
        ("", "what it claims, or was set to"),
        ("read", "a read"),
        ("write", "a write"),
    ];
    html! {
        section.card {
            div.spread {
                h2 {
                    (id) ". "
                    @if detail.previous.is_none() { "A new " }
                    (review.kind) " " (text(&review.name))
                    @if review.server.is_some() && !is_proposal {
                        " of " (server_link(review.server.as_deref()))
                    }
                    " " (badge(review.state))
                }
                span.muted { (origin(review)) ", at " (time(review.opened_at)) }
            }
            @if let Some(by) = &review.decided_by {
                p {
                    "Decided by " (text(by)) " at " (time(review.decided_at))
                    @if let Some(why) = &review.reason {
                        ": " (text(why))
                    }
                }
            }
            div { (definition::show(detail.previous.as_deref(), &detail.definition, &detail.findings)) }
            @for change in &detail.labels {
                p {
                    strong { "Labels of " (text(&change.tool)) }
                    " " (text(describe(&change.new)))
                    @if let Some(old) = change.old.as_ref().filter(|old| **old != change.new) {
                        small { "in place of " (text(describe(old))) }
                    }
                }
            }
            @for mend in &detail.mends {
                p.muted { "Mended for clients: " (text(mend)) }
            }
            @if review.state == ReviewState::Open && request.actor.can_somewhere(Permission::Review) {
                input type="hidden" name="seen" value={ (id) " " (detail.seen) };
                div.row {
                    @if review.kind == ReviewKind::Tool {
                        label.tick { "Pin it as" (select(&field, value_of(submitted, &field), access_options)) }
                    }
                    @if !is_proposal && detail.previous.is_some() {
                        (checkbox(submitted, "keep", &id, "Keep the old one approved too"))
                    }
                    @for field in &detail.new_times {
                        (checkbox(submitted, &format!("varies-{id}"), field, text(format!("Let times vary in {field}"))))
                    }
                    @if Verdict::of(&detail.findings) == Verdict::Refuse {
                        (checkbox(submitted, "override", &id, "Overrule the screen"))
                    }
                    @if review.kind == ReviewKind::Server {
                        a href={ "/console/servers/" (review.name) "/intake" } {
                            "A change to what it runs or holds goes through intake"
                        }
                    }
                }
            }
        }
    }
}

fn decision_card(request: &PageRequest, open: usize) -> Markup {
    let suffix = if open > 1 {
        format!(" all {open}")
    } else {
        String::new()
    };
    html! {
        section.card {
            @if request.actor.can_somewhere(Permission::Review) {
                div.line {
                    (disable_enter_key())
                    (required_input(request.submitted(ACTIONS), "reason", "Reason", ""))
                    button name="action" value="reject" { "Reject" (suffix) }
                    button.primary name="action" value="approve" { "Approve" (suffix) }
                }
            } @else {
                (role_needed(Permission::Review, "decide this"))
            }
        }
    }
}

pub async fn view(request: Arc<PageRequest>) -> Result<Reply> {
    let ids: Vec<_> = if request.name == "many" {
        request.query.all("id").collect()
    } else {
        vec![&request.name]
    };
    if ids.is_empty() {
        return Ok(Reply::Redirect("/console/reviews".into()));
    }
    if ids.len() > PAGE_SIZE as usize {
        return Err(Error::Invalid(format!(
            "up to {PAGE_SIZE} reviews can be opened together"
        )));
    }
    let mut reviews = Vec::new();
    for id in ids {
        reviews.push(request.service().review(id, &request.actor).await?);
    }
    let open = reviews
        .iter()
        .filter(|detail| detail.review.state == ReviewState::Open)
        .count();
    let fields = html! {
        @for detail in &reviews {
            (review_card(&request, detail))
        }
        @if open == 0 {
            (request.submitted(ACTIONS).map(entered_values).unwrap_or_default())
        } @else {
            (decision_card(&request, open))
        }
    };
    let body = post_form(&request, "stack", fields);
    let title = if reviews.len() == 1 {
        "Review".into()
    } else {
        format!("{} reviews", reviews.len())
    };
    Ok(Page::new(title, body)
        .controls(html! { a.button href="/console/reviews" { "All open reviews" } })
        .into())
}

/// Decides each review separately, so that one that fails holds up no other.
pub async fn handle_form(request: Arc<PageRequest>) -> Result<Reply> {
    let actor = request.authorize_action::<can::InTeam<can::Review>>()?;
    let form = &request.form;
    let approve = request.action() == "approve";
    actor.require_reason()?;
    let mut decided = 0;
    let mut failures = Vec::new();
    for (id, seen) in form
        .all("seen")
        .filter_map(|value| value.split_once(' '))
        .take(PAGE_SIZE as usize)
    {
        let decision = ReviewDecision {
            approve,
            keep_old: form.has_value("keep", id),
            overrides: form.has_value("override", id),
            access: form.parsed(&format!("access-{id}"))?,
            varies: if approve {
                form.all(&format!("varies-{id}")).map(Into::into).collect()
            } else {
                Vec::new()
            },
            seen: Some(seen.into()),
        };
        match request.service().decide_review(id, decision, &actor).await {
            Ok(_) => decided += 1,
            Err(error) => failures.push(format!("Review {id:.20} was not decided: {error}")),
        }
    }
    match (decided, failures.is_empty()) {
        (0, true) => Err(Error::Invalid("the form names no review".into())),
        (_, true) => Ok(Reply::with_notice(
            &request,
            if approve { "approved" } else { "rejected" },
        )),
        (0, false) => Err(Error::Conflict(failures.join("\n"))),
        (_, false) => Err(Error::Conflict(format!("{}\nThe rest were.", failures.join("\n")))),
    }
}
