//! Hands out the records that the SIEM has yet to take. Each chain keeps its own cursor.

use std::collections::HashMap;

use sqlx::{Postgres, Transaction, query, query_as, query_scalar};

use crate::error::Result;
use crate::store::Store;
use crate::trail::Filed;

/// Well under the 4 MiB that a receiver takes by default.
const BATCH_BYTES: usize = 1 << 20;

#[derive(sqlx::FromRow)]
pub struct Outgoing {
    id: i64,
    pub sidecar: String,
    pub profile: String,
    /// The chain's.
    pub name: String,
    #[sqlx(flatten)]
    pub record: Filed,
}

/// While it is held, no other replica forwards. Dropping it leaves the cursors as they were.
pub struct Claim {
    transaction: Transaction<'static, Postgres>,
    through: HashMap<i64, i64>,
}

impl Claim {
    pub async fn done(mut self) -> Result<()> {
        let (chains, seqs): (Vec<_>, Vec<_>) = self.through.into_iter().unzip();
        let advance = "UPDATE audit_chains c SET forwarded = n.seq FROM unnest($1::bigint[], $2::bigint[]) n (id, seq) WHERE c.id = n.id";
        query(advance).bind(chains).bind(seqs).execute(&mut *self.transaction).await?;
        Ok(self.transaction.commit().await?)
    }
}

impl Store {
    /// None if there are none, or another replica is at it.
    pub async fn claim_unforwarded(&self) -> Result<Option<(Vec<Outgoing>, Claim)>> {
        let mut transaction = self.pool.begin().await?;
        if !query_scalar::<_, bool>("SELECT pg_try_advisory_xact_lock(7410, 2)").fetch_one(&mut *transaction).await? {
            return Ok(None);
        }
        let waiting = query_as(concat!(
            "SELECT c.id, sidecar, profile, c.chain AS name, r.*
             FROM (SELECT * FROM audit_chains WHERE forwarded < seq ORDER BY random() LIMIT 500) c,
                 LATERAL (SELECT ",
            super::filed!(),
            " FROM audit_records WHERE chain = c.id AND seq > c.forwarded ORDER BY seq LIMIT 1000) r
             LIMIT 1000"
        ));
        let (mut records, mut bytes): (Vec<Outgoing>, _) = (waiting.fetch_all(&mut *transaction).await?, 0);
        if records.is_empty() {
            // What retention has removed will never go.
            let skip = "UPDATE audit_chains c SET forwarded = seen.seq FROM audit_chains seen
                        WHERE seen.id = c.id AND seen.forwarded < seen.seq
                            AND NOT EXISTS (SELECT FROM audit_records WHERE chain = seen.id AND seq > seen.forwarded)";
            query(skip).execute(&mut *transaction).await?;
            return Ok(transaction.commit().await.map(|()| None)?);
        }
        records.retain(|it| {
            bytes += it.record.body.len();
            bytes - it.record.body.len() < BATCH_BYTES
        });
        let through = records.iter().map(|it| (it.id, it.record.seq)).collect();
        Ok(Some((records, Claim { transaction, through })))
    }
}
