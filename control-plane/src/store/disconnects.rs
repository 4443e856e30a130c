//! Disconnects, and the reconnects that lift them.

use picket_proto::names::{PublisherName, ServerName};
use picket_proto::policy::{Disconnect, Reconnect, Target};
use picket_proto::time::Time;
use sqlx::types::Json;
use sqlx::{query, query_scalar};

use super::{Executor, Result, document, documents};

pub struct ServerNames {
    pub server: ServerName,
    pub publisher: PublisherName,
}

/// Stores a disconnect unless it is already known, lifted or not. Returns whether it was new.
pub async fn insert(db: impl Executor<'_>, disconnect: &Disconnect) -> Result<bool> {
    // The column is set only when a whole server is disconnected.
    let server = match &disconnect.target {
        Target::Server { server, .. } => Some(server.as_str()),
        _ => None,
    };
    let sql = "
        INSERT INTO disconnects (id, server, statement)
        VALUES ($1, $2, $3)
        ON CONFLICT DO NOTHING";
    let inserted = query(sql)
        .bind(&disconnect.id)
        .bind(server)
        .bind(Json(disconnect))
        .execute(db)
        .await?;
    Ok(inserted.rows_affected() > 0)
}

/// Notes how a responder's disconnect was made: by which revision, and whether a team limits their role.
pub async fn describe(db: impl Executor<'_>, id: &str, revision: i64, is_limited: bool) -> Result<()> {
    let describe = query("UPDATE disconnects SET unchecked_revision = $2, is_limited = $3 WHERE id = $1");
    describe.bind(id).bind(revision).bind(is_limited).execute(db).await?;
    Ok(())
}

/// Notes each profile's policy number beside the disconnects that are new.
pub async fn note_policies(db: impl Executor<'_>) -> Result<()> {
    let sql = "
        UPDATE disconnects
        SET policies = (SELECT coalesce(jsonb_object_agg(profile, number), '{}') FROM policies)
        WHERE policies IS NULL AND reconnect IS NULL";
    query(sql).execute(db).await?;
    Ok(())
}

/// For when a responder whom no team limits repeats it.
pub async fn mark_unlimited(db: impl Executor<'_>, id: &str) -> Result<()> {
    let mark = query("UPDATE disconnects SET is_limited = false WHERE id = $1");
    mark.bind(id).execute(db).await?;
    Ok(())
}

pub async fn are_limited(db: impl Executor<'_>, ids: &[&str]) -> Result<bool> {
    let all = query_scalar("SELECT coalesce(bool_and(is_limited), true) FROM disconnects WHERE id = ANY ($1)");
    Ok(all.bind(ids).fetch_one(db).await?)
}

#[derive(serde::Deserialize)]
pub struct Stragglers {
    pub disconnect: Disconnect,
    pub sidecars: u64,
    pub until: Time,
}

/// The sidecars that lack each disconnect that has just become so many seconds old. Each is checked once.
pub async fn take_stragglers(db: impl Executor<'_>, seconds: f64) -> Result<Vec<Stragglers>> {
    let sql = "
        WITH due AS (
            SELECT id, statement, unchecked_revision
            FROM disconnects
            WHERE reconnect IS NULL
                AND unchecked_revision IS NOT NULL
                AND (statement ->> 'at')::timestamptz < now() - make_interval(secs => $1)
            FOR UPDATE SKIP LOCKED
        ),
        checked AS (UPDATE disconnects SET unchecked_revision = NULL WHERE id IN (SELECT id FROM due))
        SELECT json_build_object('disconnect', d.statement, 'sidecars', count(*), 'until', max(lease_until))
        FROM due d
        JOIN policies p ON d.id = ANY (p.disconnects)
        JOIN fleet USING (profile)
        WHERE leased AND policy_number < least(unchecked_revision, newest_policy)
        GROUP BY d.statement";
    documents(db, query(sql).bind(seconds)).await
}

/// Every disconnect that has not been lifted.
pub async fn active(db: impl Executor<'_>) -> Result<Vec<Disconnect>> {
    documents(
        db,
        query("SELECT statement FROM disconnects WHERE reconnect IS NULL ORDER BY id"),
    )
    .await
}

pub async fn list_active(db: impl Executor<'_>, after_id: &str, limit: i64) -> Result<Vec<Disconnect>> {
    let sql = "
        SELECT statement
        FROM disconnects
        WHERE reconnect IS NULL AND id > $1
        ORDER BY id
        LIMIT $2";
    let rows = query(sql);
    documents(db, rows.bind(after_id).bind(limit)).await
}

/// A drill's disconnect does not count.
pub async fn active_for_target(db: impl Executor<'_>, target: &Target) -> Result<Option<Disconnect>> {
    let sql = "
        SELECT statement
        FROM disconnects
        WHERE reconnect IS NULL AND NOT is_drill AND statement -> 'target' = $1
        LIMIT 1";
    let row = query(sql);
    document(db, row.bind(Json(target))).await
}

/// Includes those of the server's tools.
pub async fn active_for_server(db: impl Executor<'_>, server: &str) -> Result<Vec<Disconnect>> {
    let sql = "
        SELECT statement
        FROM disconnects
        WHERE reconnect IS NULL AND statement #>> '{target,server}' = $1
        ORDER BY id";
    let rows = query(sql);
    documents(db, rows.bind(server)).await
}

pub async fn active_for_publisher(db: impl Executor<'_>, publisher: &str) -> Result<Vec<Disconnect>> {
    let sql = "
        SELECT statement
        FROM disconnects
        WHERE reconnect IS NULL AND statement #>> '{target,publisher}' = $1";
    let rows = query(sql);
    documents(db, rows.bind(publisher)).await
}

pub async fn lift(db: impl Executor<'_>, reconnect: &Reconnect) -> Result<()> {
    query("UPDATE disconnects SET reconnect = $2 WHERE id = $1")
        .bind(&reconnect.disconnect)
        .bind(Json(reconnect))
        .execute(db)
        .await?;
    Ok(())
}

/// The reconnects that have lifted any of these disconnects.
pub async fn reconnects(db: impl Executor<'_>, ids: &[&str]) -> Result<Vec<Reconnect>> {
    let sql = "
        SELECT reconnect
        FROM disconnects
        WHERE id = ANY ($1) AND reconnect IS NOT NULL";
    documents(db, query(sql).bind(ids)).await
}

pub async fn server_names(db: impl Executor<'_>, server: &str) -> Result<Option<ServerNames>> {
    let row = document(
        db,
        query("SELECT json_build_array(name, publisher) FROM servers WHERE name = $1").bind(server),
    )
    .await?;
    Ok(row.map(|(server, publisher)| ServerNames { server, publisher }))
}

/// Whether the server has a pin or a review of this tool.
pub async fn is_known_tool(db: impl Executor<'_>, server: &str, tool: &str) -> Result<bool> {
    let sql = "
        SELECT
        FROM pins
        WHERE (server, kind, name) = ($1, 'tool', $2)
        UNION
        SELECT
        FROM reviews
        WHERE (server, kind, name) = ($1, 'tool', $2)";
    let known = query(sql);
    Ok(known.bind(server).bind(tool).fetch_optional(db).await?.is_some())
}

/// The callers with a token of this name, and the first caller in the audit trail that sorts at or after it.
pub async fn candidate_callers(db: impl Executor<'_>, name: &str) -> Result<Vec<String>> {
    let sql = "
        SELECT name
        FROM callers
        WHERE lower(name) = lower($1)
        UNION ALL (
            SELECT caller
            FROM audit_records
            WHERE caller >= $1 AND decision IS NOT NULL
            ORDER BY caller
            LIMIT 1
        )";
    let callers = query_scalar(sql);
    Ok(callers.bind(name).fetch_all(db).await?)
}

/// Whether each of these servers has a URL, and always has had. A machine that is away may hold any earlier entry.
pub async fn are_remote(db: impl Executor<'_>, servers: &[&str]) -> Result<bool> {
    let sql = "
        SELECT FROM servers WHERE name = ANY ($1) AND spec ->> 'url' IS NULL
        UNION ALL
        SELECT FROM changes
        WHERE name = ANY ($1)
            AND CASE WHEN (kind, action) = ('server', 'change') THEN before::json ->> 'url' IS NULL END
        LIMIT 1";
    let local = query(sql);
    Ok(local.bind(servers).fetch_optional(db).await?.is_none())
}
