//! What a server touched: a picture, its tables, and the report.

use std::collections::BTreeMap;

use picket_domain::export::incident::{self, FLOWS_TITLE, FlowCall, NO_FLOWS, why_missing};
use picket_domain::model::{Exposed, Happening, Incident, IncidentQuery, Missing};

use super::blast_radius_map;
use super::prelude::*;
use crate::console::period;
use crate::service::{Authorized, Service};

/// The page lists this many of each thing. The report has them all.
const MAX_LISTED: usize = 10;
const MAX_CALLS: usize = 10_000;

pub struct BlastRadius {
    incident: Incident,
    /// Allowed writes, by caller and server.
    writes: BTreeMap<(String, String), u64>,
    /// The newest, and one more if there are more.
    flows: Vec<FlowCall>,
}

async fn load(
    service: Service,
    actor: Authorized<can::View>,
    name: String,
    query: IncidentQuery,
) -> Result<BlastRadius> {
    let mut incident = service.incident(&name, query, &actor).await?;
    let [_, mut search, _, flow_search] = incident.searches();
    search.decision = Some(picket_proto::audit::Verdict::Allowed);
    let rows = service.gather_audit(&search, MAX_CALLS, &actor).await?;
    if rows.len() == MAX_CALLS {
        incident
            .caveats
            .push(format!("Only the newest {MAX_CALLS} later writes are counted."));
    }
    let mut writes = BTreeMap::new();
    for row in rows {
        *writes.entry((row.caller, row.server.unwrap_or_default())).or_default() += 1;
    }
    let calls = service.gather_audit(&flow_search, MAX_LISTED + 1, &actor).await?;
    let flows = calls.into_iter().map(|call| FlowCall::new(call, &name)).collect();
    Ok(BlastRadius {
        incident,
        writes,
        flows,
    })
}

fn caller_row(caller: &Exposed, since: &str) -> [Markup; 7] {
    let link = url("/console/audit", &[("caller", &caller.caller), ("since", since)]);
    [
        html! { a href=(link) { (truncated(&caller.caller)) } },
        text(&caller.profile),
        text(number(caller.allowed)),
        text(number(caller.writes)),
        text(number(caller.refused)),
        truncated(picket_domain::export::joined(&caller.tools)),
        time(caller.last_call),
    ]
}

fn callers_card(request: &PageRequest, incident: &Incident) -> Markup {
    let since = incident.since.to_string();
    let (callers, pager) = paged(request, &incident.callers);
    let headings = ["Caller", "Profile", "Allowed#", "Writes#", "Refused#", "Tools", "Last"];
    let rows = callers.iter().map(|caller| caller_row(caller, &since));
    card(
        "Who called it",
        html! {
            (table("Callers", headings, rows, "Nobody."))
            (pager)
        },
    )
}

fn note_if_truncated(count: usize) -> Markup {
    html! {
        @if count > MAX_LISTED {
            p.muted { "The report has all " (number(count)) "." }
        }
    }
}

fn flows_card(flows: &[FlowCall]) -> Markup {
    let row = |flow: &FlowCall| {
        let call = &flow.call;
        [
            time(call.time),
            truncated(&call.caller),
            text(flow.source()),
            truncated(picket_domain::export::or_dash(call.server.as_ref())),
            truncated(picket_domain::export::joined(&flow.destinations)),
            text(call.summary()),
        ]
    };
    let headings = ["Time", "Caller", "Had read", "Server", "New destinations", "Decision"];
    let body = html! {
        (table("Flows", headings, flows.iter().take(MAX_LISTED).map(row), NO_FLOWS))
        @if flows.len() > MAX_LISTED {
            p.muted { "These are the newest. The report has more." }
        }
    };
    card(FLOWS_TITLE, body)
}

fn credentials_card(credentials: &[String]) -> Markup {
    let body = html! {
        @if credentials.is_empty() {
            (empty_state("Picket gave it none, and saw none in what it was sent."))
        } @else {
            ul {
                @for credential in credentials.iter().take(MAX_LISTED) {
                    li { (text(credential)) }
                }
            }
            (note_if_truncated(credentials.len()))
        }
    };
    card("Credentials to rotate", body)
}

fn changes_card(changes: &[Happening]) -> Markup {
    let rows = changes
        .iter()
        .rev()
        .take(MAX_LISTED)
        .map(|change| [time(change.at), text(&change.what)]);
    let body = html! {
        (table("Changes", ["Time", "What"], rows, "Nothing."))
        (note_if_truncated(changes.len()))
    };
    card("What changed", body)
}

pub fn missing_card(missing: &[Missing]) -> Markup {
    let row = |missing: &Missing| {
        [
            truncated(&missing.hostname),
            text(&missing.sidecar),
            text(why_missing(missing)),
        ]
    };
    let rows = missing.iter().take(MAX_LISTED).map(row);
    let if_empty = "None: every sidecar has delivered all that it has reported.";
    let body = html! {
        (table("Missing", ["Host", "Sidecar", "Why"], rows, if_empty))
        (note_if_truncated(missing.len()))
    };
    card("Records still missing", body)
}

fn show(
    request: &PageRequest,
    BlastRadius {
        incident,
        writes,
        flows,
    }: &BlastRadius,
) -> Markup {
    let since = incident.since.to_string();
    let later_writes = url(
        "/console/audit",
        &[
            ("after_calling", &incident.server),
            ("access", "write"),
            ("since", &since),
        ],
    );
    let mut largest = Vec::from_iter(writes);
    largest.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
    let write_rows = largest
        .into_iter()
        .take(MAX_LISTED)
        .map(|((caller, server), count)| [truncated(caller), server_link(Some(server)), text(number(count))]);
    html! {
        @for caveat in &incident.caveats {
            p.notice.warn { (text(caveat)) }
        }
        @if !incident.missing.is_empty() {
            p.notice.warn { "Some sidecars' records are still missing, so there may be more." }
        }
        (period::show(Some(incident.since), None))
        section.card.picture { (blast_radius_map::draw(incident, writes)) }
        (callers_card(request, incident))
        (card("Their later writes", html! {
            (table("Later writes", ["Caller", "Server", "Writes#"], write_rows, "None."))
            @if !writes.is_empty() {
                p { a href=(later_writes) { "See each later write" } }
            }
        }))
        (flows_card(flows))
        div.columns {
            (credentials_card(&incident.credentials))
            (changes_card(&incident.changes))
        }
        (missing_card(&incident.missing))
    }
}

async fn download(request: &PageRequest, query: IncidentQuery, format: &str) -> Result<Reply> {
    let service = request.service();
    let actor = &request.actor;
    let incident = service.incident(&request.name, query, &request.actor).await?;
    let [calls, writes, later, flows] = incident.searches();
    let found = [
        service.gather_audit(&calls, MAX_CALLS + 1, actor).await?,
        service.gather_audit(&writes, MAX_CALLS + 1, actor).await?,
        service.gather_audit(&later, MAX_CALLS + 1, actor).await?,
        service.gather_audit(&flows, MAX_CALLS + 1, actor).await?,
    ];
    let report = incident.report(found, MAX_CALLS);
    let (extension, text) = match format {
        "json" => ("json", Ok(picket_proto::to_json(&report))),
        "csv" => ("csv", incident::csv(&report)),
        _ => ("md", incident::markdown(&report).map_err(Into::into)),
    };
    Ok(Reply::File {
        name: format!("incident-{}.{extension}", report.incident.server),
        text: text.map_err(|error| Error::Internal(error.to_string()))?,
    })
}

/// The form that shows a report or downloads it. `fields` come before its period.
pub fn report_form(since: &str, fields: Markup) -> Markup {
    html! {
        form.card {
            div.line {
                (fields)
                label {
                    "Since"
                    input name="since" value=(since) placeholder=(period::HINT);
                }
                button.primary { "Show" }
            }
            div.row {
                span.muted { "Download the report" }
                (download_buttons("format", &[("markdown", "Markdown"), ("csv", "CSV"), ("json", "JSON")]))
            }
        }
    }
}

pub async fn view(request: Arc<PageRequest>) -> Result<Reply> {
    let service = request.service();
    let name = &request.name;
    let since = request.query.get("since").unwrap_or("24h");
    // This fails if there is no such server.
    service
        .document(picket_domain::registry::Kind::Server, name, &request.actor)
        .await?;
    let query = period::since(&request.query, 1).map(|since| IncidentQuery { since, until: None });
    let figures = match (query, request.query.get("format")) {
        (Err(why), _) => html! { p.notice.bad role="alert" { (message(why)) } },
        (Ok(query), Some(format)) => return download(&request, query, format).await,
        (Ok(query), None) => {
            let cache_key = format!("{name} {since}");
            let load = load(service.clone(), request.actor.as_any_viewer(), name.clone(), query);
            request
                .console
                .blast_radii
                .show(cache_key, load, |radius| show(&request, radius))
                .await
        }
    };
    let body = html! {
        (report_form(since, Markup::default()))
        (figures)
    };
    Ok(Page::new(format!("Blast radius of {name}"), body)
        .about(html! { a href={ "/console/incident/" (name) } { "Back to the incident" } })
        .into())
}
