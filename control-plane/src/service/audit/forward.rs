//! Hands out the audit records and the operators' actions that the SIEM has yet to take. Each chain keeps its own cursor.

use std::collections::HashMap;

use picket_domain::error::Result;
use picket_domain::events;
use picket_domain::model::Logged;
use picket_proto::time::Time;

use crate::service::Service;
use crate::store::audit::forward::OutgoingRecord;
use crate::store::{self, Transaction};

/// Well under the 4 MiB that a receiver takes by default.
const BATCH_BYTES: usize = 1 << 20;

pub enum Outgoing {
    Record(Box<OutgoingRecord>),
    /// An entry of the log of changes.
    Action {
        entry: Box<Logged>,
        is_set_aside: bool,
    },
}

impl Outgoing {
    fn records(records: Vec<OutgoingRecord>) -> Vec<Self> {
        records.into_iter().map(Box::new).map(Self::Record).collect()
    }

    fn actions(entries: Vec<Logged>, is_set_aside: bool) -> Vec<Self> {
        let entries = entries.into_iter().map(Box::new);
        entries.map(|entry| Self::Action { entry, is_set_aside }).collect()
    }

    /// Whether the SIEM has refused it before, and has a stand-in for it.
    pub fn is_set_aside(&self) -> bool {
        match self {
            Self::Record(outgoing) => outgoing.is_set_aside,
            Self::Action { is_set_aside, .. } => *is_set_aside,
        }
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Record(outgoing) => outgoing.record.body.len(),
            Self::Action { entry, .. } => entry.before.iter().chain(&entry.after).map(String::len).sum(),
        }
    }
}

/// The right to forward records, which one replica holds at a time. Dropping it leaves the cursors as they were.
pub struct Claim {
    transaction: Transaction<'static>,
    /// The last forwarded record of each chain, by the chain's id.
    cursors: HashMap<i64, i64>,
}

impl Claim {
    /// Keeps the claim alive, since Postgres ends a transaction that is idle for long.
    pub async fn keep_alive(&mut self) -> Result<()> {
        Ok(self.transaction.keep_alive().await?)
    }

    /// Records that the SIEM has taken these.
    pub async fn mark_forwarded(&mut self, batch: &[Outgoing]) -> Result<()> {
        let db = &mut *self.transaction;
        let mut entries = Vec::new();
        for outgoing in batch {
            match outgoing {
                Outgoing::Action { entry, .. } => entries.push(entry.id),
                Outgoing::Record(taken) if taken.is_set_aside => {
                    store::audit::forward::delete_set_aside(&mut *db, taken.chain_id, taken.record.seq).await?;
                }
                Outgoing::Record(taken) => _ = self.cursors.insert(taken.chain_id, taken.record.seq),
            }
        }
        if !entries.is_empty() {
            store::log::mark_forwarded(db, &entries).await?;
        }
        Ok(())
    }

    /// Lets forwarding pass it. It is handed out again in a minute, and then every hour.
    pub async fn set_aside(&mut self, outgoing: &Outgoing) -> Result<()> {
        let db = &mut *self.transaction;
        match outgoing {
            Outgoing::Action { entry, .. } => store::log::set_aside(db, entry.id).await?,
            Outgoing::Record(refused) => {
                store::audit::forward::set_aside(db, refused.chain_id, refused.record.seq).await?;
                if !refused.is_set_aside {
                    self.cursors.insert(refused.chain_id, refused.record.seq);
                }
            }
        }
        Ok(())
    }

    pub async fn announce_rejection(&mut self, now: Time) -> Result<()> {
        Ok(store::announcements::insert(&mut *self.transaction, events::siem_rejected(now), None).await?)
    }

    /// Stores the cursors and gives up the claim.
    pub async fn commit(mut self) -> Result<()> {
        store::audit::forward::set_cursors(&mut *self.transaction, self.cursors).await?;
        Ok(self.transaction.commit().await?)
    }
}

/// How many of the records go in one batch. The last of them may take it past [`BATCH_BYTES`].
fn batch_length(records: &[Outgoing]) -> usize {
    let mut bytes = 0;
    for (index, outgoing) in records.iter().enumerate() {
        if bytes >= BATCH_BYTES {
            return index;
        }
        bytes += outgoing.bytes();
    }
    records.len()
}

impl Service {
    /// `None` if no record waits, or another replica is forwarding. Those set aside go only when no other is waiting.
    pub async fn claim_unforwarded(&self) -> Result<Option<(Vec<Outgoing>, Claim)>> {
        let mut transaction = store::begin(&self.pool).await?;
        if !store::audit::forward::try_lock(&mut *transaction).await? {
            return Ok(None);
        }
        let db = &mut *transaction;
        let mut records = Outgoing::actions(store::log::unforwarded(&mut *db).await?, false);
        records.extend(Outgoing::records(store::audit::forward::unforwarded(&mut *db).await?));
        if records.is_empty() {
            store::audit::forward::skip_removed(&mut *db).await?;
            records = Outgoing::actions(store::log::due_for_retry(&mut *db).await?, true);
            records.extend(Outgoing::records(store::audit::forward::due_for_retry(db).await?));
        }
        if records.is_empty() {
            transaction.commit().await?;
            return Ok(None);
        }
        records.truncate(batch_length(&records));
        Ok(Some((
            records,
            Claim {
                transaction,
                cursors: HashMap::new(),
            },
        )))
    }
}
