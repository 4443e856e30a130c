//! Versioned hashes of what a person approved.

use std::fmt;
use std::sync::Arc;

use picket_mcp::definition::DefinitionKind;
use picket_mcp::json::{self, Json, Kind, Value};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub const MAX_DEFINITION_BYTES: usize = 1 << 20;
pub const MAX_NAME_BYTES: usize = 1024;

/// `v1:` and the SHA-256, in hex, of a kind, a newline and canonical JSON.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Fingerprint(String);

impl Fingerprint {
    pub fn of(kind: &str, value: Value<'_>) -> Self {
        let digest = Sha256::new()
            .chain_update(kind)
            .chain_update("\n")
            .chain_update(json::canonical(value));
        Self(format!("v1:{}", hex::encode(digest.finalize())))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<String> for Fingerprint {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum BadDefinition {
    #[error("a definition cannot be read: {0}")]
    Json(#[from] json::JsonError),
    #[error("a {0} is larger than the limit of 1 MiB")]
    TooLarge(DefinitionKind),
    #[error("a {0} has no usable name: it needs 1 to {MAX_NAME_BYTES} bytes with no NUL")]
    Unnamed(DefinitionKind),
}

/// One tool, prompt, template, set of instructions or version, as a server sent it; or the lock of its package.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    pub kind: DefinitionKind,
    /// The server's own name for it; a template's is its URI template.
    pub name: String,
    pub fingerprint: Fingerprint,
    /// JSON text.
    pub text: Arc<str>,
}

impl Definition {
    pub fn new(kind: DefinitionKind, value: Value<'_>) -> Result<Self, BadDefinition> {
        if value.raw().len() > MAX_DEFINITION_BYTES {
            return Err(BadDefinition::TooLarge(kind));
        }
        let is_pickets_own = matches!(kind, DefinitionKind::Version | DefinitionKind::Lock);
        let name = match kind.key() {
            Some(key) => value.text(key),
            // A server has only one of these, so its kind serves as its name.
            None if value.kind() == Kind::String || is_pickets_own => Some(kind.as_str().into()),
            None => None,
        };
        let name = name.ok_or(BadDefinition::Unnamed(kind))?;
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) || name.contains('\0') {
            return Err(BadDefinition::Unnamed(kind));
        }
        Ok(Self {
            kind,
            name: name.into_owned(),
            fingerprint: Fingerprint::of(kind.as_str(), value),
            text: value.raw().into(),
        })
    }

    pub fn parse(kind: DefinitionKind, text: &str) -> Result<Self, BadDefinition> {
        Self::new(kind, Json::parse(text)?.root())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fingerprint(text: &str) -> Fingerprint {
        Definition::parse(DefinitionKind::Tool, text).unwrap().fingerprint
    }

    #[test]
    fn the_format_is_sha256_of_the_kind_and_canonical_json() {
        // printf 'tool\n{"a":1.10,"name":"x"}' | sha256sum
        assert_eq!(
            fingerprint(r#"{ "name": "\u0078", "a": 1.10 }"#).as_str(),
            "v1:733d682ee21444556be898fc87b9de6c98017d28c45994ce194e3fcf6bf480f6"
        );
    }

    #[test]
    fn order_never_changes_a_fingerprint_and_any_member_does() {
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut members: Vec<_> = (0..rng.u8(1..9))
                .map(|n| format!("\"k{n}\":{}", rng.u64(1 << 60..)))
                .collect();
            let of = |members: &[String]| fingerprint(&format!(r#"{{"name":"t","x":{{{}}}}}"#, members.join(",")));
            let before = of(&members);
            rng.shuffle(&mut members);
            assert_eq!(of(&members), before);
            // The last digit is below what a double can tell apart.
            let last = members[0].pop().unwrap();
            members[0].push(if last == '0' { '1' } else { '0' });
            assert_ne!(of(&members), before);
        }
    }
}
