use std::collections::BTreeSet;

use picket_proto::audit::Verdict;
use picket_proto::names::{Caller, Identity};
use picket_proto::policy::{Access, ApprovalState};
use picket_proto::time::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// A tool call to be explained. A caller that the profile knows has its own tenant and groups, unless they are given.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Question {
    pub caller: Caller,
    pub tenant: Option<String>,
    pub groups: Option<BTreeSet<String>>,
    /// These three are as a JWT would give them. Without `scopes`, none is checked.
    pub user: Option<String>,
    pub agent: Option<String>,
    pub scopes: Option<BTreeSet<String>>,
    pub server: String,
    pub tool: String,
    /// JSON text.
    pub arguments: Option<String>,
}

/// A call that needs an operator's approval.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct CallApproval {
    pub id: String,
    pub state: ApprovalState,
    pub sidecar: String,
    pub profile: String,
    pub caller: String,
    pub server: String,
    pub tool: String,
    pub reason: String,
    /// JSON text, kept only while it waits. Viewers and submitters are not shown it.
    pub arguments: Option<String>,
    pub opened_at: Time,
    pub expires_at: Time,
    pub decided_by: Option<String>,
    pub decided_at: Option<Time>,
    /// Whether its sidecar has taken the answer.
    pub delivered: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CallDecision {
    pub approve: bool,
}

#[derive(Debug, Default, Serialize, Deserialize, clap::Args, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AuditQuery {
    /// The audit id that a refusal gave
    #[arg(long)]
    pub id: Option<String>,
    #[arg(long)]
    pub server: Option<String>,
    /// The server's own name for the tool
    #[arg(long)]
    pub tool: Option<String>,
    #[arg(long)]
    pub caller: Option<String>,
    /// As the caller's JWT names them
    #[arg(long)]
    pub user: Option<String>,
    /// The client that the caller's JWT was given to
    #[arg(long)]
    pub agent: Option<String>,
    #[arg(long)]
    pub tenant: Option<String>,
    #[arg(long)]
    pub group: Option<String>,
    #[arg(long, value_name = "allowed|refused")]
    pub decision: Option<Verdict>,
    /// The defence that refused the call
    #[arg(long)]
    pub defence: Option<String>,
    /// Text that the recorded arguments hold, in any case
    #[arg(long, value_name = "TEXT")]
    pub argument: Option<String>,
    /// Only calls that a defence in shadow would have acted on; --defence then names that one
    #[arg(long)]
    #[serde(default)]
    pub shadowed: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct AuditRow {
    pub id: String,
    pub time: Time,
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
    pub arguments: Option<Box<RawValue>>,
    pub decision: Verdict,
    pub defence: Option<String>,
    pub reason: Option<String>,
    /// `unknown` while the call runs, or if the sidecar died during it. None for a refused call.
    pub outcome: Option<String>,
    pub duration_ms: Option<i64>,
    pub result_bytes: Option<u64>,
    pub findings: Vec<String>,
}
