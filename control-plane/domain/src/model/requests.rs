//! The catalog that developers browse, and their requests for servers.

use picket_proto::names::{ProfileName, ServerName, TeamName};
use picket_proto::time::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct CatalogEntry {
    pub name: ServerName,
    pub purpose: String,
    pub publisher: String,
    pub owner: Option<TeamName>,
    pub tools: Vec<String>,
    /// Those that have it already.
    pub profiles: Vec<String>,
    pub sunset: Option<Time>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CatalogQuery {
    /// Part of its name, its purpose or a tool's name.
    pub text: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRequest {
    pub server: ServerName,
    /// Without it, the profile of the person's joined machines.
    pub profile: Option<ProfileName>,
    /// The address or package of a server that the registry lacks.
    pub source: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[derive(strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum RequestState {
    Open,
    Approved,
    Denied,
    Withdrawn,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ServerRequest {
    pub id: i64,
    pub server: ServerName,
    pub profile: ProfileName,
    pub source: Option<String>,
    pub requested_by: String,
    pub reason: String,
    pub opened_at: Time,
    /// The team whose reviewers can decide it, besides those whom no team limits.
    pub team: Option<TeamName>,
    pub state: RequestState,
    pub decided_by: Option<String>,
    pub decided_at: Option<Time>,
    pub answer: Option<String>,
}

impl ServerRequest {
    /// How it stands, for the person who made it.
    pub fn outcome(&self) -> String {
        let Self { server, state, .. } = self;
        let by = self
            .decided_by
            .as_ref()
            .map(|by| format!(" by {by}"))
            .unwrap_or_default();
        let answer = self.answer.as_ref().map_or(".".into(), |answer| format!(": {answer}"));
        match state {
            RequestState::Open => format!("The request for {server} is open."),
            _ => format!("The request for {server} was {state}{by}{answer}"),
        }
    }
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct RequestQuery {
    /// Include other people's that are closed. One's own are always listed.
    pub all: bool,
    pub team: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RequestDecision {
    pub approve: bool,
    /// The server that meets the request, if it has another name in the registry.
    pub server: Option<ServerName>,
}
