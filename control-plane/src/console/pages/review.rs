//! One review or several: the old definition beside the new, and the form that decides it.

use picket_domain::model::{ReplayQuery, Review, ReviewDetail, ReviewKind, ReviewState};
use picket_domain::registry::labels::describe;
use picket_guard::screening::Verdict;

use super::prelude::*;
use super::reviews::origin;
use super::{labels, replay};
use crate::console::definition;
use crate::console::request::PAGE_SIZE;

const ACTIONS: &[&str] = &["approve", "reject"];

fn may_decide(request: &PageRequest, review: &Review) -> bool {
    review.state == ReviewState::Open && request.actor.can_for(Permission::Review, review.team.as_ref())
}

fn review_card(request: &PageRequest, detail: &ReviewDetail) -> Markup {
    let review = &detail.review;
    let submitted = request.submitted(ACTIONS);
    let id = detail.review.id.to_string();
    let is_proposal = review.proposed_by.is_some();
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
            @if let Some(why) = &review.proposal_reason {
                p { strong { "Their reason: " } (text(why)) }
            }
            @if review.state == ReviewState::Open && review.kind == ReviewKind::Tool && detail.previous.is_some() {
                p.muted { "Agents cannot use it while the server offers this. If you reject it, that lasts until the server goes back." }
            }
            @if let Some(audience) = &review.canary {
                p.notice.plain { "Approving it starts a canary, for " (text(audience)) "." }
            }
            @if let Some(by) = &review.decided_by {
                p {
                    "Decided by " (text(by)) " at " (time(review.decided_at))
                    @if let Some(why) = review.reason.as_ref().filter(|why| review.proposal_reason.as_ref() != Some(why)) {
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
            @if let (ReviewKind::Tool, true, Some(change)) = (review.kind, may_decide(request, review), detail.labels.first()) {
                (labels::fields(submitted, &id, &change.new))
            }
            @for mend in &detail.mends {
                p.muted { "Mended for clients: " (text(mend)) }
            }
            @if may_decide(request, review) {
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
            @if open > 0 {
                div.line {
                    (required_input(request.submitted(ACTIONS), "reason", "Reason", ""))
                    button name="action" value="reject" { "Reject" (suffix) }
                    button.primary name="action" value="approve" { "Approve" (suffix) }
                }
            } @else {
                (role_needed(Permission::Review, "decide this, for the whole registry or in its team"))
            }
        }
    }
}

/// A replay can take a minute, so it waits to be asked for.
async fn replay_card(request: &PageRequest, review: &Review) -> Markup {
    if request.query.get("replay").is_none() {
        return html! {
            section.card {
                div.spread {
                    p.muted { "See whose calls of the last 7 days would have gone differently." }
                    a.button href=(request.link_with("replay", "true")) { "Replay them" }
                }
            }
        };
    }
    let id = review.id.to_string();
    match request
        .service()
        .replay_review(&id, ReplayQuery { since: None }, &request.actor)
        .await
    {
        Ok(replayed) => replay::card_of(&replayed),
        Err(error) => html! { p.notice.bad { "It cannot be replayed: " (message(error)) } },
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
    let is_any_open = reviews.iter().any(|detail| detail.review.state == ReviewState::Open);
    let decidable = reviews.iter().filter(|detail| may_decide(&request, &detail.review));
    let only = reviews
        .first()
        .filter(|_| reviews.len() == 1)
        .map(|detail| &detail.review);
    let replayed = match only.filter(|_| is_any_open) {
        Some(review) => replay_card(&request, review).await,
        None => Markup::default(),
    };
    let fields = html! {
        @if decidable.clone().next().is_some() {
            (disable_enter_key())
        }
        @for detail in &reviews {
            (review_card(&request, detail))
        }
        (replayed)
        @if is_any_open {
            (decision_card(&request, decidable.count()))
        } @else {
            (request.submitted(ACTIONS).map(entered_values).unwrap_or_default())
        }
    };
    let body = html! {
        (post_form(&request, "stack", fields))
        @if only.is_some_and(|review| is_any_open && review.proposed_by.as_ref() == Some(&request.actor.name)) {
            (post_form(&request, "row", html! { button name="action" value="withdraw" { "Withdraw your proposal" } }))
        }
        @if let Some(review) = only.filter(|review| review.state == ReviewState::Approved) {
            @if request.actor.can_for(Permission::Review, review.team.as_ref()) {
                section.card {
                    p.muted {
                        "Rolling it back puts back what it replaced."
                        @if review.proposed_by.is_none() { " Agents then lose it for as long as the server offers this version." }
                    }
                    (row_action(&request, "Roll it back", "roll-back", &review.id.to_string()))
                }
            }
        }
    };
    let title = match only {
        Some(review) if may_decide(&request, review) => {
            format!("Approve this change to {} {:.60}?", review.kind, review.name)
        }
        Some(review) => format!("Review {}", review.id),
        None => format!("{} reviews", reviews.len()),
    };
    Ok(Page::new(title, body)
        .controls(html! { a.button href="/console/reviews" { "All open reviews" } })
        .into())
}
