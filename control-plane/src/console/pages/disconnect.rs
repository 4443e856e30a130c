//! One disconnect of any kind: who has acknowledged it, and the form that lifts it.

use picket_domain::model::{Disconnected, WhichTool};
use picket_proto::policy::{Disconnect, Target};

use super::prelude::*;
use super::{acknowledgements, incident};

async fn find(request: &PageRequest) -> Result<Disconnect> {
    let found = request
        .service()
        .active_disconnect(&request.name, &request.actor)
        .await?;
    found.ok_or_else(|| Error::NotFound("that disconnect has been lifted".into()))
}

/// The page that says what its target had been doing.
fn report_link(target: &Target) -> Markup {
    let (link, label) = match target {
        Target::Server { server, .. } | Target::Tool { server, .. } => {
            (format!("/console/incident/{server}/radius"), "See the blast radius")
        }
        Target::Caller { caller } => (url("/console/activity", &[("name", caller)]), "See their report"),
        Target::Profile { profile } => (url("/console/audit", &[("profile", profile.as_str())]), "See its calls"),
        Target::Canary => ("/console/drills".into(), "See the drills"),
    };
    html! { a.button.primary href=(link) { (label) } }
}

pub async fn view(request: Arc<PageRequest>) -> Result<Reply> {
    let disconnect = find(&request).await?;
    let label = match &disconnect.target {
        Target::Server {
            publisher: Some(publisher),
            ..
        } => format!("Reconnect every server of {publisher}"),
        _ => "Reconnect".into(),
    };
    let fields = html! {
        (required_input(request.submitted(&["reconnect"]), "reason", "Why it is safe again", ""))
        button name="action" value="reconnect" { (label) }
    };
    let body = html! {
        p.notice.bad { (incident::cause(&disconnect)) }
        section #state .card data-live="1" { (acknowledgements::show(&request, &disconnect).await?) }
        @if request.actor.can_somewhere(Permission::Decide) && disconnect.target != Target::Canary {
            (card("When it is over", post_form(&request, "line", fields)))
        }
    };
    Ok(Page::new(format!("Off: {}", disconnect.target), body)
        .controls(report_link(&disconnect.target))
        .into())
}

async fn lift(request: &PageRequest, target: Target) -> Result<Disconnected> {
    let service = request.service();
    let actor = request.authorize_action::<can::InTeam<can::Decide>>()?;
    match target {
        Target::Server {
            publisher: Some(publisher),
            ..
        } => service.reconnect_publisher(publisher.as_str(), &actor).await,
        Target::Server { server, .. } => {
            service
                .reconnect(server.as_str(), WhichTool { tool: None }, &actor)
                .await
        }
        Target::Tool { server, tool } => {
            let tool = WhichTool { tool: Some(tool) };
            service.reconnect(server.as_str(), tool, &actor).await
        }
        Target::Caller { caller } => service.reconnect_caller(&caller, &request.authorize_action()?).await,
        Target::Profile { profile } => service.reconnect_profile(profile.as_str(), &actor).await,
        Target::Canary => Err(Error::Conflict("a drill ends by itself".into())),
    }
}

pub async fn handle_form(request: Arc<PageRequest>) -> Result<Reply> {
    let lifted = lift(&request, find(&request).await?.target).await?;
    Ok(Reply::done(
        "/console/incident",
        Notice::new("Reconnected.").warning(lifted.warnings),
    ))
}
