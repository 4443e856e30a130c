//! Checks the trail against its seals, a part at a time, and against a checkpoint.

use futures_util::TryStreamExt;
use picket_domain::error::{Error, Result};
use picket_domain::events;
use picket_domain::model::{CheckpointFile, Flaw, FlawKind, Paging, Verified, VerifyQuery};
use picket_domain::trail::{Check, Checkpoint, Mark, Owner, Seal};
use picket_proto::grpc::Signed;
use picket_proto::policy::Millis;
use picket_proto::signing::{self, PublicKey};
use picket_proto::time::Time;

use super::losses;
use crate::service::{Authorized, Service, can};
use crate::store::Connection;
use crate::store::audit::verify::AtMark;
use crate::{clock, store};

/// A request ends with the span that takes it past this many records.
const RECORDS_PER_REQUEST: u64 = 50_000;
const CHAINS_PER_REQUEST: u32 = 500;
/// In a cursor, it takes the place of the last record checked once the whole chain has been.
const WHOLE_CHAIN: i64 = -1;

/// The progress of one request.
struct Verifier<'a> {
    db: &'a mut Connection,
    keys: &'a [PublicKey],
    horizon: Millis,
    chains_read: u32,
    result: Verified,
}

/// The seals that one of the keys has signed.
fn valid_seals(keys: &[PublicKey], stored: &[Signed]) -> Vec<Seal> {
    stored
        .iter()
        .filter_map(|signed| signing::open(keys, signed).ok())
        .collect()
}

impl Verifier<'_> {
    /// Checks the chain's spans that end after record `resume_after`.
    /// Returns where it stopped, unless that was the end.
    async fn check_chain(&mut self, chain: i64, resume_after: Option<i64>) -> Result<Option<i64>> {
        let owner = store::audit::verify::owner(&mut *self.db, chain)
            .await?
            .unwrap_or_default();
        let stored = store::audit::verify::seals(&mut *self.db, chain).await?;
        let mut seals = valid_seals(self.keys, &stored);
        seals.retain(|seal| seal.owner == owner);
        if resume_after.is_none() {
            self.result.chains += 1;
            if stored.is_empty() || seals.len() < stored.len() {
                self.result.flaws.push(forged(chain, &owner));
            }
        }
        self.chains_read += 1;

        let mut previous = None;
        for (index, seal) in seals.iter().enumerate() {
            let is_last = index + 1 == seals.len();
            let last_seq = seal.last.seq.cast_signed();
            let is_checked = resume_after.is_some_and(|checked| last_seq <= checked);
            if is_last || !is_checked {
                self.check_span(chain, seal, previous, is_last).await?;
                if self.result.records >= RECORDS_PER_REQUEST && !is_last {
                    return Ok(Some(last_seq));
                }
            }
            previous = Some(seal);
        }
        Ok(None)
    }

    /// The first and last spans also answer for any record that lies outside every span.
    async fn check_span(&mut self, chain: i64, seal: &Seal, previous: Option<&Seal>, is_last: bool) -> Result<()> {
        let first_seq = previous.map_or(i64::MIN, |previous| previous.last.seq.cast_signed().saturating_add(1));
        let last_seq = if is_last { i64::MAX } else { seal.last.seq.cast_signed() };
        let mut check = Check::new(seal, previous, is_last, self.horizon);
        let mut records = store::audit::verify::records(self.db, chain, first_seq, last_seq);
        while let Some(record) = records.try_next().await? {
            check.row(&record);
            self.result.records += 1;
        }
        self.result.unreadable += check.unreadable;
        self.result.flaws.extend(check.finish());
        Ok(())
    }
}

fn forged(chain: i64, owner: &Owner) -> Flaw {
    let name = if owner.chain.is_empty() {
        format!("number {chain}")
    } else {
        owner.chain.clone()
    };
    Flaw::new(FlawKind::Forged, &owner.sidecar, &name, 0, 0)
}

/// `None` if the marked record is stored unchanged.
fn flaw_at(Mark { owner, last, .. }: &Mark, stored: AtMark) -> Option<Flaw> {
    let (kind, first) = match stored.hash {
        Some(hash) if hash == last.hash => return None,
        Some(_) => (FlawKind::Rewritten, 1),
        None => (
            FlawKind::Cut,
            stored.last_seq.map_or(1, |seq| seq.unsigned_abs() + 1).min(last.seq),
        ),
    };
    Some(Flaw::new(kind, &owner.sidecar, &owner.chain, first, last.seq))
}

impl Service {
    /// Checks the next part of the trail. The cursor is a chain, and the last record checked in it.
    pub async fn verify_audit(
        &self,
        VerifyQuery { cursor }: VerifyQuery,
        _: &Authorized<can::View>,
    ) -> Result<Verified> {
        let [mut chain, seq] = Paging { cursor, limit: 1 }
            .numbers()?
            .unwrap_or([i64::MIN, WHOLE_CHAIN]);
        let mut resume_after = if seq >= 0 { Some(seq) } else { None };
        let authority = self.read_authority(&self.pool).await?;
        // Seals and records must be of one moment, though more arrive.
        let mut snapshot = store::begin_audit_snapshot(&self.reading).await?;
        let horizon = self.horizon(&mut *snapshot).await?;
        let result = Verified {
            kept_since: (horizon > 0).then(|| Time::from_millis(horizon)),
            ..Verified::default()
        };
        let mut verifier = Verifier {
            db: &mut snapshot,
            keys: &authority.every_key,
            horizon,
            chains_read: 0,
            result,
        };

        while verifier.result.records < RECORDS_PER_REQUEST && verifier.chains_read < CHAINS_PER_REQUEST {
            if resume_after.is_none() {
                let Some(next) = store::audit::verify::next_chain(&mut *verifier.db, chain).await? else {
                    verifier
                        .result
                        .flaws
                        .extend(losses::abandoned(&mut *verifier.db, horizon).await?);
                    return self.announce_flaws(verifier.result).await;
                };
                chain = next;
            }
            resume_after = verifier.check_chain(chain, resume_after).await?;
        }
        let cursor = format!("{chain}.{}", resume_after.unwrap_or(WHOLE_CHAIN));
        self.announce_flaws(Verified {
            next_cursor: Some(cursor),
            ..verifier.result
        })
        .await
    }

    async fn announce_flaws(&self, verified: Verified) -> Result<Verified> {
        if let Some(event) = events::verification_failed(&verified.flaws, clock::now()) {
            store::announcements::insert(&self.pool, event, None).await?;
        }
        Ok(verified)
    }

    /// A signed list of each chain's last record. It vouches only for seals that the registry has signed.
    pub async fn checkpoint(&self, _: &Authorized<can::View>) -> Result<CheckpointFile> {
        let authority = self.read_authority(&self.pool).await?;
        let at = clock::now().millis();
        let stored = store::audit::verify::open_seals(&self.reading).await?;
        let horizon = self.horizon(&self.reading).await?;
        let Signed { statement, signature } = tokio::task::block_in_place(|| {
            let chains = valid_seals(&authority.every_key, &stored)
                .into_iter()
                .filter(|seal| seal.last_at >= horizon)
                .map(
                    |Seal {
                         owner, last, last_at, ..
                     }| Mark { owner, last, last_at },
                )
                .collect();
            authority.signer.sign(&Checkpoint { at, chains })
        });
        Ok(CheckpointFile {
            statement,
            signature: hex::encode(signature),
        })
    }

    /// Checks that the record that ended each chain is still there. The seals vouch for those before it.
    pub async fn verify_checkpoint(
        &self,
        CheckpointFile { statement, signature }: CheckpointFile,
        _: &Authorized<can::View>,
    ) -> Result<Verified> {
        let signed = Signed {
            statement,
            signature: hex::decode(signature).unwrap_or_default(),
        };
        let authority = self.read_authority(&self.pool).await?;
        let checkpoint = signing::open::<Checkpoint>(&authority.every_key, &signed)
            .map_err(|_| Error::Invalid("this checkpoint has been altered, or is of another registry".into()))?;
        let horizon = self.horizon(&self.reading).await?;
        let mut marks = checkpoint.chains;
        marks.retain(|mark| mark.last_at >= horizon);
        let stored = store::audit::verify::at_marks(&self.reading, &marks).await?;
        let flaws = marks
            .iter()
            .zip(stored)
            .filter_map(|(mark, stored)| flaw_at(mark, stored))
            .collect();
        self.announce_flaws(Verified {
            flaws,
            chains: marks.len() as u64,
            ..Verified::default()
        })
        .await
    }
}
