//! Calls that wait for an operator.

use picket_domain::model::CallApproval;
use sqlx::{query, query_scalar};

use super::notifications::CHANNEL;
use super::{Executor, Result, document, documents};

/// What a sidecar says of one of its approvals.
pub struct Report<'a> {
    pub id: &'a str,
    pub sidecar: &'a str,
    pub profile: &'a str,
    pub caller: &'a str,
    pub server: &'a str,
    pub tool: &'a str,
    pub reason: &'a str,
    pub arguments: &'a str,
    pub state: &'a str,
    pub seconds_left: u32,
}

pub async fn find(db: impl Executor<'_>, id: &str) -> Result<Option<CallApproval>> {
    document(
        db,
        query("SELECT to_json(a) FROM approval_states a WHERE id = $1").bind(id),
    )
    .await
}

/// Newest first, from after the one whose id is `cursor`.
pub async fn list_all(db: impl Executor<'_>, cursor: Option<&str>, limit: i64) -> Result<Vec<CallApproval>> {
    let sql = "
        SELECT to_json(a)
        FROM approval_states a
        WHERE $1::text IS NULL OR (opened_at, id) < (SELECT opened_at, id FROM approvals WHERE id = $1)
        ORDER BY opened_at DESC, id DESC
        LIMIT $2";
    let rows = query(sql);
    documents(db, rows.bind(cursor).bind(limit)).await
}

/// Oldest first, from after the one whose id is `cursor`.
pub async fn list_pending(db: impl Executor<'_>, cursor: Option<&str>, limit: i64) -> Result<Vec<CallApproval>> {
    let sql = "
        SELECT to_json(a)
        FROM approval_states a
        WHERE reported = 'pending'
            AND state = 'pending'
            AND ($1::text IS NULL OR (opened_at, id) > (SELECT opened_at, id FROM approvals WHERE id = $1))
        ORDER BY opened_at, id
        LIMIT $2";
    let rows = query(sql);
    documents(db, rows.bind(cursor).bind(limit)).await
}

/// Returns whether it was still pending. If so, every replica is notified.
pub async fn decide(db: impl Executor<'_>, id: &str, granted: bool, operator: &str) -> Result<bool> {
    let sql = "
        UPDATE approvals
        SET granted = $2, decided_by = $3, decided_at = now(), arguments = NULL
        WHERE id = $1 AND granted IS NULL AND reported = 'pending' AND expires_at > now()
        RETURNING pg_notify($4, '')";
    let decide = query(sql);
    Ok(decide
        .bind(id)
        .bind(granted)
        .bind(operator)
        .bind(CHANNEL)
        .execute(db)
        .await?
        .rows_affected()
        > 0)
}

/// Returns whether there was an unused grant. If so, every replica is notified.
pub async fn withdraw(db: impl Executor<'_>, id: &str, operator: &str) -> Result<bool> {
    let sql = "
        UPDATE approvals
        SET granted = false, withdrawn_by = $2, withdrawn_at = now()
        WHERE id = $1 AND coalesce(granted, reported = 'granted') AND reported <> 'used' AND expires_at > now()
        RETURNING pg_notify($3, '')";
    let withdraw = query(sql);
    Ok(withdraw
        .bind(id)
        .bind(operator)
        .bind(CHANNEL)
        .execute(db)
        .await?
        .rows_affected()
        > 0)
}

/// The state that its sidecar last reported.
pub async fn reported_state(db: impl Executor<'_>, id: &str) -> Result<String> {
    Ok(query_scalar("SELECT reported FROM approvals WHERE id = $1")
        .bind(id)
        .fetch_one(db)
        .await?)
}

/// A pending approval is left out if its sidecar has `max_pending` already.
pub async fn upsert(db: impl Executor<'_>, report: Report<'_>, max_pending: i64) -> Result<()> {
    let sql = "
        INSERT INTO approvals AS a (
            id, sidecar, profile, caller, server, tool, reason, arguments, reported, expires_at
        )
        SELECT $1, $2, $3, $4, $5, $6, $7, nullif($8, ''), $9, now() + make_interval(secs => $10)
        WHERE $9 <> 'pending' OR (SELECT count(*) FROM approvals WHERE sidecar = $2 AND reported = 'pending') < $11
        ON CONFLICT (id)
        DO UPDATE SET reported = $9,
            arguments = CASE WHEN a.granted IS NULL AND $9 = 'pending' THEN coalesce(
                a.arguments, excluded.arguments
            ) END
        WHERE a.sidecar = $2";
    query(sql)
        .bind(report.id)
        .bind(report.sidecar)
        .bind(report.profile)
        .bind(report.caller)
        .bind(report.server)
        .bind(report.tool)
        .bind(report.reason)
        .bind(report.arguments)
        .bind(report.state)
        .bind(f64::from(report.seconds_left))
        .bind(max_pending)
        .execute(db)
        .await?;
    Ok(())
}

pub async fn void_expired(db: impl Executor<'_>) -> Result<()> {
    let sql = "
        UPDATE approvals
        SET reported = 'void', arguments = NULL
        WHERE reported IN ('pending', 'granted', 'denied') AND expires_at < now()";
    query(sql).execute(db).await?;
    Ok(())
}

/// The pending approvals that have not been announced. They count as announced from now on.
pub async fn take_unannounced(db: impl Executor<'_>) -> Result<Vec<CallApproval>> {
    let sql = "
        WITH claimed AS (
            UPDATE approvals
            SET announce_at = NULL
            WHERE id IN (
                SELECT id
                FROM approvals
                WHERE reported = 'pending' AND granted IS NULL AND announce_at IS NOT NULL
                LIMIT 100
                FOR UPDATE SKIP LOCKED
            )
            RETURNING id
        )
        SELECT to_json(a)
        FROM approval_states a
        JOIN claimed USING (id)";
    documents(db, query(sql)).await
}
