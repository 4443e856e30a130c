//! Reviews of changed definitions and of proposed loosenings.

use picket_guard::screening::Finding;
use picket_proto::labels::Labels;
use picket_proto::names::TeamName;
use picket_proto::policy::Access;
use picket_proto::time::Time;
use picket_proto::varying::Varying;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::registry::Audience;
use crate::registry::diff::Difference;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[derive(strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum ReviewState {
    Open,
    Approved,
    Rejected,
    Superseded,
}

impl ReviewState {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// A kind of definition that a sidecar has held, or of resource whose change waits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[derive(strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum ReviewKind {
    Tool,
    Prompt,
    Template,
    Instructions,
    Version,
    Server,
    Profile,
    Publisher,
    Team,
}

impl ReviewKind {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Review {
    pub id: i64,
    /// None for a profile, a publisher or a team.
    pub server: Option<String>,
    pub kind: ReviewKind,
    pub name: String,
    pub fingerprint: String,
    pub state: ReviewState,
    /// The first sidecars that saw it.
    pub reported_by: Vec<String>,
    pub proposed_by: Option<String>,
    /// Why its proposer wants it.
    #[serde(default)]
    pub proposal_reason: Option<String>,
    pub loosened: Vec<String>,
    /// The team whose reviewers can decide it, besides those whom no team limits.
    #[serde(default)]
    pub team: Option<TeamName>,
    /// Its approval starts a canary for these sidecars.
    #[serde(default)]
    pub canary: Option<Audience>,
    pub opened_at: Time,
    pub decided_by: Option<String>,
    pub decided_at: Option<Time>,
    pub reason: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReviewDetail {
    #[serde(flatten)]
    pub review: Review,
    /// JSON text.
    pub definition: String,
    /// JSON text; none if the definition is new.
    pub previous: Option<String>,
    pub fields: Vec<String>,
    pub differences: Vec<Difference>,
    pub diff: String,
    pub findings: Vec<Finding>,
    /// A hash of how it stands, and of the pins that it would replace.
    pub seen: String,
    /// Of the tool under review, or of each pinned tool whose labels a server's new spec changes.
    #[serde(default)]
    pub labels: Vec<LabelChange>,
    /// The fields in which only a date or a time has changed.
    #[serde(default)]
    pub new_times: Vec<String>,
    /// What is changed in the copy that clients get, since they would reject it.
    #[serde(default)]
    pub mends: Vec<String>,
}

/// A tool's labels before and after a review is approved.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct LabelChange {
    pub tool: String,
    /// None if no other definition of it is pinned.
    pub old: Option<Labels>,
    pub new: Labels,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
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
    /// The parts of the definition that may change with no review. The model is still shown them as they are here.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub varies: Vec<Varying>,
    /// The review's `seen`, as it was shown. If that has changed, nothing is decided.
    pub seen: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReviewQuery {
    /// Include those that are closed.
    #[serde(default)]
    pub all: bool,
    pub server: Option<String>,
    pub team: Option<String>,
}
