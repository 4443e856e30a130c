//! What a sidecar enforces. A key that a sidecar does not know makes it refuse the whole policy,
//! because it could be a restriction.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use picket_mcp::definition::DefinitionKind;
use picket_mcp::json::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::account::ServiceAccount;
pub use crate::deprecation::{Phase, WHOLE_SERVER, Window, Windows};
pub use crate::disconnect::{Disconnect, Reconnect, Target};
pub use crate::entry::{Credentials, Destination, Entry, Package, Sandbox, Tls};
use crate::fingerprint::Definition;
use crate::grpc::Signed;
pub use crate::identity::{Flow, Oidc, SecretRef, ServerAuth};
use crate::names::{Identity, ProfileName, ServerName};
pub use crate::time::Millis;
use crate::time::Time;
use crate::words;

/// One profile, compiled.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Policy<Server = Arc<ServerPolicy>> {
    pub profile: ProfileName,
    pub number: u64,
    pub settings: Arc<Settings>,
    /// Callers by the SHA-256 of their token.
    pub callers: BTreeMap<String, Arc<Identity>>,
    pub servers: Vec<Server>,
    /// Signed [`Disconnect`] statements.
    pub disconnects: Vec<Signed>,
}

/// A policy as it is signed. It names each server's part by its hash, so a change sends only the parts that differ.
pub type Manifest = Policy<Member>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Member {
    /// The SHA-256 of a [`ServerPolicy`]'s JSON, which is the same for every profile.
    pub part: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unlisted: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tools: Option<BTreeSet<String>>,
}

impl Member {
    /// Its part, as its profile has it.
    pub fn adopt(&self, part: ServerPolicy) -> Arc<ServerPolicy> {
        Arc::new(ServerPolicy { listed: !self.unlisted, tools: self.tools.clone(), ..part })
    }
}

impl Manifest {
    pub fn with(&self, servers: Vec<Arc<ServerPolicy>>) -> Policy {
        let Self { profile, number, settings, callers, disconnects, .. } = self;
        Policy {
            profile: profile.clone(),
            number: *number,
            settings: settings.clone(),
            callers: callers.clone(),
            servers,
            disconnects: disconnects.clone(),
        }
    }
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
    /// Defences that only record what they would refuse.
    pub shadow: BTreeSet<Defence>,
    pub oidc: Option<Oidc>,
    pub approver: Approver,
    /// Whether the host's word counts that the person typed a value.
    pub trust_typed: bool,
    pub redaction: Redaction,
    /// Cedar policies.
    pub rules: Option<String>,
    pub caller_quota: Option<Quota>,
    pub tenant_quota: Option<Quota>,
    #[serde(default)]
    pub user_quota: Option<Quota>,
    #[serde(default)]
    pub agent_quota: Option<Quota>,
    #[serde(default)]
    pub group_quotas: BTreeMap<String, Quota>,
    /// Whether the merged catalog is offered through a search.
    pub search: bool,
    /// Whether audit records keep what came back.
    #[serde(default)]
    pub keep_results: bool,
    /// Whether a write waits until the control plane has stored its record.
    #[serde(default)]
    pub central_audit: bool,
    /// Those whose pods may use the profile.
    #[serde(default)]
    pub service_accounts: BTreeSet<ServiceAccount>,
    /// What an agent may reach through the sidecar's proxy, each as `HOST:PORT`.
    #[serde(default)]
    pub agent_hosts: BTreeSet<String>,
}

/// What is redacted besides secrets that Picket knows by their shape or name.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Redaction {
    pub patterns: Vec<String>,
    pub personal: BTreeSet<Personal>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Quota {
    pub calls: u32,
    pub seconds: u32,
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
            shadow: BTreeSet::new(),
            oidc: None,
            approver: Approver::default(),
            trust_typed: false,
            redaction: Redaction::default(),
            rules: None,
            caller_quota: None,
            tenant_quota: None,
            user_quota: None,
            agent_quota: None,
            group_quotas: BTreeMap::new(),
            search: false,
            keep_results: false,
            central_audit: false,
            service_accounts: BTreeSet::new(),
            agent_hosts: BTreeSet::new(),
        }
    }
}

impl Settings {
    /// Whether it is enforced.
    pub fn is_on(&self, defence: Defence) -> bool {
        self.runs(defence) && !self.shadow.contains(&defence)
    }

    /// Whether it is enforced or in shadow.
    pub fn runs(&self, defence: Defence) -> bool {
        !self.off.contains(&defence)
    }

    /// What decides whom a caller's name stands for.
    pub fn naming(&self) -> String {
        let claims = self.oidc.as_ref().map(|it| (&it.issuer, &it.user_claim, &it.agent_claim, &it.tenant_claim));
        crate::to_json(&(self.auth, claims))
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
        Screening = "screening",
        Pinning = "pinning",
        Audience = "audience",
        Scopes = "scopes",
        Rules = "rules",
        Schemas = "schemas",
        Quotas = "quotas",
        Redaction = "redaction",
        Egress = "egress",
        Approvals = "approvals",
        Fencing = "fencing",
        Audit = "audit",
        Authentication = "authentication",
        Lease = "lease",
        Disconnect = "disconnect",
        Deprecation = "deprecation",
        Protocol = "protocol",
        Upstream = "upstream",
    }
);
words!(#[derive(Default)] Auth { None = "none", #[default] Token = "token", Oidc = "oidc" });
words!(#[derive(Default)] Approver { #[default] Caller = "caller", SecondPerson = "second-person" });
words!(Personal { Email = "email", Phone = "phone", Card = "card", Iban = "iban", Ssn = "ssn" });
words!(#[derive(Default)] Approvals { #[default] Writes = "writes", All = "all", None = "none" });
words!(#[derive(Default)] EgressAction { #[default] Refuse = "refuse", Ask = "ask" });
words!(#[derive(Default)] Trust { Trusted = "trusted", #[default] Untrusted = "untrusted" });
words!(
    /// What becomes of a server that runs another version than the one on record.
    #[derive(Default)]
    VersionChange { #[default] Review = "review", Hold = "hold" }
);
words!(Access { Read = "read", Write = "write" });
words!(
    /// What a server may ask of a client.
    ServerRequest { Sampling = "sampling", Roots = "roots", Elicitation = "elicitation" }
);
words!(
    /// Where a server's entry stands with its reviewers.
    Standing { Approved = "approved", Unapproved = "unapproved", Changed = "changed" }
);

impl Defence {
    /// Those that a profile can switch off.
    pub const SWITCHED: [Self; 14] = [
        Self::Allowlist,
        Self::Namespacing,
        Self::Screening,
        Self::Pinning,
        Self::Audience,
        Self::Scopes,
        Self::Rules,
        Self::Schemas,
        Self::Quotas,
        Self::Redaction,
        Self::Egress,
        Self::Approvals,
        Self::Fencing,
        Self::Audit,
    ];
}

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
    /// False for one that is here only because the allowlist is not enforced.
    pub listed: bool,
    pub entry: Entry,
    /// The only tools allowed, if the profile narrows them.
    pub tools: Option<BTreeSet<String>>,
    pub timeout_seconds: u32,
    pub pins: Vec<Pin>,
    #[serde(default)]
    pub windows: Windows,
    /// When an exception that its approval rests on runs out.
    pub lapses: Option<Time>,
    #[serde(default)]
    pub version_change: VersionChange,
    /// How many of its disconnects have been lifted. A token from before one is no good after it.
    #[serde(default)]
    pub reconnects: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    pub definition: Definition,
    pub access: Access,
    /// The screen refused it, and no reviewer has overruled that.
    pub flagged: bool,
}

/// The right to serve under one policy until a stated time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Lease {
    pub profile: ProfileName,
    pub policy_number: u64,
    /// [`Signed::digest`] of that policy, since a restore can give its number to another.
    pub policy_digest: String,
    pub issued_at: Millis,
    pub expires_at: Millis,
    /// How many sidecars of the profile are connected, and so share each tenant's quota.
    pub sidecars: u32,
}

/// An operator's answer to one call that waits for approval.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ruling {
    pub approval: String,
    pub granted: bool,
    pub by: String,
}

words!(ApprovalState { Pending = "pending", Granted = "granted", Denied = "denied", Used = "used", Void = "void" });
