//! People's grants.

use picket_domain::flow::grants::{Admitted, Stored, Usage};
use picket_domain::model::GrantQuery;
use picket_proto::time::Time;
use sqlx::{query, query_as, query_scalar};

use super::{Executor, Result, document, documents};

/// Which grants to revoke.
#[derive(Clone, Copy)]
pub enum Selection<'a> {
    Id(&'a str),
    Caller {
        profile: &'a str,
        caller: &'a str,
    },
    /// Those that name it, as a receiver or as a source.
    Server(&'a str),
}

#[derive(sqlx::FromRow)]
pub struct Revoked {
    pub id: String,
    pub profile: String,
    pub caller: String,
    pub allows: String,
}

/// A caller counts as revoked if that happened after the grant was made, or if it has had no token since.
pub async fn usage(db: impl Executor<'_>, profile: &str, id: &str, caller: &str, granted_at: Time) -> Result<Usage> {
    let usage = query(
        "SELECT json_build_object(
             'is_known', count(*) FILTER (WHERE id = $2) > 0,
             'stored', count(*),
             'active', count(body),
             'active_bytes', coalesce(sum(octet_length(body)), 0),
             'active_of_caller', count(body) FILTER (WHERE caller = $3),
             'is_caller_revoked', EXISTS (
                 SELECT FROM changes c
                 WHERE (c.name, c.kind, c.action) = ($3, 'caller', 'revoke-token')
                     AND strpos(c.after, '\"profile\":' || to_json($1)::text) > 0
                     AND (c.at >= $4::timestamptz OR NOT EXISTS (SELECT FROM callers t WHERE (t.profile, t.name) = ($1, $3)))))
         FROM grants WHERE profile = $1",
    );
    let usage = usage.bind(profile).bind(id).bind(caller).bind(granted_at.exact());
    Ok(document(db, usage).await?.unwrap_or_default())
}

/// One that has no body is stored as revoked by `refused_by`.
pub async fn insert(
    db: impl Executor<'_>,
    profile: &str,
    sidecar: &str,
    grant: &Admitted,
    refused_by: &str,
) -> Result<()> {
    query(
        "INSERT INTO grants VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10::timestamptz, $11::timestamptz, $12::timestamptz,
             CASE WHEN $9 IS NULL THEN $13 END, CASE WHEN $9 IS NULL THEN now() END, $14)",
    )
    .bind(&grant.id)
    .bind(profile)
    .bind(sidecar)
    .bind(&grant.caller)
    .bind(&grant.server)
    .bind(&grant.tool)
    .bind(&grant.pin)
    .bind(&grant.allows)
    .bind(grant.body.as_deref().ok())
    .bind(grant.granted_at.exact())
    .bind(grant.expires_at.exact())
    .bind(grant.kept_until.exact())
    .bind(refused_by)
    .bind(grant.body.as_ref().err().copied())
    .execute(db)
    .await?;
    Ok(())
}

/// The id and the body of each of a profile's grants.
pub async fn bodies(db: impl Executor<'_>, profile: &str) -> Result<Vec<(String, Option<String>)>> {
    let rows = query_as("SELECT id, body FROM grants WHERE profile = $1");
    Ok(rows.bind(profile).fetch_all(db).await?)
}

/// In order of `ID/PROFILE`, which is also the form of `after`. Each that is not revoked is given as active.
pub async fn list(db: impl Executor<'_>, filter: &GrantQuery, after: &str, limit: i64) -> Result<Vec<Stored>> {
    let rows = query(
        "SELECT to_json(r) FROM (
             SELECT g.*, CASE WHEN body IS NULL THEN 'revoked' ELSE 'active' END AS state,
                 CASE WHEN tool IS NULL THEN EXISTS (SELECT FROM parts p WHERE (p.server, p.entry_fingerprint) = (g.server, g.pin))
                      ELSE EXISTS (SELECT FROM pins p WHERE (p.server, p.fingerprint) = (g.server, g.pin)) END AS is_pinned
             FROM grants g
             WHERE ($1 IS NULL OR profile = $1) AND ($2 IS NULL OR $2 IN (caller, split_part(caller, ' ', 1)))
                 AND ($3 OR body IS NOT NULL) AND (id, profile) > (split_part($4, '/', 1), split_part($4, '/', 2))
             ORDER BY id, profile LIMIT $5) r",
    );
    let rows = rows
        .bind(&filter.profile)
        .bind(&filter.caller)
        .bind(filter.all)
        .bind(after)
        .bind(limit);
    documents(db, rows).await
}

/// The profiles that have a grant with this id.
pub async fn profiles_with(db: impl Executor<'_>, id: &str) -> Result<Vec<String>> {
    let profiles = query_scalar("SELECT profile FROM grants WHERE id = $1");
    Ok(profiles.bind(id).fetch_all(db).await?)
}

/// Returns those that were not revoked already.
pub async fn revoke(
    db: impl Executor<'_>,
    selection: Selection<'_>,
    operator: &str,
    reason: Option<&str>,
) -> Result<Vec<Revoked>> {
    let (id, profile, caller, server) = match selection {
        Selection::Id(id) => (Some(id), None, None, None),
        Selection::Caller { profile, caller } => (None, Some(profile), Some(caller), None),
        Selection::Server(server) => (None, None, None, Some(server)),
    };
    let revoke = query_as(
        "UPDATE grants SET body = NULL, revoked_by = $4, revoked_at = now(), reason = $5
         WHERE body IS NOT NULL AND (id = $1 OR profile = $2 AND caller = $3 OR strpos(body, to_json($6::text)::text) > 0)
         RETURNING id, profile, caller, allows",
    );
    let revoke = revoke.bind(id).bind(profile).bind(caller).bind(operator).bind(reason);
    Ok(revoke.bind(server).fetch_all(db).await?)
}

pub async fn has_ended(db: impl Executor<'_>) -> Result<bool> {
    let ended = query_scalar("SELECT EXISTS (SELECT FROM grants WHERE kept_until < surely_past())");
    Ok(ended.fetch_one(db).await?)
}

/// Returns the profiles that had any.
pub async fn delete_ended(db: impl Executor<'_>) -> Result<Vec<String>> {
    let delete = query_scalar(
        "WITH ended AS (DELETE FROM grants WHERE kept_until < surely_past() RETURNING profile)
         SELECT DISTINCT profile FROM ended",
    );
    Ok(delete.fetch_all(db).await?)
}
