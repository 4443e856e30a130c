//! The incident report, as Markdown or CSV.

use std::collections::BTreeSet;
use std::fmt::Write;

use picket_proto::policy::{Access, Disconnect};
use serde::Serialize;

use super::markdown::{table, text};
use super::sheet::{Sheet, given};
use super::{joined, or_dash};
use crate::flow::Reasons;
use crate::model::{AuditQuery, AuditRow, Exposed, Happening, Incident, Missing};

pub const FLOWS_TITLE: &str = "Where its data and its text led";
pub const NO_FLOWS: &str = "Flow noted no such call. It does not note what the profile itself allows.";

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub incident: Incident,
    /// Oldest first, as are the other lists.
    pub calls: Vec<AuditRow>,
    pub later_writes: Vec<AuditRow>,
    /// A read sends data too: in its arguments, or in its URI.
    pub later_reads: Vec<AuditRow>,
    pub flows: Vec<FlowCall>,
}

/// A call that flow asked about, or would have, after its caller had read from the server.
#[derive(Serialize)]
pub struct FlowCall {
    #[serde(flatten)]
    pub call: AuditRow,
    pub held_its_data: bool,
    pub read_its_text: bool,
    /// Those that nobody had allowed before, redacted and shortened.
    pub destinations: BTreeSet<String>,
}

impl FlowCall {
    pub fn new(call: AuditRow, server: &str) -> Self {
        let reasons = Reasons::of(&call.findings);
        Self {
            call,
            held_its_data: reasons.holds.contains(server),
            read_its_text: reasons.exposed_to.contains(server),
            destinations: reasons.new_destinations,
        }
    }

    /// What its caller had from the server.
    pub fn source(&self) -> &'static str {
        match (self.held_its_data, self.read_its_text) {
            (true, true) => "its data and its text",
            (true, false) => "its data",
            (false, _) => "its text",
        }
    }
}

impl Incident {
    /// The audit searches for the calls to the server, the writes that followed them, all that followed them, and
    /// flow's questions about it.
    pub fn searches(&self) -> [AuditQuery; 4] {
        let name = Some(self.server.clone());
        let window = AuditQuery {
            since: Some(self.since),
            until: Some(self.until),
            ..AuditQuery::default()
        };
        [
            AuditQuery {
                server: name.clone(),
                ..window.clone()
            },
            AuditQuery {
                after_calling: name.clone(),
                access: Some(Access::Write),
                ..window.clone()
            },
            AuditQuery {
                after_calling: name.clone(),
                ..window.clone()
            },
            AuditQuery {
                flow_from: name,
                ..window
            },
        ]
    }

    /// Takes what the searches found, newest first. A list longer than `limit` is cut, with a caveat.
    pub fn report(mut self, mut found: [Vec<AuditRow>; 4], limit: usize) -> Report {
        let names = ["calls", "writes", "later calls", "calls that flow asked about"];
        for (rows, what) in found.iter_mut().zip(names) {
            let advice = "for the rest, raise --limit of `picket incident report`";
            if rows.len() > limit {
                self.caveats
                    .push(format!("Only the newest {limit} {what} are listed; {advice}."));
            }
            rows.truncate(limit);
            rows.reverse();
        }
        let [calls, later_writes, mut later_reads, flows] = found;
        later_reads.retain(|row| row.access != Some(Access::Write));
        let flows = flows
            .into_iter()
            .map(|call| FlowCall::new(call, &self.server))
            .collect();
        Report {
            incident: self,
            calls,
            later_writes,
            later_reads,
            flows,
        }
    }
}

pub fn why_missing(missing: &Missing) -> String {
    let mut reasons = Vec::new();
    if missing.awaited > 0 {
        reasons.push(format!("{} records have yet to arrive", missing.awaited));
    }
    if missing.lost > 0 {
        reasons.push(format!("{} records were lost", missing.lost));
    }
    if missing.is_silent {
        let last_seen = or_dash(missing.seen_at);
        reasons.push(format!(
            "it is not answering or has been copied, and may hold records; last seen {last_seen}"
        ));
    }
    reasons.join("; ")
}

pub(super) fn section<const N: usize>(
    page: &mut String,
    title: &str,
    if_empty: &str,
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> std::fmt::Result {
    let mut rows = rows.peekable();
    write!(page, "\n## {title}\n\n")?;
    if rows.peek().is_some() {
        page.write_str(&table(header, rows))
    } else {
        writeln!(page, "{if_empty}")
    }
}

pub(super) fn arguments(row: &AuditRow) -> String {
    row.arguments
        .as_ref()
        .map_or("(not shown to your role)".into(), ToString::to_string)
}

pub(super) fn tool_or_method(row: &AuditRow) -> String {
    or_dash(row.tool.as_ref().or(Some(&row.method)))
}

fn summary(page: &mut String, incident: &Incident) -> std::fmt::Result {
    writeln!(page, "# Incident report: {}\n", text(&incident.server))?;
    writeln!(
        page,
        "- From {} to {}; made at {}.",
        incident.since, incident.until, incident.at
    )?;
    writeln!(page, "- Publisher: {}.", text(&incident.publisher))?;
    writeln!(
        page,
        "- Profiles whose agents were shown its definitions: {}.",
        text(joined(&incident.profiles))
    )?;
    for Disconnect {
        target, by, at, reason, ..
    } in &incident.disconnects
    {
        writeln!(
            page,
            "- Disconnected: {}, by {} at {at}: {}",
            text(target),
            text(by),
            text(reason)
        )?;
    }
    if incident.disconnects.is_empty() {
        writeln!(page, "- **It is not disconnected.**")?;
    }
    for caveat in &incident.caveats {
        writeln!(page, "- **{}**", text(caveat))?;
    }
    Ok(())
}

pub(super) fn missing_section(page: &mut String, missing: &[Missing]) -> std::fmt::Result {
    let header = ["Sidecar", "Host", "Profile", "Why"];
    let row = |missing: &Missing| {
        [
            missing.sidecar.clone(),
            missing.hostname.clone(),
            missing.profile.clone(),
            why_missing(missing),
        ]
    };
    let if_empty = "None: every sidecar has delivered all that it has reported.";
    section(page, "Records still missing", if_empty, header, missing.iter().map(row))
}

fn credentials_section(page: &mut String, credentials: &[String]) -> std::fmt::Result {
    let rows = credentials.iter().map(|credential| [credential.clone()]);
    let if_empty = "Picket gave it none, and saw none in what it was sent.";
    section(page, "Credentials to rotate", if_empty, ["Credential"], rows)
}

fn callers_section(page: &mut String, callers: &[Exposed]) -> std::fmt::Result {
    let header = [
        "Caller", "Profile", "Allowed", "Writes", "Refused", "Tools", "First", "Last",
    ];
    let row = |caller: &Exposed| {
        [
            caller.caller.clone(),
            caller.profile.clone(),
            caller.allowed.to_string(),
            caller.writes.to_string(),
            caller.refused.to_string(),
            joined(&caller.tools),
            caller.first_call.to_string(),
            caller.last_call.to_string(),
        ]
    };
    section(page, "Who called it", "Nobody.", header, callers.iter().map(row))
}

fn changes_section(page: &mut String, changes: &[Happening]) -> std::fmt::Result {
    let rows = changes
        .iter()
        .map(|change| [change.at.to_string(), change.what.clone()]);
    section(page, "What changed", "Nothing.", ["Time", "What"], rows)
}

fn flows_section(page: &mut String, flows: &[FlowCall]) -> std::fmt::Result {
    let header = [
        "Time",
        "Id",
        "Caller",
        "Had read",
        "Server",
        "Tool",
        "New destinations",
        "Decision",
    ];
    let row = |flow: &FlowCall| {
        let call = &flow.call;
        [
            call.time.to_string(),
            call.id.clone(),
            call.caller.clone(),
            flow.source().into(),
            or_dash(call.server.as_ref()),
            tool_or_method(call),
            joined(&flow.destinations),
            call.summary(),
        ]
    };
    section(page, FLOWS_TITLE, NO_FLOWS, header, flows.iter().map(row))
}

fn later_section(page: &mut String, title: &str, calls: &[AuditRow]) -> std::fmt::Result {
    let header = ["Time", "Id", "Caller", "Server", "Tool", "Decision", "Sent"];
    let row = |call: &AuditRow| {
        [
            call.time.to_string(),
            call.id.clone(),
            call.caller.clone(),
            or_dash(call.server.as_ref()),
            tool_or_method(call),
            call.summary(),
            arguments(call),
        ]
    };
    section(page, title, "None.", header, calls.iter().map(row))
}

fn calls_section(page: &mut String, calls: &[AuditRow]) -> std::fmt::Result {
    let header = [
        "Time",
        "Id",
        "Caller",
        "Tool",
        "Decision",
        "Sent",
        "Bytes back",
        "Findings",
        "Content",
    ];
    let cells = |row: &AuditRow| {
        [
            row.time.to_string(),
            row.id.clone(),
            row.caller.clone(),
            tool_or_method(row),
            row.summary(),
            arguments(row),
            or_dash(row.result_bytes),
            joined(&row.findings),
            or_dash(row.result.as_ref()),
        ]
    };
    section(
        page,
        "What was sent, and what came back",
        "No calls.",
        header,
        calls.iter().map(cells),
    )
}

pub fn markdown(
    Report {
        incident,
        calls,
        later_writes,
        later_reads,
        flows,
    }: &Report,
) -> Result<String, std::fmt::Error> {
    let mut page = String::new();
    summary(&mut page, incident)?;
    missing_section(&mut page, &incident.missing)?;
    credentials_section(&mut page, &incident.credentials)?;
    callers_section(&mut page, &incident.callers)?;
    changes_section(&mut page, &incident.changes)?;
    flows_section(&mut page, flows)?;
    later_section(&mut page, "Writes that its callers then made elsewhere", later_writes)?;
    later_section(&mut page, "Reads that its callers then made elsewhere", later_reads)?;
    calls_section(&mut page, calls)?;
    Ok(page)
}

pub(super) fn missing_rows(sheet: &mut Sheet, all: &[Missing]) -> csv::Result<()> {
    for missing in all {
        let detail = format!("on {}: {}", missing.hostname, why_missing(missing));
        sheet.row(&["missing", &given(missing.seen_at), "", &missing.sidecar, &detail])?;
    }
    Ok(())
}

/// A row that is not a call fills only the first five columns: part, time, caller, sidecar and detail.
pub fn csv(
    Report {
        incident,
        calls,
        later_writes,
        later_reads,
        flows,
    }: &Report,
) -> anyhow::Result<String> {
    let mut sheet = Sheet::new()?;
    let Incident {
        server,
        publisher,
        since,
        until,
        ..
    } = incident;
    let profiles = joined(&incident.profiles);
    let about = format!("server {server} of publisher {publisher}, from {since} to {until}; profiles: {profiles}");
    sheet.row(&["about", &incident.at.exact(), "", "", &about])?;
    for Disconnect {
        target, by, at, reason, ..
    } in &incident.disconnects
    {
        sheet.row(&[
            "disconnect",
            &at.exact(),
            "",
            "",
            &format!("{target} by {by}: {reason}"),
        ])?;
    }
    for caveat in &incident.caveats {
        sheet.row(&["caveat", "", "", "", caveat])?;
    }
    missing_rows(&mut sheet, &incident.missing)?;
    for credential in &incident.credentials {
        sheet.row(&["credential", "", "", "", credential])?;
    }
    for change in &incident.changes {
        sheet.row(&["change", &change.at.exact(), "", "", &change.what])?;
    }
    for Exposed {
        caller,
        profile,
        allowed,
        writes,
        refused,
        first_call,
        ..
    } in &incident.callers
    {
        let detail = format!("profile {profile}: {allowed} allowed, {writes} writes, {refused} refused");
        sheet.row(&["caller", &first_call.exact(), caller, "", &detail])?;
    }
    for call in calls {
        sheet.call("call", call)?;
    }
    for write in later_writes {
        sheet.call("later-write", write)?;
    }
    for read in later_reads {
        sheet.call("later-read", read)?;
    }
    for flow in flows {
        let detail = format!(
            "had read {}; new destinations: {}",
            flow.source(),
            joined(&flow.destinations)
        );
        sheet.detailed_call("flow", &flow.call, &detail)?;
    }
    sheet.finish()
}
