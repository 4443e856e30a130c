//! `picket incident report`, as Markdown, JSON or CSV.

use std::fmt::Write;

use picket_control_plane::api::{AuditQuery, AuditRow, Exposed, Incident, IncidentQuery, Missing};
use picket_mcp::json::visible;
use picket_proto::policy::Access;
use picket_proto::time::Time;
use serde::Serialize;

use super::audit::decision;
use crate::api::Api;
use crate::markdown::{table, text};
use crate::output::{self, joined, or_dash};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Form {
    Markdown,
    Json,
    Csv,
}

#[derive(clap::Args)]
pub struct Options {
    /// The server
    name: String,
    #[command(flatten)]
    window: IncidentQuery,
    #[arg(long, default_value = "markdown")]
    format: Form,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// The most calls, and the most later writes, to list; the counts cover all
    #[arg(long, default_value_t = 10_000, value_name = "N")]
    limit: usize,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    incident: Incident,
    /// Oldest first, as are the writes.
    calls: Vec<AuditRow>,
    later_writes: Vec<AuditRow>,
}

pub async fn run(api: &Api, Options { name, window, format, json, limit }: Options) -> anyhow::Result<()> {
    let mut incident: Incident = api.ask(&["servers", &name, "incident"], &window).await?;
    let (since, until) = (Some(incident.since), Some(incident.until));
    let mut rows = async |what: &str, query: AuditQuery| {
        let mut rows: Vec<AuditRow> = api.search(&["audit"], &query, limit.saturating_add(1)).await?;
        incident.caveats.extend(
            (rows.len() > limit)
                .then(|| format!("Only the newest {limit} {what} are listed; raise --limit for the rest.")),
        );
        rows.truncate(limit);
        rows.reverse();
        anyhow::Ok(rows)
    };
    let calls = rows("calls", AuditQuery { server: Some(name.clone()), since, until, ..AuditQuery::default() }).await?;
    let writes =
        AuditQuery { after_calling: Some(name), access: Some(Access::Write), since, until, ..AuditQuery::default() };
    let report = Report { calls, later_writes: rows("writes", writes).await?, incident };
    let text = match if json { Form::Json } else { format } {
        Form::Markdown => markdown(&report)?,
        Form::Json => picket_proto::to_json(&report),
        Form::Csv => csv(&report)?,
    };
    Ok(output::lines(&text)?)
}

fn why_missing(it: &Missing) -> String {
    let reasons = [
        (it.awaited > 0).then(|| format!("{} records have yet to arrive", it.awaited)),
        (it.lost > 0).then(|| format!("{} records were lost in a restore", it.lost)),
        it.is_silent.then(|| {
            format!("it is not answering or has been copied, and may hold records; last seen {}", or_dash(it.seen_at))
        }),
    ];
    reasons.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

fn section<const N: usize>(
    page: &mut String,
    title: &str,
    empty: &str,
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> std::fmt::Result {
    let mut rows = rows.peekable();
    write!(page, "\n## {title}\n\n{}", if rows.peek().is_some() { table(header, rows) } else { format!("{empty}\n") })
}

fn markdown(Report { incident: it, calls, later_writes }: &Report) -> Result<String, std::fmt::Error> {
    let mut page = format!("# Incident report: {}\n\n", text(&it.server));
    let page = &mut page;
    writeln!(page, "- From {} to {}; made at {}.\n- Publisher: {}.", it.since, it.until, it.at, text(&it.publisher))?;
    writeln!(page, "- Profiles whose agents were shown its definitions: {}.", text(joined(&it.profiles)))?;
    for off in &it.disconnects {
        writeln!(
            page,
            "- Disconnected: {}, by {} at {}: {}",
            text(&off.target),
            text(&off.by),
            Time::from_millis(off.at),
            text(&off.reason)
        )?;
    }
    it.disconnects.is_empty().then(|| writeln!(page, "- **It is not disconnected.**")).transpose()?;
    it.caveats.iter().try_for_each(|caveat| writeln!(page, "- **{}**", text(caveat)))?;
    let missing =
        it.missing.iter().map(|it| [it.sidecar.clone(), it.hostname.clone(), it.profile.clone(), why_missing(it)]);
    section(
        page,
        "Records still missing",
        "None: every sidecar has delivered all that it has reported.",
        ["Sidecar", "Host", "Profile", "Why"],
        missing,
    )?;
    section(
        page,
        "Credentials to rotate",
        "Picket gave it none, and saw none in what it was sent.",
        ["Credential"],
        it.credentials.iter().map(|it| [it.clone()]),
    )?;
    let caller = |it: &Exposed| {
        let [calls, writes, refused] = [it.calls, it.writes, it.refused].map(|count| count.to_string());
        [
            it.caller.clone(),
            it.profile.clone(),
            calls,
            writes,
            refused,
            joined(&it.tools),
            it.first.to_string(),
            it.last.to_string(),
        ]
    };
    section(
        page,
        "Who called it",
        "Nobody.",
        ["Caller", "Profile", "Allowed", "Writes", "Refused", "Tools", "First", "Last"],
        it.callers.iter().map(caller),
    )?;
    section(
        page,
        "What changed",
        "Nothing.",
        ["Time", "What"],
        it.changes.iter().map(|it| [it.at.to_string(), it.what.clone()]),
    )?;
    let called = |row: &AuditRow| or_dash(row.tool.as_ref().or(Some(&row.method)));
    let write = |row: &AuditRow| {
        [
            row.time.to_string(),
            row.id.clone(),
            row.caller.clone(),
            or_dash(row.server.as_ref()),
            called(row),
            decision(row),
            or_dash(row.arguments.as_ref()),
        ]
    };
    let header = ["Time", "Id", "Caller", "Server", "Tool", "Decision", "Sent"];
    section(page, "Writes that its callers then made elsewhere", "None.", header, later_writes.iter().map(write))?;
    let call = |row: &AuditRow| {
        let (sent, bytes, content) =
            (or_dash(row.arguments.as_ref()), or_dash(row.result_bytes), or_dash(row.result.as_ref()));
        [
            row.time.to_string(),
            row.id.clone(),
            row.caller.clone(),
            called(row),
            decision(row),
            sent,
            bytes,
            joined(&row.findings),
            content,
        ]
    };
    let header = ["Time", "Id", "Caller", "Tool", "Decision", "Sent", "Bytes back", "Findings", "Content"];
    section(page, "What was sent, and what came back", "No calls.", header, calls.iter().map(call))?;
    Ok(std::mem::take(page))
}

/// One line that a spreadsheet takes for text, whichever separator it splits at.
fn cell(text: &str) -> String {
    let (mut cell, mut is_start) = (String::new(), true);
    for c in visible(text).chars() {
        cell.extend((is_start && "=+-@\u{ff1d}\u{ff0b}\u{ff0d}\u{ff20}".contains(c)).then_some('\''));
        is_start = c == ';' || is_start && (c.is_whitespace() || c == '"');
        cell.push(c);
    }
    cell
}

fn csv(Report { incident: it, calls, later_writes }: &Report) -> anyhow::Result<String> {
    const HEADER: [&str; 14] = [
        "part",
        "time",
        "caller",
        "sidecar",
        "detail",
        "id",
        "server",
        "tool",
        "decision",
        "outcome",
        "arguments",
        "result_bytes",
        "findings",
        "result",
    ];
    fn given(value: Option<impl ToString>) -> String {
        value.map(|value| value.to_string()).unwrap_or_default()
    }
    let mut csv = csv::Writer::from_writer(Vec::new());
    let mut row =
        |cells: &[&str]| csv.write_record(cells.iter().chain(&[""; 14]).take(HEADER.len()).map(|text| cell(text)));
    row(&HEADER)?;
    let about = format!(
        "server {} of publisher {}, from {} to {}; profiles: {}",
        it.server,
        it.publisher,
        it.since,
        it.until,
        joined(&it.profiles)
    );
    row(&["about", &it.at.exact(), "", "", &about])?;
    for off in &it.disconnects {
        row(&[
            "disconnect",
            &Time::from_millis(off.at).exact(),
            "",
            "",
            &format!("{} by {}: {}", off.target, off.by, off.reason),
        ])?;
    }
    it.caveats.iter().try_for_each(|caveat| row(&["caveat", "", "", "", caveat]))?;
    it.missing.iter().try_for_each(|it| {
        row(&["missing", &given(it.seen_at), "", &it.sidecar, &format!("on {}: {}", it.hostname, why_missing(it))])
    })?;
    it.credentials.iter().try_for_each(|credential| row(&["credential", "", "", "", credential]))?;
    it.changes.iter().try_for_each(|it| row(&["change", &it.at.exact(), "", "", &it.what]))?;
    for Exposed { caller, profile, calls, writes, refused, first, .. } in &it.callers {
        row(&[
            "caller",
            &first.exact(),
            caller,
            "",
            &format!("profile {profile}: {calls} allowed, {writes} writes, {refused} refused"),
        ])?;
    }
    for (part, it) in calls.iter().map(|it| ("call", it)).chain(later_writes.iter().map(|it| ("later-write", it))) {
        let [reason, server, tool, outcome] =
            [&it.reason, &it.server, &it.tool, &it.outcome].map(|text| text.as_deref().unwrap_or_default());
        let [arguments, result] = [&it.arguments, &it.result].map(|json| given(json.as_ref()));
        let (time, bytes, findings) = (it.time.exact(), given(it.result_bytes), it.findings.join(", "));
        row(&[
            part,
            &time,
            &it.caller,
            &it.sidecar,
            reason,
            &it.id,
            server,
            tool,
            it.decision.as_str(),
            outcome,
            &arguments,
            &bytes,
            &findings,
            &result,
        ])?;
    }
    Ok(String::from_utf8(csv.into_inner()?)?)
}
