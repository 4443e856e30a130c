//! Everything that is on record about one server.

use picket_domain::model::{PinView, Server, ServerDetail};
use picket_domain::registry::{Kind, State};

use super::prelude::*;
use super::{delete, deprecation, evidence, history, incident, servers};
use crate::console::definition;

const TABS: [(&str, &str); 5] = [
    ("", "Summary"),
    ("tools", "Tools and pins"),
    ("evidence", "Intake evidence"),
    ("deprecation", "Deprecation"),
    ("history", "History"),
];

fn publisher_card(detail: &ServerDetail) -> Markup {
    let server = &detail.server;
    let signature = detail.signature.as_ref().map(|signature| {
        format!(
            "signed by the {} key {} at {}",
            signature.key_state, signature.key, signature.signed_at
        )
    });
    let publisher = html! { (links("publishers", [&server.publisher])) " " (servers::proof_badge(server)) };
    let approved_by = html! {
        (text_or_dash(server.approved_by.as_ref()))
        @if server.approved_at.is_some() {
            " at " (time(server.approved_at))
        }
    };
    let facts = [
        ("Publisher", publisher),
        ("Contact", text(&server.contact)),
        ("Owner", text_or_dash(server.spec.owner.as_ref())),
        ("Version", text_or_dash(server.spec.stated_version())),
        ("Release", text(signature.as_deref().unwrap_or("not signed"))),
        ("Submitted by", text_list(&server.submitted_by)),
        ("Approved by", approved_by),
    ];
    card("Who publishes it", description_list(facts))
}

fn runtime_card(server: &Server) -> Markup {
    let health = html! {
        (badge(server.health))
        @for (sidecar, fault) in &server.faults {
            small { (text(sidecar)) ": " (text(fault)) }
        }
    };
    let profiles = if server.profiles.is_empty() {
        html! { "None, so no agent can use it" }
    } else {
        links("profiles", &server.profiles)
    };
    let tools = html! {
        (server.tools) " pinned"
        @if server.flagged > 0 {
            ", and " (server.flagged) " kept from the model by the screen"
        }
    };
    let facts = [
        ("Health", health),
        ("Trust", text(server.spec.trust)),
        ("Profiles", profiles),
        ("Tools", tools),
        ("Tools cut off", text_list(&server.disconnected_tools)),
        ("Exception ends", time(server.lapses)),
    ];
    card("How it runs", description_list(facts))
}

fn summary_tab(detail: &ServerDetail) -> Markup {
    let server = &detail.server;
    html! {
        div.columns {
            (publisher_card(detail))
            (runtime_card(server))
        }
        (card("Entry", definition::show(None, &server.spec.to_json(), &[])))
    }
}

fn pin_details(pin: &PinView) -> Markup {
    html! {
        details open[!pin.findings.is_empty()] {
            summary {
                strong { (text(&pin.name)) }
                " "
                span.muted { (pin.kind) }
                " " (badge(pin.access))
                @if !pin.findings.is_empty() {
                    " " (badge(pin.verdict.as_str()))
                }
            }
            (definition::labels(pin.labels.as_ref()))
            (definition::show(None, &pin.definition, &pin.findings))
            small { "Pinned as " (pin.fingerprint) " by " (text(&pin.approved_by)) " at " (time(pin.approved_at)) }
            @for varying in &pin.varies {
                small { "May vary: " (text(varying.to_string())) }
            }
            @if let Some(by) = &pin.override_by {
                small { (text(by)) " overruled the screen: " (text_or_dash(pin.override_reason.as_ref())) }
            }
        }
    }
}

fn tools_tab(request: &PageRequest, detail: &ServerDetail) -> Markup {
    let (pins, pager) = paged(request, &detail.pins);
    html! {
        section.card {
            h2 { "What the model may be shown" }
            @if pins.is_empty() {
                (empty_state("Nothing is pinned. Take it through intake."))
            }
            div.items {
                @for pin in pins {
                    (pin_details(pin))
                }
            }
            (pager)
        }
    }
}

fn disconnect_form(request: &PageRequest, server: &Server) -> Markup {
    html! {
        @if server.disconnect.is_none() && request.actor.can_somewhere(Permission::Respond) {
            (post_form(request, "row", html! {
                input
                    name="reason"
                    aria-label="Reason"
                    placeholder="Reason"
                    required
                    autocomplete="off"
                    value=[value_of(request.submitted(&["disconnect"]), "reason")];
                button.danger name="action" value="disconnect" { "Disconnect" }
            }))
        }
    }
}

/// What keeps agents from using a server that is approved and connected.
fn problems(server: &Server) -> Markup {
    let rejected = url("/console/reviews", &[("server", server.name.as_str()), ("all", "true")]);
    html! {
        @if !server.lost_tools.is_empty() {
            p.notice.bad {
                "Agents have lost " (text_list(&server.lost_tools)) ": the server still offers a change that was rejected. "
                a href=(rejected) { "See its reviews" }
            }
        }
        @if let Some(fault) = server.faults.values().next() {
            p.notice.bad { "Sidecars report a fault: " (text(fault)) }
        }
        @if let Some(window) = &server.spec.deprecation {
            @if server.state == State::Sunset {
                p.notice.bad { "It has been refused since its sunset, at " (time(window.sunset)) "." }
            } @else {
                p.notice.warn { "It is deprecated, with its sunset at " (time(window.sunset)) "." }
            }
        }
    }
}

pub async fn view(request: Arc<PageRequest>) -> Result<Reply> {
    let detail = request.service().server(&request.name, &request.actor).await?;
    let server = &detail.server;
    let name = detail.server.name.as_str();
    let tab = match request.query.get("tab") {
        Some("tools") => tools_tab(&request, &detail),
        Some("evidence") => evidence::tab(&request, &detail),
        Some("deprecation") => deprecation::tab(&request, &detail).await?,
        Some("history") => history::tab(&request, Kind::Server).await?,
        _ => summary_tab(&detail),
    };
    let intake = format!("/console/servers/{name}/intake");
    let is_waiting = matches!(server.state, State::Unapproved | State::Changed | State::Lapsed);
    let body = html! {
        @if let Some(disconnect) = &server.disconnect {
            p.notice.bad {
                (incident::cause(disconnect)) " "
                a href={ "/console/incident/" (name) } { "Open the incident" }
            }
        }
        @if is_waiting {
            p.notice.warn {
                "No agent can use it until a reviewer approves it. "
                @if request.actor.can_somewhere(Permission::Prepare) {
                    a href=(intake) { "Take it through intake" }
                }
            }
        }
        (problems(server))
        @if server.open_reviews > 0 {
            p.notice.warn {
                "Changes to it wait for review. "
                a href=(url("/console/reviews", &[("server", name)])) { "See them" }
            }
        }
        div.spread {
            (link_tabs(&request, "tab", &TABS))
            div.row {
                a.button href=(url("/console/audit", &[("server", name)])) { "Calls" }
                a.button href={ "/console/incident/" (name) "/radius" } { "Blast radius" }
                @if request.actor.can_somewhere(Permission::Prepare) {
                    a.button href=(intake) { "Intake" }
                }
                @if request.actor.can_somewhere(Permission::Submit) {
                    a.button href=(url("/console/submit", &[("edit", name)])) { "Edit" }
                }
                (delete::link(&request, Kind::Server, name, server.spec.owner.as_ref()))
            }
        }
        (tab)
    };
    let about = html! { (badge(server.state)) " " (text(&server.purpose)) };
    Ok(Page::new(name, body)
        .about(about)
        .controls(disconnect_form(&request, server))
        .into())
}

pub async fn handle_form(request: Arc<PageRequest>) -> Result<Reply> {
    match request.action() {
        "deprecate" | "lift" => deprecation::handle_form(&request).await,
        "scan" => evidence::attach_scan(&request).await,
        _ => incident::handle_form(request).await,
    }
}
