//! What a sidecar enforces. A key that a sidecar does not know makes it refuse the whole policy,
//! because it could be a restriction.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use picket_mcp::definition::DefinitionKind;
use picket_mcp::json::Json;
use serde::{Deserialize, Serialize};

use crate::fingerprint::{Definition, Fingerprint};
use crate::grpc::Signed;
use crate::names::{Caller, ProfileName, ServerName};
use crate::words;

/// Milliseconds since the Unix epoch.
pub type Millis = i64;

/// One profile, compiled.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Policy {
    pub profile: ProfileName,
    pub number: u64,
    pub settings: Arc<Settings>,
    /// Callers by the SHA-256 of their token.
    pub callers: BTreeMap<String, Caller>,
    pub servers: Vec<Arc<ServerPolicy>>,
    /// Signed [`Disconnect`] statements.
    pub disconnects: Vec<Signed>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    pub auth: Auth,
    pub origins: Vec<String>,
    pub name_limit: usize,
    /// Defences that are switched off.
    pub off: BTreeSet<Defence>,
    pub approvals: Approvals,
    pub egress: EgressAction,
    pub remember_seconds: u32,
    /// Values lost before this time no longer make untrusted calls need approval.
    pub egress_reset_at: Millis,
    /// Extension methods that may be passed to a server.
    pub methods: BTreeSet<String>,
    pub recheck_seconds: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            auth: Auth::default(),
            origins: Vec::new(),
            name_limit: 64,
            off: BTreeSet::new(),
            approvals: Approvals::default(),
            egress: EgressAction::default(),
            remember_seconds: 24 * 3600,
            egress_reset_at: 0,
            methods: BTreeSet::new(),
            recheck_seconds: 60,
        }
    }
}

impl Settings {
    pub fn is_on(&self, defence: Defence) -> bool {
        !self.off.contains(&defence)
    }

    pub fn remember_millis(&self) -> Millis {
        Millis::from(self.remember_seconds) * 1000
    }
}

words!(
    /// What can refuse a call. Those after `Audit` have no switch.
    Defence {
        Allowlist = "allowlist",
        Namespacing = "namespacing",
        Pinning = "pinning",
        Redaction = "redaction",
        Egress = "egress",
        Approvals = "approvals",
        Fencing = "fencing",
        Audit = "audit",
        Authentication = "authentication",
        Lease = "lease",
        Disconnect = "disconnect",
        Protocol = "protocol",
        Upstream = "upstream",
    }
);
words!(#[derive(Default)] Auth { None = "none", #[default] Token = "token" });
words!(#[derive(Default)] Approvals { #[default] Writes = "writes", All = "all", None = "none" });
words!(#[derive(Default)] EgressAction { #[default] Refuse = "refuse", Ask = "ask" });
words!(#[derive(Default)] Trust { Trusted = "trusted", #[default] Untrusted = "untrusted" });
words!(Access { Read = "read", Write = "write" });
words!(
    /// What a server may ask of a client.
    ServerRequest { Sampling = "sampling", Roots = "roots", Elicitation = "elicitation" }
);
words!(
    /// Where a server's entry stands with its reviewers.
    Standing { Approved = "approved", Unapproved = "unapproved", Changed = "changed" }
);

impl Access {
    /// What a definition says of itself. It counts only once a reviewer has pinned it.
    pub fn claimed_by(definition: &Definition) -> Self {
        let hinted = |json: Json| json.root().at(&["annotations", "readOnlyHint"]).is_some_and(|hint| hint.is_true());
        let reads = definition.kind != DefinitionKind::Tool || Json::parse(&*definition.text).is_ok_and(hinted);
        if reads { Self::Read } else { Self::Write }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ServerPolicy {
    pub name: ServerName,
    pub standing: Standing,
    pub entry: Entry,
    /// The only tools allowed, if the profile narrows them.
    pub tools: Option<BTreeSet<String>>,
    pub timeout_seconds: u32,
    pub pins: Vec<Pin>,
}

/// The parts of a server's registry entry that its approval covers. A member added later must be
/// left out when it has its default value, or every stored approval would lapse.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Entry {
    pub destination: Destination,
    pub trust: Trust,
    /// Whether its results are protected.
    pub remember: bool,
    /// Whose remembered values it may be sent; `*` is everyone's.
    pub may_receive: BTreeSet<String>,
    pub requests: BTreeSet<ServerRequest>,
}

impl Entry {
    pub fn to_json(&self) -> String {
        crate::to_json(self)
    }

    pub fn fingerprint(&self) -> Fingerprint {
        #[expect(clippy::expect_used, reason = "serde_json wrote it, from an entry of bounded size")]
        Fingerprint::of("entry", Json::parse(self.to_json()).expect("valid JSON").root())
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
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
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Tls {
    /// PEM certificates to trust in place of the system's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca: Option<String>,
    /// The name of a PEM file, holding a certificate and its key, in the sidecar's `--secrets-dir`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client_identity: Option<String>,
}

impl std::fmt::Display for Destination {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Remote { url, .. } => f.write_str(url),
            Self::Local { command, .. } => f.write_str(&command.join(" ")),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    pub definition: Definition,
    pub access: Access,
}

/// The right to serve under one policy until a stated time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Lease {
    pub profile: ProfileName,
    pub policy_number: u64,
    pub issued_at: Millis,
    pub expires_at: Millis,
}

/// Cuts a server off. A sidecar keeps it until a [`Reconnect`] names its id.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Disconnect {
    pub id: String,
    pub server: ServerName,
    pub reason: String,
    pub by: String,
    pub at: Millis,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reconnect {
    pub disconnect: String,
    pub by: String,
    pub at: Millis,
}
