//! The signed statements that disconnect a server, a tool, a caller or a profile, and that reconnect it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::{ProfileName, PublisherName, ServerName};
use crate::time::Time;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase", deny_unknown_fields)]
pub enum Target {
    Server {
        server: ServerName,
        /// Set if it is off because its publisher is.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        publisher: Option<PublisherName>,
    },
    Tool {
        server: ServerName,
        tool: String,
    },
    /// A caller's whole name, or a person's, which covers all their agents.
    Caller {
        caller: String,
    },
    /// Every server and caller of a profile. Only that profile's policy has it.
    Profile {
        profile: ProfileName,
    },
    /// A drill's. It goes the way of any other, and stops nothing.
    Canary,
}

impl Target {
    pub fn server(&self) -> Option<&ServerName> {
        match self {
            Self::Server { server, .. } | Self::Tool { server, .. } => Some(server),
            Self::Caller { .. } | Self::Profile { .. } | Self::Canary => None,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Server {
                server,
                publisher: None,
            } => write!(f, "server {server}"),
            Self::Server {
                server,
                publisher: Some(publisher),
            } => {
                write!(f, "server {server} of publisher {publisher}")
            }
            Self::Tool { server, tool } => write!(f, "tool {tool} of {server}"),
            Self::Caller { caller } => write!(f, "caller {caller}"),
            Self::Profile { profile } => write!(f, "profile {profile}"),
            Self::Canary => f.write_str("a drill's canary"),
        }
    }
}

/// A sidecar keeps it until a [`Reconnect`] names its id. Members that a later version adds must not stop that.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Disconnect {
    pub id: String,
    pub target: Target,
    pub reason: String,
    pub by: String,
    pub at: Time,
}

/// Lifts the [`Disconnect`] that has this id.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reconnect {
    pub disconnect: String,
    pub by: String,
    pub at: Time,
}
