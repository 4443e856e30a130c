//! Join tokens and callers' tokens. Only their digests are stored.

use picket_domain::model::{CallerTraits, CallerView};
use picket_proto::laptop::Owner;
use picket_proto::names::ProfileName;
use picket_proto::time::Seconds;
use sqlx::query;
use sqlx::types::Json;

use super::{Executor, Result, document, documents};

pub struct NewCaller<'a> {
    pub profile: &'a str,
    pub name: &'a str,
    pub token_digest: String,
    pub created_by: &'a str,
    pub traits: CallerTraits,
}

pub struct NewJoinToken<'a> {
    pub digest: String,
    pub profile: &'a str,
    pub lifetime: Seconds,
    pub owner: Option<&'a Owner>,
    /// The digest of the verifier of the sign-in that it is given for.
    pub sign_in: Option<String>,
    pub for_laptops: bool,
}

/// What a join token lets a sidecar be.
#[derive(serde::Deserialize)]
pub struct Enrolment {
    pub profile: ProfileName,
    pub owner: Option<Owner>,
    /// It is only for an unattended `picket join`.
    pub for_laptops: bool,
}

/// Returns false if its sign-in has had a token already. Also deletes the join tokens that have expired.
pub async fn insert_join_token(db: impl Executor<'_>, token: NewJoinToken<'_>) -> Result<bool> {
    let sql = "
        WITH expired AS (DELETE FROM join_tokens WHERE expires_at < surely_past())
        INSERT INTO join_tokens (token_digest, profile, expires_at, owner, sign_in, for_laptops)
        VALUES ($1, $2, now() + make_interval(secs => $3), $4, $5, $6)
        ON CONFLICT DO NOTHING";
    let inserted = query(sql)
        .bind(token.digest)
        .bind(token.profile)
        .bind(f64::from(token.lifetime.0))
        .bind(token.owner.map(Json))
        .bind(token.sign_in)
        .bind(token.for_laptops)
        .execute(db)
        .await?;
    Ok(inserted.rows_affected() > 0)
}

/// `None` if the token is unknown or has expired.
pub async fn find_join_token(db: impl Executor<'_>, digest: &str) -> Result<Option<Enrolment>> {
    let sql = "
        SELECT json_build_object('profile', profile, 'owner', owner, 'for_laptops', for_laptops)
        FROM join_tokens
        WHERE token_digest = $1 AND expires_at > now()";
    let row = query(sql);
    document(db, row.bind(digest)).await
}

/// Ties a join token to one sidecar. Returns false if it is tied to another.
pub async fn claim_join_token(db: impl Executor<'_>, digest: &str, sidecar: &str) -> Result<bool> {
    let claim = query("UPDATE join_tokens SET sidecar = $2 WHERE token_digest = $1 AND coalesce(sidecar, $2) = $2");
    Ok(claim.bind(digest).bind(sidecar).execute(db).await?.rows_affected() > 0)
}

/// A caller that exists keeps the traits that are not given.
pub async fn upsert_caller(db: impl Executor<'_>, caller: NewCaller<'_>) -> Result<()> {
    let sql = "
        INSERT INTO callers AS c
        VALUES ($1, $2, $3, $4, now(), $5, coalesce($6, '{}'::text[]))
        ON CONFLICT (profile, name)
        DO UPDATE SET token_digest = $3,
            created_by = $4,
            created_at = now(),
            tenant = coalesce($5, c.tenant),
            groups = coalesce($6, c.groups)";
    query(sql)
        .bind(caller.profile)
        .bind(caller.name)
        .bind(caller.token_digest)
        .bind(caller.created_by)
        .bind(caller.traits.tenant)
        .bind(caller.traits.groups)
        .execute(db)
        .await?;
    Ok(())
}

/// Returns whether there was such a caller.
pub async fn delete_caller(db: impl Executor<'_>, profile: &str, name: &str) -> Result<bool> {
    let delete = query("DELETE FROM callers WHERE profile = $1 AND name = $2");
    Ok(delete.bind(profile).bind(name).execute(db).await?.rows_affected() > 0)
}

/// In order of `PROFILE/NAME`, which is also the form of `after`.
pub async fn list_callers(db: impl Executor<'_>, after: &str, limit: i64) -> Result<Vec<CallerView>> {
    let sql = "
        SELECT to_json(c)
        FROM callers c
        WHERE profile || '/' || name > $1
        ORDER BY profile || '/' || name
        LIMIT $2";
    let rows = query(sql);
    documents(db, rows.bind(after).bind(limit)).await
}
