//! The three kinds of resource, as people write them.

use std::collections::{BTreeMap, BTreeSet};

use picket_proto::names::{ProfileName, PublisherName, ServerName};
use picket_proto::policy::{
    Approvals, Auth, Defence, Destination, EgressAction, Entry, Millis, ServerRequest, Settings, Tls, Trust,
};
use serde::{Deserialize, Serialize};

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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ServerSpec {
    pub publisher: PublisherName,
    pub purpose: String,
    pub url: Option<String>,
    pub tls: Option<Tls>,
    pub allow_plaintext: Option<String>,
    #[serde(default)]
    pub command: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    #[serde(default)]
    pub trust: Trust,
    pub remember: Option<bool>,
    pub may_receive: Option<BTreeSet<String>>,
    pub requests: Option<BTreeSet<ServerRequest>>,
    pub timeout: Option<Seconds>,
}

impl ServerSpec {
    /// The parts that an approval covers, with the defaults that `trust` gives filled in.
    pub fn entry(&self) -> Entry {
        let trusted = self.trust == Trust::Trusted;
        let destination = match self.url.clone() {
            Some(url) => {
                Destination::Remote { url, tls: self.tls.clone(), allow_plaintext: self.allow_plaintext.clone() }
            }
            None => Destination::Local { command: self.command.clone(), env: self.env.clone() },
        };
        let everyone = trusted.then(|| ["*".to_owned()].into());
        let all = trusted.then(|| [ServerRequest::Sampling, ServerRequest::Roots, ServerRequest::Elicitation].into());
        Entry {
            destination,
            trust: self.trust,
            remember: self.remember.unwrap_or(trusted),
            may_receive: self.may_receive.clone().or(everyone).unwrap_or_default(),
            requests: self.requests.clone().or(all).unwrap_or_default(),
        }
    }

    pub fn timeout_seconds(&self) -> u32 {
        self.timeout.map_or(300, |timeout| timeout.0)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", default)]
pub struct ProfileSpec {
    pub servers: Vec<ServerName>,
    pub tools: BTreeMap<ServerName, BTreeSet<String>>,
    pub methods: BTreeSet<String>,
    pub auth: Auth,
    pub origins: Vec<String>,
    pub approvals: Approvals,
    pub egress: EgressSpec,
    pub fencing: Option<bool>,
    pub defences: Switches,
    pub name_limit: Option<usize>,
    pub lease: Option<Seconds>,
    pub recheck: Option<Seconds>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", default)]
pub struct EgressSpec {
    pub action: EgressAction,
    pub remember_for: Option<Seconds>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Switches {
    allowlist: Switch,
    namespacing: Switch,
    pinning: Switch,
    redaction: Switch,
    egress: Switch,
    approvals: Switch,
    fencing: Switch,
    audit: Switch,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "serde_json::Value")]
enum Switch {
    #[default]
    On,
    Off,
}

impl TryFrom<serde_json::Value> for Switch {
    type Error = &'static str;

    /// YAML 1.1 tools, `kubectl` among them, turn a bare `off` into `false`.
    fn try_from(value: serde_json::Value) -> Result<Self, Self::Error> {
        match (value.as_str(), value.as_bool()) {
            (Some("on"), _) | (_, Some(true)) => Ok(Self::On),
            (Some("off"), _) | (_, Some(false)) => Ok(Self::Off),
            _ => Err("expected `on` or `off`"),
        }
    }
}

impl ProfileSpec {
    pub fn settings(&self, egress_reset_at: Millis) -> Settings {
        let (defaults, switches) = (Settings::default(), &self.defences);
        let switches = [
            (Defence::Allowlist, switches.allowlist),
            (Defence::Namespacing, switches.namespacing),
            (Defence::Pinning, switches.pinning),
            (Defence::Redaction, switches.redaction),
            (Defence::Egress, switches.egress),
            (Defence::Approvals, switches.approvals),
            (Defence::Fencing, if self.fencing == Some(false) { Switch::Off } else { switches.fencing }),
            (Defence::Audit, switches.audit),
        ];
        Settings {
            auth: self.auth,
            origins: self.origins.clone(),
            name_limit: self.name_limit.unwrap_or(defaults.name_limit),
            off: switches
                .into_iter()
                .filter(|(_, switch)| *switch == Switch::Off)
                .map(|(defence, _)| defence)
                .collect(),
            approvals: self.approvals,
            egress: self.egress.action,
            remember_seconds: self.egress.remember_for.map_or(defaults.remember_seconds, |time| time.0),
            egress_reset_at,
            methods: self.methods.clone(),
            recheck_seconds: self.recheck.map_or(defaults.recheck_seconds, |time| time.0),
        }
    }

    pub fn lease_seconds(&self) -> u32 {
        self.lease.map_or(3600, |lease| lease.0)
    }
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
