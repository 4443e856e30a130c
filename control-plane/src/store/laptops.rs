//! Joined machines, their owners, and the servers that they reach directly.

use picket_domain::model::{DirectReport, PersonView, SidecarView};
use picket_domain::registry::LaptopsSpec;
use picket_proto::laptop::DirectServer;
use picket_proto::names::ProfileName;
use sqlx::types::Json;
use sqlx::{query, query_scalar};

use super::{Executor, Result, documents};

/// The profiles that have `laptops`.
pub async fn profiles(db: impl Executor<'_>) -> Result<Vec<(ProfileName, LaptopsSpec)>> {
    let sql = "
        SELECT json_build_array(name, spec -> 'laptops')
        FROM profiles
        WHERE spec ->> 'laptops' IS NOT NULL
        ORDER BY name";
    documents(db, query(sql)).await
}

/// Whether the sidecar is this person's, is in this profile, and has not been revoked.
pub async fn is_own(db: impl Executor<'_>, sidecar: &str, person: &str, profile: &str) -> Result<bool> {
    let own = query("SELECT FROM sidecars WHERE id = $1 AND person = $2 AND profile = $3 AND revoked_at IS NULL");
    let own = own.bind(sidecar).bind(person).bind(profile);
    Ok(own.fetch_optional(db).await?.is_some())
}

/// `is_revoked` is left false.
pub async fn people(db: impl Executor<'_>, after: &str, limit: i64) -> Result<Vec<PersonView>> {
    let sql = "
        SELECT json_build_object(
            'name', person,
            'profiles', array_agg(DISTINCT profile),
            'machines', coalesce(
                array_agg(hostname ORDER BY hostname) FILTER (WHERE revoked_at IS NULL AND NOT has_left), '{}'
            ),
            'seen_at', max(seen_at),
            'signed_in_at', max(signed_in_at),
            'is_revoked', false
        )
        FROM fleet
        WHERE person > $1
        GROUP BY person
        ORDER BY person
        LIMIT $2";
    documents(db, query(sql).bind(after).bind(limit)).await
}

/// Returns the ids of the sidecars that it has revoked.
pub async fn revoke_machines(db: impl Executor<'_>, person: &str) -> Result<Vec<String>> {
    let sql = "
        UPDATE sidecars
        SET revoked_at = now()
        WHERE person = $1 AND revoked_at IS NULL
        RETURNING id";
    Ok(query_scalar(sql).bind(person).fetch_all(db).await?)
}

/// Those that have not left.
pub async fn machines(db: impl Executor<'_>, person: &str) -> Result<Vec<SidecarView>> {
    let rows = query("SELECT to_json(f) FROM fleet f WHERE person = $1 AND NOT has_left ORDER BY hostname, id");
    documents(db, rows.bind(person)).await
}

/// Also deletes what it has reported.
pub async fn mark_left(db: impl Executor<'_>, sidecar: &str) -> Result<()> {
    let sql = "
        WITH reported AS (DELETE FROM direct_servers WHERE sidecar = $1)
        UPDATE sidecars SET has_left = true WHERE id = $1";
    query(sql).bind(sidecar).execute(db).await?;
    Ok(())
}

pub async fn upsert_direct(db: impl Executor<'_>, sidecar: &str, servers: &[DirectServer]) -> Result<()> {
    let sql = "
        INSERT INTO direct_servers
        VALUES ($1, $2, now())
        ON CONFLICT (sidecar)
        DO UPDATE SET servers = $2, reported_at = now()";
    query(sql).bind(sidecar).bind(Json(servers)).execute(db).await?;
    Ok(())
}

/// The reports that name any server, by sidecar.
pub async fn direct(db: impl Executor<'_>, person: Option<&str>, after: &str, limit: i64) -> Result<Vec<DirectReport>> {
    let sql = "
        SELECT to_json(r)
        FROM (
            SELECT sidecar, person, profile, hostname, reported_at, servers
            FROM direct_servers
            JOIN sidecars ON id = sidecar
            WHERE sidecar > $2 AND servers <> '[]' AND NOT has_left AND revoked_at IS NULL
                AND ($1::text IS NULL OR person = lower($1))
            ORDER BY sidecar
            LIMIT $3
        ) r";
    documents(db, query(sql).bind(person).bind(after).bind(limit)).await
}
