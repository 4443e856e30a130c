//! Audit records, and the hash chain that orders them.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use crate::names::Identity;
use crate::policy::{Access, Millis};
use crate::words;

words!(Verdict { Allowed = "allowed", Refused = "refused" });
words!(
    /// How an allowed call ended.
    Ending {
        Ok = "ok",
        Error = "error",
        Failed = "failed",
        Cancelled = "cancelled",
        Withheld = "withheld",
    }
);

/// Written before a call goes upstream. A later decision with the same id replaces an earlier one,
/// as when a person answers a prompt.
#[derive(Debug, Serialize, Deserialize)]
pub struct Decision<'a> {
    pub id: Cow<'a, str>,
    pub time: Millis,
    pub policy: u64,
    pub caller: Cow<'a, str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<Cow<'a, Identity>>,
    /// The scope of the caller's that allowed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope: Option<Cow<'a, str>>,
    pub method: Cow<'a, str>,
    pub server: Option<Cow<'a, str>>,
    /// The server's own name for the tool or prompt, or the resource's URI.
    pub tool: Option<Cow<'a, str>>,
    pub access: Option<Access>,
    /// An object, redacted and capped in size.
    #[serde(borrow)]
    pub arguments: &'a RawValue,
    pub decision: Verdict,
    pub defence: Option<Cow<'a, str>>,
    pub reason: Option<Cow<'a, str>>,
}

/// Written when an allowed call ends.
#[derive(Debug, Serialize, Deserialize)]
pub struct Outcome<'a> {
    pub id: Cow<'a, str>,
    pub time: Millis,
    pub outcome: Ending,
    pub bytes: u64,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub findings: Cow<'a, [String]>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(clippy::large_enum_variant, reason = "one is made on the stack for each call, and never kept")]
pub enum Record<'a> {
    #[serde(borrow)]
    Decision(Decision<'a>),
    Outcome(Outcome<'a>),
}

/// What a finding starts with when a defence in shadow would have acted.
pub const SHADOW: &str = "shadow ";

/// What the reason of a call that a person agreed to starts with.
pub const APPROVED: &str = "approved by ";

pub type Hash = [u8; 32];

/// A record's place in its sidecar's chain.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Head {
    pub seq: u64,
    pub hash: Hash,
}

impl Head {
    /// The head after `body` is appended.
    pub fn after(&self, body: &[u8]) -> Self {
        let seq = self.seq.saturating_add(1);
        let hash = Sha256::new().chain_update(self.hash).chain_update(seq.to_be_bytes()).chain_update(body);
        Self { seq, hash: hash.finalize().into() }
    }
}

/// Consecutive records of one chain.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Batch {
    /// Random for each spool, so that a sidecar that loses its spool cannot reuse a number.
    pub chain: String,
    /// The record before the first.
    pub after: Head,
    /// The oldest record that the sidecar can still send.
    pub oldest: u64,
    /// Each record's JSON and its hash.
    pub records: Vec<(String, Hash)>,
}
