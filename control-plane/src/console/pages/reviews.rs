//! The list of reviews. Several can be ticked, and then decided together on one page.

use picket_domain::model::{Review, ReviewQuery, ReviewState};

use super::prelude::*;

pub fn origin(review: &Review) -> Markup {
    html! {
        @match &review.proposed_by {
            Some(by) => {
                "Proposed by " (text(by))
                @if !review.loosened.is_empty() {
                    "; it loosens " (text_list(&review.loosened))
                }
            },
            None => @match &*review.reported_by {
                [] => "Seen at intake",
                [one] => { "Seen by sidecar " (text(one)) },
                many => { "Seen by " (many.len()) " sidecars or more" },
            },
        }
    }
}

fn row(review: &Review) -> [Markup; 6] {
    [
        html! {
            label.tick {
                @if review.state == ReviewState::Open {
                    input type="checkbox" name="id" value=(review.id);
                }
                span { (review.id) }
            }
        },
        html! {
            a href={ "/console/reviews/" (review.id) } {
                (review.kind) " "
                strong { (truncated(&review.name)) }
            }
        },
        server_link(review.server.as_deref()),
        html! {
            (badge(review.state))
            @if let Some(by) = &review.decided_by {
                " "
                span.muted { "by " (text(by)) }
            }
        },
        html! {
            (origin(review))
            @if let Some(why) = &review.proposal_reason {
                small { (truncated(why)) }
            }
            @if let Some(team) = &review.team {
                small { "For team " a href=(url("/console/reviews", &[("team", team.as_str())])) { (team) } }
            }
        },
        time(review.opened_at),
    ]
}

pub async fn view(request: Arc<PageRequest>) -> Result<Reply> {
    let query = ReviewQuery {
        all: request.query.get("all").is_some(),
        server: request.query.parsed("server")?,
        team: request.query.parsed("team")?,
    };
    let page = request
        .service()
        .reviews(&query, &request.paging(), &request.actor)
        .await?;
    let open: Vec<_> = page
        .items
        .iter()
        .filter(|review| review.state == ReviewState::Open)
        .map(|review| format!("id={}", review.id))
        .collect();
    let if_empty =
        "Nothing waits. A review opens when a server changes a definition, or when somebody proposes to allow more.";
    let headings = ["Review", "Of", "Server", "State", "Origin", "Opened"];
    let body = html! {
        form.card action="/console/reviews/many" {
            (table("Reviews", headings, page.items.iter().map(row), if_empty))
            div.spread {
                div.row {
                    @if open.len() > 1 {
                        button { "Open those ticked" }
                        a.button href={ "/console/reviews/many?" (open.join("&")) } { "Open all " (open.len()) }
                    }
                }
                (pager(&request, page.next_cursor))
            }
        }
    };
    let about = html! {
        @if let Some(team) = &query.team {
            "For team " (text(team)) " alone. "
            a href="/console/reviews" { "Show every team's" }
        } @else if query.server.is_none() {
            "Changes that wait for a decision. Until then, what was approved stays in force."
        } @else {
            "Of " (server_link(query.server.as_deref())) " alone. "
            a href="/console/reviews" { "Show every server's" }
        }
    };
    Ok(Page::new("Reviews", body)
        .about(about)
        .controls(link_tabs(&request, "all", &[("", "Open"), ("true", "All")]))
        .into())
}
