//! What a change would have done to the calls on record.

use std::collections::BTreeMap;

use picket_guard::decision::Prediction;
use picket_proto::policy::Defence;
use picket_proto::time::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReplayQuery {
    /// Without it, the last seven days.
    pub since: Option<Time>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Replay {
    pub since: Option<Time>,
    /// All the calls in the profiles that the change reaches.
    pub calls: u64,
    /// Of those, the calls that would now be refused, asked about, or allowed unasked.
    pub refused: u64,
    pub asked: u64,
    pub allowed: u64,
    /// The largest first.
    pub changes: Vec<ReplayedChange>,
    /// The calls that could not be judged, by the reason.
    pub unjudged: BTreeMap<String, u64>,
    pub caveats: Vec<String>,
}

impl Replay {
    /// The calls that the figures are of, such as `12 calls` or `the 2 calls that could be judged`.
    pub fn judged(&self) -> String {
        let judged = self.calls - self.unjudged.values().sum::<u64>();
        let calls = format!("{judged} call{}", if judged == 1 { "" } else { "s" });
        if self.unjudged.is_empty() {
            calls
        } else {
            format!("the {calls} that could be judged")
        }
    }
}

/// The calls to one tool that would meet the same new fate.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReplayedChange {
    pub profile: String,
    pub server: String,
    /// Or the method of a request that names none.
    pub tool: String,
    pub decision: Prediction,
    pub defence: Option<Defence>,
    pub calls: u64,
    /// The calls of each of the first callers.
    pub callers: BTreeMap<String, u64>,
    /// The audit id of the first of them, and the reason that it would be given.
    pub example: String,
    pub reason: Option<String>,
}
