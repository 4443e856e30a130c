//! The specs of resources.

use picket_domain::model::{Exported, Profile};
use picket_domain::registry::{Audience, Kind, Resource};
use serde::Deserialize;
use serde_json::Value;
use sqlx::query;
use sqlx::types::Json;

use super::{Executor, Result, document, documents};

#[derive(Deserialize)]
pub struct ResourceRow {
    pub spec: Value,
    pub version: i64,
    pub is_in_force: bool,
    pub submitted_by: Vec<String>,
    pub proposals: Vec<ProposalRow>,
    pub canary: Option<CanaryRow>,
}

#[derive(Deserialize)]
pub struct CanaryRow {
    pub audience: Audience,
    pub started_by: String,
    pub spec: Value,
}

#[derive(Deserialize)]
pub struct ProposalRow {
    pub review: i64,
    pub by: String,
    pub reason: Option<String>,
    pub canary: Option<Audience>,
    pub spec: Value,
}

#[derive(Deserialize)]
pub struct ExportRow {
    pub cursor: String,
    pub resource: Exported,
}

/// The resource, with its open proposals.
pub async fn find(db: impl Executor<'_>, kind: Kind, name: &str) -> Result<Option<ResourceRow>> {
    let sql = "
        SELECT json_build_object(
            'spec', spec,
            'version', version,
            'is_in_force', is_in_force,
            'submitted_by', ARRAY(SELECT unnest(submitted_by) FROM servers WHERE $1 = 'McpServer' AND name = $2),
            'canary', (SELECT to_json(c) FROM canaries c WHERE $1 = 'Profile' AND profile = $2),
            'proposals', ARRAY(
                SELECT json_build_object(
                    'review', id, 'by', proposed_by, 'reason', proposal_reason, 'spec', definition::json, 'canary', canary
                )
                FROM reviews v
                WHERE v.kind = $3 AND v.name = $2 AND state = 'open' AND proposed_by IS NOT NULL
                ORDER BY id
            )
        )
        FROM resources
        WHERE kind = $1 AND name = $2";
    let row = query(sql);
    document(db, row.bind(kind.as_str()).bind(name).bind(kind.noun())).await
}

/// Each write raises the version. A publisher whose domain changes loses its attestation.
pub async fn upsert(db: impl Executor<'_>, resource: &Resource) -> Result<()> {
    let upsert = match resource {
        Resource::Team(_, spec) => query(
            "INSERT INTO teams AS t (spec, name)
            VALUES ($1, $2)
            ON CONFLICT (name)
            DO UPDATE SET spec = $1, version = t.version + 1",
        )
        .bind(Json(spec)),
        Resource::Webhook(_, spec) => query(
            "INSERT INTO webhooks AS t (spec, name)
            VALUES ($1, $2)
            ON CONFLICT (name)
            DO UPDATE SET spec = $1, version = t.version + 1",
        )
        .bind(Json(spec)),
        Resource::Publisher(_, spec) => query(
            "INSERT INTO publishers AS t (spec, name)
             VALUES ($1, $2)
             ON CONFLICT (name)
             DO UPDATE SET spec = $1,
                 version = t.version + 1,
                 attested = CASE WHEN t.spec ->> 'domain' IS NOT DISTINCT FROM $1 ->> 'domain' THEN t.attested END",
        )
        .bind(Json(spec)),
        Resource::Server(_, spec) => query(
            "INSERT INTO servers AS t (spec, name, publisher)
             VALUES ($1, $2, $1 ->> 'publisher')
             ON CONFLICT (name)
             DO UPDATE SET spec = $1, publisher = excluded.publisher, version = t.version + 1, updated_at = now()",
        )
        .bind(Json(spec)),
        Resource::Profile(_, spec) => query(
            "INSERT INTO profiles AS t (spec, name)
             VALUES ($1, $2)
             ON CONFLICT (name)
             DO UPDATE SET spec = $1, version = t.version + 1",
        )
        .bind(Json(spec)),
    };
    upsert.bind(resource.name()).execute(db).await?;
    Ok(())
}

/// Each kind comes after those that it can name.
pub async fn export(db: impl Executor<'_>, after: &str, limit: i64) -> Result<Vec<ExportRow>> {
    let sql = "
        SELECT json_build_object('cursor', place || name, 'resource', to_json(r))
        FROM resources r
        WHERE place || name > $1
        ORDER BY place || name
        LIMIT $2";
    let rows = query(sql);
    documents(db, rows.bind(after).bind(limit)).await
}

pub async fn export_one(db: impl Executor<'_>, kind: Kind, name: &str) -> Result<Option<Exported>> {
    let row = query("SELECT to_json(r) FROM resources r WHERE (kind, name) = ($1, $2)");
    document(db, row.bind(kind.as_str()).bind(name)).await
}

pub async fn find_profile(db: impl Executor<'_>, name: &str) -> Result<Option<Profile>> {
    Ok(select_profiles(db, Some(name), "", 1).await?.pop())
}

pub async fn list_profiles(db: impl Executor<'_>, after: &str, limit: i64) -> Result<Vec<Profile>> {
    select_profiles(db, None, after, limit).await
}

async fn select_profiles(db: impl Executor<'_>, name: Option<&str>, after: &str, limit: i64) -> Result<Vec<Profile>> {
    let sql = "
        SELECT to_json(r)
        FROM (
            SELECT name, spec, number AS policy_number, footprint, egress_reset_at, egress_reset_by
            FROM profiles
            JOIN policies ON profile = name
            WHERE ($1::text IS NULL OR name = $1) AND name > $2
            ORDER BY name
            LIMIT $3
        ) r";
    let rows = query(sql);
    documents(db, rows.bind(name).bind(after).bind(limit)).await
}

pub async fn reset_egress(db: impl Executor<'_>, profile: &str, operator: &str) -> Result<()> {
    let sql = "
        UPDATE profiles
        SET egress_reset_at = now(), egress_reset_by = $2
        WHERE name = $1";
    let reset = query(sql);
    reset.bind(profile).bind(operator).execute(db).await?;
    Ok(())
}
