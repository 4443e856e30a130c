//! Counts and lists that span the registry, for the console.

use picket_guard::screening::{Finding, Verdict};
use serde::Deserialize;
use sqlx::query;

use super::{Executor, Result, document, documents};

/// How many reviews and requests are open, calls are pending, and disconnects are in force.
#[derive(Clone, Copy, Default, Deserialize)]
pub struct Waiting {
    pub reviews: u64,
    pub approvals: u64,
    pub requests: u64,
    pub disconnects: u64,
}

/// What can need a person, most urgent first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NeedKind {
    Approval,
    Disconnect,
    Faulty,
    LostTool,
    PastSunset,
    ToolSunset,
    Review,
    Request,
    Unapproved,
    OutOfReach,
    Behind,
    Webhook,
    Canary,
    Lapsing,
    NearSunset,
}

#[derive(Deserialize)]
pub struct Need {
    pub kind: NeedKind,
    pub count: u64,
    /// Of the first few.
    pub names: Vec<String>,
}

/// The screen's verdict on a pinned tool.
#[derive(Deserialize)]
pub struct Screened {
    pub server: String,
    pub name: String,
    pub fingerprint: String,
    pub verdict: Verdict,
    pub findings: Vec<Finding>,
    pub override_by: Option<String>,
}

pub struct ScreenedQuery<'a> {
    pub after_server: &'a str,
    pub after_fingerprint: &'a str,
    /// Whether to leave out the tools that passed.
    pub with_findings: bool,
    pub limit: i64,
}

pub async fn waiting(db: impl Executor<'_>) -> Result<Waiting> {
    let sql = "
        SELECT json_build_object(
            'reviews', (SELECT count(*) FROM reviews WHERE state = 'open'),
            'approvals', (
                SELECT count(*)
                FROM approval_states
                WHERE reported = 'pending' AND state = 'pending'
            ),
            'requests', (SELECT count(*) FROM requests WHERE state = 'open'),
            'disconnects', (SELECT count(*) FROM disconnects WHERE reconnect IS NULL)
        )";
    let counts = query(sql);
    Ok(document(db, counts).await?.unwrap_or_default())
}

/// Only the kinds of which there are any.
pub async fn needs(db: impl Executor<'_>) -> Result<Vec<Need>> {
    let sql = "
        WITH s AS (
            SELECT name, standing, entry_fingerprint, CASE WHEN excuses <> '{}' THEN lapses(excuses) END AS lapses,
                (spec #>> '{deprecation,sunset}')::timestamptz AS sunset
            FROM servers
            JOIN parts ON server = name
        ),
        t AS (SELECT now() AS now, now() + interval '30 days' AS soon),
        tools AS (
            SELECT name || '/' || key AS name, (value ->> 'sunset')::timestamptz AS sunset
            FROM servers, jsonb_each(spec -> 'toolDeprecations')
        ),
        f AS (
            SELECT hostname, connected, policy_number < newest_policy AS lags
            FROM fleet
            WHERE leased AND (NOT connected OR policy_number < newest_policy)
        ),
        needs (kind, name) AS (
            SELECT 'approval', tool FROM approval_states WHERE reported = 'pending' AND state = 'pending'
            UNION ALL SELECT 'review', name FROM reviews WHERE state = 'open'
            UNION ALL SELECT 'request', server FROM requests WHERE state = 'open'
            UNION ALL SELECT 'lost-tool', server || '/' || name FROM (SELECT DISTINCT * FROM lost_tools) l
            UNION ALL SELECT 'canary', profile FROM canaries
            UNION ALL SELECT 'webhook', webhook FROM webhook_health WHERE error IS NOT NULL
            UNION ALL SELECT 'out-of-reach', hostname FROM f WHERE NOT connected
            UNION ALL SELECT 'behind', hostname FROM f WHERE lags
            UNION ALL SELECT 'unapproved', name FROM s, t WHERE standing <> 'approved' OR lapses <= now
            UNION ALL SELECT 'lapsing', name FROM s, t WHERE lapses BETWEEN now AND soon
            UNION ALL SELECT 'near-sunset', name FROM s, t WHERE sunset BETWEEN now AND soon
            UNION ALL SELECT 'near-sunset', name FROM tools, t WHERE sunset BETWEEN now AND soon
            UNION ALL SELECT 'tool-sunset', name FROM tools, t WHERE sunset < now AND sunset > now - interval '30 days'
            UNION ALL SELECT 'past-sunset', name
                FROM s, t
                WHERE sunset < now AND EXISTS (SELECT FROM profiles WHERE spec -> 'servers' ? s.name)
            UNION ALL SELECT 'faulty', name
                FROM s
                WHERE (name, entry_fingerprint) IN (
                    SELECT server, entry_fingerprint FROM live_health WHERE fault IS NOT NULL OR warning IS NOT NULL
                ) AND NOT EXISTS (SELECT FROM disconnects WHERE server = name AND reconnect IS NULL)
            UNION ALL SELECT 'disconnect', coalesce(target ->> 'server', target ->> 'profile', target ->> 'caller', 'a drill')
                FROM disconnects, LATERAL (SELECT statement -> 'target' AS target) d
                WHERE reconnect IS NULL
        )
        SELECT json_build_object('kind', kind, 'count', count(*), 'names', (array_agg(DISTINCT name))[:4])
        FROM needs
        GROUP BY kind";
    documents(db, query(sql)).await
}

pub async fn screened(db: impl Executor<'_>, wanted: ScreenedQuery<'_>) -> Result<Vec<Screened>> {
    let sql = "
        SELECT to_json(p)
        FROM (
            SELECT server, name, fingerprint, verdict, findings::json, override_by
            FROM pins
            WHERE kind = 'tool' AND (server, fingerprint) > ($1, $2) AND NOT ($3 AND verdict = 'pass')
            ORDER BY server, fingerprint
            LIMIT $4
        ) p";
    let rows = query(sql);
    let rows = rows
        .bind(wanted.after_server)
        .bind(wanted.after_fingerprint)
        .bind(wanted.with_findings)
        .bind(wanted.limit);
    documents(db, rows).await
}
