//! Applying and exporting resources.

use std::collections::BTreeSet;

use picket_proto::names::{ProfileName, TeamName};
use picket_proto::time::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Replay;
use crate::registry::diff::Difference;
use crate::registry::{Audience, File, Footprint, Kind, ProfileSpec, ResourceId};

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Apply {
    pub files: Vec<File>,
    /// Say what would happen, and change nothing.
    #[serde(default)]
    pub dry_run: bool,
    /// With `dry_run`: put the calls since then through the changed policies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay_since: Option<Time>,
    /// Send each profile's change to these sidecars first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub canary: Option<Audience>,
    /// Send each profile's change to all its sidecars, and end its canary.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub urgent: bool,
    /// Delete the resources that the files lack.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prune: Option<Prune>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Prune {
    /// Only what this team owns. Without it, all that the operator may delete.
    pub team: Option<TeamName>,
    /// The most to delete. Without it, half of what could be.
    pub limit: Option<usize>,
    /// What a dry run listed. If the prune would now delete anything else, nothing is done.
    pub confirmed: Option<BTreeSet<ResourceId>>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Delete {
    /// Say whether it could be deleted, and change nothing.
    pub dry_run: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[derive(strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Effect {
    Created,
    Changed,
    Unchanged,
    Waiting,
    Canary,
    Deleted,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct AppliedResource {
    pub kind: Kind,
    pub name: String,
    pub effect: Effect,
    pub differences: Vec<Difference>,
    /// The keys by which it allows more than before.
    pub loosened: Vec<String>,
    /// For one that waits, the keys by which it allows less at once.
    #[serde(default)]
    pub tightened: Vec<String>,
    /// The review that it waits in.
    pub review: Option<i64>,
    /// The profiles that a change to it reaches.
    pub profiles: Vec<String>,
    /// Whether it is a server that must now go through intake.
    pub needs_approval: bool,
    /// The team whose reviewers it waits for.
    #[serde(default)]
    pub team: Option<TeamName>,
}

impl AppliedResource {
    pub fn new(ResourceId { kind, name }: ResourceId, effect: Effect) -> Self {
        Self {
            kind,
            name,
            effect,
            differences: Vec::new(),
            loosened: Vec::new(),
            tightened: Vec::new(),
            review: None,
            profiles: Vec::new(),
            needs_approval: false,
            team: None,
        }
    }
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Applied {
    pub resources: Vec<AppliedResource>,
    pub warnings: Vec<String>,
    pub revision: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay: Option<Replay>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Exported {
    pub kind: Kind,
    pub name: String,
    pub version: i64,
    pub spec: serde_json::Value,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Profile {
    pub name: ProfileName,
    pub footprint: Footprint,
    pub spec: ProfileSpec,
    pub policy_number: i64,
    pub egress_reset_at: Option<Time>,
    pub egress_reset_by: Option<String>,
}
