//! The replicas' retention settings, and the removal of old weeks.

use picket_proto::grpc::Signed;
use picket_proto::time::Millis;
use sqlx::{query, query_as, query_scalar};

use super::SignedRow;
use crate::store::{Executor, Result, timestamp};

/// Records that a replica is using this setting.
pub async fn upsert_setting(db: impl Executor<'_>, days: u16, signed: Signed, seen_at: Millis) -> Result<()> {
    let sql = "
        INSERT INTO audit_retentions
        VALUES ($1, $2, $3, to_timestamp($4 / 1000))
        ON CONFLICT (days)
        DO UPDATE SET (statement, signature, seen_at) = ($2, $3, excluded.seen_at)";
    query(sql)
        .bind(i32::from(days))
        .bind(signed.statement)
        .bind(signed.signature)
        .bind(seen_at)
        .execute(db)
        .await?;
    Ok(())
}

/// The settings that were in use within a day of the last one seen.
pub async fn recent_settings(db: impl Executor<'_>) -> Result<Vec<Signed>> {
    let sql = "
        SELECT statement, signature
        FROM audit_retentions
        WHERE seen_at > (SELECT max(seen_at) FROM audit_retentions) - interval '1 day'";
    let settings = query_as(sql);
    let rows: Vec<SignedRow> = settings.fetch_all(db).await?;
    Ok(rows.into_iter().map(Signed::from).collect())
}

/// The statement of the time before which records have been removed.
pub async fn horizon(db: impl Executor<'_>) -> Result<Option<Signed>> {
    let row: Option<SignedRow> = query_as("SELECT statement, signature FROM audit_horizon")
        .fetch_optional(db)
        .await?;
    Ok(row.map(Signed::from))
}

pub async fn has_weeks_before(db: impl Executor<'_>, week: Millis) -> Result<bool> {
    let sql = "
        SELECT EXISTS (SELECT FROM audit_partitions() it WHERE it < audit_partition($1::timestamptz))";
    let exists = query_scalar(sql);
    Ok(exists.bind(timestamp(week)).fetch_one(db).await?)
}

/// Takes the lock for removing weeks, which is held until the transaction ends.
pub async fn lock(db: impl Executor<'_>) -> Result<()> {
    query("SELECT pg_advisory_xact_lock(7410, 1)").execute(db).await?;
    Ok(())
}

/// Also stores the new horizon.
pub async fn drop_weeks_before(db: impl Executor<'_>, week: Millis, horizon: Signed) -> Result<()> {
    let sql = "
        WITH signed AS (
            INSERT INTO audit_horizon
            VALUES (true, $1, $2)
            ON CONFLICT (only_row)
            DO UPDATE SET (statement, signature) = ($1, $2)
        ),
        forgotten AS (DELETE FROM audit_callers WHERE last_at < $3::timestamptz)
        SELECT audit_drop_before($3::timestamptz)";
    query(sql)
        .bind(horizon.statement)
        .bind(horizon.signature)
        .bind(timestamp(week))
        .execute(db)
        .await?;
    Ok(())
}
