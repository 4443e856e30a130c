//! Sidecars, callers' tokens, rollouts and the rotation of keys.

use picket_proto::time::Time;
use picket_proto::token::Secret;
use picket_proto::words::expected_one_of;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
    /// For a joined machine, it includes the offline allowance.
    pub lease_until: Option<Time>,
    /// When it stops reaching remote servers, which no allowance covers.
    #[serde(default)]
    pub remote_until: Option<Time>,
    /// The owner of a joined machine.
    #[serde(default)]
    pub person: Option<String>,
    #[serde(default)]
    pub has_left: bool,
    pub revoked_at: Option<Time>,
    /// Set if a second process has used its identity. That one is shut out, and holds a lease until then.
    pub copy_until: Option<Time>,
    /// Audit records that it has written and that have not arrived.
    #[serde(default)]
    pub backlog: u64,
    /// False for one that is too old to know flow, and for one that has never connected.
    #[serde(default)]
    pub enforces_flow: bool,
}

impl SidecarView {
    /// Whether it has connected, and was too old to know flow.
    pub fn lacks_flow(&self) -> bool {
        self.version.is_some() && !self.enforces_flow
    }

    pub fn state(&self) -> &'static str {
        match (&self.refusal, self.connected, self.leased) {
            _ if self.revoked_at.is_some() => "revoked",
            _ if self.copy_until.is_some() => "copied",
            _ if self.has_left => "left",
            (Some(_), true, _) => "refusing updates",
            (None, true, _) => "connected",
            (_, false, true) => "out of reach",
            (_, false, false) => "stopped",
        }
    }
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SidecarQuery {
    /// Only those that hold a lease and have not applied this revision.
    pub behind: Option<i64>,
    /// With `behind`: the change is to remote servers alone, so an offline allowance does not count.
    #[serde(default)]
    pub remote: bool,
    /// Only those that hold a lease and lack the disconnect with this id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lacking: Option<String>,
    /// Part of its id, host or version, or its profile.
    pub text: Option<String>,
    pub only: Option<SidecarFilter>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[derive(strum::Display, strum::IntoStaticStr, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case", parse_err_ty = String, parse_err_fn = expected_one_of::<Self>)]
pub enum SidecarFilter {
    Connected,
    OutOfReach,
    Behind,
    Backlog,
}

impl SidecarFilter {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct RolloutQuery {
    pub revision: i64,
    /// The change is to remote servers alone, so an offline allowance does not count.
    #[serde(default)]
    pub remote: bool,
}

/// How far a revision has got.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Rollout {
    /// Those that hold a lease. No other can serve a call.
    pub sidecars: u32,
    pub behind: u32,
    pub connected_behind: u32,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Rotation {
    /// The name of the CA that is in use. Each has a signing key with it.
    pub current: String,
    /// The hash of its certificate, by which an enrolling sidecar knows the control plane.
    pub ca_digest: String,
    /// The one that is to take over, during a rotation.
    pub next: Option<String>,
    pub rotations: usize,
    /// Sidecars that lack the newest keys, and hold a lease.
    pub waiting: i64,
    /// Those that lack them, and hold none.
    pub stopped: i64,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FinishRotation {
    /// Do not wait for sidecars that hold a lease and lack the new keys.
    #[serde(default)]
    pub force: bool,
}
