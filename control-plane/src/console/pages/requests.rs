//! People's requests for servers. A reviewer answers them here, and whoever asked sees the answer.

use picket_domain::model::{RequestDecision, RequestQuery, RequestState, ServerRequest};

use super::prelude::*;

const ACTIONS: &[&str] = &["approve", "deny", "withdraw"];

fn answer_form(request: &SignedIn, asked: &ServerRequest) -> Markup {
    let id = asked.id.to_string();
    let submitted = request.submitted(ACTIONS).filter(|form| form.get("id") == Some(&id));
    let may_decide = request.actor.can_for(Permission::Review, asked.team.as_ref());
    let is_own = request.actor.is(&asked.requested_by);
    let fields = html! {
        input type="hidden" name="id" value=(id);
        (disable_enter_key())
        @if may_decide {
            (optional_input(submitted, "reason", "Your answer; a no needs one", ""))
            @if asked.source.is_some() {
                (optional_input(submitted, "server", "Its name in the registry", asked.server.as_str()))
            }
            button name="action" value="deny" { "Deny" }
            button.primary name="action" value="approve" { "Approve" }
        }
        @if is_own {
            button name="action" value="withdraw" { "Withdraw" }
        }
    };
    html! { @if may_decide || is_own { (post_form(request, "line", fields)) } }
}

fn open_card(request: &SignedIn, asked: &ServerRequest) -> Markup {
    let source = asked.source.as_deref().unwrap_or_default();
    let address = if source.starts_with("https://") { source } else { "" };
    let submit = url("/console/submit", &[("name", asked.server.as_str()), ("url", address)]);
    html! {
        section.card {
            div.spread {
                h2 { (text(&asked.requested_by)) " asks for " (asked.server) " in profile " (asked.profile) }
                span.muted { (time(asked.opened_at)) }
            }
            p { (text(&asked.reason)) }
            @if asked.source.is_some() {
                p.notice.plain {
                    "It is a new server, so it must pass intake first. Its source: " span.mono { (text(source)) }
                    @if request.actor.can_somewhere(Permission::Submit) { " " a href=(submit) { "Submit it" } }
                }
            }
            p.muted {
                @match &asked.team {
                    Some(team) => { "It waits for the reviewers of team " (team) "." },
                    None => "It waits for the registry's reviewers.",
                }
            }
            (answer_form(request, asked))
        }
    }
}

fn row(asked: &ServerRequest) -> [Markup; 5] {
    [
        html! { strong { (asked.server) } small { "in profile " (asked.profile) } },
        text(&asked.requested_by),
        badge(asked.state),
        html! { (text_or_dash(asked.answer.as_ref())) small { "by " (text_or_dash(asked.decided_by.as_ref())) } },
        time(asked.decided_at),
    ]
}

pub async fn view(request: Arc<SignedIn>) -> Result<Reply> {
    let query = RequestQuery {
        all: request.query.get("all").is_some(),
        team: request.query.parsed("team")?,
    };
    let page = request
        .service()
        .requests(&query, &request.paging(), &request.actor)
        .await?;
    let (open, closed): (Vec<_>, Vec<_>) = page.items.iter().partition(|asked| asked.state == RequestState::Open);
    let headings = ["Server", "Asked by", "State", "Answer", "When"];
    let body = html! {
        @for asked in &open {
            (open_card(&request, asked))
        }
        @if open.is_empty() {
            section.card { (empty_state("No request is waiting.")) }
        }
        @if !closed.is_empty() {
            (card("Answered", table("Requests", headings, closed.into_iter().map(row), "")))
        }
        (pager(&request, page.next_cursor))
    };
    let filter = html! {
        @if request.actor.can(Permission::View) {
            (link_tabs(&request, "all", &[("", "Open, and yours"), ("true", "All")]))
        }
    };
    Ok(Page::new("Requests", body)
        .about("Approving a request adds the server to its profile.")
        .controls(filter)
        .into())
}

pub async fn handle_form(request: Arc<SignedIn>) -> Result<Reply> {
    let service = request.service();
    let id = request.form.get("id").unwrap_or_default();
    if request.action() == "withdraw" {
        service.withdraw_request(id, &request.authorize_action()?).await?;
    } else {
        let approve = request.action() == "approve";
        let server = request.form.parsed("server")?.filter(|_| approve);
        service
            .decide_request(id, RequestDecision { approve, server }, &request.authorize_action()?)
            .await?;
    }
    Ok(Reply::with_notice(
        &request,
        service.request(id, &request.actor).await?.outcome(),
    ))
}
