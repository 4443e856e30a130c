use picket_proto::time::Time;
use picket_proto::token::Secret;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::registry::Seconds;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewJoinToken {
    pub lifetime: Seconds,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Token {
    pub token: Secret,
}

#[derive(Debug, Default, Serialize, Deserialize, clap::Args, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CallerTraits {
    /// The tenant whose quota the caller shares
    #[arg(long, value_name = "NAME")]
    pub tenant: Option<String>,
    /// A group that rules can name; give it once for each
    #[arg(long = "group", value_name = "NAME")]
    pub groups: Option<Vec<String>>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct CallerToken {
    pub token: Secret,
    pub revision: i64,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct CallerView {
    pub profile: String,
    pub name: String,
    pub tenant: Option<String>,
    pub groups: Vec<String>,
    pub token_digest: String,
    pub created_by: String,
    pub created_at: Time,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SidecarView {
    pub id: String,
    pub profile: String,
    pub hostname: String,
    pub version: Option<String>,
    pub connected: bool,
    pub seen_at: Option<Time>,
    pub policy_number: i64,
    pub newest_policy: Option<i64>,
    /// Why it refused the last update.
    pub refusal: Option<String>,
    pub leased: bool,
    pub lease_until: Option<Time>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SidecarQuery {
    /// Only those that hold a lease and have not applied this revision.
    pub behind: Option<i64>,
}
