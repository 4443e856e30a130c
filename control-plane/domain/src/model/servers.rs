//! Servers, their pins, their intake and their deprecation.

use std::collections::BTreeMap;

use picket_guard::screening::{self, Finding};
use picket_mcp::definition::DefinitionKind;
use picket_proto::fingerprint::Fingerprint;
use picket_proto::labels::{Labels, ServerLabels};
use picket_proto::names::ServerName;
use picket_proto::policy::{Access, Disconnect, Entry, Phase, Standing, Window};
use picket_proto::probe::Probes;
use picket_proto::time::Time;
use picket_proto::varying::Varying;
use picket_proto::words::expected_one_of;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::registry::Signature;
use crate::registry::gate::{Check, Exception, Report, Seen};
use crate::registry::proof::Proof;
use crate::registry::scan::Scan;
use crate::registry::{ServerSpec, State, labels};

/// How a server looks from the connected sidecars.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[derive(strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Health {
    Healthy,
    Degraded,
    Down,
    Unknown,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Server {
    pub name: ServerName,
    pub publisher: String,
    pub contact: String,
    pub proof: Option<Proof>,
    pub purpose: String,
    pub spec: ServerSpec,
    pub submitted_by: Vec<String>,
    /// Whether it can be used, as `picket server list` shows it.
    pub state: State,
    /// Of its approval alone, whatever disconnects or sunsets stand.
    pub standing: Standing,
    pub entry: Entry,
    pub entry_fingerprint: Fingerprint,
    pub approved_entry: Option<Entry>,
    pub approved_by: Option<String>,
    pub approved_at: Option<Time>,
    /// When an exception that its approval rests on runs out.
    pub lapses: Option<Time>,
    pub disconnect: Option<Disconnect>,
    pub disconnected_tools: Vec<String>,
    pub profiles: Vec<String>,
    pub tools: u32,
    pub open_reviews: u32,
    /// Definitions that stay held if it still offers them.
    pub rejected: u32,
    /// Tools that agents have lost: a change was rejected, and the server still offers it.
    #[serde(default)]
    pub lost_tools: Vec<String>,
    /// Pinned definitions that the screen keeps from the model.
    pub flagged: u32,
    pub health: Health,
    /// What is wrong with it, for the first 20 sidecars that say so.
    pub faults: BTreeMap<String, String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct PinView {
    pub kind: DefinitionKind,
    pub name: String,
    pub fingerprint: Fingerprint,
    pub access: Access,
    pub approved_by: String,
    pub approved_at: Time,
    /// JSON text.
    pub definition: String,
    pub verdict: screening::Verdict,
    pub findings: Vec<Finding>,
    /// Who overruled the screen, and why.
    pub override_by: Option<String>,
    pub override_reason: Option<String>,
    /// What flow knows of it. Only a tool has labels.
    pub labels: Option<Labels>,
    /// The parts of it that may vary.
    #[serde(default)]
    pub varies: Vec<Varying>,
}

impl PinView {
    /// Its labels under an entry that sets these.
    pub fn labels_with(&self, overrides: &ServerLabels) -> Option<Labels> {
        labels::of_definition(self.kind, &self.name, &self.definition, self.access, overrides)
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ServerDetail {
    #[serde(flatten)]
    pub server: Server,
    pub pins: Vec<PinView>,
    /// Of the spec that is up for approval.
    pub spec_digest: String,
    /// A loosening that waits for review. It is what intake examines and approves, while there is one.
    pub proposal: Option<Proposed>,
    pub signature: Option<Signature>,
    pub scan: Option<Scan>,
    pub scan_is_stale: bool,
    pub exceptions: Vec<Exception>,
    /// What it was last approved on.
    pub report: Option<Report>,
    /// Whether an exception lets the command under review start where Picket's own files cannot be hidden.
    #[serde(default)]
    pub may_be_exposed: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Proposed {
    pub review: i64,
    pub by: String,
    pub spec: ServerSpec,
}

impl ServerDetail {
    /// The spec that is up for approval.
    pub fn candidate(&self) -> &ServerSpec {
        self.proposal
            .as_ref()
            .map_or(&self.server.spec, |proposal| &proposal.spec)
    }

    /// Whoever submitted the spec that is up for approval.
    pub fn submitters(&self) -> &[String] {
        self.proposal
            .as_ref()
            .map_or(&self.server.submitted_by, |proposal| std::slice::from_ref(&proposal.by))
    }
}

/// What a reviewer's machine has read of a server.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reading {
    /// The server's `spec_digest` when it was read.
    pub spec_digest: String,
    pub definitions: Vec<SeenDefinition>,
    pub probes: Option<Probes>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SeenDefinition {
    pub kind: DefinitionKind,
    /// JSON text.
    pub text: String,
    /// Overrides what the definition says of itself.
    pub access: Option<Access>,
    /// Why the model may see it though the screen refuses it.
    pub override_reason: Option<String>,
    /// Pin it though a review has rejected it. Otherwise it stays held.
    #[serde(default)]
    pub overturn: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Examine {
    pub reading: Reading,
    /// Note that this operator has now been shown it.
    #[serde(default)]
    pub remember: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Examination {
    pub report: Report,
    pub definitions: Vec<Seen>,
    /// What this operator was shown before, if they have not approved it since.
    pub last_seen: Option<String>,
    /// Why this operator cannot approve it as things stand.
    pub obstacles: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewScan {
    /// JSON text, from osv-scanner or `npm audit`, or in SARIF.
    pub results: String,
    pub made_at: Option<Time>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("required" = ["checks", "until"]))]
pub struct NewException {
    pub checks: Vec<Check>,
    /// Null withdraws the exceptions. It cannot be left out.
    #[serde(deserialize_with = "Option::deserialize")]
    pub until: Option<Time>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("required" = ["window"]))]
pub struct Deprecate {
    /// None for the whole server.
    pub tool: Option<String>,
    /// Null lifts the deprecation. It cannot be left out.
    #[serde(deserialize_with = "Option::deserialize")]
    pub window: Option<Window>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Deprecation {
    pub server: String,
    pub tool: Option<String>,
    #[serde(flatten)]
    pub window: Window,
    pub phase: Phase,
    /// In the last 30 days; the latest thousand.
    pub callers: Vec<Usage>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    pub caller: String,
    pub profile: String,
    pub calls: u64,
    pub after_sunset: u64,
    pub last_call: Time,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[derive(strum::Display, strum::IntoStaticStr, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case", parse_err_ty = String, parse_err_fn = expected_one_of::<Self>)]
pub enum ServerFilter {
    Unapproved,
    Reviews,
    Disconnected,
    Faulty,
    Deprecated,
    Excepted,
    Untrusted,
    LostTools,
}

impl ServerFilter {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServerQuery {
    /// Words, each of which is in its name, publisher, purpose or address.
    pub text: Option<String>,
    pub only: Option<ServerFilter>,
}
