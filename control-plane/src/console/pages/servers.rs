//! The list of servers.

use picket_domain::export::joined;
use picket_domain::model::{Server, ServerQuery};

use super::prelude::*;

const FILTERS: [(&str, &str); 9] = [
    ("", "All"),
    ("unapproved", "To approve"),
    ("reviews", "In review"),
    ("disconnected", "Disconnected"),
    ("faulty", "Unhealthy"),
    ("lost-tools", "Lost tools"),
    ("excepted", "Excepted"),
    ("deprecated", "Deprecated"),
    ("untrusted", "Untrusted"),
];

pub fn proof_badge(server: &Server) -> Markup {
    badge(server.proof.map_or("no proof", |proof| proof.as_str()))
}

fn row(server: &Server) -> [Markup; 8] {
    let reviews = url("/console/reviews", &[("server", server.name.as_str())]);
    [
        html! {
            strong { (server_link(Some(server.name.as_str()))) }
            small { (truncated(&server.purpose)) }
        },
        badge(server.state),
        html! {
            (badge(server.health))
            @if !server.lost_tools.is_empty() {
                small { "Has lost " (truncated(joined(&server.lost_tools))) }
            }
        },
        html! { (text(&server.publisher)) " " (proof_badge(server)) },
        text(server.spec.trust),
        text(server.tools),
        html! {
            @if server.open_reviews > 0 {
                a href=(reviews) { (server.open_reviews) " open" }
            } @else {
                "-"
            }
        },
        links("profiles", &server.profiles),
    ]
}

pub async fn view(request: Arc<PageRequest>) -> Result<Reply> {
    let query = ServerQuery {
        text: request.query.parsed("text")?,
        only: request.query.parsed("only")?,
    };
    let page = request
        .service()
        .servers(&query, &request.paging(), &request.actor)
        .await?;
    let is_filtered = query.text.is_some() || query.only.is_some();
    let if_empty = if is_filtered {
        "No server matches. Try fewer words, or All."
    } else {
        "No servers yet. Submit one, or bring your clients' over with `picket import`."
    };
    let headings = [
        "Server",
        "State",
        "Health",
        "Publisher",
        "Trust",
        "Tools#",
        "Reviews",
        "Profiles",
    ];
    let body = html! {
        div.spread {
            (link_tabs(&request, "only", &FILTERS))
            (search_box(&request, "Name, publisher, purpose or address"))
        }
        section.card {
            (table("Servers", headings, page.items.iter().map(row), if_empty))
            (pager(&request, page.next_cursor))
        }
    };
    let submit = html! {
        @if request.actor.can_somewhere(Permission::Submit) {
            a.button.primary href="/console/submit" { "Submit a server" }
        }
    };
    Ok(Page::new("Servers", body).controls(submit).into())
}
