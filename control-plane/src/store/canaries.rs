//! The specs that profiles are trying on some of their sidecars.

use picket_domain::model::CanaryView;
use picket_domain::registry::{Audience, ProfileSpec};
use picket_proto::time::Time;
use sqlx::query;
use sqlx::types::Json;

use super::audit::filter::{Sql, push_time};
use super::{Executor, Result, document, documents};

#[derive(sqlx::FromRow)]
pub struct Member {
    pub id: String,
    pub groups: Vec<String>,
    pub leased: bool,
}

/// One sidecar's calls that one defence refused or, with none, that were allowed.
#[derive(sqlx::FromRow)]
pub struct Count {
    pub sidecar: String,
    pub defence: Option<String>,
    pub calls: i64,
    pub approved: i64,
}

/// The comparison starts again.
pub async fn upsert(
    db: impl Executor<'_>,
    profile: &str,
    spec: &ProfileSpec,
    audience: &Audience,
    by: &str,
) -> Result<()> {
    let sql = "
        INSERT INTO canaries
        VALUES ($1, $2, $3, $4)
        ON CONFLICT (profile)
        DO UPDATE SET (spec, audience, started_by, started_at) = ($2, $3, $4, now())";
    let upsert = query(sql).bind(profile).bind(Json(spec)).bind(audience.to_string());
    upsert.bind(by).execute(db).await?;
    Ok(())
}

/// Returns whether there was one.
pub async fn delete(db: impl Executor<'_>, profile: &str) -> Result<bool> {
    let delete = query("DELETE FROM canaries WHERE profile = $1").bind(profile);
    Ok(delete.execute(db).await?.rows_affected() > 0)
}

pub async fn find(db: impl Executor<'_>, profile: &str) -> Result<Option<CanaryView>> {
    document(
        db,
        query("SELECT to_json(c) FROM canaries c WHERE profile = $1").bind(profile),
    )
    .await
}

pub async fn list(db: impl Executor<'_>, after: &str, limit: i64) -> Result<Vec<CanaryView>> {
    let rows = query("SELECT to_json(c) FROM canaries c WHERE profile > $1 ORDER BY profile LIMIT $2");
    documents(db, rows.bind(after).bind(limit)).await
}

pub async fn members(db: impl Executor<'_>, profile: &str) -> Result<Vec<Member>> {
    let sql = "SELECT id, groups, leased FROM fleet f JOIN sidecars USING (id) WHERE f.profile = $1";
    Ok(sqlx::query_as(sql).bind(profile).fetch_all(db).await?)
}

/// Each call counts once, by its last decision.
pub async fn counts(db: impl Executor<'_>, profile: &str, since: Time) -> Result<Vec<Count>> {
    let mut sql = Sql::new(
        "SELECT sidecar, defence, count(*) AS calls, count(*) FILTER (WHERE approved) AS approved
        FROM (
            SELECT DISTINCT ON (d.chain, call_id) sidecar, defence, approved
            FROM audit_records d JOIN audit_chains c ON c.id = d.chain
            WHERE decision IS NOT NULL AND profile = ",
    );
    sql.push_bind(profile);
    push_time(&mut sql, " AND at >= ", Some(since));
    sql.push(" ORDER BY d.chain, call_id, d.seq DESC) last GROUP BY 1, 2");
    Ok(sql.build_query_as().persistent(false).fetch_all(db).await?)
}
