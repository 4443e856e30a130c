//! Stores each audit record once.

use std::collections::{BTreeMap, BTreeSet};

use picket_domain::error::{Error, Result};
use picket_domain::events::{self, Event};
use picket_domain::text::sanitize_id;
use picket_domain::trail::{Columns, Owner, Seal, stored_form, week_of};
use picket_proto::audit::{BadBatch, Batch, NewRecords, Record};
use picket_proto::grpc::Signed;
use picket_proto::policy::Millis;
use picket_proto::time::Time;
use picket_proto::{signing, verbatim};

use crate::keys::authority::Sidecar;
use crate::service::Service;
use crate::service::fleet::revoked;
use crate::store::Connection;
use crate::store::audit::intake::{Advance, Encoder, NewRecord};
use crate::{clock, store};

/// Few enough that writing them does not delay a disconnect.
const RECORDS_PER_CHUNK: usize = 200;
const MAX_EVENTS_PER_BATCH: usize = 8;

/// What came of storing a batch.
pub struct Stored {
    /// The last record of the chain that is now in Postgres.
    pub through: u64,
    pub added: u64,
}

/// A batch's new records, ready to be written.
#[derive(Default)]
struct Prepared {
    /// The number of the record before the first.
    after_seq: u64,
    records: u64,
    /// The encoded records, for one statement each.
    chunks: Vec<Vec<u8>>,
    weeks: BTreeSet<Millis>,
    /// The seals of the spans that these records close.
    closed: Vec<Seal>,
    first_at: Option<Millis>,
    unreadable: usize,
    /// Of the leaks that were stopped, by their keys.
    events: BTreeMap<String, Event>,
}

/// Checks the batch against the chain, and adds its new records to the seal. None is filed under a time before
/// `earliest`.
fn prepare(chain: i64, seal: &mut Seal, batch: &Batch, earliest: Millis) -> Result<Prepared> {
    let fresh = batch.records_after(seal.last).map_err(|bad| match bad {
        BadBatch::Altered(_) => Error::Invalid(bad.to_string()),
        BadBatch::Forked(_) => Error::Conflict(bad.to_string()),
    })?;
    seal_and_encode(chain, seal, fresh, earliest).map_err(|error| Error::Internal(error.to_string()))
}

fn seal_and_encode(chain: i64, seal: &mut Seal, fresh: NewRecords<'_>, earliest: Millis) -> csv::Result<Prepared> {
    let NewRecords {
        after: mut previous,
        records,
    } = fresh;
    let (stamps, columns): (Vec<_>, Vec<_>) = records.iter().map(|(_, body)| Columns::of(body)).unzip();
    let times = seal.times_for(&stamps, earliest, clock::now().millis());
    let stored_at = Time::from_millis(clock::steady());
    let mut prepared = Prepared {
        after_seq: previous.seq,
        records: records.len() as u64,
        first_at: times.first().copied(),
        unreadable: stamps.iter().filter(|stamp| stamp.is_none()).count(),
        ..Prepared::default()
    };
    let mut rows = records.into_iter().zip(stamps).zip(columns).zip(times).peekable();
    while rows.peek().is_some() {
        let mut encoder = Encoder::new();
        for ((((head, body), stamp), columns), at) in rows.by_ref().take(RECORDS_PER_CHUNK) {
            prepared.closed.extend(seal.add(previous, head, stamp, at));
            prepared.weeks.insert(week_of(at));
            previous = head;
            if columns.defence.is_some() && prepared.events.len() < MAX_EVENTS_PER_BATCH {
                let event = stopped_leak(&seal.owner.profile, body);
                prepared.events.extend(event.map(|event| (event.key.clone(), event)));
            }
            encoder.push(NewRecord {
                chain,
                head,
                at,
                stored_at,
                body: &stored_form(body),
                columns: columns.fitted(),
            })?;
        }
        prepared.chunks.push(encoder.finish()?);
    }
    Ok(prepared)
}

fn stopped_leak(profile: &str, body: &str) -> Option<Event> {
    match serde_json::from_str(&verbatim::mask(body)).ok()? {
        Record::Decision(decision) => events::leak_stopped(profile, &decision, clock::now()),
        Record::Outcome(_) => None,
    }
}

/// While the registry's time is a guess, the time on a sidecar's newest record helps to settle it.
async fn witness_time(db: &mut Connection, batch: &Batch) -> Result<()> {
    let Some((newest, _)) = batch.records.last() else {
        return Ok(());
    };
    let (stamp, _) = Columns::of(newest);
    if let Some(stamp) = stamp
        && clock::witness(stamp)
    {
        store::clock::compare(db).await?;
    }
    Ok(())
}

impl Service {
    /// `wait_for_turn` is awaited before each piece of work. The chain's row is locked throughout, so of two replicas
    /// that are sent one batch, the second finds it stored.
    pub async fn store_audit<Turn: Future<Output = ()>>(
        &self,
        sidecar: &Sidecar,
        batch: &Batch,
        wait_for_turn: impl Fn() -> Turn,
    ) -> Result<Stored> {
        let mut db = store::acquire(&self.pool).await?;
        wait_for_turn().await;
        witness_time(&mut db, batch).await?;

        let owner = Owner {
            sidecar: sidecar.id.clone(),
            profile: sidecar.profile.to_string(),
            chain: sanitize_id(&batch.chain),
        };
        let mut transaction = store::begin_on(&mut db).await?;
        let chain = store::audit::intake::lock_chain(&mut *transaction, &owner)
            .await?
            .ok_or_else(revoked)?;
        let mut seal = self.open_seal(&mut transaction, chain.id, owner, chain.seal).await?;
        let stored_seq = seal.last.seq;
        let mut earliest = clock::proven() - self.retention();
        // Retention may have been shorter once.
        if !batch.records.is_empty() {
            earliest = earliest.max(self.horizon(&mut *transaction).await?);
        }
        let prepared = tokio::task::block_in_place(|| prepare(chain.id, &mut seal, batch, earliest))?;
        if prepared.records == 0 {
            transaction.rollback().await?;
            return Ok(Stored {
                through: stored_seq,
                added: 0,
            });
        }

        let authority = self.authority();
        for closed in &prepared.closed {
            let signed = authority.signer.sign(closed);
            store::audit::intake::insert_span(&mut *transaction, chain.id, signed, closed.latest()).await?;
        }
        let advance = Advance {
            chain: chain.id,
            last_seq: seal.last.seq,
            seal: authority.signer.sign(&seal),
            gap_records: prepared.after_seq - stored_seq,
            gap_last_seq: prepared.after_seq,
            gap_ends_at: prepared.first_at,
            weeks: prepared.weeks,
        };
        store::audit::intake::advance_chain(&mut *transaction, advance).await?;
        for chunk in prepared.chunks {
            wait_for_turn().await;
            store::audit::intake::copy(&mut transaction, chunk).await?;
        }
        for event in prepared.events.into_values() {
            store::announcements::insert(&mut *transaction, event, None).await?;
        }
        transaction.commit().await?;

        if prepared.unreadable > 0 {
            tracing::warn!(
                "sidecar {} sent {} records that cannot be read; they are stored, but no search finds them",
                sidecar.id,
                prepared.unreadable
            );
        }
        Ok(Stored {
            through: seal.last.seq,
            added: prepared.records,
        })
    }

    /// The seal to add a chain's next records to. One that the registry did not sign is never signed over, which would
    /// make it valid. It is kept as a closed span, and the next seal is marked.
    async fn open_seal(&self, db: &mut Connection, chain: i64, owner: Owner, signed: Option<Signed>) -> Result<Seal> {
        let Some(signed) = signed else {
            return Ok(Seal {
                owner,
                ..Seal::default()
            });
        };
        let open = |keys: &[signing::PublicKey]| {
            signing::open::<Seal>(keys, &signed)
                .ok()
                .filter(|seal| seal.owner == owner && !seal.is_closed)
        };
        if let Some(seal) = open(&self.authority().every_key) {
            return Ok(seal);
        }
        // Another replica may have signed it with a newer key.
        if let Some(seal) = open(&self.read_authority(&mut *db).await?.every_key) {
            return Ok(seal);
        }
        tracing::error!(
            "the seal of the audit records of sidecar {} is not this registry's; run `picket audit verify`",
            owner.sidecar
        );
        let last = signing::unchecked::<Seal>(&signed)
            .map(|claimed| claimed.last)
            .unwrap_or_default();
        store::audit::intake::insert_span(db, chain, signed, clock::now().millis()).await?;
        let forged = Seal {
            owner,
            last,
            ..Seal::default()
        };
        Ok(Seal {
            follows_forgery: true,
            ..forged.successor()
        })
    }
}
