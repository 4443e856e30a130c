//! The approved servers, for anybody who is signed in, and the form that asks for one.

use picket_domain::export::joined;
use picket_domain::model::{CatalogEntry, CatalogQuery, NewRequest};

use super::prelude::*;

/// The value of the query's `ask` for a server that is not in the catalog.
const NEW: &str = "(new)";

fn row(entry: &CatalogEntry) -> [Markup; 4] {
    [
        html! {
            strong { (entry.name) }
            small { (text(&entry.purpose)) }
            @if entry.sunset.is_some() {
                small { "It ends at " (time(entry.sunset)) }
            }
        },
        truncated(joined(&entry.tools)),
        truncated(joined(&entry.profiles)),
        html! { a href=(url("/console/catalog", &[("ask", entry.name.as_str())])) { "Ask for " (entry.name) } },
    ]
}

fn ask_page(request: &SignedIn, server: &str) -> Page {
    let submitted = request.submitted(&["ask"]);
    let fields = html! {
        @if server == NEW {
            (required_input(submitted, "server", "A name for it", "wiki"))
            (required_input(submitted, "source", "Its address or package", "https://mcp.example.com/mcp"))
        } @else {
            input type="hidden" name="server" value=(server);
        }
        (required_input(submitted, "reason", "What you need it for", ""))
        (optional_input(submitted, "profile", "Profile", "Your laptop's, if empty"))
        div { button.primary name="action" value="ask" { "Send the request" } }
    };
    let title = if server == NEW {
        "Ask for a new server".into()
    } else {
        format!("Ask for {server:.60}")
    };
    Page::new(
        title,
        html! { section.card.narrow { (post_form(request, "stack", fields)) } },
    )
    .about("It goes to the profile's reviewers. You will find their answer under Requests.")
}

pub async fn view(request: Arc<SignedIn>) -> Result<Reply> {
    if let Some(server) = request.query.get("ask") {
        return Ok(ask_page(&request, server).into());
    }
    let query = CatalogQuery {
        text: request.query.parsed("text")?,
    };
    let page = request
        .service()
        .catalog(&query, &request.paging(), &request.actor)
        .await?;
    let headings = ["Server", "Tools", "In profiles", "Action"];
    let body = html! {
        (search_box(&request, "Name, purpose or tool"))
        section.card {
            (table("Catalog", headings, page.items.iter().map(row), "No approved server matches."))
            (pager(&request, page.next_cursor))
        }
    };
    Ok(Page::new("Catalog", body)
        .about("The servers that have been approved. Ask for one that your agents lack.")
        .controls(html! { a.button href=(url("/console/catalog", &[("ask", NEW)])) { "Ask for a new server" } })
        .into())
}

pub async fn handle_form(request: Arc<SignedIn>) -> Result<Reply> {
    let form = &request.form;
    let asked = NewRequest {
        server: form.required("server")?,
        profile: form.parsed("profile")?,
        source: form.parsed("source")?,
    };
    let made = request
        .service()
        .new_request(asked, &request.authorize_action()?)
        .await?;
    let notice = Notice::new(format!("Your request for {} has been sent.", made.server));
    Ok(Reply::done("/console/requests", notice))
}
