//! What one person, agent or caller did in a period.

use picket_proto::time::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AuditQuery, Missing};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
#[command(group = clap::ArgGroup::new("who").required(true).multiple(true).args(["user", "agent", "caller"]))]
pub struct ActivityQuery {
    /// A person, through any of their agents and machines
    #[arg(long, value_name = "NAME")]
    pub user: Option<String>,
    /// The client that callers' JWTs were given to
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
    /// One caller, as an audit row names them
    #[arg(long, value_name = "NAME")]
    pub caller: Option<String>,
    /// A time, or how long ago, as 7d
    #[arg(long, value_name = "TIME")]
    pub since: Time,
    /// The end of the period, written as for --since [default: now]
    #[arg(long, value_name = "TIME")]
    pub until: Option<Time>,
}

impl ActivityQuery {
    /// Whom it is about, in words. Empty if it names nobody.
    pub fn subject(&self) -> String {
        let named = [("person", &self.user), ("agent", &self.agent), ("caller", &self.caller)];
        let parts = named
            .into_iter()
            .filter_map(|(kind, name)| Some(format!("{kind} {}", name.as_ref()?)));
        parts.collect::<Vec<_>>().join(", ")
    }

    /// The audit search for each of their calls.
    pub fn search(&self, until: Time) -> AuditQuery {
        AuditQuery {
            user: self.user.clone(),
            agent: self.agent.clone(),
            caller: self.caller.clone(),
            since: Some(self.since),
            until: Some(until),
            ..AuditQuery::default()
        }
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Activity {
    pub subject: String,
    pub at: Time,
    pub since: Time,
    pub until: Time,
    pub profiles: Vec<String>,
    pub tools: Vec<ToolUse>,
    pub missing: Vec<Missing>,
    /// Other reasons why the records may not be the whole story.
    pub caveats: Vec<String>,
}

/// Their calls of one tool. A call that names no tool counts under its server.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ToolUse {
    pub profile: String,
    pub server: Option<String>,
    pub tool: Option<String>,
    pub writes: bool,
    pub allowed: u64,
    pub refused: u64,
    pub first_call: Time,
    pub last_call: Time,
}
