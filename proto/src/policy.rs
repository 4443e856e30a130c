//! The policy that a sidecar enforces.
//!
//! A sidecar refuses a whole policy that has a key it does not know, because the key could be a restriction. So a
//! member added later must be left out while it has its default value.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use picket_mcp::definition::DefinitionKind;
use picket_mcp::json::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use crate::deprecation::{Phase, WHOLE_SERVER, Window, Windows};
pub use crate::disconnect::{Disconnect, Reconnect, Target};
pub use crate::entry::{
    ANY_HOST, Credentials, Destination, Entry, Sandbox, ServerRequest, Tls, Trust, USER_HOME, WORKSPACE_FOLDER,
};
use crate::fingerprint::Definition;
use crate::flow::Grants;
use crate::grpc::Signed;
pub use crate::identity::{Flow, Oidc, SecretRef, ServerAuth};
use crate::json::is_default;
use crate::labels::ServerLabels;
pub use crate::lease::{ApprovalState, Lease, Ruling};
use crate::names::{Identity, ProfileName, ServerName};
pub use crate::package::{Ecosystem, Package};
pub use crate::settings::{Approvals, Approver, Auth, Defence, EgressAction, Personal, Quota, Redaction, Settings};
pub use crate::time::Millis;
use crate::time::Time;
use crate::varying::Varies;
use crate::words::expected_one_of;

/// The compiled form of one profile.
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
    #[serde(default, skip_serializing_if = "is_default")]
    pub grants: Arc<Grants>,
}

/// A policy as it is signed. It names each server's part by its hash, so a change sends only the parts that differ.
pub type Manifest = Policy<Member>;

/// One server in a [`Manifest`], with the settings that the profile gives it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Member {
    /// The SHA-256 of a [`ServerPolicy`]'s JSON, which is the same for every profile.
    pub part: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub unlisted: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tools: Option<BTreeSet<String>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: ServerLabels,
    #[serde(default, skip_serializing_if = "is_default")]
    pub varies: Varies,
    /// Whether a sidecar of release 0.1.0 cannot run it, and so is sent the policy without it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub extended: bool,
}

impl Member {
    /// Applies this profile's settings to the server's shared part.
    pub fn apply_to(&self, part: ServerPolicy) -> Arc<ServerPolicy> {
        Arc::new(ServerPolicy {
            listed: !self.unlisted,
            tools: self.tools.clone(),
            labels: self.labels.clone(),
            varies: self.varies.clone(),
            ..part
        })
    }
}

impl Manifest {
    /// The whole policy, with these servers in place of their hashes.
    pub fn with(&self, servers: Vec<Arc<ServerPolicy>>) -> Policy {
        let Self {
            profile,
            number,
            settings,
            callers,
            disconnects,
            ..
        } = self;
        Policy {
            profile: profile.clone(),
            number: *number,
            settings: settings.clone(),
            callers: callers.clone(),
            servers,
            disconnects: disconnects.clone(),
            grants: self.grants.clone(),
        }
    }
}

/// What becomes of a server that runs another version than the one on record.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[derive(strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum VersionChange {
    #[default]
    Review,
    Hold,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[derive(strum::Display, strum::IntoStaticStr, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case", parse_err_ty = String, parse_err_fn = expected_one_of::<Self>)]
pub enum Access {
    Read,
    Write,
}

impl Access {
    /// The access that a definition claims for itself. It counts only once a reviewer has pinned it.
    pub fn claimed_by(definition: &Definition) -> Self {
        if definition.kind != DefinitionKind::Tool {
            return Self::Read;
        }
        let Ok(tool) = Json::parse(&*definition.text) else {
            return Self::Write;
        };
        match tool.root().at(&["annotations", "readOnlyHint"]) {
            Some(hint) if hint.is_true() => Self::Read,
            _ => Self::Write,
        }
    }

    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// Where a server's entry stands with its reviewers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[derive(strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Standing {
    Approved,
    Unapproved,
    Changed,
}

impl Standing {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// The part of a policy that is about one server.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ServerPolicy {
    pub name: ServerName,
    pub standing: Standing,
    /// False for a server that is here only because the allowlist is not enforced.
    pub listed: bool,
    pub entry: Entry,
    /// The only tools allowed, if the profile narrows them.
    pub tools: Option<BTreeSet<String>>,
    pub timeout_seconds: u32,
    pub pins: Vec<Pin>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub windows: Windows,
    /// When its approval ends, because an exception that the approval depends on expires.
    pub lapses: Option<Time>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub version_change: VersionChange,
    /// How many of its disconnects have been lifted. Each invalidates the tokens that were issued before it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reconnects: u32,
    /// The end of the exception that lets its command start where Picket's own files cannot be hidden from it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exposed_until: Option<Time>,
    /// The labels that its entry sets. They travel in its [`Member`], so that a sidecar without flow can read the part.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: ServerLabels,
    /// The parts of its pins that may vary. They too travel in its [`Member`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub varies: Varies,
}

impl ServerPolicy {
    /// The pinned locks of its package. An approval leaves one.
    pub fn locks(&self) -> impl Iterator<Item = &Definition> {
        let pinned = self.pins.iter().map(|pin| &pin.definition);
        pinned.filter(|definition| definition.kind == DefinitionKind::Lock)
    }

    pub fn may_be_exposed(&self, now: Millis) -> bool {
        self.exposed_until.is_some_and(|until| now < until.millis())
    }
}

/// A definition exactly as a reviewer approved it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    pub definition: Definition,
    pub access: Access,
    /// The screen refused it, and no reviewer has overruled that.
    pub flagged: bool,
}
