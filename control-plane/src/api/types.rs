//! The bodies of the REST API's requests and responses.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use picket_guard::screening::{self, Finding};
use picket_mcp::definition::DefinitionKind;
use picket_proto::audit::Verdict;
use picket_proto::fingerprint::Fingerprint;
use picket_proto::names::{Caller, ProfileName, ServerName};
use picket_proto::policy::{Access, ApprovalState, Disconnect, Entry, Standing};
use picket_proto::token::Secret;
use picket_proto::words;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::registry::{File, Footprint, ProfileSpec, Seconds};

/// An RFC 9457 problem.
#[derive(Debug, Serialize, Deserialize)]
pub struct Problem {
    pub status: u16,
    pub detail: String,
}

/// The registry's revision after a change. `GET /v1/sidecars?behind=REVISION` says who has yet to apply it.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Revision {
    pub revision: i64,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Apply {
    pub files: Vec<File>,
}

words!(Effect { Created = "created", Changed = "changed", Unchanged = "unchanged" });

#[derive(Debug, Serialize, Deserialize)]
pub struct AppliedResource {
    pub kind: String,
    pub name: String,
    pub effect: Effect,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Applied {
    pub resources: Vec<AppliedResource>,
    pub warnings: Vec<String>,
    pub revision: i64,
}

words!(
    /// How a server looks from the connected sidecars.
    Health { Healthy = "healthy", Degraded = "degraded", Down = "down", Unknown = "unknown" }
);

#[derive(Debug, Serialize, Deserialize)]
pub struct Server {
    pub name: ServerName,
    pub publisher: String,
    pub contact: String,
    pub purpose: String,
    pub sensitive: bool,
    pub standing: Standing,
    pub entry: Entry,
    pub entry_fingerprint: Fingerprint,
    pub approved_entry: Option<Entry>,
    pub approved_by: Option<String>,
    pub approved_at: Option<Timestamp>,
    pub disconnect: Option<Disconnect>,
    pub profiles: Vec<String>,
    pub tools: u32,
    pub open_reviews: u32,
    /// Pinned definitions that the screen keeps from the model.
    pub flagged: u32,
    pub health: Health,
    /// What is wrong with it, by sidecar.
    pub faults: BTreeMap<String, String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PinView {
    pub kind: DefinitionKind,
    pub name: String,
    pub fingerprint: Fingerprint,
    pub access: Access,
    pub approved_by: String,
    pub approved_at: Timestamp,
    /// JSON text.
    pub definition: String,
    pub verdict: screening::Verdict,
    pub findings: Vec<Finding>,
    /// Who overruled the screen, and why.
    pub override_by: Option<String>,
    pub override_reason: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ServerDetail {
    #[serde(flatten)]
    pub server: Server,
    pub pins: Vec<PinView>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Approval {
    pub entry_fingerprint: Fingerprint,
    pub definitions: Vec<SeenDefinition>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SeenDefinition {
    pub kind: DefinitionKind,
    /// JSON text.
    pub text: String,
    /// Overrides what the definition says of itself.
    pub access: Option<Access>,
    /// Why the model may see it though the screen refuses it.
    pub override_reason: Option<String>,
}

/// What an approval would do to one profile's catalog.
#[derive(Debug, Serialize, Deserialize)]
pub struct Impact {
    pub profile: ProfileName,
    pub before: Footprint,
    pub after: Footprint,
    /// How it would pass its budget.
    pub excess: Vec<String>,
    /// Other servers' tools, as `server/tool`, that have the name of one of this server's.
    pub shared_names: Vec<String>,
}

words!(ReviewStatus { Open = "open", Approved = "approved", Rejected = "rejected", Superseded = "superseded" });

#[derive(Debug, Serialize, Deserialize)]
pub struct Review {
    pub id: i64,
    pub server: String,
    pub kind: DefinitionKind,
    pub name: String,
    pub fingerprint: Fingerprint,
    pub status: ReviewStatus,
    /// The first sidecars that saw it.
    pub reported_by: Vec<String>,
    pub opened_at: Timestamp,
    pub decided_by: Option<String>,
    pub decided_at: Option<Timestamp>,
    pub reason: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ReviewDetail {
    #[serde(flatten)]
    pub review: Review,
    /// JSON text.
    pub definition: String,
    /// JSON text; none if the definition is new.
    pub previous: Option<String>,
    pub fields: Vec<String>,
    pub diff: String,
    pub findings: Vec<Finding>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReviewDecision {
    pub approve: bool,
    /// Keeps the pinned definition as another approved variant.
    #[serde(default)]
    pub keep_old: bool,
    /// Overrules the screen, for `reason`.
    #[serde(default, rename = "override")]
    pub overrides: bool,
    pub access: Option<Access>,
    pub reason: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reason {
    pub reason: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Profile {
    pub name: ProfileName,
    pub footprint: Footprint,
    pub spec: ProfileSpec,
    pub policy_number: i64,
    pub egress_reset_at: Option<Timestamp>,
    pub egress_reset_by: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewJoinToken {
    pub lifetime: Seconds,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Token {
    pub token: Secret,
}

#[derive(Debug, Default, Serialize, Deserialize, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct CallerTraits {
    /// The tenant whose quota the caller shares
    #[arg(long, value_name = "NAME")]
    pub tenant: Option<String>,
    /// A group that rules can name; give it once for each
    #[arg(long = "group", value_name = "NAME")]
    pub groups: Option<Vec<String>>,
}

/// A tool call to be explained. A caller that the profile knows has its own tenant and groups, unless they are given.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Question {
    pub caller: Caller,
    pub tenant: Option<String>,
    pub groups: Option<BTreeSet<String>>,
    pub server: String,
    pub tool: String,
    /// JSON text.
    pub arguments: Option<String>,
}

/// A call that needs an operator's approval.
#[derive(Debug, Serialize, Deserialize)]
pub struct CallApproval {
    pub id: String,
    pub state: ApprovalState,
    pub sidecar: String,
    pub profile: String,
    pub caller: String,
    pub server: String,
    pub tool: String,
    pub reason: String,
    /// JSON text, kept only while it waits.
    pub arguments: Option<String>,
    pub opened_at: Timestamp,
    pub expires_at: Timestamp,
    pub decided_by: Option<String>,
    pub decided_at: Option<Timestamp>,
    /// Whether its sidecar has taken the answer.
    pub delivered: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CallDecision {
    pub approve: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CallerToken {
    pub token: Secret,
    pub revision: i64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CallerView {
    pub profile: String,
    pub name: String,
    pub tenant: Option<String>,
    pub groups: Vec<String>,
    pub token_digest: String,
    pub created_by: String,
    pub created_at: Timestamp,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SidecarView {
    pub id: String,
    pub profile: String,
    pub hostname: String,
    pub version: Option<String>,
    pub connected: bool,
    pub seen_at: Option<Timestamp>,
    pub policy_number: i64,
    pub newest_policy: Option<i64>,
    /// Why it refused the last update.
    pub refusal: Option<String>,
    pub leased: bool,
    pub lease_until: Option<Timestamp>,
}

#[derive(Debug, Default, Serialize, Deserialize, clap::Args)]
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
    /// How many calls to show [default: 50]
    #[arg(long, value_name = "N")]
    pub limit: Option<u32>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct AuditRow {
    pub id: String,
    pub time: Timestamp,
    pub sidecar: String,
    pub profile: String,
    pub policy: u64,
    pub caller: String,
    pub method: String,
    pub server: Option<String>,
    pub tool: Option<String>,
    pub access: Option<Access>,
    pub arguments: Box<RawValue>,
    pub decision: Verdict,
    pub defence: Option<String>,
    pub reason: Option<String>,
    /// `unknown` while the call runs, or if the sidecar died during it. None for a refused call.
    pub outcome: Option<String>,
    pub duration_ms: Option<i64>,
    pub result_bytes: Option<u64>,
    pub findings: Vec<String>,
}
