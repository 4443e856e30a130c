//! Reads decisions in their sidecars' order, for a replay.

use picket_proto::time::{Millis, Time};

use super::filter::{Sql, push_time};
use crate::store::{Executor, Result};

#[derive(sqlx::FromRow)]
pub struct Chain {
    pub id: i64,
    pub profile: String,
}

#[derive(sqlx::FromRow)]
pub struct Decided {
    pub seq: i64,
    pub at: Millis,
    pub body: String,
}

/// The chains of these profiles that have a decision since then.
pub async fn active_chains(db: impl Executor<'_>, profiles: &[&str], since: Time) -> Result<Vec<Chain>> {
    let mut sql = Sql::new("SELECT id, profile FROM audit_chains WHERE profile = ANY (");
    sql.push_bind(profiles)
        .push(") AND id IN (SELECT DISTINCT chain FROM audit_records WHERE decision IS NOT NULL");
    push_time(&mut sql, " AND at >= ", Some(since));
    sql.push(") ORDER BY id");
    Ok(sql.build_query_as().persistent(false).fetch_all(db).await?)
}

pub async fn decisions(db: impl Executor<'_>, chain: i64, after: i64, since: Time, limit: i64) -> Result<Vec<Decided>> {
    // The condition on `decision` is not an index's, so that the planner follows the chain.
    let mut sql = Sql::new(
        "SELECT seq, (extract(epoch FROM at) * 1000)::bigint AS at, body
        FROM audit_records
        WHERE coalesce(decision, '') <> '' AND chain = ",
    );
    sql.push_bind(chain).push(" AND seq > ").push_bind(after);
    push_time(&mut sql, " AND at >= ", Some(since));
    sql.push(" ORDER BY seq LIMIT ").push_bind(limit);
    Ok(sql.build_query_as().persistent(false).fetch_all(db).await?)
}
