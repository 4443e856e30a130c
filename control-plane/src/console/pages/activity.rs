//! What one person, agent or caller has read, and what they have sent where.

use picket_domain::export::activity::{self, Report};
use picket_domain::export::{joined, or_dash};
use picket_domain::flow::Reasons;
use picket_domain::model::{ActivityQuery, AuditRow, ToolUse};

use super::prelude::*;
use super::{audit, blast_radius};
use crate::console::period;

const KINDS: [(&str, &str); 3] = [
    ("caller", "A caller"),
    ("user", "A person who signs in"),
    ("agent", "An agent's client"),
];
const MAX_LISTED: usize = 25;
const MAX_DOWNLOADED: usize = 10_000;

async fn report(request: &PageRequest, name: &str, limit: usize) -> Result<Report> {
    let kind = request.query.get("kind").unwrap_or("caller");
    let named = |wanted: &str| (kind == wanted).then(|| name.trim().to_owned());
    let query = ActivityQuery {
        user: named("user"),
        agent: named("agent"),
        caller: named("caller"),
        since: period::since(&request.query, 7)?,
        until: None,
    };
    let search = query.search(crate::clock::now());
    let activity = request.service().activity(query, &request.actor).await?;
    let calls = request.service().gather_audit(&search, limit, &request.actor).await?;
    Ok(activity.report(calls, MAX_DOWNLOADED))
}

fn tool_row(used: &ToolUse) -> [Markup; 6] {
    [
        server_link(used.server.as_deref()),
        truncated(or_dash(used.tool.as_ref())),
        match (used.writes, used.allowed) {
            (true, _) => badge("write"),
            // A call that was refused early has no kind on record.
            (false, 0) => text("-"),
            (false, _) => badge("read"),
        },
        text(number(used.allowed)),
        text(number(used.refused)),
        time(used.last_call),
    ]
}

fn call_row(call: &AuditRow) -> [Markup; 6] {
    [
        html! { a href=(page_of("audit", &call.id)) { (time(call.time)) } },
        server_link(call.server.as_deref()),
        truncated(call.tool.as_ref().unwrap_or(&call.method)),
        audit::decision(call),
        html! { span.mono.cut { (truncated(or_dash(call.arguments.as_ref()))) } },
        truncated(joined(&Reasons::of(&call.findings).new_destinations)),
    ]
}

fn show(request: &PageRequest, Report { activity, calls }: &Report) -> Markup {
    let (tools, pager) = paged(request, &activity.tools);
    let used = ["Server", "Tool", "Kind", "Allowed#", "Refused#", "Last"];
    let sent = ["Time", "Server", "Tool", "Decision", "Sent", "New destinations"];
    html! {
        (period::show(Some(activity.since), None))
        @for caveat in &activity.caveats {
            p.notice.warn { (message(caveat)) }
        }
        (card("What they read and wrote, and where", html! {
            (table("Tools", used, tools.iter().map(tool_row), "Nothing."))
            (pager)
        }))
        (card("What they sent last", html! {
            (table("Calls", sent, calls.iter().rev().map(call_row), "Nothing."))
            @if calls.len() == MAX_LISTED {
                p.muted { "The report has the earlier ones too." }
            }
        }))
        (blast_radius::missing_card(&activity.missing))
    }
}

fn download(report: &Report, format: &str) -> Result<Reply> {
    let (extension, text) = match format {
        "json" => ("json", Ok(picket_proto::to_json(report))),
        "csv" => ("csv", activity::csv(report)),
        _ => ("md", activity::markdown(report).map_err(Into::into)),
    };
    Ok(Reply::File {
        name: format!("activity.{extension}"),
        text: text.map_err(|error| Error::Internal(error.to_string()))?,
    })
}

pub async fn view(request: Arc<PageRequest>) -> Result<Reply> {
    let query = &request.query;
    let found = match (query.get("name"), query.get("format")) {
        (Some(name), Some(format)) => return download(&report(&request, name, MAX_DOWNLOADED + 1).await?, format),
        (Some(name), None) => match report(&request, name, MAX_LISTED).await {
            Ok(report) => show(&request, &report),
            Err(error) => html! { p.notice.bad.sentence role="alert" { (message(error)) } },
        },
        (None, _) => Markup::default(),
    };
    let fields = html! {
        label { "About" (select("kind", query.get("kind"), KINDS)) }
        (required_input(Some(query), "name", "Their whole name", "ana@example.com"))
    };
    let body = html! {
        (blast_radius::report_form(query.get("since").unwrap_or("7d"), fields))
        (found)
    };
    Ok(Page::new("A person's report", body)
        .about("What they read, from where, and what they sent where.")
        .into())
}
