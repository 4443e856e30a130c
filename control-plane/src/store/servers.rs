//! Servers, with their approval and their health.

use picket_domain::model::{ServerFilter, ServerQuery};
use picket_domain::registry::proof::Proof;
use picket_domain::registry::{ServerSpec, gate, listing};
use picket_proto::names::ServerName;
use picket_proto::policy::{Disconnect, Entry};
use picket_proto::time::Time;
use serde::Deserialize;
use sqlx::types::Json;
use sqlx::{query, query_scalar};

use super::{Executor, Result, document, documents};

/// A fleet can report one fault ten thousand times.
const MAX_FAULTS: i64 = 20;

#[derive(Deserialize)]
pub struct ServerRow {
    pub name: ServerName,
    pub spec: ServerSpec,
    pub approved_entry: Option<Entry>,
    pub approved_by: Option<String>,
    pub approved_at: Option<Time>,
    pub lapses: Option<Time>,
    pub submitted_by: Vec<String>,
    pub proof: Option<Proof>,
    pub contact: String,
    pub profiles: Vec<String>,
    pub tools: u32,
    pub open_reviews: u32,
    pub rejected: u32,
    pub lost_tools: Vec<String>,
    pub flagged: u32,
    pub disconnected_tools: Vec<String>,
    pub disconnect: Option<Disconnect>,
    /// The first reports with a fault or a warning, and one with no fault if there is any.
    pub reports: Vec<HealthReport>,
}

#[derive(Deserialize)]
pub struct HealthReport {
    pub sidecar: String,
    pub fault: Option<String>,
    pub warning: Option<String>,
}

#[derive(Deserialize)]
pub struct SpecAndApproval {
    pub spec: ServerSpec,
    pub approved_entry: Option<Entry>,
}

pub struct ApprovalUpdate<'a> {
    /// The entry that the approval now covers, if it changes.
    pub approved_entry: Option<Entry>,
    /// An operator to add to the server's submitters.
    pub submitter: Option<&'a str>,
    /// Whether that operator replaces the earlier submitters.
    pub replaces_submitters: bool,
}

pub async fn find(db: impl Executor<'_>, name: &str) -> Result<Option<ServerRow>> {
    Ok(select(db, Some(name), &ServerQuery::default(), "", 1).await?.pop())
}

pub async fn list(db: impl Executor<'_>, search: &ServerQuery, after: &str, limit: i64) -> Result<Vec<ServerRow>> {
    select(db, None, search, after, limit).await
}

async fn select(
    db: impl Executor<'_>,
    name: Option<&str>,
    search: &ServerQuery,
    after: &str,
    limit: i64,
) -> Result<Vec<ServerRow>> {
    // What was reported before a disconnect or a change of entry says nothing about now.
    let sql = "
        SELECT to_json(r)
        FROM (
            SELECT s.name, s.spec, approved_entry, approved_by, approved_at, submitted_by, lapses(excuses),
                b.spec ->> 'contact' AS contact, (SELECT proof FROM publisher_proofs WHERE name = b.name),
                ARRAY(SELECT profile FROM policies WHERE s.name = ANY (servers) ORDER BY 1) AS profiles,
                (
                    SELECT count(DISTINCT p.name)
                    FROM pins p
                    WHERE server = s.name AND kind = 'tool'
                ) AS tools,
                (SELECT count(*) FROM reviews WHERE server = s.name AND state = 'open') AS open_reviews,
                (
                    SELECT count(*)
                    FROM reviews
                    WHERE server = s.name AND state = 'rejected' AND proposed_by IS NULL
                ) AS rejected,
                ARRAY(SELECT DISTINCT l.name FROM lost_tools l WHERE server = s.name ORDER BY 1) AS lost_tools,
                (
                    SELECT count(*)
                    FROM pins
                    WHERE server = s.name AND verdict = 'refuse' AND override_by IS NULL
                ) AS flagged,
                (
                    SELECT statement
                    FROM disconnects
                    WHERE server = s.name AND reconnect IS NULL
                    LIMIT 1
                ) AS disconnect,
                ARRAY(
                    SELECT DISTINCT statement #>> '{target,tool}'
                    FROM disconnects
                    WHERE reconnect IS NULL AND server IS NULL AND statement #>> '{target,server}' = s.name
                ) AS disconnected_tools,
                CASE WHEN EXISTS (SELECT FROM disconnects WHERE server = s.name AND reconnect IS NULL) THEN '{}'
                    ELSE ARRAY(
                        (
                            SELECT to_json(h)
                            FROM live_health h
                            WHERE (server, entry_fingerprint) = (s.name, s.entry_fingerprint)
                                AND (fault IS NOT NULL OR warning IS NOT NULL)
                            ORDER BY sidecar
                            LIMIT $6
                        )
                        UNION ALL (
                            SELECT to_json(h)
                            FROM live_health h
                            WHERE (server, entry_fingerprint) = (s.name, s.entry_fingerprint) AND fault IS NULL
                            ORDER BY sidecar
                            LIMIT 1
                        )
                    ) END AS reports
            FROM (
                SELECT s.*, entry_fingerprint
                FROM servers s
                JOIN parts p ON server = name
                WHERE name > $2
                    AND ($1::text IS NULL OR name = $1)
                    AND (
                        $4::text[] IS NULL
                        OR concat_ws(' ', name, publisher, spec ->> 'purpose', spec ->> 'url') ILIKE ALL ($4)
                    )
                    AND CASE $5::text
                        WHEN 'unapproved' THEN standing <> 'approved' OR lapses(excuses) <= now()
                        WHEN 'disconnected' THEN name IN (
                            SELECT statement #>> '{target,server}'
                            FROM disconnects
                            WHERE reconnect IS NULL
                        )
                        WHEN 'reviews' THEN name IN (SELECT server FROM reviews WHERE state = 'open')
                        WHEN 'deprecated' THEN spec -> 'deprecation' <> 'null' OR spec -> 'toolDeprecations' <> '{}'
                        WHEN 'faulty' THEN EXISTS (
                            SELECT
                            FROM live_health h
                            WHERE (h.server, h.entry_fingerprint) = (name, p.entry_fingerprint)
                                AND (fault IS NOT NULL OR warning IS NOT NULL)
                        ) AND NOT EXISTS (SELECT FROM disconnects d WHERE d.server = name AND reconnect IS NULL)
                        WHEN 'lost-tools' THEN name IN (SELECT server FROM lost_tools)
                    WHEN 'excepted' THEN excuses <> '{}'
                        WHEN 'untrusted' THEN untrusted
                        ELSE true END
                ORDER BY name
                LIMIT $3
            ) s
            JOIN publishers b ON b.name = s.publisher
            ORDER BY s.name
        ) r";
    let rows = query(sql);
    let patterns: Option<Vec<_>> = search
        .text
        .as_ref()
        .map(|text| text.split_whitespace().map(like_pattern).collect());
    let filter = search.only.map(ServerFilter::as_str);
    documents(
        db,
        rows.bind(name)
            .bind(after)
            .bind(limit)
            .bind(patterns)
            .bind(filter)
            .bind(MAX_FAULTS),
    )
    .await
}

/// A `LIKE` pattern for any text that contains `word`.
fn like_pattern(word: &str) -> String {
    format!(
        "%{}%",
        word.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_")
    )
}

/// The servers that have an approval, whether or not it covers their present entry.
pub async fn approved(db: impl Executor<'_>) -> Result<Vec<listing::Approved>> {
    let sql = "
        SELECT json_build_object(
            'name', name,
            'spec', spec,
            'approved_entry', approved_entry,
            'approved_at', approved_at,
            'lapses', lapses(excuses),
            'updated_at', (
                SELECT greatest(max(at), s.updated_at)
                FROM changes c
                WHERE c.name = s.name AND kind = 'server'
            ),
            'is_disconnected', EXISTS (SELECT FROM disconnects WHERE server = name AND reconnect IS NULL)
        )
        FROM servers s
        WHERE approved_entry IS NOT NULL";
    let rows = query(sql);
    documents(db, rows).await
}

/// The intake report of the server's last approval.
pub async fn report(db: impl Executor<'_>, name: &str) -> Result<Option<gate::Report>> {
    document(
        db,
        query("SELECT report::json FROM servers WHERE name = $1 AND report IS NOT NULL").bind(name),
    )
    .await
}

pub async fn approved_entry(db: impl Executor<'_>, name: &str) -> Result<Option<Entry>> {
    let sql = "
        SELECT to_json(approved_entry)
        FROM servers
        WHERE name = $1 AND approved_entry IS NOT NULL";
    let entry = query(sql);
    document(db, entry.bind(name)).await
}

pub async fn spec_and_approval(db: impl Executor<'_>, name: &str) -> Result<Option<SpecAndApproval>> {
    let sql = "
        SELECT json_build_object('spec', spec, 'approved_entry', approved_entry)
        FROM servers
        WHERE name = $1";
    let row = query(sql);
    document(db, row.bind(name)).await
}

pub async fn update_approval(db: impl Executor<'_>, name: &str, update: ApprovalUpdate<'_>) -> Result<()> {
    let sql = "
        UPDATE servers
        SET approved_entry = coalesce($2, approved_entry),
            submitted_by = CASE WHEN $3::text IS NULL THEN submitted_by
                WHEN $4 THEN ARRAY[$3]
                ELSE array_remove(submitted_by, $3) || $3 END
        WHERE name = $1";
    query(sql)
        .bind(name)
        .bind(update.approved_entry.map(Json))
        .bind(update.submitter)
        .bind(update.replaces_submitters)
        .execute(db)
        .await?;
    Ok(())
}

/// Whether the server's Kubernetes object has been deleted.
pub async fn is_deleted(db: impl Executor<'_>, name: &str) -> Result<bool> {
    Ok(query_scalar("SELECT is_deleted FROM servers WHERE name = $1")
        .bind(name)
        .fetch_one(db)
        .await?)
}

/// Also removes its approval and its pins, and supersedes its open reviews.
pub async fn mark_deleted(db: impl Executor<'_>, name: &str) -> Result<()> {
    let sql = "
        WITH moot AS (
            UPDATE reviews
            SET state = 'superseded', held_by = NULL
            WHERE server = $1 AND state IN ('open', 'superseded')
        ),
        unpinned AS (DELETE FROM pins WHERE server = $1)
        UPDATE servers
        SET approved_entry = NULL, approved_by = NULL, approved_at = NULL, excuses = '{}', is_deleted = true
        WHERE name = $1";
    query(sql).bind(name).execute(db).await?;
    Ok(())
}

pub async fn clear_deleted(db: impl Executor<'_>, names: &[&str]) -> Result<()> {
    query("UPDATE servers SET is_deleted = false WHERE is_deleted AND name = ANY ($1)")
        .bind(names)
        .execute(db)
        .await?;
    Ok(())
}
