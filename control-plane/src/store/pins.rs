//! The approved definitions of each server.

use picket_domain::model::PinView;
use picket_guard::screening::{Finding, Verdict};
use picket_mcp::definition::DefinitionKind;
use picket_proto::fingerprint::Definition;
use picket_proto::policy::Access;
use picket_proto::to_json;
use picket_proto::varying::Varying;
use sqlx::types::Json;
use sqlx::{query, query_scalar};

use super::{Executor, Result, documents};

pub struct NewPin<'a> {
    pub server: &'a str,
    pub definition: &'a Definition,
    pub access: Access,
    /// Whether `access` also replaces that of a pin that exists.
    pub replaces_access: bool,
    pub verdict: Verdict,
    pub findings: &'a [Finding],
    pub operator: &'a str,
    /// The reason that the definition's review is closed with.
    pub reason: Option<&'a str>,
    /// Why the operator overrules the screen, if they do.
    pub override_reason: Option<&'a str>,
    /// With none, a pin that exists keeps its own.
    pub varies: &'a [Varying],
}

/// What becomes of the other pins of a definition's name.
#[derive(Clone, Copy, PartialEq)]
pub enum OldPins {
    Keep,
    Replace,
}

pub async fn list(db: impl Executor<'_>, server: &str) -> Result<Vec<PinView>> {
    let sql = "
        SELECT to_json(p)
        FROM (
            SELECT kind, name, fingerprint, access, approved_by, approved_at, definition, verdict, findings::json,
                override_by, override_reason, coalesce(varies, '[]') AS varies
            FROM pins
            WHERE server = $1
            ORDER BY kind = 'version', kind DESC, name, approved_at
        ) p";
    let rows = query(sql);
    documents(db, rows.bind(server)).await
}

pub async fn has_tool(db: impl Executor<'_>, server: &str, tool: &str) -> Result<bool> {
    let row = query("SELECT FROM pins WHERE server = $1 AND kind = 'tool' AND name = $2");
    Ok(row.bind(server).bind(tool).fetch_optional(db).await?.is_some())
}

/// One definition for each of the server's names: `definition` itself, or else the newest held one, or else a
/// pinned one.
pub async fn catalog_with(db: impl Executor<'_>, server: &str, definition: &str) -> Result<Vec<String>> {
    let sql = "
        SELECT DISTINCT ON (kind, name) definition
        FROM (
            SELECT kind, name, definition, 0 AS id
            FROM pins
            WHERE server = $1 AND kind <> 'lock'
            UNION ALL
            SELECT kind, name, definition, id
            FROM reviews
            WHERE server = $1 AND proposed_by IS NULL AND (state = 'open' OR definition = $2)
        ) known
        ORDER BY kind, name, definition = $2 DESC, id DESC";
    let rows = query_scalar(sql);
    Ok(rows.bind(server).bind(definition).fetch_all(db).await?)
}

/// Also closes the definition's review. A pin that exists keeps its override, and keeps its approver unless its access
/// changes.
pub async fn upsert(db: impl Executor<'_>, pin: NewPin<'_>) -> Result<()> {
    let sql = "
        WITH closed AS (
            UPDATE reviews
            SET state = 'approved', decided_by = $7, decided_at = now(), reason = $13
            WHERE server = $1 AND fingerprint = $4 AND state IN ('open', 'rejected')
        )
        INSERT INTO pins AS p
        VALUES ($1, $2, $3, $4, $5, $6, $7, now(), $9, $10, $11, $12, nullif($14, '[]'::jsonb))
        ON CONFLICT (server, fingerprint)
        DO UPDATE SET verdict = $9,
            findings = $10,
            varies = coalesce(excluded.varies, p.varies),
            override_by = coalesce($11, p.override_by),
            override_reason = coalesce($12, p.override_reason),
            access = CASE WHEN $8 THEN $6 ELSE p.access END,
            approved_by = CASE WHEN $8 AND p.access <> $6 THEN $7 ELSE p.approved_by END,
            approved_at = CASE WHEN $8 AND p.access <> $6 THEN now() ELSE p.approved_at END";
    query(sql)
        .bind(pin.server)
        .bind(pin.definition.kind.as_str())
        .bind(&pin.definition.name)
        .bind(pin.definition.fingerprint.as_str())
        .bind(&*pin.definition.text)
        .bind(pin.access.as_str())
        .bind(pin.operator)
        .bind(pin.replaces_access)
        .bind(pin.verdict.as_str())
        .bind(to_json(&pin.findings))
        .bind(pin.override_reason.map(|_| pin.operator))
        .bind(pin.override_reason)
        .bind(pin.reason)
        .bind(Json(pin.varies))
        .execute(db)
        .await?;
    Ok(())
}

/// Moves the pins that a definition replaces into its review, which is opened if there is none.
pub async fn move_to_review(
    db: impl Executor<'_>,
    server: &str,
    definition: &Definition,
    old_pins: OldPins,
) -> Result<()> {
    let sql = "
        WITH gone AS (
            DELETE FROM pins
            WHERE NOT $6 AND (server, kind, name) = ($1, $2, $3)
            RETURNING *
        )
        INSERT INTO reviews (server, kind, name, fingerprint, definition, reported_by, replaced, previous)
        SELECT $1, $2, $3, $4, $5, '{}', (SELECT coalesce(json_agg(gone), '[]') FROM gone),
            (
                SELECT definition
                FROM pins
                WHERE (server, kind, name) = ($1, $2, $3)
                ORDER BY approved_at DESC
                LIMIT 1
            )
        ON CONFLICT (server, fingerprint)
        WHERE state IN ('open', 'rejected')
        DO UPDATE SET replaced = excluded.replaced";
    query(sql)
        .bind(server)
        .bind(definition.kind.as_str())
        .bind(&definition.name)
        .bind(definition.fingerprint.as_str())
        .bind(&*definition.text)
        .bind(old_pins == OldPins::Keep)
        .execute(db)
        .await?;
    Ok(())
}

/// Puts back the pins that a review replaced.
/// Open and rejected reviews of those definitions, or of its own, are superseded.
pub async fn restore_from_review(db: impl Executor<'_>, server: &str, review: i64) -> Result<()> {
    let sql = "
        WITH back AS (
            INSERT INTO pins
            SELECT p.*
            FROM reviews r, json_populate_recordset(NULL::pins, r.replaced) p
            WHERE r.id = $2
            ON CONFLICT DO NOTHING
            RETURNING fingerprint
        )
        UPDATE reviews
        SET state = 'superseded', held_by = NULL
        WHERE server = $1
            AND state IN ('open', 'rejected')
            AND fingerprint IN (SELECT fingerprint FROM back UNION SELECT fingerprint FROM reviews WHERE id = $2)";
    query(sql).bind(server).bind(review).execute(db).await?;
    Ok(())
}

/// Returns whether there was such a pin.
pub async fn delete(db: impl Executor<'_>, server: &str, fingerprint: &str) -> Result<bool> {
    let delete = query("DELETE FROM pins WHERE server = $1 AND fingerprint = $2");
    Ok(delete.bind(server).bind(fingerprint).execute(db).await?.rows_affected() > 0)
}

/// Deletes each of the server's pins whose kind and name are not in `kept`.
pub async fn delete_except(db: impl Executor<'_>, server: &str, kept: &[(DefinitionKind, &str)]) -> Result<()> {
    let (kinds, names): (Vec<_>, Vec<_>) = kept.iter().map(|(kind, name)| (kind.as_str(), *name)).unzip();
    let sql = "
        DELETE FROM pins
        WHERE server = $1 AND (kind, name) NOT IN (SELECT * FROM unnest($2::text[], $3::text[]))";
    query(sql).bind(server).bind(kinds).bind(names).execute(db).await?;
    Ok(())
}
