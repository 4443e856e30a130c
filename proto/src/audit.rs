//! Audit records, and the hash chain that orders them.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use crate::finding::Finding;
use crate::names::Identity;
use crate::policy::Access;
use crate::time::Millis;
use crate::words::expected_one_of;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[derive(strum::Display, strum::IntoStaticStr, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case", parse_err_ty = String, parse_err_fn = expected_one_of::<Self>)]
#[schemars(rename = "Decision")]
pub enum Verdict {
    Allowed,
    Refused,
}

impl Verdict {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// How an allowed call ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[derive(strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Ending {
    Ok,
    Error,
    Failed,
    Cancelled,
    Withheld,
}

impl Ending {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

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
    /// Which of the caller's scopes allowed the call.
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
    /// Those of a refused call. An allowed one's are in its outcome.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub findings: Cow<'a, [Finding]>,
}

/// Written when an allowed call ends.
#[derive(Debug, Serialize, Deserialize)]
pub struct Outcome<'a> {
    pub id: Cow<'a, str>,
    pub time: Millis,
    pub outcome: Ending,
    pub bytes: u64,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub findings: Cow<'a, [Finding]>,
    /// An object, redacted and capped in size, where the profile keeps results.
    #[serde(borrow, default, skip_serializing_if = "Option::is_none")]
    pub result: Option<&'a RawValue>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(
    clippy::large_enum_variant,
    reason = "one is made on the stack for each call, and never kept"
)]
pub enum Record<'a> {
    #[serde(borrow)]
    Decision(Decision<'a>),
    #[serde(borrow)]
    Outcome(Outcome<'a>),
}

/// That a person agreed to a call. Its text is the `reason` of the call's decision.
#[derive(Debug, Clone, Copy)]
pub struct Consent<'a> {
    pub by: &'a str,
    pub asked_because: &'a str,
}

impl Consent<'_> {
    const PREFIX: &'static str = "approved by ";
}

impl std::fmt::Display for Consent<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}, asked because {}", Self::PREFIX, self.by, self.asked_because)
    }
}

/// Why a call that needed a person's approval was refused. Its text is the `reason` of the call's decision.
#[derive(Debug, Clone, Copy)]
pub struct Unapproved<'a> {
    pub asked_because: &'a str,
    pub what_happened: &'a str,
}

impl Unapproved<'_> {
    const PREFIX: &'static str = "approval is needed because ";
    pub const DECLINED: &'static str = "it was declined";
}

impl std::fmt::Display for Unapproved<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}, and {}", Self::PREFIX, self.asked_because, self.what_happened)
    }
}

impl Decision<'_> {
    /// Whether the call was refused as [`Unapproved`].
    pub fn lacks_approval(&self) -> bool {
        let reason = self.reason.as_deref().unwrap_or_default();
        self.decision == Verdict::Refused && reason.starts_with(Unapproved::PREFIX)
    }

    /// Whether a person said no to it.
    pub fn was_declined(&self) -> bool {
        let reason = self.reason.as_deref().unwrap_or_default();
        self.lacks_approval() && reason.ends_with(Unapproved::DECLINED)
    }

    /// Whether the call was allowed with a person's [`Consent`].
    pub fn has_consent(&self) -> bool {
        self.decision == Verdict::Allowed
            && self
                .reason
                .as_ref()
                .is_some_and(|reason| reason.starts_with(Consent::PREFIX))
    }
}

/// The method of a record in which a sidecar reports damage to its own files.
pub const STATE_METHOD: &str = "picket/state";

pub type Hash = [u8; 32];

/// A record's place in its sidecar's chain.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    pub seq: u64,
    #[serde(with = "hex")]
    pub hash: Hash,
}

impl Head {
    /// The head after `body` is appended.
    pub fn after(&self, body: &[u8]) -> Self {
        let seq = self.seq.saturating_add(1);
        let hash = Sha256::new()
            .chain_update(self.hash)
            .chain_update(seq.to_be_bytes())
            .chain_update(body);
        Self {
            seq,
            hash: hash.finalize().into(),
        }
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

#[derive(Debug, thiserror::Error)]
pub enum BadBatch {
    #[error("audit record {0} does not match its hash")]
    Altered(u64),
    #[error(
        "the audit chain forks at record {0}: another copy of this state folder has written different records under the same numbers"
    )]
    Forked(u64),
}

/// The part of a batch that has yet to be stored.
#[derive(Debug)]
pub struct NewRecords<'a> {
    /// The record before the first. It is past what was stored only if the records between are lost for good.
    pub after: Head,
    pub records: Vec<(Head, &'a str)>,
}

impl Batch {
    /// Checks its hashes, and returns the records that come after `stored`.
    pub fn records_after(&self, stored: Head) -> Result<NewRecords<'_>, BadBatch> {
        let has_gap = self.after.seq > stored.seq;
        // A gap is accepted only if the batch starts with the oldest record that the sidecar has. Otherwise nothing is
        // stored, and the answer makes the sidecar start again from `stored`.
        if has_gap && self.after.seq >= self.oldest {
            return Ok(NewRecords {
                after: stored,
                records: Vec::new(),
            });
        }
        let conflicts = |head: Head| head.seq == stored.seq && head.hash != stored.hash;
        let mut head = self.after;
        let mut is_forked = conflicts(head);
        let mut records = Vec::new();
        for (body, hash) in &self.records {
            head = head.after(body.as_bytes());
            if head.hash != *hash || head.seq > i64::MAX.cast_unsigned() {
                return Err(BadBatch::Altered(head.seq));
            }
            is_forked |= conflicts(head);
            if head.seq > stored.seq {
                records.push((head, body.as_str()));
            }
        }
        if is_forked {
            return Err(BadBatch::Forked(stored.seq));
        }
        let after = if has_gap { self.after } else { stored };
        Ok(NewRecords { after, records })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Heads 0 to `count` of a chain whose records are their own numbers.
    fn heads(count: u64) -> Vec<Head> {
        let next = |head: &Head| (head.seq < count).then(|| head.after((head.seq + 1).to_string().as_bytes()));
        std::iter::successors(Some(Head::default()), next).collect()
    }

    fn batch(heads: &[Head], oldest: u64) -> Batch {
        let records = heads[1..]
            .iter()
            .map(|head| (head.seq.to_string(), head.hash))
            .collect();
        Batch {
            chain: "c".into(),
            after: heads[0],
            oldest,
            records,
        }
    }

    #[test]
    fn batches_sent_again_and_out_of_order_store_each_record_once() {
        let heads = heads(30);
        for seed in 0..100 {
            let (mut rng, mut stored) = (fastrand::Rng::with_seed(seed), vec![Head::default()]);
            while stored.len() < heads.len() {
                let from = rng.usize(..heads.len());
                let batch = batch(&heads[from..=rng.usize(from..heads.len())], 1);
                stored.extend(
                    batch
                        .records_after(*stored.last().unwrap())
                        .unwrap()
                        .records
                        .iter()
                        .map(|(head, _)| *head),
                );
            }
            assert_eq!(stored, heads);
        }
    }

    #[test]
    fn a_gap_is_accepted_only_from_the_oldest_record_left() {
        let heads = heads(9);
        assert!(
            batch(&heads[6..], 6)
                .records_after(heads[2])
                .unwrap()
                .records
                .is_empty()
        );
        assert_eq!(batch(&heads[5..], 6).records_after(heads[2]).unwrap().records.len(), 4);
    }

    #[test]
    fn an_altered_record_or_a_forked_chain_is_refused() {
        let heads = heads(4);
        let mut altered = batch(&heads, 1);
        altered.records[2].0 = "x".into();
        assert!(matches!(altered.records_after(heads[0]), Err(BadBatch::Altered(3))));
        assert!(matches!(
            batch(&heads, 1).records_after(heads[1].after(b"other")),
            Err(BadBatch::Forked(2))
        ));
    }
}
