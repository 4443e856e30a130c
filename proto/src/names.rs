//! The names of servers, profiles, publishers and callers. Each is checked once, when it is parsed.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a valid name: use at most {1} lower-case letters, digits and inner hyphens")]
pub struct BadName(String, usize);

macro_rules! name {
    ($(#[$doc:meta])* $name:ident, $limit:literal) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        #[serde(try_from = "String")]
        pub struct $name(Arc<str>);

        impl std::str::FromStr for $name {
            type Err = BadName;

            fn from_str(text: &str) -> Result<Self, BadName> {
                let is_legal = text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
                if is_legal && (1..=$limit).contains(&text.len()) && text.trim_matches('-') == text {
                    Ok(Self(text.into()))
                } else {
                    Err(BadName(text.chars().take(100).collect(), $limit))
                }
            }
        }

        impl TryFrom<String> for $name {
            type Error = BadName;

            fn try_from(text: String) -> Result<Self, BadName> {
                text.parse()
            }
        }

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl std::borrow::Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

name!(
    /// It holds no underscore, so no server's `server__` prefix can begin another's. It is short
    /// enough to leave room for a tool in a 64-character name.
    ServerName,
    48
);
name!(ProfileName, 63);
name!(PublisherName, 63);
name!(TeamName, 63);
name!(WebhookName, 63);

/// Who makes a call. All state that the sidecar keeps between calls hangs on this.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Caller(Arc<str>);

impl Caller {
    pub fn new(name: &str) -> Self {
        Self(name.into())
    }

    /// `USER via AGENT of TENANT`. Spaces are escaped, so no user's name can imitate another caller's whole name.
    pub fn of(user: &str, agent: Option<&str>, tenant: Option<&str>) -> Self {
        let escape = |part: &str| part.replace('%', "%25").replace(' ', "%20");
        let mut name = escape(user);
        if let Some(agent) = agent
            && agent != user
        {
            name.push_str(" via ");
            name.push_str(&escape(agent));
        }
        if let Some(tenant) = tenant {
            name.push_str(" of ");
            name.push_str(&escape(tenant));
        }
        Self::new(&name)
    }

    /// The `USER` of its name.
    pub fn person(&self) -> &str {
        self.0.split(' ').next().unwrap_or_default()
    }

    /// Whether `name` is its whole name or its person's, ignoring case.
    pub fn is_named(&self, name: &str) -> bool {
        self.0.eq_ignore_ascii_case(name) || self.person().eq_ignore_ascii_case(&name.replace(' ', "%20"))
    }

    /// The one caller that stands for every client of an `auth: none` profile.
    pub fn local() -> Self {
        Self::new("local")
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// A caller, with what rules and quotas know of it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Identity {
    pub name: Caller,
    pub tenant: Option<String>,
    pub groups: BTreeSet<String>,
    /// These three come from a JWT.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scopes: Option<BTreeSet<String>>,
}

impl Identity {
    /// The agent's name, or an empty one. A caller with one of Picket's own tokens has no user, and is itself the agent.
    pub fn agent(&self) -> &str {
        match (&self.agent, &self.user) {
            (Some(agent), _) => agent,
            (None, Some(_)) => "",
            (None, None) => self.name.as_str(),
        }
    }

    /// Whether it has a user, a tenant or groups.
    pub fn has_attributes(&self) -> bool {
        self.user.is_some() || self.tenant.is_some() || !self.groups.is_empty()
    }
}

impl From<Caller> for Identity {
    fn from(name: Caller) -> Self {
        Self {
            name,
            tenant: None,
            groups: Default::default(),
            user: None,
            agent: None,
            scopes: None,
        }
    }
}
