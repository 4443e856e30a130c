//! The console's sessions. Each is known by the digest of its secret.

use picket_domain::actor::Actor;
use picket_proto::time::Seconds;
use sqlx::query;

use super::{Executor, Result, document};

/// `token_id` names the operator's token that it rests on. Also deletes the sessions that have expired.
pub async fn insert(db: impl Executor<'_>, digest: &str, token_id: &str, lifetime: Seconds) -> Result<()> {
    let sql = "
        WITH old AS (DELETE FROM sessions WHERE expires_at < surely_past())
        INSERT INTO sessions
        SELECT $1, token_digest, now() + make_interval(secs => $3)
        FROM operator_tokens
        WHERE id = $2";
    query(sql)
        .bind(digest)
        .bind(token_id)
        .bind(f64::from(lifetime.0))
        .execute(db)
        .await?;
    Ok(())
}

/// The session's operator, unless it or its token has ended.
pub async fn holder(db: impl Executor<'_>, digest: &str) -> Result<Option<Actor>> {
    let sql = "
        SELECT json_build_object(
            'name', operator, 'roles', roles, 'team_roles', team_roles(team_roles, groups), 'token', id, 'aliases', aliases
        )
        FROM sessions s
        JOIN operator_tokens t USING (token_digest)
        WHERE digest = $1 AND revoked_at IS NULL AND least(s.expires_at, t.expires_at) > now()";
    let row = query(sql);
    document(db, row.bind(digest)).await
}

pub async fn delete(db: impl Executor<'_>, digest: &str) -> Result<()> {
    query("DELETE FROM sessions WHERE digest = $1")
        .bind(digest)
        .execute(db)
        .await?;
    Ok(())
}
