//! The kinds of resource, as people write them.

use picket_proto::names::{ProfileName, PublisherName, ServerName, TeamName, WebhookName};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{ProfileSpec, ServerSpec, TeamSpec, WebhookSpec};
use picket_proto::words::expected_one_of;

/// The annotation that says which version of a resource a file was edited from.
pub const VERSION_ANNOTATION: &str = "picket.dev/version";
/// What `picket import` puts where a person must fill in a contact.
pub const UNKNOWN_CONTACT: &str = "unknown";
/// No struct has more keys, so a larger object is a map of the user's, with no defaults in it.
const MAX_STRUCT_KEYS: usize = 40;

/// Each kind can name those before it. In a Kubernetes namespace, a kind that has an owner starts with `Team`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
#[derive(strum::Display, strum::IntoStaticStr, strum::EnumString, strum::VariantNames)]
#[strum(parse_err_ty = String, parse_err_fn = expected_one_of::<Self>)]
pub enum Kind {
    Team,
    #[serde(alias = "TeamPublisher")]
    Publisher,
    #[serde(rename = "McpServer", alias = "TeamMcpServer")]
    #[strum(serialize = "McpServer")]
    Server,
    #[serde(alias = "TeamProfile")]
    Profile,
    Webhook,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResourceId {
    pub kind: Kind,
    pub name: String,
}

impl ResourceId {
    pub fn new(kind: Kind, name: &str) -> Self {
        Self {
            kind,
            name: name.into(),
        }
    }
}

impl std::fmt::Display for ResourceId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.kind.noun(), self.name)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Resource {
    Team(TeamName, TeamSpec),
    Publisher(PublisherName, PublisherSpec),
    Server(ServerName, Box<ServerSpec>),
    Profile(ProfileName, Box<ProfileSpec>),
    Webhook(WebhookName, WebhookSpec),
}

impl Resource {
    pub fn new(kind: Kind, name: &str, spec: Value) -> serde_json::Result<Self> {
        use serde_json::from_value;
        Ok(match kind {
            Kind::Team => Self::Team(from_value(name.into())?, from_value(spec)?),
            Kind::Webhook => Self::Webhook(from_value(name.into())?, from_value(spec)?),
            Kind::Publisher => Self::Publisher(from_value(name.into())?, from_value(spec)?),
            Kind::Server => Self::Server(from_value(name.into())?, from_value(spec)?),
            Kind::Profile => Self::Profile(from_value(name.into())?, from_value(spec)?),
        })
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Team(..) => Kind::Team,
            Self::Webhook(..) => Kind::Webhook,
            Self::Publisher(..) => Kind::Publisher,
            Self::Server(..) => Kind::Server,
            Self::Profile(..) => Kind::Profile,
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Team(name, _) => name.as_str(),
            Self::Webhook(name, _) => name.as_str(),
            Self::Publisher(name, _) => name.as_str(),
            Self::Server(name, _) => name.as_str(),
            Self::Profile(name, _) => name.as_str(),
        }
    }

    pub fn id(&self) -> ResourceId {
        ResourceId::new(self.kind(), self.name())
    }

    pub fn owner(&self) -> Option<&TeamName> {
        match self {
            Self::Team(..) | Self::Webhook(..) => None,
            Self::Publisher(_, spec) => spec.owner.as_ref(),
            Self::Server(_, spec) => spec.owner.as_ref(),
            Self::Profile(_, spec) => spec.owner.as_ref(),
        }
    }

    pub fn set_owner(&mut self, owner: Option<TeamName>) {
        match self {
            Self::Team(..) | Self::Webhook(..) => {}
            Self::Publisher(_, spec) => spec.owner = owner,
            Self::Server(_, spec) => spec.owner = owner,
            Self::Profile(_, spec) => spec.owner = owner,
        }
    }

    /// Its spec as a person would write it, with no key that only repeats a default.
    pub fn spec(&self) -> Value {
        match self {
            Self::Team(_, spec) => without_defaults(spec),
            Self::Webhook(_, spec) => without_defaults(spec),
            Self::Publisher(_, spec) => without_defaults(spec),
            Self::Server(_, spec) => without_defaults(&**spec),
            Self::Profile(_, spec) => without_defaults(&**spec),
        }
    }

    /// As a registry file holds it.
    pub fn document(&self, version: Option<i64>) -> Value {
        let metadata = match version {
            Some(version) => json!({"name": self.name(), "annotations": {VERSION_ANNOTATION: version.to_string()}}),
            None => json!({"name": self.name()}),
        };
        json!({"apiVersion": "picket.dev/v1", "kind": self.kind(), "metadata": metadata, "spec": self.spec()})
    }
}

impl Kind {
    pub const ALL: [Self; 5] = [Self::Team, Self::Publisher, Self::Server, Self::Profile, Self::Webhook];

    pub fn has_owner(self) -> bool {
        !matches!(self, Self::Team | Self::Webhook)
    }

    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// What commands, reviews and the log call it.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Team => "team",
            Self::Webhook => "webhook",
            Self::Publisher => "publisher",
            Self::Server => "server",
            Self::Profile => "profile",
        }
    }

    /// What a registry file would hold, for a spec that has not been checked.
    pub fn document(self, name: &str, spec: &Value) -> Value {
        json!({"apiVersion": "picket.dev/v1", "kind": self, "metadata": {"name": name}, "spec": spec})
    }
}

pub(super) fn without_defaults<T: Serialize + DeserializeOwned + PartialEq>(spec: &T) -> Value {
    let mut value = json!(spec);
    prune(&mut value, "", &|value| {
        T::deserialize(value).is_ok_and(|read| read == *spec)
    });
    value
}

/// Drops each key under `at` without which the whole still means the same.
fn prune(whole: &mut Value, at: &str, is_same: &impl Fn(&Value) -> bool) {
    fn object<'a>(whole: &'a mut Value, at: &str) -> Option<&'a mut Map<String, Value>> {
        whole.pointer_mut(at)?.as_object_mut()
    }
    let Some(members) = object(whole, at) else { return };
    members.retain(|_, value| !value.is_null());
    if members.len() > MAX_STRUCT_KEYS {
        return;
    }
    let keys: Vec<_> = members.keys().cloned().collect();
    for (index, key) in keys.into_iter().enumerate().rev() {
        prune(
            whole,
            &format!("{at}/{}", key.replace('~', "~0").replace('/', "~1")),
            is_same,
        );
        let Some(value) = object(whole, at).and_then(|members| members.shift_remove(&key)) else {
            continue;
        };
        let is_filled = match &value {
            Value::Array(items) => !items.is_empty(),
            Value::Object(members) => !members.is_empty(),
            _ => false,
        };
        let is_needed = is_filled || !is_same(whole);
        if is_needed && let Some(members) = object(whole, at) {
            members.shift_insert(index, key, value);
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PublisherSpec {
    /// The team that it belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<TeamName>,
    pub contact: String,
    /// The domain by which it proves who it is.
    pub domain: Option<String>,
}
