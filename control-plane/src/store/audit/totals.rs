//! Running totals of the trail, so that a page of counts reads no records.

use picket_domain::model::AuditCount;
use picket_proto::time::Time;
use sqlx::{query, query_as, query_scalar};

use crate::store::rows::CountRow;
use crate::store::{Connection, Executor, Result};

/// The most slices of one length that can be asked for.
pub const MAX_SLICES: u32 = 32;
/// The lengths of the slices that are kept, in seconds.
const GRAINS: [i32; 3] = [120, 3600, 21_600];

/// A count of calls in one slice of time.
#[derive(sqlx::FromRow)]
pub struct Slice {
    pub slice: i64,
    #[sqlx(flatten, try_from = "CountRow")]
    pub count: AuditCount,
}

/// Makes other counting wait until the transaction ends.
async fn lock(db: &mut Connection) -> Result<()> {
    query("SELECT pg_advisory_xact_lock(7410, 9)").execute(db).await?;
    Ok(())
}

/// Adds about `limit` more records to the totals. Returns whether any are left. `db` must be in a transaction.
pub async fn add_new_records(db: &mut Connection, limit: i64) -> Result<bool> {
    lock(db).await?;
    // A chain's times hardly ever go back, so the bounds on `at` leave out most partitions.
    let sql = "
        WITH due AS (
            SELECT id, c.seq AS last, coalesce(k.seq, 0) AS after, coalesce(k.at, '-infinity') AS since,
                sum(least(c.seq - coalesce(k.seq, 0), $1)) OVER (
                    ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
                ) AS ahead
            FROM audit_chains c
            LEFT JOIN audit_counted k ON k.chain = c.id
            WHERE c.seq > coalesce(k.seq, 0)
        ),
        chosen AS (SELECT * FROM due WHERE coalesce(ahead, 0) < $1),
        new AS MATERIALIZED (
            SELECT r.*
            FROM chosen, LATERAL (
                SELECT chain, seq, at, call_id, decision, server, defence, caller
                FROM audit_records
                WHERE chain = id AND seq > after AND at >= since - interval '1 day'
                ORDER BY seq
                LIMIT $1
            ) r
        ),
        reached AS (
            SELECT id, last, CASE WHEN records = $1 THEN seq ELSE last END AS seq, coalesce(at, since) AS at
            FROM chosen
            LEFT JOIN (SELECT chain AS id, count(*) AS records, max(seq) AS seq, max(at) AS at FROM new GROUP BY 1) n
                USING (id)
        ),
        moved AS (
            INSERT INTO audit_counted SELECT id, seq, at FROM reached
            ON CONFLICT (chain) DO UPDATE SET (seq, at) = (excluded.seq, excluded.at)
        ),
        named AS (
            INSERT INTO audit_callers AS c SELECT caller, max(at) FROM new WHERE caller IS NOT NULL GROUP BY 1
            ON CONFLICT (caller) DO UPDATE SET last_at = excluded.last_at WHERE c.last_at < excluded.last_at
        ),
        recent AS (
            SELECT *
            FROM new
            WHERE decision IS NOT NULL AND at > (SELECT now() - make_interval(secs => $3 * max(g)) FROM unnest($2) g)
        ),
        -- A call's later decision takes the place of the one before it.
        steps AS (
            SELECT at, server, defence, 1 AS calls FROM recent
            UNION ALL
            SELECT e.*, -1
            FROM recent n, LATERAL (
                SELECT at, server, defence
                FROM audit_records
                WHERE call_id = n.call_id AND at BETWEEN n.at - interval '1 day' AND n.at
                    AND chain + 0 = n.chain AND seq + 0 < n.seq AND decision || '' IS NOT NULL
                ORDER BY seq + 0 DESC
                LIMIT 1
            ) e
        ),
        added AS (
            INSERT INTO audit_totals AS t
            SELECT seconds, date_bin(make_interval(secs => seconds), at, 'epoch'),
                left(coalesce(server, ''), 100), left(coalesce(defence, ''), 100), sum(calls)
            FROM steps, unnest($2) seconds
            WHERE at > (SELECT now()) - make_interval(secs => $3 * seconds)
            GROUP BY 1, 2, 3, 4
            ON CONFLICT (seconds, start, server, defence) DO UPDATE SET calls = t.calls + excluded.calls
        )
        SELECT EXISTS (SELECT FROM reached WHERE seq < last) OR EXISTS (SELECT FROM due WHERE ahead >= $1)";
    let add = query_scalar(sql)
        .bind(limit)
        .bind(GRAINS)
        .bind(MAX_SLICES.cast_signed());
    Ok(add.persistent(false).fetch_one(db).await?)
}

/// Has every record counted again. `db` must be in a transaction.
pub async fn reset(db: &mut Connection) -> Result<()> {
    lock(db).await?;
    let sql = "WITH totals AS (DELETE FROM audit_totals) DELETE FROM audit_counted";
    query(sql).execute(db).await?;
    Ok(())
}

/// `db` must be in a transaction.
pub async fn delete_old(db: &mut Connection) -> Result<()> {
    lock(db).await?;
    let sql = "DELETE FROM audit_totals WHERE start < (SELECT surely_past()) - make_interval(secs => $1 * seconds)";
    query(sql).bind(MAX_SLICES.cast_signed()).execute(db).await?;
    Ok(())
}

/// Calls by server and by the defence that refused, for each slice of so many seconds. Slices are numbered from `since`.
pub async fn slices(db: impl Executor<'_>, since: Time, seconds: u32) -> Result<Vec<Slice>> {
    let sql = "
        SELECT nullif(server, '') AS server, nullif(defence, '') AS defence, calls,
            (date_part('epoch', start)::bigint - $1) / seconds AS slice
        FROM audit_totals
        WHERE seconds = $2 AND start >= to_timestamp($1) AND calls > 0";
    let slices = query_as(sql).bind(since.millis() / 1000).bind(seconds.cast_signed());
    Ok(slices.fetch_all(db).await?)
}
