//! The events that have happened or are planned, before any webhook is given them.

use picket_domain::events::Event;
use picket_proto::time::Time;
use sqlx::query;

use super::{Executor, Result};

/// `server` is given for an event that a later change to that server can call off.
pub async fn insert(db: impl Executor<'_>, event: Event, server: Option<&str>) -> Result<()> {
    let sql = "
        INSERT INTO announcements
        VALUES ($1, $2, $3, $4::timestamptz, $4::timestamptz)
        ON CONFLICT DO NOTHING";
    query(sql)
        .bind(picket_proto::token::digest(event.key))
        .bind(server)
        .bind(event.body)
        .bind(event.due.exact())
        .execute(db)
        .await?;
    Ok(())
}

/// Removes the events of this server that have not been sent.
pub async fn delete_unsent(db: impl Executor<'_>, server: &str) -> Result<()> {
    query("DELETE FROM announcements WHERE server = $1 AND try_at IS NOT NULL")
        .bind(server)
        .execute(db)
        .await?;
    Ok(())
}

/// Gives the webhooks the events that are due, unless they are a day late at `now`.
pub async fn queue_due(db: impl Executor<'_>, now: Time) -> Result<()> {
    let sql = "
        WITH due AS (
            UPDATE announcements
            SET try_at = NULL
            WHERE key IN (
                SELECT key
                FROM announcements
                WHERE try_at <= now() AND due_at > $1::timestamptz - interval '1 day'
                LIMIT 500
                FOR UPDATE SKIP LOCKED
            )
            RETURNING key, body
        )
        SELECT queue_event(key, body, NULL) FROM due";
    query(sql).bind(now.exact()).execute(db).await?;
    Ok(())
}
