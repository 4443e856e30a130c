//! The bodies of the REST API's requests and responses.

use std::collections::BTreeMap;

use jiff::Timestamp;
use picket_mcp::definition::DefinitionKind;
use picket_proto::audit::Verdict;
use picket_proto::fingerprint::Fingerprint;
use picket_proto::names::ServerName;
use picket_proto::policy::{Access, Disconnect, Entry, Standing};
use picket_proto::token::Secret;
use picket_proto::words;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::registry::{File, ProfileSpec, Seconds};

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
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReviewDecision {
    pub approve: bool,
    /// Keeps the pinned definition as another approved variant.
    #[serde(default)]
    pub keep_old: bool,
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
    pub name: String,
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

#[derive(Debug, Serialize, Deserialize)]
pub struct CallerToken {
    pub token: Secret,
    pub revision: i64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CallerView {
    pub profile: String,
    pub name: String,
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
