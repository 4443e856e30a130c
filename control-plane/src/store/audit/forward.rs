//! The records that the SIEM has yet to take, and each chain's cursor.

use std::collections::HashMap;

use picket_domain::trail::Filed;
use sqlx::{query, query_as, query_scalar};

use super::record_columns;
use crate::store::rows::FiledRow;
use crate::store::{Executor, Result};

/// A record that is to be sent to the SIEM.
#[derive(sqlx::FromRow)]
pub struct OutgoingRecord {
    #[sqlx(rename = "id")]
    pub chain_id: i64,
    pub sidecar: String,
    pub profile: String,
    /// The chain's name.
    pub name: String,
    /// The SIEM has refused it before, and has a stand-in for it.
    pub is_set_aside: bool,
    #[sqlx(flatten, try_from = "FiledRow")]
    pub record: Filed,
}

/// Returns whether the lock was free. It is held until the transaction ends.
pub async fn try_lock(db: impl Executor<'_>) -> Result<bool> {
    Ok(query_scalar("SELECT pg_try_advisory_xact_lock(7410, 2)")
        .fetch_one(db)
        .await?)
}

/// Some of the records that lie past their chains' cursors.
pub async fn unforwarded(db: impl Executor<'_>) -> Result<Vec<OutgoingRecord>> {
    let records = query_as(concat!(
        "SELECT c.id, sidecar, profile, c.chain AS name, false AS is_set_aside, r.*
         FROM (SELECT * FROM audit_chains WHERE forwarded < seq ORDER BY random() LIMIT 500) c,
             LATERAL (SELECT ",
        record_columns!(),
        " FROM audit_records WHERE chain = c.id AND seq > c.forwarded ORDER BY seq LIMIT 1000) r
         LIMIT 1000"
    ));
    Ok(records.fetch_all(db).await?)
}

/// Stops waiting for the records that retention has removed.
pub async fn skip_removed(db: impl Executor<'_>) -> Result<()> {
    let sql = "
        WITH gone AS (
            DELETE FROM audit_set_aside a
            WHERE try_at <= now()
                AND NOT EXISTS (SELECT FROM audit_records r WHERE (r.chain, r.seq) = (a.chain, a.seq))
        )
        UPDATE audit_chains c
        SET forwarded = seen.seq
        FROM audit_chains seen
        WHERE seen.id = c.id
            AND seen.forwarded < seen.seq
            AND NOT EXISTS (SELECT FROM audit_records WHERE chain = seen.id AND seq > seen.forwarded)";
    query(sql).execute(db).await?;
    Ok(())
}

/// At most one set-aside record that is due for a retry. A time over an hour away was set before the clocks were put
/// back, so it is due too.
pub async fn due_for_retry(db: impl Executor<'_>) -> Result<Vec<OutgoingRecord>> {
    let records = query_as(concat!(
        "SELECT c.id, sidecar, profile, c.chain AS name, true AS is_set_aside, r.*
         FROM audit_set_aside a JOIN audit_chains c ON c.id = a.chain, LATERAL (SELECT ",
        record_columns!(),
        " FROM audit_records WHERE chain = a.chain AND seq = a.seq) r
         WHERE try_at NOT BETWEEN now() AND now() + interval '61 minutes' LIMIT 1"
    ));
    Ok(records.fetch_all(db).await?)
}

/// It is due in a minute or, if it was already set aside, in an hour.
pub async fn set_aside(db: impl Executor<'_>, chain: i64, seq: i64) -> Result<()> {
    let sql = "
        INSERT INTO audit_set_aside
        VALUES ($1, $2, now() + interval '1 minute')
        ON CONFLICT (chain, seq)
        DO UPDATE SET try_at = now() + interval '1 hour'";
    query(sql).bind(chain).bind(seq).execute(db).await?;
    Ok(())
}

pub async fn delete_set_aside(db: impl Executor<'_>, chain: i64, seq: i64) -> Result<()> {
    query("DELETE FROM audit_set_aside WHERE (chain, seq) = ($1, $2)")
        .bind(chain)
        .bind(seq)
        .execute(db)
        .await?;
    Ok(())
}

/// `cursors` has the last forwarded record of each chain, by the chain's id.
pub async fn set_cursors(db: impl Executor<'_>, cursors: HashMap<i64, i64>) -> Result<()> {
    let (chains, seqs): (Vec<_>, Vec<_>) = cursors.into_iter().unzip();
    let sql = "
        UPDATE audit_chains c
        SET forwarded = n.seq
        FROM unnest($1::bigint[], $2::bigint[]) n (id, seq)
        WHERE c.id = n.id";
    query(sql).bind(chains).bind(seqs).execute(db).await?;
    Ok(())
}
