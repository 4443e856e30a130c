//! Everything that is on record about one server. Its Disconnect form is handled by the incident page.

use picket_domain::model::{LogQuery, Logged, PinView, Server, ServerDetail};
use picket_domain::registry::State;
use picket_proto::policy::{Phase, Window};

use super::prelude::*;
use super::{examination, incident, servers};
use crate::console::definition;

const TABS: [(&str, &str); 4] = [
    ("", "Summary"),
    ("tools", "Tools and pins"),
    ("evidence", "Intake evidence"),
    ("history", "History"),
];

fn timeline(what: &str, window: &Window) -> Markup {
    let now = window.phase(crate::clock::now().millis());
    let steps = [
        (Phase::Planned, "In use", None),
        (Phase::Notice, "Callers are warned", window.notice),
        (Phase::Sunset, "Calls are refused", Some(window.sunset)),
    ];
    html! {
        p {
            strong { (text(what)) }
            @if let Some(next) = &window.replacement {
                " is replaced by " (text(next))
            }
        }
        ol.timeline {
            @for (phase, words, from) in steps {
                li aria-current=[(phase == now).then_some("step")] {
                    (words)
                    @if from.is_some() {
                        small { "from " (time(from)) }
                    }
                }
            }
        }
    }
}

fn publisher_card(detail: &ServerDetail) -> Markup {
    let server = &detail.server;
    let signature = detail.signature.as_ref().map(|signature| {
        format!(
            "signed by the {} key {} at {}",
            signature.key_state, signature.key, signature.signed_at
        )
    });
    let publisher = html! { (text(&server.publisher)) " " (servers::proof_badge(server)) };
    let approved_by = html! {
        (text_or_dash(server.approved_by.as_ref()))
        @if server.approved_at.is_some() {
            " at " (time(server.approved_at))
        }
    };
    let facts = [
        ("Publisher", publisher),
        ("Contact", text(&server.contact)),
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
        text_list(&server.profiles)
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

fn deprecation_card(server: &Server) -> Markup {
    let mut windows = Vec::new();
    if let Some(window) = &server.spec.deprecation {
        windows.push((server.name.as_str(), window));
    }
    for (tool, window) in &server.spec.tool_deprecations {
        windows.push((tool, window));
    }
    let none_planned = format!(
        "None is planned. `picket server deprecate {} --sunset DATE` sets one.",
        server.name
    );
    let body = html! {
        @for (what, window) in &windows {
            (timeline(what, window))
        }
        @if windows.is_empty() {
            p.muted { (message(none_planned)) }
        }
    };
    card("Deprecation", body)
}

fn summary_tab(detail: &ServerDetail) -> Markup {
    let server = &detail.server;
    html! {
        div.columns {
            (publisher_card(detail))
            (runtime_card(server))
        }
        (card("Entry", definition::show(None, &server.spec.to_json(), &[])))
        (deprecation_card(server))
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

fn evidence_tab(detail: &ServerDetail) -> Markup {
    let exceptions = detail.exceptions.iter().map(|exception| {
        [
            text(exception.check),
            time(exception.until),
            text(&exception.granted_by),
            text(&exception.reason),
        ]
    });
    let report = match &detail.report {
        Some(report) => examination::report(report),
        None => empty_state("It has not been approved. Take it through intake."),
    };
    html! {
        (card("The report that it was approved on", report))
        (card("Exceptions", table("Exceptions", ["Check", "Until", "Granted by", "Reason"], exceptions, "None.")))
        (card("Dependency scan", html! {
            @match &detail.scan {
                None => (empty_state("None. Attach one with `picket server scan`.")),
                Some(scan) => {
                    p {
                        (text(&scan.scanner)) ", at " (time(scan.scanned_at)) " "
                        @if detail.scan_is_stale {
                            (badge("stale"))
                        }
                    }
                    @let rows = scan.worst.iter().map(|flaw| [text(flaw.severity), text(&flaw.id), text(&flaw.place)]);
                    (table("Findings", ["Severity", "Id", "In"], rows, "It found nothing."))
                },
            }
        }))
    }
}

async fn history_tab(request: &PageRequest) -> Result<Markup> {
    let query = LogQuery {
        name: Some(request.name.clone()),
        operator: None,
    };
    let page = request
        .service()
        .changes(&query, &request.paging(), &request.actor)
        .await?;
    let row = |change: &Logged| {
        [
            time(change.at),
            text(&change.action),
            text(&change.operator),
            text_or_dash(change.reason.as_ref()),
        ]
    };
    let rows = page.items.iter().filter(|change| change.kind == "server").map(row);
    let body = html! {
        section.card {
            (table("History", ["Time", "What", "Who", "Why"], rows, "Nothing more is on record."))
            (pager(request, page.next_cursor))
        }
    };
    Ok(body)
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

pub async fn view(request: Arc<PageRequest>) -> Result<Reply> {
    let detail = request.service().server(&request.name, &request.actor).await?;
    let server = &detail.server;
    let name = detail.server.name.as_str();
    let tab = match request.query.get("tab") {
        Some("tools") => tools_tab(&request, &detail),
        Some("evidence") => evidence_tab(&detail),
        Some("history") => history_tab(&request).await?,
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
