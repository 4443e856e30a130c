//! The start of an incident: finds what to disconnect, and lists what is disconnected now.

use picket_domain::model::{Paging, Server, ServerQuery};
use picket_proto::policy::Disconnect;

use super::prelude::*;

const MAX_SERVERS: u32 = 8;

fn server_row(server: &Server) -> [Markup; 4] {
    [
        html! {
            a.name href={ "/console/incident/" (server.name) } {
                strong { (server.name) }
            }
        },
        badge(server.state),
        text(&server.publisher),
        truncated(&server.purpose),
    ]
}

fn disconnect_row(disconnect: &Disconnect) -> [Markup; 4] {
    let target = html! { a href=(page_of("disconnects", &disconnect.id)) { (text(&disconnect.target)) } };
    [
        target,
        time(disconnect.at),
        text(&disconnect.by),
        text(&disconnect.reason),
    ]
}

fn other_form(request: &PageRequest) -> Markup {
    // A link can fill it in.
    let values = request.submitted(&["disconnect"]).or(Some(&request.query));
    let kinds = [
        ("caller", "A caller or a person"),
        ("profile", "A whole profile"),
        ("publisher", "All of a publisher's servers"),
    ];
    let fields = html! {
        label { "What" (select("kind", value_of(values, "kind"), kinds)) }
        (required_input(values, "name", "Its name", ""))
        (required_input(values, "reason", "Reason", ""))
        button.danger name="action" value="disconnect" { "Disconnect" }
    };
    post_form(request, "line", fields)
}

pub async fn view(request: Arc<PageRequest>) -> Result<Reply> {
    let service = request.service();
    let query = ServerQuery {
        text: request.query.parsed("text")?,
        only: None,
    };
    let disconnects = service.disconnects(&request.paging(), &request.actor).await?;
    let servers = service
        .servers(
            &query,
            &Paging {
                cursor: None,
                limit: MAX_SERVERS,
            },
            &request.actor,
        )
        .await?;
    let server_rows = servers.items.iter().map(server_row);
    let disconnect_rows = disconnects.items.iter().map(disconnect_row);
    let body = html! {
        section.card {
            div.spread {
                h2 { "Which server?" }
                (search_box(&request, "Name, publisher, purpose or address"))
            }
            (table("Servers", ["Server", "State", "Publisher", "Purpose"], server_rows, "No server matches."))
            @if servers.next_cursor.is_some() {
                p.muted { "There are more. Search to narrow them down." }
            }
        }
        @if request.actor.can_somewhere(Permission::Respond) {
            (card("Or cut off something else", other_form(&request)))
        }
        (card("Off now", html! {
            (table("Disconnects", ["What", "Since", "By", "Reason"], disconnect_rows, "Nothing is disconnected."))
            (pager(&request, disconnects.next_cursor))
        }))
    };
    Ok(Page::new("Incident", body)
        .about("Cut a server off first, and then see what it touched.")
        .into())
}

pub async fn handle_form(request: Arc<PageRequest>) -> Result<Reply> {
    let actor = request.authorize_action::<can::InTeam<can::Respond>>()?;
    let service = request.service();
    let name: String = request.form.required("name")?;
    let made = match request.form.get("kind") {
        Some("caller") => service.disconnect_caller(&name, &actor).await?,
        Some("profile") => service.disconnect_profile(&name, &actor).await?,
        Some("publisher") => service.disconnect_publisher(&name, &actor).await?,
        _ => return Err(Error::Invalid("say what to disconnect".into())),
    };
    let newest = made.disconnects.iter().max_by_key(|disconnect| disconnect.at);
    let to = newest.map_or(request.path.clone(), |newest| page_of("disconnects", &newest.id));
    Ok(Reply::done(to, Notice::default().warning(made.warnings)))
}
