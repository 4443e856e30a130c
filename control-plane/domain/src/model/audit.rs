//! Searching, counting and verifying the audit trail.

use picket_proto::audit::Verdict;
use picket_proto::finding::Finding;
use picket_proto::names::Identity;
use picket_proto::policy::{Access, Defence};
use picket_proto::time::Time;
use picket_proto::verbatim::Verbatim;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, Serialize, Deserialize, clap::Args, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AuditQuery {
    /// The audit id that a refusal gave
    #[arg(long)]
    pub id: Option<String>,
    /// The server's name in the registry
    #[arg(long)]
    pub server: Option<String>,
    /// The server's own name for the tool
    #[arg(long)]
    pub tool: Option<String>,
    /// Whoever the call belongs to, as a row names them
    #[arg(long)]
    pub caller: Option<String>,
    /// Part of a caller's name, in either case
    #[arg(long, value_name = "TEXT")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller_like: Option<String>,
    /// As the caller's JWT names them
    #[arg(long)]
    pub user: Option<String>,
    /// The client that the caller's JWT was given to
    #[arg(long)]
    pub agent: Option<String>,
    /// The caller's tenant
    #[arg(long)]
    pub tenant: Option<String>,
    /// A group that the caller was in
    #[arg(long)]
    pub group: Option<String>,
    /// Whether the call was let through
    #[arg(long, value_name = "allowed|refused")]
    pub decision: Option<Verdict>,
    /// The defence that refused the call
    #[arg(long)]
    pub defence: Option<Defence>,
    /// Whether the tool's pin says that it reads or writes
    #[arg(long, value_name = "read|write")]
    pub access: Option<Access>,
    /// Whole words that an argument holds, such as web-01.example.com
    #[arg(long, value_name = "WORDS")]
    pub argument: Option<String>,
    /// Any text that an argument holds; it reads every record, so give --since too
    #[arg(long, value_name = "TEXT")]
    pub containing: Option<String>,
    /// A time, or how long ago, as 2h
    #[arg(long, value_name = "TIME")]
    pub since: Option<Time>,
    /// The end of the period, written as for --since
    #[arg(long, value_name = "TIME")]
    pub until: Option<Time>,
    /// Only calls to other servers, by callers who had by then called this one
    #[arg(long, value_name = "SERVER")]
    pub after_calling: Option<String>,
    /// Only calls that a defence in shadow would have acted on; --defence then names that one
    #[arg(long)]
    #[serde(default)]
    pub shadowed: bool,
    /// The profile of the sidecar that took the call
    #[arg(long)]
    pub profile: Option<String>,
    /// Only calls that flow asked about, or would have
    #[arg(long)]
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub flow: bool,
    /// Only those of them whose caller held this server's data, or had read its text
    #[arg(long, value_name = "SERVER")]
    pub flow_from: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct AuditRow {
    pub id: String,
    pub time: Time,
    /// The time that its sidecar gave, if that was wrong.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stamped_at: Option<Time>,
    pub sidecar: String,
    pub profile: String,
    pub policy: u64,
    pub caller: String,
    /// None for a caller of whom only the name is known.
    pub identity: Option<Identity>,
    /// The caller's scope that allowed it.
    pub scope: Option<String>,
    pub method: String,
    pub server: Option<String>,
    pub tool: Option<String>,
    pub access: Option<Access>,
    /// An object; none for viewers and submitters.
    #[schemars(with = "Option<serde_json::Value>")]
    pub arguments: Option<Verbatim>,
    pub decision: Verdict,
    pub defence: Option<String>,
    pub reason: Option<String>,
    /// `unknown` while the call runs, or if the sidecar died during it. None for a refused call.
    pub outcome: Option<String>,
    pub duration_ms: Option<i64>,
    pub result_bytes: Option<u64>,
    /// An object, where the profile keeps results; none for viewers and submitters.
    #[schemars(with = "Option<serde_json::Value>")]
    pub result: Option<Verbatim>,
    pub findings: Vec<Finding>,
}

impl AuditRow {
    /// The decision, with the defence that refused or how the call ended.
    pub fn summary(&self) -> String {
        format!(
            "{} ({})",
            self.decision,
            self.defence.as_deref().or(self.outcome.as_deref()).unwrap_or("-")
        )
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct AuditCount {
    pub server: Option<String>,
    /// None for calls that were allowed.
    pub defence: Option<String>,
    pub calls: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[derive(strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum FlawKind {
    Altered,
    Removed,
    Added,
    Cut,
    Rewritten,
    Forged,
    Gap,
    Lost,
}

impl FlawKind {
    /// Whether it is about records that Postgres never had, or lost in a restore, rather than about tampering.
    pub fn is_loss(self) -> bool {
        matches!(self, Self::Gap | Self::Lost)
    }
}

/// Something wrong with a run of one chain's records.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Flaw {
    pub kind: FlawKind,
    pub sidecar: String,
    pub chain: String,
    pub first: u64,
    pub last: u64,
}

impl Flaw {
    pub fn new(kind: FlawKind, sidecar: &str, chain: &str, first: u64, last: u64) -> Self {
        Self {
            kind,
            sidecar: sidecar.into(),
            chain: chain.into(),
            first,
            last,
        }
    }
}

impl std::fmt::Display for Flaw {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self {
            kind,
            sidecar,
            chain,
            first,
            last,
        } = self;
        let records = if first == last {
            format!("record {first}")
        } else {
            format!("records {first} to {last}")
        };
        let what = match kind {
            FlawKind::Altered => format!("{records}: altered, or out of order"),
            FlawKind::Removed => format!("{records}: removed"),
            FlawKind::Added => format!("{records}: added, and under no seal"),
            FlawKind::Cut => format!("{records}: the tail has been cut"),
            FlawKind::Rewritten => format!("{records}: rewritten, in their contents or their times"),
            FlawKind::Forged => "a seal is missing, or is not this registry's".into(),
            FlawKind::Gap => format!(
                "{records}: a gap; the sidecar's spool was damaged or lost, or had dropped them before Postgres \
                 was restored"
            ),
            FlawKind::Lost => format!(
                "{records}: the sidecar says that it may have lost records; see `picket audit search --defence audit`"
            ),
        };
        let sidecar = if sidecar.is_empty() { "-" } else { sidecar };
        write!(f, "Sidecar {sidecar}, chain {chain}, {what}.")
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VerifyQuery {
    /// Where the last part left off.
    pub cursor: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Verified {
    pub records: u64,
    pub chains: u64,
    pub flaws: Vec<Flaw>,
    /// Those of the records that are no decision or outcome, and so are found by no search.
    #[serde(default)]
    pub unreadable: u64,
    /// Older records have been removed for their age.
    pub kept_since: Option<Time>,
    /// None once the whole trail has been checked.
    pub next_cursor: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckpointFile {
    /// JSON text: the last record of every chain.
    pub statement: String,
    /// Ed25519, in hex.
    pub signature: String,
}
