//! What a server's approval covers, other than its definitions.

use std::collections::{BTreeMap, BTreeSet};

use picket_mcp::json::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::fingerprint::Fingerprint;
use crate::identity::{SecretRef, ServerAuth};
use crate::json::{is_default, to_json};
use crate::package::Package;

/// In a command's words, variables and paths, it stands for the home folder of whoever runs the command.
pub const USER_HOME: &str = "${userHome}";
/// In the same places, it stands for the folder that the calling window has open.
pub const WORKSPACE_FOLDER: &str = "${workspaceFolder}";
/// Among a sandbox's hosts, it stands for every public one.
pub const ANY_HOST: &str = "*";

/// The parts of a server's registry entry that its approval covers. A member added later must be
/// left out when it has its default value, or every stored approval would lapse.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Entry {
    pub destination: Destination,
    pub trust: Trust,
    /// Whether its results are protected.
    pub remember: bool,
    /// Whose remembered values it may be sent; `*` is everyone's.
    pub may_receive: BTreeSet<String>,
    pub requests: BTreeSet<ServerRequest>,
    /// If any are named, only these fields of its results are protected.
    #[serde(default, skip_serializing_if = "is_default")]
    pub remember_fields: BTreeSet<String>,
    /// What single tools may be sent, beyond `may_receive`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tools_may_receive: BTreeMap<String, BTreeSet<String>>,
    /// Whether it is told who calls.
    #[serde(default, skip_serializing_if = "is_default")]
    pub identify: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub credentials: Credentials,
    #[serde(default, skip_serializing_if = "is_default")]
    pub auth: Option<ServerAuth>,
    /// With `auth`, the most that a token is ever asked for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scopes: Option<BTreeSet<String>>,
}

impl Entry {
    pub fn to_json(&self) -> String {
        to_json(self)
    }

    pub fn fingerprint(&self) -> Fingerprint {
        #[expect(clippy::expect_used, reason = "serde_json wrote it, from an entry of bounded size")]
        Fingerprint::of("entry", Json::parse(self.to_json()).expect("valid JSON").root())
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[derive(strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Trust {
    Trusted,
    #[default]
    Untrusted,
}

/// What a server may ask of a client.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[derive(strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum ServerRequest {
    Sampling,
    Roots,
    Elicitation,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Destination {
    Remote {
        url: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        tls: Option<Tls>,
        /// The recorded reason for plain HTTP beyond loopback.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        allow_plaintext: Option<String>,
    },
    Local {
        command: Vec<String>,
        env: BTreeMap<String, String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        sandbox: Option<Sandbox>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        package: Option<Package>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cwd: Option<String>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Tls {
    /// PEM certificates to trust in place of the system's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca: Option<String>,
    /// The name of a PEM file, holding a certificate and its key, in the sidecar's `--secrets-dir`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client_identity: Option<String>,
}

impl Destination {
    /// Its package, if sidecars are to fetch that.
    pub fn fetched_package(&self) -> Option<&Package> {
        match self {
            Self::Local { package, .. } => package.as_ref().filter(|package| package.ecosystem.is_some()),
            Self::Remote { .. } => None,
        }
    }

    /// A command's working folder, and the paths that its sandbox is granted.
    pub fn paths(&self) -> Vec<&String> {
        let Self::Local { sandbox, cwd, .. } = self else {
            return Vec::new();
        };
        let granted = sandbox
            .iter()
            .flat_map(|sandbox| sandbox.read.iter().chain(&sandbox.write));
        granted.chain(cwd).collect()
    }

    /// Whether it is a command that has this variable in its words, variables or paths.
    pub fn uses(&self, variable: &str) -> bool {
        let Self::Local {
            command, env, package, ..
        } = self
        else {
            return false;
        };
        let installed = package.iter().map(|package| &package.path);
        let mut texts = command.iter().chain(env.values()).chain(self.paths()).chain(installed);
        texts.any(|text| text.contains(variable))
    }

    /// Whether a sidecar of release 0.1.0 would refuse it, or run something else than it says.
    pub fn is_extended(&self) -> bool {
        let Self::Local { sandbox, cwd, .. } = self else {
            return false;
        };
        cwd.is_some()
            || self.fetched_package().is_some()
            || self.uses(USER_HOME)
            || self.uses(WORKSPACE_FOLDER)
            || sandbox.as_ref().is_some_and(|sandbox| sandbox.hosts.contains(ANY_HOST))
    }
}

impl std::fmt::Display for Destination {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Remote { url, .. } => f.write_str(url),
            Self::Local { command, .. } => f.write_str(&command.join(" ")),
        }
    }
}

/// References that only a sidecar can resolve.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Credentials {
    #[serde(skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, SecretRef>,
    #[serde(skip_serializing_if = "is_default")]
    pub headers: BTreeMap<String, SecretRef>,
    /// Each takes the place of `${NAME}` in a command's arguments, or in a URL's path and query.
    #[serde(skip_serializing_if = "is_default")]
    pub values: BTreeMap<String, SecretRef>,
}

/// All that a command may reach beyond the system's own programs and libraries.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Sandbox {
    pub read: BTreeSet<String>,
    pub write: BTreeSet<String>,
    /// Each is `HOST:PORT`, or `*` for any public host.
    pub hosts: BTreeSet<String>,
}
