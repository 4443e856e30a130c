//! Finds and counts decisions.

use picket_domain::model::{AuditCount, AuditQuery};
use picket_proto::time::{Millis, Time};
use sqlx::{query, query_scalar};

use super::filter::{self, Sql, TermIndex, push_conditions, push_time};
use crate::store::rows::CountRow;
use crate::store::{Connection, Executor, Result};

/// A common term is soonest found by reading the newest decisions, and a rare one by its index. The planner cannot
/// tell which it has, so this many of the newest are tried first.
const NEWEST_TO_SCAN: i64 = 30_000;
const FILED_MILLIS: &str = "(extract(epoch FROM d.at) * 1000)";
const STORED_MICROS: &str = "(extract(epoch FROM d.stored_at) * 1e6)";
/// Follows the time in an `ORDER BY`.
const NEWEST_FIRST_LIMIT: &str = " DESC, d.seq DESC, d.chain DESC LIMIT ";

/// Where a decision lies in a list. The fields are in sort order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// In a search, the millisecond that it is filed under. In a tail, the microsecond at which it was stored.
    pub time: i64,
    pub seq: i64,
    pub chain: i64,
}

impl From<[i64; 3]> for Position {
    fn from([time, seq, chain]: [i64; 3]) -> Self {
        Self { time, seq, chain }
    }
}

/// A decision that matches a search.
#[derive(sqlx::FromRow)]
pub struct Match {
    #[sqlx(rename = "place", try_from = "[i64; 3]")]
    pub position: Position,
    /// The time that it is filed under.
    pub at: Millis,
    /// Its chain's sidecar and profile.
    pub owner: Option<[String; 2]>,
    pub body: String,
    /// The records of the same call that follow it.
    pub later: Vec<String>,
}

/// Starts a statement whose rows are [`Match`]es. `time` is the SQL for [`Position::time`].
fn select_matches(search: &AuditQuery, time: &str) -> Sql {
    let mut sql = filter::start(search);
    sql.push("SELECT ARRAY[").push(time).push(
        "::bigint, d.seq, d.chain] AS place, (extract(epoch FROM d.at) * 1000)::bigint AS at, d.body,
         (SELECT ARRAY[sidecar, profile] FROM audit_chains WHERE id = d.chain) AS owner,
         -- A decision whose time was a guess can be filed after its outcome.
         ARRAY(SELECT body FROM audit_records l
               WHERE l.call_id = d.call_id AND l.at >= d.at - interval '168 hours'
                   AND l.chain + 0 = d.chain AND l.seq + 0 > d.seq) AS later",
    );
    sql
}

fn push_before(sql: &mut Sql, position: Option<Position>) {
    if let Some(Position { time, seq, chain }) = position {
        let time = Some(Time::from_millis(time));
        push_time(sql, " AND d.at <= ", time);
        push_time(sql, " AND (d.at, d.seq, d.chain) < (", time);
        sql.push(", ").push_bind(seq).push(", ").push_bind(chain).push(")");
    }
}

fn push_micros(sql: &mut Sql, condition: &str, micros: i64) {
    sql.push(condition)
        .push("'epoch'::timestamptz + ")
        .push_bind(micros.clamp(0, 1 << 53))
        .push(" * interval '1 microsecond'");
}

/// Lasts until the transaction ends. The newest partition is young, so the planner's statistics for it are often wrong.
pub async fn disable_sequential_scans(db: impl Executor<'_>) -> Result<()> {
    query("SET LOCAL enable_seqscan = off").execute(db).await?;
    Ok(())
}

/// The matches that lie before a position, newest first.
pub async fn newest(
    db: &mut Connection,
    search: &AuditQuery,
    before: Option<Position>,
    limit: i64,
) -> Result<Vec<Match>> {
    let may_be_rare = !filter::terms(search).is_empty() || search.caller_like.is_some();
    if may_be_rare && search.id.is_none() {
        let matches = scan_newest(db, search, before, limit).await?;
        if matches.len() as i64 == limit {
            return Ok(matches);
        }
    }
    let mut sql = select_matches(search, FILED_MILLIS);
    sql.push(" FROM audit_records d");
    push_conditions(&mut sql, search, TermIndex::Allow);
    push_before(&mut sql, before);
    // An order that no index gives makes the planner start from the narrowest one.
    let is_narrow = may_be_rare || search.after_calling.is_some() || search.flow || search.flow_from.is_some();
    let order = if is_narrow {
        " ORDER BY d.at + interval '0'"
    } else {
        " ORDER BY d.at"
    };
    sql.push(order).push(NEWEST_FIRST_LIMIT).push_bind(limit);
    Ok(sql.build_query_as().persistent(false).fetch_all(db).await?)
}

/// As [`newest`], among only the newest [`NEWEST_TO_SCAN`] decisions.
async fn scan_newest(
    db: &mut Connection,
    search: &AuditQuery,
    before: Option<Position>,
    limit: i64,
) -> Result<Vec<Match>> {
    let mut sql = select_matches(search, FILED_MILLIS);
    sql.push(" FROM (SELECT * FROM audit_records d");
    push_conditions(&mut sql, &filter::time_ordered_part(search), TermIndex::Avoid);
    push_before(&mut sql, before);
    sql.push(" ORDER BY d.at")
        .push(NEWEST_FIRST_LIMIT)
        .push_bind(NEWEST_TO_SCAN)
        .push(") d");
    push_conditions(&mut sql, search, TermIndex::Avoid);
    sql.push(" ORDER BY d.at").push(NEWEST_FIRST_LIMIT).push_bind(limit);
    Ok(sql.build_query_as().persistent(false).fetch_all(db).await?)
}

/// The age of the oldest open transaction among this job's connections, on any replica. Zero if there is none.
pub async fn oldest_transaction_micros(db: impl Executor<'_>, job: &str) -> Result<i64> {
    let sql = "
        SELECT coalesce(extract(epoch FROM clock_timestamp() - min(xact_start)) * 1e6, 0)::bigint
        FROM pg_stat_activity
        WHERE datname = current_database() AND application_name LIKE 'picket ' || $1 || ' %'";
    let age = query_scalar(sql);
    Ok(age.bind(job).fetch_one(db).await?)
}

/// The matches that were stored after a position and before a time, oldest first.
pub async fn stored_between(
    db: impl Executor<'_>,
    search: &AuditQuery,
    after: Position,
    before_micros: i64,
    limit: i64,
) -> Result<Vec<Match>> {
    let mut sql = select_matches(search, STORED_MICROS);
    sql.push(" FROM audit_records d");
    push_conditions(&mut sql, search, TermIndex::Avoid);
    push_micros(&mut sql, " AND d.whole IS NOT NULL AND d.stored_at < ", before_micros);
    push_micros(&mut sql, " AND (d.stored_at, d.seq, d.chain) > (", after.time);
    sql.push(", ").push_bind(after.seq).push(", ").push_bind(after.chain);
    sql.push(") ORDER BY d.stored_at, d.seq, d.chain LIMIT ")
        .push_bind(limit);
    Ok(sql.build_query_as().persistent(false).fetch_all(db).await?)
}

/// Counts calls by server and by the defence that refused, largest first. Each counts once, by its last decision.
pub async fn count(db: impl Executor<'_>, search: &AuditQuery, limit: i64) -> Result<Vec<AuditCount>> {
    let mut sql = filter::start(search);
    sql.push("SELECT d.server, d.defence, count(*) AS calls FROM audit_records d");
    push_conditions(&mut sql, search, TermIndex::Allow);
    let no_later_decision = " AND NOT EXISTS (
        SELECT FROM audit_records l
        WHERE (l.call_id, l.chain) = (d.call_id, d.chain) AND l.seq > d.seq AND l.decision IS NOT NULL";
    sql.push(no_later_decision);
    push_time(&mut sql, " AND l.at >= ", search.since);
    sql.push(") GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2 LIMIT ")
        .push_bind(limit);
    let rows: Vec<CountRow> = sql.build_query_as().persistent(false).fetch_all(db).await?;
    Ok(rows.into_iter().map(AuditCount::from).collect())
}
