//! The windows in which a server or a tool is on its way out.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::time::{Millis, Time};
use crate::words;

words!(Phase { Planned = "planned", Notice = "notice", Sunset = "sunset" });

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Window {
    /// When warnings start; at once if it is left out.
    pub notice: Option<Time>,
    /// When refusals start.
    pub sunset: Time,
    /// `SERVER` or `SERVER/TOOL`.
    pub replacement: Option<String>,
}

impl Window {
    pub fn phase(&self, now: Millis) -> Phase {
        if now >= self.sunset.millis() {
            Phase::Sunset
        } else if self.notice.is_none_or(|notice| now >= notice.millis()) {
            Phase::Notice
        } else {
            Phase::Planned
        }
    }
}

/// By the tool's own name, or by [`WHOLE_SERVER`].
pub type Windows = BTreeMap<String, Window>;

/// No tool has an empty name.
pub const WHOLE_SERVER: &str = "";
