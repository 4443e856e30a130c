//! An `McpServer`, as people write it.

use std::collections::{BTreeMap, BTreeSet};

use picket_proto::labels::ServerLabels;
use picket_proto::names::{PublisherName, ServerName, TeamName};
use picket_proto::policy::{
    Credentials, Destination, Entry, Flow, Package, Pin, Sandbox, ServerAuth, ServerPolicy, ServerRequest, Standing,
    Tls, Trust, VersionChange, WHOLE_SERVER, Window, Windows,
};
use picket_proto::time::{Seconds, Time};
use picket_proto::{to_json, token};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const DEFAULT_TIMEOUT_SECONDS: u32 = 300;

/// A server as agents find it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[derive(strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum State {
    Approved,
    Unapproved,
    Changed,
    Lapsed,
    Sunset,
    Disconnected,
}

impl State {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ServerSpec {
    /// The team that it belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<TeamName>,
    pub publisher: PublisherName,
    pub purpose: String,
    pub version: Option<String>,
    /// Its name in the MCP registry API, which its versions share.
    pub registry_name: Option<String>,
    pub url: Option<String>,
    pub tls: Option<Tls>,
    pub allow_plaintext: Option<String>,
    #[serde(default)]
    pub command: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// The folder that the command starts in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    pub package: Option<Package>,
    pub sandbox: Option<Sandbox>,
    #[serde(default)]
    pub credentials: Credentials,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub auth: Option<ServerAuth>,
    #[serde(default)]
    pub identify: bool,
    #[serde(default)]
    pub trust: Trust,
    #[serde(default)]
    pub sensitive: bool,
    pub remember: Option<bool>,
    #[serde(default)]
    pub remember_fields: BTreeSet<String>,
    pub may_receive: Option<BTreeSet<String>>,
    #[serde(default)]
    pub tools_may_receive: BTreeMap<String, BTreeSet<String>>,
    pub requests: Option<BTreeSet<ServerRequest>>,
    pub timeout: Option<Seconds>,
    /// Each scope that its credentials have, with the tools that need it.
    pub scopes: Option<BTreeMap<String, BTreeSet<String>>>,
    #[serde(default)]
    pub intake: Answers,
    #[serde(default)]
    pub version_change: VersionChange,
    pub deprecation: Option<Window>,
    #[serde(default)]
    pub tool_deprecations: Windows,
    /// Labels in place of those that are proposed, by a tool's name or by `*`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: ServerLabels,
}

/// What the intake gate can learn only from a person.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", default)]
pub struct Answers {
    /// Who else calls a remote server.
    pub called_by: Vec<String>,
    /// How much warning its publisher gives before a version ends.
    pub notice: Option<Seconds>,
    pub on_call: Option<String>,
    pub runbook: Option<String>,
}

/// What a publisher answers for, without the settings that are the organisation's own.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Release {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub package: Option<Package>,
}

impl Release {
    pub fn digest(&self, publisher: &str) -> String {
        token::digest(to_json(&(publisher, self)))
    }
}

impl ServerSpec {
    /// The parts that an approval covers, with the defaults that `trust` gives filled in.
    pub fn entry(&self) -> Entry {
        let trusted = self.trust == Trust::Trusted;
        let destination = match self.url.clone() {
            Some(url) => Destination::Remote {
                url,
                tls: self.tls.clone(),
                allow_plaintext: self.allow_plaintext.clone(),
            },
            None => Destination::Local {
                command: self.command.clone(),
                env: self.env.clone(),
                sandbox: self.sandbox.clone(),
                package: self.package.clone(),
                cwd: self.cwd.clone(),
            },
        };
        let mut default_origins = BTreeSet::new();
        let mut default_requests = BTreeSet::new();
        if trusted {
            default_origins.insert("*".to_owned());
            default_requests.extend([
                ServerRequest::Sampling,
                ServerRequest::Roots,
                ServerRequest::Elicitation,
            ]);
        }
        Entry {
            destination,
            trust: self.trust,
            remember: self.remember.unwrap_or(trusted || !self.remember_fields.is_empty()),
            may_receive: self.may_receive.clone().unwrap_or(default_origins),
            requests: self.requests.clone().unwrap_or(default_requests),
            remember_fields: self.remember_fields.clone(),
            tools_may_receive: self.tools_may_receive.clone(),
            identify: self.identify,
            credentials: self.credentials.clone(),
            auth: self.auth.clone(),
            scopes: self
                .scopes
                .as_ref()
                .filter(|_| self.auth.is_some())
                .map(|scopes| scopes.keys().cloned().collect()),
        }
    }

    pub fn standing(&self, approved: Option<&Entry>) -> Standing {
        match approved {
            None => Standing::Unapproved,
            Some(approved) if *approved == self.entry() => Standing::Approved,
            Some(_) => Standing::Changed,
        }
    }

    pub fn state(&self, approved: Option<&Entry>, is_disconnected: bool, lapses: Option<Time>, now: Time) -> State {
        let has_come = |time: Option<Time>| time.is_some_and(|time| time <= now);
        match self.standing(approved) {
            _ if is_disconnected => State::Disconnected,
            _ if has_come(self.deprecation.as_ref().map(|window| window.sunset)) => State::Sunset,
            _ if has_come(lapses) => State::Lapsed,
            Standing::Approved => State::Approved,
            Standing::Unapproved => State::Unapproved,
            Standing::Changed => State::Changed,
        }
    }

    /// A hash of every key, so that a reviewer approves the spec that they were shown.
    pub fn digest(&self) -> String {
        token::digest(to_json(self))
    }

    /// Its JSON text as a person would write it, with no key that only repeats a default.
    pub fn to_json(&self) -> String {
        super::resources::without_defaults(self).to_string()
    }

    pub fn release(&self) -> Release {
        let Self {
            version,
            url,
            command,
            package,
            ..
        } = self.clone();
        Release {
            version,
            url,
            command,
            package,
        }
    }

    pub fn release_digest(&self) -> String {
        self.release().digest(self.publisher.as_str())
    }

    pub fn stated_version(&self) -> Option<&str> {
        self.version
            .as_deref()
            .or(self.package.as_ref().map(|package| package.version.as_str()))
    }

    pub fn flow(&self) -> Option<Flow> {
        self.auth.as_ref().map(|auth| auth.flow)
    }

    /// Each secret that the server is given and that does not expire, in words that do not give it away.
    pub fn static_secrets(&self) -> Vec<String> {
        let Credentials { env, headers, values } = &self.credentials;
        let mut secrets = Vec::new();
        for (kind, references) in [("variable", env), ("header", headers), ("value", values)] {
            for (name, from) in references {
                secrets.push(format!("{kind} {name}, from {from}"));
            }
        }
        if let Some(file) = self.tls.as_ref().and_then(|tls| tls.client_identity.as_ref()) {
            secrets.push(format!("a client certificate, from file {file}"));
        }
        if !picket_guard::redaction::written_in(&self.entry().destination).is_empty() {
            secrets.push("a secret that is written in its entry".into());
        }
        secrets
    }

    /// Picket's own tokens do not count: they say who calls, and grant nothing.
    pub fn has_credentials(&self) -> bool {
        let has_certificate = self.tls.as_ref().is_some_and(|tls| tls.client_identity.is_some());
        self.credentials != Credentials::default()
            || has_certificate
            || self.flow().is_some_and(|flow| flow != Flow::Picket)
    }

    pub fn windows(&self) -> Windows {
        let mut windows = self.tool_deprecations.clone();
        if let Some(window) = &self.deprecation {
            windows.insert(WHOLE_SERVER.to_owned(), window.clone());
        }
        windows
    }

    /// Sets or lifts the window of one tool, or of the whole server, and returns the one that it had.
    pub fn set_window(&mut self, tool: Option<String>, window: Option<Window>) -> Option<Window> {
        match (tool, window) {
            (None, window) => std::mem::replace(&mut self.deprecation, window),
            (Some(tool), Some(window)) => self.tool_deprecations.insert(tool, window),
            (Some(tool), None) => self.tool_deprecations.remove(&tool),
        }
    }

    /// Its part of a policy.
    pub fn part(
        &self,
        name: ServerName,
        approved: Option<&Entry>,
        pins: Vec<Pin>,
        lapses: Option<Time>,
        reconnects: u32,
        exposed_until: Option<Time>,
    ) -> ServerPolicy {
        ServerPolicy {
            name,
            standing: self.standing(approved),
            listed: true,
            entry: self.entry(),
            tools: None,
            timeout_seconds: self.timeout.map_or(DEFAULT_TIMEOUT_SECONDS, |timeout| timeout.0),
            pins,
            windows: self.windows(),
            lapses,
            version_change: self.version_change,
            reconnects,
            exposed_until,
            // These go in each profile's member for this server.
            labels: ServerLabels::new(),
            varies: Default::default(),
        }
    }
}
