//! People's own machines: joining, who has joined, and what their clients reach directly.

use std::collections::{BTreeMap, BTreeSet};

use picket_proto::laptop::DirectServer;
use picket_proto::names::{ProfileName, ServerName};
use picket_proto::time::Time;
use picket_proto::token::Secret;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Server, SignIn, SignInCode};
use crate::registry::ProfileSpec;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Join {
    pub proof: JoinProof,
    /// Which profile, if the person's groups give several.
    pub profile: Option<ProfileName>,
    /// The id of the sidecar that the machine has already.
    pub sidecar: Option<String>,
}

/// What shows whose machine it is.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum JoinProof {
    SignIn(SignIn),
    Code(SignInCode),
    Unattended(Unattended),
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Unattended {
    /// From `picket fleet token --laptops`.
    pub token: Secret,
    pub person: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Joined {
    /// One machine can enrol with it, within ten minutes.
    pub token: Secret,
    pub person: String,
    pub profile: ProfileName,
    /// Whether the machine's sidecar can keep its identity.
    pub is_renewal: bool,
    /// Where the sidecar connects. If none is set, it is the API's host at `fleet_port`.
    pub fleet_url: Option<String>,
    pub fleet_port: u16,
    pub served: Served,
}

/// What a profile serves, to be compared with a client's own servers.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Served {
    pub profile: ProfileSpec,
    pub servers: Vec<Server>,
    /// The names of each server's pinned tools.
    pub tools: BTreeMap<ServerName, BTreeSet<String>>,
}

/// A person who has joined a machine.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct PersonView {
    pub name: String,
    pub profiles: Vec<String>,
    /// The host names of the machines that have neither left nor been revoked.
    pub machines: Vec<String>,
    pub seen_at: Option<Time>,
    pub signed_in_at: Option<Time>,
    pub is_revoked: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct PersonRevoked {
    pub revision: i64,
    pub machines: Vec<super::SidecarView>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct DirectQuery {
    /// Only this person's machines
    #[arg(long, value_name = "NAME")]
    pub person: Option<String>,
}

/// What one machine's clients are set to reach directly.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct DirectReport {
    pub sidecar: String,
    pub person: String,
    pub profile: String,
    pub hostname: String,
    pub reported_at: Time,
    pub servers: Vec<DirectServer>,
}
