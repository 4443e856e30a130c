//! Each webhook's queue of events, and how it is doing.

use picket_domain::model::WebhookView;
use picket_domain::registry::WebhookSpec;
use serde::Deserialize;
use serde_json::Value;
use sqlx::{query, query_scalar};

use super::{Executor, Result, document, documents};

#[derive(Deserialize)]
pub struct Delivery {
    pub webhook: String,
    /// None for the webhook that --webhook-url gives.
    pub spec: Option<WebhookSpec>,
    pub id: String,
    pub body: Value,
}

/// Queues the event of a call that waits.
pub async fn queue_call(db: impl Executor<'_>, approval: &str, body: Value) -> Result<()> {
    let queue = query("SELECT queue_event('approval-' || $1, $2, $1)");
    queue.bind(approval).bind(body).execute(db).await?;
    Ok(())
}

/// The webhooks with an event that is due. A time that is over an hour ahead is from a clock that was wrong.
pub async fn due(db: impl Executor<'_>, has_flag: bool) -> Result<Vec<String>> {
    let sql = "
        SELECT name
        FROM (SELECT name FROM webhooks UNION ALL SELECT 'default' WHERE $1) w
        WHERE EXISTS (
            SELECT FROM deliveries WHERE webhook = name AND (try_at <= now() OR try_at > now() + interval '61 minutes')
        )";
    Ok(query_scalar(sql).bind(has_flag).fetch_all(db).await?)
}

/// The webhook's next event. It is put off for 10 seconds, and twice as long at each try, up to an hour.
pub async fn claim(db: impl Executor<'_>, webhook: &str) -> Result<Option<Delivery>> {
    let sql = "
        WITH moot AS (
            DELETE FROM deliveries
            WHERE webhook = $1 AND approval IS NOT NULL
                AND NOT EXISTS (SELECT FROM approval_states a WHERE a.id = approval AND state = 'pending')
            RETURNING id
        )
        UPDATE deliveries
        SET tries = tries + 1, try_at = now() + least(10 << least(tries, 9), 3600) * interval '1 second'
        WHERE (webhook, id) = (
            SELECT webhook, id
            FROM deliveries
            WHERE webhook = $1 AND (try_at <= now() OR try_at > now() + interval '61 minutes') AND id NOT IN (TABLE moot)
            ORDER BY approval IS NULL, try_at
            LIMIT 1
            FOR UPDATE SKIP LOCKED
        )
        RETURNING json_build_object(
            'webhook', webhook, 'id', id, 'body', body, 'spec', (SELECT spec FROM webhooks WHERE name = webhook)
        )";
    document(db, query(sql).bind(webhook)).await
}

/// With no error, the event leaves the queue.
pub async fn record_try(db: impl Executor<'_>, webhook: &str, id: &str, error: Option<&str>) -> Result<()> {
    let sql = "
        WITH sent AS (DELETE FROM deliveries WHERE webhook = $1 AND id = $2 AND $3::text IS NULL)
        INSERT INTO webhook_health AS h
        VALUES ($1, CASE WHEN $3 IS NULL THEN now() END, $3, CASE WHEN $3 IS NOT NULL THEN now() END)
        ON CONFLICT (webhook)
        DO UPDATE SET error = $3,
            delivered_at = coalesce(excluded.delivered_at, h.delivered_at),
            failed_at = coalesce(excluded.failed_at, h.failed_at)";
    query(sql).bind(webhook).bind(id).bind(error).execute(db).await?;
    Ok(())
}

/// Drops the events that have waited for a day. Those that had been tried count as lost.
pub async fn drop_old(db: impl Executor<'_>) -> Result<()> {
    let sql = "
        WITH old AS (DELETE FROM deliveries WHERE queued_at < surely_past() - interval '1 day' RETURNING webhook, tries)
        UPDATE webhook_health h
        SET lost = lost + (SELECT count(*) FROM old WHERE old.webhook = h.webhook AND tries > 0)
        WHERE webhook IN (SELECT webhook FROM old)";
    query(sql).execute(db).await?;
    Ok(())
}

/// With `name`, only that one.
pub async fn list(
    db: impl Executor<'_>,
    has_flag: bool,
    name: Option<&str>,
    after: &str,
    limit: i64,
) -> Result<Vec<WebhookView>> {
    let sql = "
        SELECT to_json(r)
        FROM (
            SELECT name, spec, delivered_at, error, failed_at, coalesce(lost, 0) AS lost,
                (SELECT count(*) FROM deliveries d WHERE d.webhook = name) AS waiting
            FROM (SELECT name, spec FROM webhooks UNION ALL SELECT 'default', NULL WHERE $1) w
            LEFT JOIN webhook_health ON webhook = name
            WHERE ($2::text IS NULL OR name = $2) AND name > $3
            ORDER BY name
            LIMIT $4
        ) r";
    documents(db, query(sql).bind(has_flag).bind(name).bind(after).bind(limit)).await
}
