//! Searches the audit trail, and shows one call. The whole search is in the query string, so that it can be shared.

use picket_domain::export::sheet::Sheet;
use picket_domain::model::{AuditQuery, AuditRow};
use picket_proto::finding::Finding;
use picket_proto::policy::Defence;

use super::approvals::json_block;
use super::prelude::*;
use crate::console::period::{self, time_field};

const MAX_EXPORTED: usize = 10_000;
/// Filters that other pages' links set. The search form shows them only once they are set.
const LINK_ONLY_FILTERS: [&str; 12] = [
    "caller",
    "profile",
    "flow",
    "flow_from",
    "shadowed",
    "live",
    "after_calling",
    "user",
    "agent",
    "tenant",
    "group",
    "containing",
];

fn audit_query(request: &PageRequest) -> Result<AuditQuery> {
    let fields = &request.query;
    let mut query: AuditQuery = fields
        .without(&["cursor", "live", "export", "since", "until"])
        .deserialize()?;
    query.server = fields.parsed("server")?;
    query.tool = fields.parsed("tool")?;
    // A tool may be given as agents name it: `SERVER__TOOL`.
    if let Some((server, tool)) = query.tool.as_ref().and_then(|name| name.split_once("__"))
        && query.server.as_ref().is_none_or(|given| given == server)
    {
        query.server = Some(server.into());
        query.tool = Some(tool.into());
    }
    query.since = time_field(fields, "since")?;
    query.until = time_field(fields, "until")?;
    if query
        .since
        .zip(query.until)
        .is_some_and(|(since, until)| since >= until)
    {
        return Err(Error::Invalid(
            "the time under Since must be before the one under Until".into(),
        ));
    }
    query.caller = fields.parsed("caller")?;
    query.caller_like = fields.parsed("caller_like")?;
    query.id = fields.parsed("id")?;
    Ok(query)
}

fn filters(request: &PageRequest) -> Markup {
    let query = Some(&request.query);
    let dropdown = |name: &str, label: &str, values: &[&'static str]| {
        let options = [("", "Any")]
            .into_iter()
            .chain(values.iter().map(|value| (*value, *value)));
        html! {
            label {
                (label)
                (select(name, request.query.get(name), options))
            }
        }
    };
    let always_on = [
        Defence::Authentication,
        Defence::Lease,
        Defence::Disconnect,
        Defence::Deprecation,
        Defence::Protocol,
        Defence::Upstream,
    ];
    let defences: Vec<_> = Defence::SWITCHED
        .into_iter()
        .chain(always_on)
        .map(Defence::as_str)
        .collect();
    html! {
        form.card role="search" {
            div.filters {
                (optional_input(query, "server", "Server", ""))
                (optional_input(query, "tool", "Tool", ""))
                (optional_input(query, "caller_like", "Caller", "Part of a name"))
                (dropdown("decision", "Decision", &["allowed", "refused"]))
                (dropdown("defence", "Defence", &defences))
                (dropdown("access", "Access", &["read", "write"]))
                @if request.actor.can_somewhere(Permission::SeeArguments) {
                    (optional_input(query, "argument", "Words in an argument", ""))
                }
                (optional_input(query, "since", "Since", period::HINT))
                (optional_input(query, "until", "Until", ""))
                (optional_input(query, "id", "Audit id", ""))
                @for name in LINK_ONLY_FILTERS {
                    @if let Some(value) = request.query.get(name) {
                        @if value == "true" {
                            input type="hidden" name=(name) value=(value);
                        } @else {
                            (optional_input(query, name, &format!("Exact {}", name.replace('_', " ")), ""))
                        }
                    }
                }
            }
            div.spread {
                div.row {
                    button.primary { "Search" }
                    a href="/console/audit" { "Clear" }
                }
                div.row { (download_buttons("export", &[("csv", "Export CSV"), ("json", "Export JSON")])) }
            }
        }
    }
}

pub fn decision(record: &AuditRow) -> Markup {
    html! {
        span.name {
            (badge(record.decision)) " "
            span.muted { (text_or_dash(record.defence.as_ref().or(record.outcome.as_ref()))) }
        }
    }
}

fn row(call: &AuditRow, is_shadowed: bool) -> [Markup; 6] {
    let last = match is_shadowed {
        true => {
            html! {
                @for finding in call.findings.iter().filter_map(Finding::in_shadow) {
                    p { (text(finding)) }
                }
            }
        }
        false => html! { span.mono.cut { (truncated(picket_domain::export::or_dash(call.arguments.as_ref()))) } },
    };
    let link = html! { a href=(page_of("audit", &call.id)) { (time(call.time)) } };
    [
        link,
        truncated(&call.caller),
        server_link(call.server.as_deref()),
        truncated(call.tool.as_ref().unwrap_or(&call.method)),
        decision(call),
        last,
    ]
}

async fn export(request: &PageRequest, format: &str) -> Result<Reply> {
    let rows = request
        .service()
        .gather_audit(&audit_query(request)?, MAX_EXPORTED, &request.actor)
        .await?;
    let name = if rows.len() < MAX_EXPORTED {
        "audit".into()
    } else {
        format!("audit-newest-{MAX_EXPORTED}")
    };
    if format != "csv" {
        return Ok(Reply::File {
            name: format!("{name}.jsonl"),
            text: rows.iter().map(|row| picket_proto::to_json(row) + "\n").collect(),
        });
    }
    let text = to_csv(&rows).map_err(|error| Error::Internal(error.to_string()))?;
    Ok(Reply::File {
        name: format!("{name}.csv"),
        text,
    })
}

fn to_csv(rows: &[AuditRow]) -> anyhow::Result<String> {
    let mut sheet = Sheet::new()?;
    for row in rows {
        sheet.call("call", row)?;
    }
    sheet.finish()
}

pub async fn view(request: Arc<PageRequest>) -> Result<Reply> {
    if let Some(format) = request.query.get("export") {
        return export(&request, format).await;
    }
    let is_live = request.query.get("live").is_some();
    let is_shadowed = request.query.get("shadowed").is_some();
    let query = audit_query(&request);
    let range = query
        .as_ref()
        .map(|query| period::show(query.since, query.until))
        .unwrap_or_default();
    let found = match query {
        Ok(query) => {
            request
                .service()
                .search_audit(&query, &request.paging(), &request.actor)
                .await
        }
        Err(error) => Err(error),
    };
    let headings = [
        "Time",
        "Caller",
        "Server",
        "Tool",
        "Decision",
        if is_shadowed {
            "What enforcing would have done"
        } else {
            "Arguments"
        },
    ];
    let if_empty = if is_shadowed {
        "No defence in shadow would have acted. To try one that way, give a profile `defences: {egress: shadow}`."
    } else {
        "No call matches. Widen the search, or make a call through a sidecar."
    };
    let body = html! {
        (filters(&request))
        section #calls .card data-live=[is_live.then_some("1")] {
            (range)
            @match found {
                Ok(page) => {
                    (table("Calls", headings, page.items.iter().map(|record| row(record, is_shadowed)), if_empty))
                    (pager(&request, page.next_cursor))
                },
                Err(error) => p.notice.bad.sentence role="alert" { (message(error)) },
            }
        }
    };
    let controls = html! {
        (link_tabs(&request, "shadowed", &[("", "All calls"), ("true", "In shadow")]))
        (link_tabs(&request, "live", &[("", "Paused"), ("true", "Live")]))
    };
    Ok(Page::new("Audit", body).controls(controls).into())
}

/// The page of one call.
pub async fn view_record(request: Arc<PageRequest>) -> Result<Reply> {
    let query = AuditQuery {
        id: Some(request.name.clone()),
        ..AuditQuery::default()
    };
    let found = request
        .service()
        .search_audit(&query, &request.paging(), &request.actor)
        .await?
        .items
        .into_iter()
        .next();
    let call =
        found.ok_or_else(|| Error::NotFound("no call has that id; its record may still be on its way".into()))?;
    let call_details = [
        ("Time", text(call.time.exact())),
        (
            "Caller",
            html! { a href=(url("/console/audit", &[("caller", &call.caller)])) { (text(&call.caller)) } },
        ),
        (
            "Groups",
            text_list(call.identity.iter().flat_map(|identity| &identity.groups)),
        ),
        ("Server", server_link(call.server.as_deref())),
        (
            "Request",
            html! {
                (text(&call.method)) " "
                strong { (text_or_dash(call.tool.as_ref())) }
                " "
                @if let Some(access) = call.access {
                    (badge(access))
                }
            },
        ),
        (
            "Sidecar",
            html! { a href=(url("/console/fleet", &[("text", &call.sidecar)])) { (text(&call.sidecar)) } },
        ),
        (
            "Policy",
            html! { (call.policy) " of profile " (links("profiles", [&call.profile])) },
        ),
    ];
    let outcome = [
        ("Decision", decision(&call)),
        ("Reason", text_or_dash(call.reason.as_ref())),
        ("Scope", text_or_dash(call.scope.as_ref())),
        ("Took", text_or_dash(call.duration_ms.map(|ms| format!("{ms} ms")))),
        (
            "Came back",
            text_or_dash(call.result_bytes.map(|bytes| format!("{} bytes", number(bytes)))),
        ),
        (
            "Findings",
            html! { @for finding in &call.findings { p { (text(finding)) } } @if call.findings.is_empty() { "-" } },
        ),
    ];
    let body = html! {
        div.columns {
            (card("How it went", description_list(outcome)))
            (card("The call", description_list(call_details)))
        }
        (card("Arguments, as redacted", json_block(call.arguments.as_ref().map(|arguments| arguments.get()))))
        @if let Some(result) = &call.result {
            (card("Result", json_block(Some(result.get()))))
        }
    };
    Ok(Page::new(format!("Call {}", call.id), body)
        .controls(html! { a.button href="/console/audit" { "All calls" } })
        .into())
}
