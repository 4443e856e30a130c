//! The report on one person or agent, as Markdown or CSV.

use std::fmt::Write;

use picket_proto::audit::Verdict;
use serde::Serialize;

use super::incident::{arguments, missing_rows, missing_section, section, tool_or_method};
use super::markdown::text;
use super::sheet::Sheet;
use super::{joined, or_dash};
use crate::flow::Reasons;
use crate::model::{Activity, AuditRow, ToolUse};

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub activity: Activity,
    /// Oldest first.
    pub calls: Vec<AuditRow>,
}

impl Activity {
    /// Takes their calls, newest first. A list longer than `limit` is cut, with a caveat.
    pub fn report(mut self, mut calls: Vec<AuditRow>, limit: usize) -> Report {
        if calls.len() > limit {
            self.caveats.push(format!(
                "Only the newest {limit} calls are listed; for the rest, raise --limit."
            ));
        }
        calls.truncate(limit);
        calls.reverse();
        Report { activity: self, calls }
    }
}

fn kind(used: &ToolUse) -> &'static str {
    if used.writes { "write" } else { "read" }
}

fn tools_section(page: &mut String, tools: &[ToolUse]) -> std::fmt::Result {
    let header = [
        "Server", "Tool", "Kind", "Profile", "Allowed", "Refused", "First", "Last",
    ];
    let row = |used: &ToolUse| {
        [
            or_dash(used.server.as_ref()),
            or_dash(used.tool.as_ref()),
            kind(used).into(),
            used.profile.clone(),
            used.allowed.to_string(),
            used.refused.to_string(),
            used.first_call.to_string(),
            used.last_call.to_string(),
        ]
    };
    section(page, "What they used", "Nothing.", header, tools.iter().map(row))
}

fn read_section(page: &mut String, calls: &[AuditRow]) -> std::fmt::Result {
    let header = ["Time", "Id", "Server", "Tool", "Bytes back", "Findings", "Content"];
    let row = |call: &AuditRow| {
        [
            call.time.to_string(),
            call.id.clone(),
            or_dash(call.server.as_ref()),
            tool_or_method(call),
            or_dash(call.result_bytes),
            joined(&call.findings),
            or_dash(call.result.as_ref()),
        ]
    };
    let answered = calls.iter().filter(|call| call.decision == Verdict::Allowed);
    section(
        page,
        "What they read, and from where",
        "Nothing.",
        header,
        answered.map(row),
    )
}

fn sent_section(page: &mut String, calls: &[AuditRow]) -> std::fmt::Result {
    let header = [
        "Time",
        "Id",
        "Caller",
        "Server",
        "Tool",
        "Decision",
        "Sent",
        "New destinations",
    ];
    let row = |call: &AuditRow| {
        [
            call.time.to_string(),
            call.id.clone(),
            call.caller.clone(),
            or_dash(call.server.as_ref()),
            tool_or_method(call),
            call.summary(),
            arguments(call),
            joined(&Reasons::of(&call.findings).new_destinations),
        ]
    };
    section(
        page,
        "What they sent, and where",
        "Nothing.",
        header,
        calls.iter().map(row),
    )
}

pub fn markdown(Report { activity, calls }: &Report) -> Result<String, std::fmt::Error> {
    let Activity { since, until, at, .. } = activity;
    let mut page = String::new();
    writeln!(page, "# Activity report: {}\n", text(&activity.subject))?;
    writeln!(page, "- From {since} to {until}; made at {at}.")?;
    for caveat in &activity.caveats {
        writeln!(page, "- **{}**", text(caveat))?;
    }
    missing_section(&mut page, &activity.missing)?;
    tools_section(&mut page, &activity.tools)?;
    read_section(&mut page, calls)?;
    sent_section(&mut page, calls)?;
    Ok(page)
}

/// It has the columns of an incident report.
pub fn csv(Report { activity, calls }: &Report) -> anyhow::Result<String> {
    let mut sheet = Sheet::new()?;
    let about = format!("{}, from {} to {}", activity.subject, activity.since, activity.until);
    sheet.row(&["about", &activity.at.exact(), "", "", &about])?;
    for caveat in &activity.caveats {
        sheet.row(&["caveat", "", "", "", caveat])?;
    }
    missing_rows(&mut sheet, &activity.missing)?;
    for used in &activity.tools {
        let detail = format!("{}: {} allowed, {} refused", kind(used), used.allowed, used.refused);
        let server = used.server.as_deref().unwrap_or_default();
        let tool = used.tool.as_deref().unwrap_or_default();
        sheet.row(&["tool", &used.first_call.exact(), "", "", &detail, "", server, tool])?;
    }
    for call in calls {
        sheet.call("call", call)?;
    }
    sheet.finish()
}
