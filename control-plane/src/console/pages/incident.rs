//! One server's incident: disconnects it, shows the sidecars' acknowledgements as they come, and reconnects it.

use picket_domain::model::WhichTool;
use picket_proto::policy::{Disconnect, Target};

use super::acknowledgements;
use super::prelude::*;

pub fn cause(disconnect: &Disconnect) -> Markup {
    html! {
        "Disconnected by " (text(&disconnect.by)) " at " (time(disconnect.at)) ": " (text(&disconnect.reason)) "."
    }
}

fn tool_of(disconnect: &Disconnect) -> Option<&str> {
    if let Target::Tool { tool, .. } = &disconnect.target {
        Some(tool)
    } else {
        None
    }
}

/// The ids of every disconnect of the same target. A reconnect lifts them all, such as a drill's and a real one that
/// came after it, so its form names the ones that were shown.
fn disconnect_ids(disconnect: &Disconnect, disconnects: &[Disconnect]) -> String {
    let same: Vec<_> = disconnects
        .iter()
        .filter(|other| other.target == disconnect.target)
        .map(|other| other.id.as_str())
        .collect();
    same.join(" ")
}

fn reconnect_form(request: &PageRequest, disconnect: &Disconnect, disconnects: &[Disconnect]) -> Markup {
    if matches!(disconnect.target, Target::Server { publisher: Some(_), .. }) {
        return html! {
            p { "It is off because its publisher is. " a href=(page_of("disconnects", &disconnect.id)) { "Open that disconnect" } }
        };
    }
    let submitted = request
        .submitted(&["reconnect"])
        .filter(|form| form.get("seen") == Some(&disconnect_ids(disconnect, disconnects)));
    let form = html! {
        input type="hidden" name="seen" value=(disconnect_ids(disconnect, disconnects));
        (required_input(submitted, "reason", "Why it is safe again", ""))
        button name="action" value="reconnect" {
            "Reconnect " (truncated(tool_of(disconnect).unwrap_or(&request.name)))
        }
    };
    post_form(request, "line", form)
}

pub async fn view(request: Arc<PageRequest>) -> Result<Reply> {
    let server = request.service().server_summary(&request.name, &request.actor).await?;
    let name = server.name.as_str();
    let submitted = request.submitted(&["disconnect"]);
    let disconnects = request.service().disconnects_of(&request.name, &request.actor).await?;
    // A sidecar that has the newest has them all.
    let progress = match disconnects.iter().max_by_key(|disconnect| disconnect.at) {
        Some(newest) => Some(acknowledgements::show(&request, newest).await?),
        None => None,
    };
    let disconnect_fields = html! {
        label {
            "Reason"
            input name="reason" required autofocus autocomplete="off" value=[value_of(submitted, "reason")];
        }
        (optional_input(submitted, "tool", "Only this tool", "The whole server, if empty"))
        button.danger name="action" value="disconnect" { "Disconnect" }
    };
    let body = html! {
        div #state .stack data-live="1" {
            @for disconnect in &disconnects {
                p.notice.bad {
                    @if let Some(tool) = tool_of(disconnect) {
                        "Tool " (text(tool)) " alone. "
                    }
                    (cause(disconnect))
                }
            }
            @match progress {
                Some(progress) => section.card { (progress) },
                None => p.notice.plain { "It is not disconnected." },
            }
        }
        div #steps .stack data-follow
            data-key={ "disconnects" @for disconnect in &disconnects { " " (disconnect.id) } } {
            @if server.disconnect.is_none() {
                (card("Disconnect it", html! {
                    p.muted {
                        "Calls in flight end, and their results are withheld. It is in these profiles: "
                        (text_list(&server.profiles)) "."
                    }
                    @if request.actor.can_somewhere(Permission::Respond) {
                        (post_form(&request, "line", disconnect_fields))
                    } @else {
                        (role_needed(Permission::Respond, "disconnect it"))
                    }
                }))
            }
            (card("What it touched", html! {
                div.spread {
                    p.muted { "Who called it, where they wrote afterwards, and which credentials to rotate." }
                    a.button.primary[!disconnects.is_empty()] href={ "/console/incident/" (name) "/radius" } {
                        "See the blast radius"
                    }
                }
            }))
            @if !disconnects.is_empty() && request.actor.can_somewhere(Permission::Decide) {
                (card("When it is over", html! {
                    @for disconnect in &disconnects {
                        (reconnect_form(&request, disconnect, &disconnects))
                    }
                }))
            }
        }
    };
    Ok(Page::new(format!("Incident: {name}"), body)
        .about(html! { (server_link(Some(name))) ", of " (text(&server.publisher)) ": " (text(&server.contact)) })
        .into())
}

pub async fn handle_form(request: Arc<PageRequest>) -> Result<Reply> {
    if request.action() == "reconnect" {
        reconnect(&request).await
    } else {
        disconnect(&request).await
    }
}

async fn disconnect(request: &PageRequest) -> Result<Reply> {
    let name = &request.name;
    // A tool may be given as agents name it: `SERVER__TOOL`.
    let prefix = format!("{name}__");
    let tool = request
        .form
        .get("tool")
        .map(|tool| tool.trim().trim_start_matches(&prefix).into());
    let actor = request.authorize_action::<can::InTeam<can::Respond>>()?;
    request.service().disconnect(name, WhichTool { tool }, &actor).await?;
    Ok(Reply::Redirect(format!("/console/incident/{name}")))
}

async fn reconnect(request: &PageRequest) -> Result<Reply> {
    let actor = request.authorize_action::<can::InTeam<can::Decide>>()?;
    let disconnects = request.service().disconnects_of(&request.name, &request.actor).await?;
    let seen = request.form.get("seen");
    let Some(chosen) = disconnects
        .iter()
        .find(|disconnect| seen == Some(&disconnect_ids(disconnect, &disconnects)))
    else {
        return Err(Error::Conflict(
            "what is disconnected has changed since this page was shown; look at it again".into(),
        ));
    };
    let tool = tool_of(chosen).map(Into::into);
    let lifted = request
        .service()
        .reconnect(&request.name, WhichTool { tool }, &actor)
        .await?;
    Ok(Reply::done(
        &request.path,
        Notice::new("Reconnected.").warning(lifted.warnings),
    ))
}
