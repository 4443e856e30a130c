//! Keeps one review open for each name that a server defines. The callers hold the server's lock.

use picket_proto::fingerprint::Definition;
use picket_proto::varying::Varying;
use sqlx::{query, query_scalar};

use super::{Connection, Executor, Result, documents};

/// How many of a name's reviews, newest first, a new definition is compared with.
const MAX_COMPARED: i64 = 20;
/// How many reviews that gave way, and that no sidecar holds, are kept for each server.
const MAX_DISPLACED: i64 = 2000;
const MAX_REPORTERS: i32 = 20;

/// A definition that a sidecar holds back, because it matches no pin.
#[derive(Clone, Copy)]
pub struct Held<'a> {
    pub server: &'a str,
    pub sidecar: &'a str,
    pub definition: &'a Definition,
}

/// A pin or a review with the name of a held definition.
#[derive(serde::Deserialize)]
pub struct Namesake {
    /// None for a pin.
    pub review: Option<i64>,
    pub is_open: bool,
    pub fingerprint: String,
    /// JSON text.
    pub definition: String,
    pub varies: Vec<Varying>,
}

/// Makes other reports and decisions about this server wait until the transaction ends.
pub async fn lock(db: impl Executor<'_>, server: &str) -> Result<()> {
    query("SELECT pg_advisory_xact_lock(hashtext($1))")
        .bind(server)
        .execute(db)
        .await?;
    Ok(())
}

/// The name's pins, and its reviews that stand: open, rejected, or given way but still held.
pub async fn namesakes(db: impl Executor<'_>, server: &str, definition: &Definition) -> Result<Vec<Namesake>> {
    let sql = "
        SELECT to_json(n)
        FROM (
            SELECT NULL AS review, false AS is_open, fingerprint, definition, coalesce(varies, '[]') AS varies
            FROM pins
            WHERE (server, kind, name) = ($1, $2, $3)
            UNION ALL
            (
                SELECT id, state = 'open', fingerprint, definition, '[]'
                FROM reviews
                WHERE (server, kind, name) = ($1, $2, $3)
                    AND (
                        state IN ('open', 'rejected')
                        OR state = 'superseded' AND (held_by <> '{}' OR held_by = '{}' AND fingerprint = $4)
                    )
                ORDER BY fingerprint = $4 DESC, state = 'open' DESC, state = 'rejected' DESC, id DESC
                LIMIT $5
            )
        ) n";
    let rows = query(sql)
        .bind(server)
        .bind(definition.kind.as_str())
        .bind(&definition.name)
        .bind(definition.fingerprint.as_str())
        .bind(MAX_COMPARED);
    documents(db, rows).await
}

/// Notes that a sidecar holds what a review is of.
pub async fn add_holder(db: impl Executor<'_>, review: i64, sidecar: &str) -> Result<()> {
    let sql = "
        UPDATE reviews
        SET reported_by = CASE WHEN $2 = ANY (reported_by) THEN reported_by ELSE (reported_by || $2)[:$3] END,
            held_by = CASE WHEN $2 = ANY (held_by) THEN held_by ELSE ($2 || held_by)[:$3] END
        WHERE id = $1";
    query(sql)
        .bind(review)
        .bind(sidecar)
        .bind(MAX_REPORTERS)
        .execute(db)
        .await?;
    Ok(())
}

pub async fn count_open(db: impl Executor<'_>, server: &str) -> Result<i64> {
    let count = query_scalar("SELECT count(*) FROM reviews WHERE server = $1 AND state = 'open'");
    Ok(count.bind(server).fetch_one(db).await?)
}

/// Makes the name's open review, if it has one, give way.
async fn displace(db: impl Executor<'_>, server: &str, definition: &Definition) -> Result<()> {
    let sql = "
        UPDATE reviews
        SET state = 'superseded', held_by = coalesce(held_by, '{}')
        WHERE (server, kind, name) = ($1, $2, $3) AND state = 'open'";
    query(sql)
        .bind(server)
        .bind(definition.kind.as_str())
        .bind(&definition.name)
        .execute(db)
        .await?;
    Ok(())
}

/// Opens a review in place of the name's last, and returns its id.
pub async fn open(db: &mut Connection, held: Held<'_>) -> Result<i64> {
    displace(&mut *db, held.server, held.definition).await?;
    let sql = "
        INSERT INTO reviews (server, kind, name, fingerprint, definition, reported_by, held_by, previous)
        SELECT $1, $2, $3, $4, $5, ARRAY[$6], ARRAY[$6],
            (SELECT definition FROM pins WHERE (server, kind, name) = ($1, $2, $3) ORDER BY approved_at DESC LIMIT 1)
        RETURNING id";
    let insert = query_scalar(sql)
        .bind(held.server)
        .bind(held.definition.kind.as_str())
        .bind(&held.definition.name)
        .bind(held.definition.fingerprint.as_str())
        .bind(&*held.definition.text)
        .bind(held.sidecar);
    Ok(insert.fetch_one(db).await?)
}

/// Opens again a review that gave way, so that it can be decided.
pub async fn reopen(db: &mut Connection, review: i64, server: &str, definition: &Definition) -> Result<()> {
    displace(&mut *db, server, definition).await?;
    query("UPDATE reviews SET state = 'open' WHERE id = $1")
        .bind(review)
        .execute(db)
        .await?;
    Ok(())
}

/// Notes that no sidecar need hold what these reviews are of.
pub async fn release_reviews(db: impl Executor<'_>, reviews: &[i64]) -> Result<()> {
    let sql = "
        UPDATE reviews
        SET state = 'superseded', held_by = NULL
        WHERE id = ANY ($1) AND state IN ('open', 'superseded')";
    query(sql).bind(reviews).execute(db).await?;
    Ok(())
}

/// Notes that of the server's reviews, a sidecar holds only `kept`.
pub async fn release_sidecar(db: impl Executor<'_>, server: &str, sidecar: &str, kept: &[i64]) -> Result<()> {
    let sql = "
        UPDATE reviews
        SET held_by = array_remove(held_by, $2)
        WHERE server = $1 AND held_by <> '{}' AND $2 = ANY (held_by) AND id <> ALL ($3)";
    query(sql).bind(server).bind(sidecar).bind(kept).execute(db).await?;
    Ok(())
}

/// For each name, opens a review that is still held in place of none, or of one that no sidecar holds.
pub async fn settle(db: &mut Connection, server: &str) -> Result<()> {
    let drop_gone_holders = "
        WITH serving AS (
            SELECT coalesce(array_agg(id), '{}') AS ids
            FROM sidecars
            WHERE id IN (SELECT unnest(held_by) FROM reviews WHERE server = $1 AND held_by <> '{}')
                AND (replica IS NOT NULL OR lease_until > now())
        )
        UPDATE reviews
        SET held_by = ARRAY(SELECT holder FROM unnest(held_by) holder WHERE holder = ANY (ids))
        FROM serving
        WHERE server = $1 AND held_by <> '{}' AND NOT held_by <@ ids";
    let drop_pinned = "
        UPDATE reviews
        SET held_by = NULL
        WHERE server = $1 AND state = 'superseded' AND held_by IS NOT NULL
            AND fingerprint IN (SELECT fingerprint FROM pins WHERE server = $1)";
    let displace_unheld = "
        UPDATE reviews
        SET state = 'superseded'
        WHERE server = $1 AND state = 'open' AND held_by = '{}'
            AND (kind, name) IN (
                SELECT kind, name FROM reviews WHERE server = $1 AND state = 'superseded' AND held_by <> '{}'
            )";
    let reopen_held = "
        UPDATE reviews r
        SET state = 'open', previous = pinned_namesake(r)
        WHERE id IN (
            SELECT max(id)
            FROM reviews
            WHERE server = $1 AND state = 'superseded' AND held_by <> '{}'
                AND (kind, name) NOT IN (SELECT kind, name FROM reviews WHERE server = $1 AND state = 'open')
                AND fingerprint NOT IN (SELECT fingerprint FROM reviews WHERE server = $1 AND state = 'rejected')
            GROUP BY kind, name
        )";
    for sql in [drop_gone_holders, drop_pinned, displace_unheld, reopen_held] {
        query(sql).bind(server).execute(&mut *db).await?;
    }
    let prune = "
        DELETE FROM reviews
        WHERE id IN (
            SELECT id
            FROM reviews
            WHERE server = $1 AND state = 'superseded' AND held_by = '{}'
            ORDER BY id DESC
            OFFSET $2
        )";
    query(prune).bind(server).bind(MAX_DISPLACED).execute(db).await?;
    Ok(())
}
