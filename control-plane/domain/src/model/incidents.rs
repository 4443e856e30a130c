//! Disconnects, incident reports and drills.

use picket_proto::policy::Disconnect;
use picket_proto::time::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::SidecarView;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WhichTool {
    /// By the server's own name for it; none for the whole server.
    pub tool: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Disconnected {
    pub revision: i64,
    /// Those that now stand, or that were lifted.
    pub disconnects: Vec<Disconnect>,
    /// Whether they are all of remote servers, which no offline allowance covers.
    #[serde(default)]
    pub remote: bool,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct IncidentQuery {
    /// When it may have turned hostile: a time, or how long ago, as 7d
    #[arg(long, value_name = "TIME")]
    pub since: Time,
    /// The end of the period, written as for --since [default: now]
    #[arg(long, value_name = "TIME")]
    pub until: Option<Time>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Incident {
    pub server: String,
    pub publisher: String,
    pub at: Time,
    pub since: Time,
    pub until: Time,
    pub disconnects: Vec<Disconnect>,
    /// Their agents were shown its definitions, whether or not they called it.
    pub profiles: Vec<String>,
    pub callers: Vec<Exposed>,
    pub changes: Vec<Happening>,
    /// Each in words that do not give it away.
    pub credentials: Vec<String>,
    pub missing: Vec<Missing>,
    /// Other reasons why the records may not be the whole story.
    pub caveats: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Exposed {
    pub caller: String,
    pub profile: String,
    pub allowed: u64,
    pub refused: u64,
    pub writes: u64,
    pub calls_with_secrets: u64,
    pub tools: Vec<String>,
    pub first_call: Time,
    pub last_call: Time,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Happening {
    pub at: Time,
    pub what: String,
}

/// A sidecar whose records may not all be here.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Missing {
    pub sidecar: String,
    pub profile: String,
    pub hostname: String,
    pub seen_at: Option<Time>,
    /// Records that it has written and that have not arrived.
    pub awaited: u64,
    /// Records that are lost for good.
    pub lost: u64,
    /// It could serve calls and has not been heard from, so it may have more.
    pub is_silent: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct NewDrill {
    /// A server that can really be off for some seconds [default: a canary that stops nothing]
    #[arg(long, value_name = "NAME")]
    pub server: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Drill {
    pub at: Time,
    pub by: String,
    pub server: Option<String>,
    /// Those that held a lease, and had the server.
    pub sidecars: u32,
    /// Until 99% of them had acknowledged; none if that took more than ten seconds.
    pub p99_ms: Option<u32>,
    pub all_ms: Option<u32>,
    pub passed: bool,
    pub behind: u32,
    /// The first of those.
    pub lagging: Vec<SidecarView>,
    /// Who had called the server in the day before.
    pub callers: Vec<String>,
}

impl Drill {
    pub const P99_MS: u32 = 1000;
    pub const ALL_MS: u32 = 2000;
}
