//! A profile's change on some of its sidecars, compared with the rest.

use std::collections::BTreeMap;

use picket_proto::time::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::registry::Audience;
use crate::registry::diff::Difference;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct CanaryView {
    pub profile: String,
    pub audience: Audience,
    pub started_by: String,
    pub started_at: Time,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct CanaryDetail {
    #[serde(flatten)]
    pub about: CanaryView,
    pub differences: Vec<Difference>,
    pub canary: Arm,
    pub rest: Arm,
}

/// One side's sidecars, and their calls since the canary started.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Arm {
    /// Those that hold a lease.
    pub sidecars: u64,
    pub calls: u64,
    /// Calls that a person approved.
    pub approved: u64,
    /// By the defence that refused.
    pub refused: BTreeMap<String, u64>,
}
