//! The three kinds of resource, as people write them.

use picket_proto::names::{ProfileName, PublisherName, ServerName};
use serde::{Deserialize, Serialize};

use super::{ProfileSpec, ServerSpec};

#[derive(Debug, Clone, PartialEq)]
pub enum Resource {
    Publisher(PublisherName, PublisherSpec),
    Server(ServerName, Box<ServerSpec>),
    Profile(ProfileName, Box<ProfileSpec>),
}

impl Resource {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Publisher(..) => "Publisher",
            Self::Server(..) => "McpServer",
            Self::Profile(..) => "Profile",
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Publisher(name, _) => name.as_str(),
            Self::Server(name, _) => name.as_str(),
            Self::Profile(name, _) => name.as_str(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PublisherSpec {
    pub contact: String,
}

/// A length of time, written as `90s`, `15m`, `1h30m` or `7d`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Seconds(pub u32);

impl std::str::FromStr for Seconds {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let days_are_24_hours = jiff::SpanRelativeTo::days_are_24_hours();
        let time = text.parse::<jiff::Span>().and_then(|span| span.to_duration(days_are_24_hours));
        match time.map(|time| u32::try_from(time.as_secs())) {
            Ok(Ok(seconds @ 1..=31_622_400)) => Ok(Self(seconds)),
            _ => Err(format!("{text:?} is not a time from 1s to 366d, such as 90s, 15m or 1h")),
        }
    }
}

impl TryFrom<String> for Seconds {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Seconds> for String {
    fn from(time: Seconds) -> Self {
        format!("{}s", time.0)
    }
}
