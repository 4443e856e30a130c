//! What the registry and the audit trail hold about one server in a period.

use picket_domain::model::{Exposed, Happening, Missing};
use picket_domain::registry::{ProfileSpec, ServerSpec};
use picket_proto::time::Time;
use sqlx::query;

use super::{Executor, Result, document, documents};

/// The server and the period that an incident is about.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub server: &'a str,
    pub since: Time,
    pub until: Time,
}

pub struct Profile {
    pub name: String,
    pub spec: ProfileSpec,
}

pub async fn current_spec(db: impl Executor<'_>, server: &str) -> Result<Option<ServerSpec>> {
    let sql = "
        (SELECT spec FROM servers WHERE name = $1)
        UNION ALL (SELECT spec FROM deleted WHERE kind = 'McpServer' AND name = $1)
        LIMIT 1";
    document(db, query(sql).bind(server)).await
}

/// The server's specs that have been replaced since the period began.
pub async fn earlier_specs(db: impl Executor<'_>, scope: Scope<'_>) -> Result<Vec<ServerSpec>> {
    let sql = "
        SELECT before::json
        FROM changes
        WHERE (name, kind, action) = ($1, 'server', 'change') AND at >= $2::timestamptz";
    let rows = query(sql);
    documents(db, rows.bind(scope.server).bind(scope.since.exact())).await
}

/// Who called the server, those with the most allowed calls first.
pub async fn callers(db: impl Executor<'_>, scope: Scope<'_>, limit: i64) -> Result<Vec<Exposed>> {
    let sql = "
        SELECT to_json(r)
        FROM (
            SELECT caller, profile, count(*) FILTER (WHERE went) AS allowed,
                count(*) FILTER (WHERE NOT went) AS refused, count(*) FILTER (WHERE went AND writes) AS writes,
                count(*) FILTER (WHERE went AND has_secret) AS calls_with_secrets,
                coalesce(array_agg(DISTINCT tool) FILTER (WHERE went AND tool IS NOT NULL), '{}') AS tools,
                min(at) AS first_call, max(at) AS last_call
            FROM (
                SELECT chain, caller, min(tool) FILTER (WHERE access IS NOT NULL) AS tool, min(at) AS at,
                    bool_or(decision = 'allowed') AS went, bool_or(access = 'write') AS writes,
                    bool_or(strpos(body, '[REDACTED:') > 0) AS has_secret
                FROM audit_records
                WHERE server = $1 AND decision IS NOT NULL AND at >= $2::timestamptz AND at < $3::timestamptz
                GROUP BY chain, caller, call_id
            ) calls
            JOIN audit_chains c ON c.id = calls.chain
            GROUP BY caller, profile
            ORDER BY allowed DESC, caller
            LIMIT $4
        ) r";
    let rows = query(sql)
        .bind(scope.server)
        .bind(scope.since.exact())
        .bind(scope.until.exact())
        .bind(limit)
        .persistent(false);
    documents(db, rows).await
}

/// What the server was seen to change, and what operators did to it, oldest first.
pub async fn changes(db: impl Executor<'_>, scope: Scope<'_>, limit: i64) -> Result<Vec<Happening>> {
    let sql = "
        SELECT to_json(r)
        FROM (
            SELECT opened_at AS at,
                format(
                    '%s %s was seen to %s (review %s, %s)', kind, name,
                    CASE WHEN previous IS NULL THEN 'be new' ELSE 'have changed' END, id, state
                ) AS what
            FROM reviews
            WHERE server = $1 AND proposed_by IS NULL
            UNION ALL
            SELECT at,
                concat(
                    action, CASE WHEN action LIKE '%connect' THEN ' of tool ' || (after::json ->> 'tool') END,
                    ' by ', operator, ': ' || reason
                )
            FROM changes
            WHERE name = $1 AND kind = 'server'
        ) r
        -- The log cannot be changed, so what was done under a fast clock stays in the future.
        WHERE at >= $2::timestamptz AND (at < $3::timestamptz OR at > now() + interval '5 seconds')
        ORDER BY at
        LIMIT $4";
    let rows = query(sql)
        .bind(scope.server)
        .bind(scope.since.exact())
        .bind(scope.until.exact())
        .bind(limit)
        .persistent(false);
    documents(db, rows).await
}

/// The profiles that have the server, those that have had it since the period began, and those in `also`.
pub async fn profiles(db: impl Executor<'_>, scope: Scope<'_>, also: &[&str]) -> Result<Vec<Profile>> {
    let sql = "
        SELECT json_build_array(name, spec)
        FROM profiles f
        JOIN policies ON profile = name
        WHERE $1 = ANY (servers)
            OR name = ANY ($3)
            OR EXISTS (
                SELECT
                FROM changes c
                WHERE (c.name, kind, action) = (f.name, 'profile', 'change')
                    AND at >= $2::timestamptz
                    AND strpos(before, to_json($1)::text) > 0
            )
        ORDER BY name";
    let rows = query(sql);
    let rows = documents(db, rows.bind(scope.server).bind(scope.since.exact()).bind(also)).await?;
    Ok(rows.into_iter().map(|(name, spec)| Profile { name, spec }).collect())
}

/// The sidecars of these profiles whose records may not all be here. One that stopped cleanly has said how many it
/// wrote; any other that is gone has not.
pub async fn missing(db: impl Executor<'_>, profiles: &[String], since: Time, limit: i64) -> Result<Vec<Missing>> {
    let sql = "
        WITH lost AS (
            SELECT sidecar, least(sum(records), 2 ^ 53)::bigint AS records
            FROM (
                SELECT sidecar, records
                FROM audit_gaps g
                JOIN audit_chains c ON c.id = g.chain
                WHERE ends_at >= $2::timestamptz
                UNION ALL
                SELECT sidecar, last - first + 1
                FROM audit_abandoned
                WHERE abandoned_at >= $2::timestamptz
            ) gaps
            GROUP BY sidecar
        )
        SELECT to_json(r)
        FROM (
            SELECT id AS sidecar, profile, hostname, seen_at, coalesce(lost.records, 0) AS lost,
                CASE WHEN greatest(seen_at, lease_until) >= $2::timestamptz THEN coalesce(b.records, 0)
                    ELSE 0 END AS awaited,
                coalesce(
                    lease_until >= $2::timestamptz AND (NOT connected OR policy_number < newest_policy)
                        OR id IN (SELECT id FROM sidecars WHERE copy_until >= $2::timestamptz),
                    false
                ) AS is_silent
            FROM fleet
            LEFT JOIN audit_backlog b ON b.sidecar = id
            LEFT JOIN lost ON lost.sidecar = id
            WHERE profile = ANY ($1)
        ) r
        WHERE awaited > 0 OR lost > 0 OR is_silent
        ORDER BY sidecar
        LIMIT $3";
    let rows = query(sql);
    documents(db, rows.bind(profiles).bind(since.exact()).bind(limit)).await
}

/// The profiles in `names`, and those in which this caller has a token or this person a machine.
pub async fn profiles_of(db: impl Executor<'_>, names: &[&str], who: Option<&str>) -> Result<Vec<Profile>> {
    let sql = "
        SELECT json_build_array(name, spec)
        FROM profiles
        WHERE name = ANY ($1)
            OR name IN (SELECT profile FROM callers c WHERE c.name = $2)
            OR name IN (SELECT profile FROM sidecars WHERE person = $2)
        ORDER BY name";
    let rows = documents(db, query(sql).bind(names).bind(who)).await?;
    Ok(rows.into_iter().map(|(name, spec)| Profile { name, spec }).collect())
}
