//! Operators' tokens, the registry's settings and the log of changes.

use std::collections::BTreeSet;

use picket_proto::names::TeamName;
use picket_proto::time::{Seconds, Time};
use picket_proto::token::Secret;
use picket_proto::words::expected_one_of;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::actor::{Role, TeamRoles};

/// How much proof approval demands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[derive(strum::Display, strum::IntoStaticStr, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case", parse_err_ty = String, parse_err_fn = expected_one_of::<Self>)]
pub enum Intake {
    Strict,
    Advisory,
}

impl Intake {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewOperatorToken {
    pub operator: String,
    pub roles: BTreeSet<Role>,
    pub lifetime: Seconds,
    /// Limits the roles to what these teams own.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub teams: BTreeSet<TeamName>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct OperatorToken {
    pub id: String,
    pub operator: String,
    pub roles: BTreeSet<Role>,
    #[serde(default)]
    pub team_roles: TeamRoles,
    pub created_by: String,
    pub created_at: Time,
    /// None for the token that the control plane was started with.
    pub expires_at: Option<Time>,
    pub revoked_at: Option<Time>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct GivenToken {
    pub token: Secret,
    #[serde(flatten)]
    pub about: OperatorToken,
}

/// Who is asking, and how this registry is set.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Settings {
    pub operator: String,
    pub roles: BTreeSet<Role>,
    #[serde(default)]
    pub team_roles: TeamRoles,
    pub intake: Intake,
    /// The private networks that proofs and reviews may reach.
    pub allow_private: Vec<String>,
    pub scan_lifetime: Seconds,
    pub open_catalog: bool,
    /// Where agents reach their sidecar.
    pub sidecar_url: String,
    /// The registry's id, which no rotation of its keys changes.
    pub registry: String,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LogQuery {
    pub name: Option<String>,
    pub operator: Option<String>,
}

/// One entry of the append-only log of changes.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Logged {
    pub id: i64,
    pub at: Time,
    pub operator: String,
    pub action: String,
    pub kind: String,
    pub name: String,
    pub reason: Option<String>,
    /// JSON text.
    pub before: Option<String>,
    /// JSON text.
    pub after: Option<String>,
}
