//! Teams, and what each owns.

use picket_proto::names::TeamName;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::registry::TeamSpec;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Team {
    pub name: TeamName,
    pub spec: TeamSpec,
    pub publishers: Vec<String>,
    pub servers: Vec<String>,
    pub profiles: Vec<String>,
}
