//! Operators' tokens.

use std::collections::BTreeSet;

use picket_domain::actor::{Actor, Role, TeamRoles};
use picket_domain::model::OperatorToken;
use picket_proto::time::Seconds;
use sqlx::types::Json;
use sqlx::{query, query_scalar};

use super::{Executor, Result, document, documents};

/// The id of the token that the control plane is started with.
pub const STARTUP_TOKEN_ID: &str = "startup";

pub struct NewToken<'a> {
    pub id: String,
    pub operator: &'a str,
    pub roles: &'a BTreeSet<Role>,
    pub digest: String,
    pub created_by: &'a str,
    pub lifetime: Seconds,
}

fn role_names(roles: &BTreeSet<Role>) -> Vec<&'static str> {
    roles.iter().map(|role| role.as_str()).collect()
}

/// Returns whether it differs from what was stored.
pub async fn upsert_startup_token(
    db: impl Executor<'_>,
    operator: &str,
    digest: &str,
    created_by: &str,
) -> Result<bool> {
    let sql = "
        INSERT INTO operator_tokens AS t
        VALUES ($1, $2, '{administrator}', $3, $4)
        ON CONFLICT (id)
        DO UPDATE SET operator = $2, token_digest = $3, created_at = now()
        WHERE (t.operator, t.token_digest) <> ($2, $3)";
    let written = query(sql)
        .bind(STARTUP_TOKEN_ID)
        .bind(operator)
        .bind(digest)
        .bind(created_by)
        .execute(db)
        .await?;
    Ok(written.rows_affected() > 0)
}

pub async fn insert_token(
    db: impl Executor<'_>,
    token: NewToken<'_>,
    team_roles: &TeamRoles,
) -> Result<Option<OperatorToken>> {
    let sql = "
        INSERT INTO operator_tokens AS t
        VALUES ($1, $2, $3, $4, $5, now(), now() + make_interval(secs => $6), NULL, '{}', $7)
        RETURNING to_json(t)";
    let insert = query(sql)
        .bind(token.id)
        .bind(token.operator)
        .bind(role_names(token.roles))
        .bind(token.digest)
        .bind(token.created_by)
        .bind(f64::from(token.lifetime.0))
        .bind(Json(team_roles));
    document(db, insert).await
}

/// `None` if the id is taken. Also deletes the tokens of sign-ins that ended over `retention_days` ago.
pub async fn insert_sign_in_token(
    db: impl Executor<'_>,
    token: NewToken<'_>,
    aliases: &[String],
    groups: &[String],
    retention_days: i32,
) -> Result<Option<OperatorToken>> {
    let sql = "
        WITH old AS (
            DELETE FROM operator_tokens
            WHERE id LIKE 'oidc-%' AND expires_at < surely_past() - make_interval(days => $8)
        )
        INSERT INTO operator_tokens AS t
        VALUES ($1, $2, $3, $4, $5, now(), now() + make_interval(secs => $6), NULL, $7, '{}', $9)
        ON CONFLICT DO NOTHING
        RETURNING to_jsonb(t) || jsonb_build_object('team_roles', team_roles(team_roles, groups))";
    let insert = query(sql)
        .bind(token.id)
        .bind(token.operator)
        .bind(role_names(token.roles))
        .bind(token.digest)
        .bind(token.created_by)
        .bind(f64::from(token.lifetime.0))
        .bind(aliases)
        .bind(retention_days)
        .bind(groups);
    document(db, insert).await
}

/// The holder of the token with this digest, unless it has expired or been revoked.
pub async fn token_holder(db: impl Executor<'_>, digest: &str) -> Result<Option<Actor>> {
    let sql = "
        SELECT json_build_object(
            'name', operator, 'roles', roles, 'team_roles', team_roles(team_roles, groups), 'token', id, 'aliases', aliases
        )
        FROM operator_tokens
        WHERE token_digest = $1 AND revoked_at IS NULL AND (expires_at IS NULL OR expires_at > now())";
    let row = query(sql);
    document(db, row.bind(digest)).await
}

/// In order of `OPERATOR/ID`, which is also the form of `after`.
pub async fn list_tokens(db: impl Executor<'_>, after: &str, limit: i64) -> Result<Vec<OperatorToken>> {
    let sql = "
        SELECT to_jsonb(t) || jsonb_build_object('team_roles', team_roles(team_roles, groups))
        FROM operator_tokens t
        WHERE operator || '/' || id > $1
        ORDER BY operator || '/' || id
        LIMIT $2";
    let rows = query(sql);
    documents(db, rows.bind(after).bind(limit)).await
}

/// Returns the tokens that it revoked. The startup token is never among them.
pub async fn revoke_tokens(db: impl Executor<'_>, id_or_operator: &str) -> Result<Vec<OperatorToken>> {
    let sql = "
        UPDATE operator_tokens t
        SET revoked_at = now()
        WHERE lower($1) IN (id, lower(operator)) AND id <> $2 AND revoked_at IS NULL
        RETURNING to_json(t)";
    let revoke = query(sql);
    documents(db, revoke.bind(id_or_operator).bind(STARTUP_TOKEN_ID)).await
}

/// Whether the log has this use of a break-glass token from the last minute. `after` is the entry's JSON text.
pub async fn is_break_glass_logged(db: impl Executor<'_>, operator: &str, after: &str) -> Result<bool> {
    let sql = "
        SELECT EXISTS (
            SELECT
            FROM changes
            WHERE name = $1
                AND action = 'break-glass'
                AND after = $2
                AND at BETWEEN now() - interval '1 minute' AND now() + interval '5 seconds'
        )";
    let exists = query_scalar(sql);
    Ok(exists.bind(operator).bind(after).fetch_one(db).await?)
}
