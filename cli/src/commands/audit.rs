//! `picket audit`.

use picket_control_plane::api::{AuditQuery, AuditRow};
use picket_proto::audit::SHADOW;

use crate::api::Api;
use crate::output::{self, Format, field, or_dash};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show calls, newest first
    Search {
        #[command(flatten)]
        query: AuditQuery,
        #[arg(long, default_value_t = 50, value_name = "N")]
        limit: usize,
        #[command(flatten)]
        format: Format,
    },
}

impl Command {
    pub async fn run(self, api: &Api) -> anyhow::Result<()> {
        let Self::Search { query, limit, format } = self;
        let rows: Vec<AuditRow> = api.search(&["audit"], &query, limit).await?;
        if let (Some(_), [row]) = (&query.id, rows.as_slice()) {
            return format.one(row, show);
        }
        list(&rows, format, query.shadowed)
    }
}

pub fn list(rows: &[AuditRow], format: Format, shadowed: bool) -> anyhow::Result<()> {
    let header =
        ["TIME", "ID", "CALLER", "SERVER", "TOOL", "DECISION", if shadowed { "IN SHADOW" } else { "ARGUMENTS" }];
    format.list(rows, "No calls match.", header, |row| {
        let in_shadow = row.findings.iter().filter_map(|finding| finding.strip_prefix(SHADOW));
        [
            row.time.to_string(),
            row.id.clone(),
            row.caller.clone(),
            or_dash(row.server.as_ref()),
            or_dash(row.tool.as_ref().or(Some(&row.method))),
            decision(row),
            if shadowed { output::joined(in_shadow) } else { or_dash(row.arguments.as_ref()) },
        ]
    })
}

fn decision(row: &AuditRow) -> String {
    format!("{} ({})", row.decision, or_dash(row.defence.as_ref().or(row.outcome.as_ref())))
}

fn show(row: &AuditRow) -> std::io::Result<()> {
    field("Id", &row.id)?;
    field("Time", row.time.exact())?;
    field("Caller", &row.caller)?;
    row.identity.iter().try_for_each(|it| field("Groups", output::joined(&it.groups)))?;
    row.scope.iter().try_for_each(|scope| field("Scope", scope))?;
    field("Sidecar", format!("{} (profile {}, policy {})", row.sidecar, row.profile, row.policy))?;
    field("Method", &row.method)?;
    field("Server", or_dash(row.server.as_ref()))?;
    field("Tool", or_dash(row.tool.as_ref()))?;
    field("Arguments", or_dash(row.arguments.as_ref()))?;
    field("Decision", decision(row))?;
    field("Reason", or_dash(row.reason.as_ref()))?;
    field(
        "Result",
        or_dash(row.result_bytes.zip(row.duration_ms).map(|(bytes, ms)| format!("{bytes} bytes in {ms} ms"))),
    )?;
    field("Findings", output::joined(&row.findings))
}
