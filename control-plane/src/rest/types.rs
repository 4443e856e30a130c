//! The bodies that only HTTP needs. The rest are in [`picket_domain::model`].

use picket_proto::time::Seconds;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An RFC 9457 problem.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    pub title: String,
    pub status: u16,
    pub detail: String,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListQuery {
    /// Include those that are closed.
    #[serde(default)]
    pub all: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CallDecision {
    /// False also withdraws an approval that has been granted and not used.
    pub approve: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewJoinToken {
    pub lifetime: Seconds,
    /// It is for an unattended `picket join`, and for nothing else.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub laptops: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSettings {
    pub sidecar_url: String,
}
