//! Sidecars, and the state of their streams.

use picket_domain::model::{Rollout, RolloutQuery, SidecarFilter, SidecarQuery, SidecarView};
use picket_proto::grpc::Acknowledgement;
use picket_proto::laptop::Owner;
use picket_proto::time::{Millis, Time};
use sqlx::{query, query_as, query_scalar};

use super::{Executor, Result, document, documents};

pub struct NewSidecar<'a> {
    pub id: &'a str,
    pub profile: &'a str,
    pub hostname: &'a str,
    /// The serial number of the anchors that it has.
    pub anchors: u64,
    pub owner: Option<&'a Owner>,
}

impl NewSidecar<'_> {
    fn person(&self) -> Option<&str> {
        self.owner.map(|owner| &*owner.name)
    }

    fn signed_in_at(&self) -> Option<String> {
        self.owner?.signed_in_at.map(Time::exact)
    }
}

pub struct NewStream<'a> {
    pub sidecar: NewSidecar<'a>,
    pub version: &'a str,
    pub enforces_flow: bool,
    /// A pod's namespace is added to them.
    pub groups: Vec<String>,
    pub replica: &'a str,
    pub stream: &'a str,
    /// Names this run of the sidecar's process.
    pub run: &'a str,
    /// The disconnects that the sidecar holds.
    pub disconnect_ids: Vec<&'a String>,
}

/// What the registry has, to compare with what a sidecar holds.
#[derive(sqlx::FromRow)]
pub struct RegistryState {
    /// How many of the sidecar's disconnects it knows.
    pub known_disconnects: i64,
    /// Of the profile's policy. `None` if there is no such profile.
    pub policy_number: Option<i64>,
    pub policy_signature: Option<Vec<u8>>,
    pub canary_audience: Option<String>,
    pub canary_signature: Option<Vec<u8>>,
    /// The sidecar's.
    pub groups: Vec<String>,
}

pub struct StreamUpdate<'a> {
    pub sidecar: &'a str,
    pub stream: &'a str,
    pub run: &'a str,
    pub acknowledgement: Option<&'a Acknowledgement>,
    /// How long its last lease has yet to run.
    pub lease_left: Option<Millis>,
    pub has_ended: bool,
    pub has_surrendered: bool,
}

/// Returns false, and changes nothing, if the sidecar is known and has been revoked or has another profile or owner.
pub async fn enrol(db: impl Executor<'_>, sidecar: NewSidecar<'_>) -> Result<bool> {
    let sql = "
        INSERT INTO sidecars AS s (id, profile, hostname, anchors, seen_at, person, signed_in_at)
        VALUES ($1, $2, $3, $4, now(), $5, $6::timestamptz)
        ON CONFLICT (id)
        DO UPDATE SET hostname = $3, anchors = $4, signed_in_at = $6::timestamptz
        WHERE s.revoked_at IS NULL AND s.profile = $2 AND s.person IS NOT DISTINCT FROM $5";
    let enrolled = query(sql)
        .bind(sidecar.id)
        .bind(sidecar.profile)
        .bind(sidecar.hostname)
        .bind(sidecar.anchors.cast_signed())
        .bind(sidecar.person())
        .bind(sidecar.signed_in_at())
        .execute(db)
        .await?;
    Ok(enrolled.rows_affected() > 0)
}

/// Records a sidecar's new stream, and voids its open approvals. `None` if it has been revoked, or this run is known
/// to be a copy.
pub async fn open_stream(db: impl Executor<'_>, stream: NewStream<'_>) -> Result<Option<RegistryState>> {
    let sql = "
        WITH void AS (
            UPDATE approvals
            SET reported = 'void', arguments = NULL
            WHERE sidecar = $1 AND reported IN ('pending', 'granted', 'denied')
        ),
        met AS (
            INSERT INTO sidecars AS s (
                id, profile, hostname, version, replica, stream, anchors, seen_at, enforces_flow, person, signed_in_at,
                groups
            )
            VALUES ($1, $2, $3, $4, $5, $6, $7, now(), $10, $11, $12::timestamptz, $13)
            ON CONFLICT (id)
            DO UPDATE SET (version, replica, stream, anchors, seen_at, enforces_flow) = ($4, $5, $6, $7, now(), $10),
            has_left = false,
            groups = CASE WHEN s.hostname LIKE '%/%' THEN $13::text[] || split_part(s.hostname, '/', 1) ELSE $13 END,
            -- A pod keeps the NAMESPACE/NAME that Kubernetes gave it.
            hostname = CASE WHEN s.hostname LIKE '%/%' THEN s.hostname ELSE $3 END,
                lease_until = greatest(
                    s.lease_until,
                    (
                        SELECT lease_until
                        FROM rounds r
                        WHERE (r.replica, r.profile) = (s.replica, s.profile)
                    )
                )
            WHERE s.revoked_at IS NULL AND s.copy_run IS DISTINCT FROM $9
            RETURNING groups
        )
        SELECT (SELECT count(*) FROM disconnects WHERE id = ANY ($8)) AS known_disconnects,
            number AS policy_number, signature AS policy_signature, canary_audience, canary_signature, groups
        FROM met
        LEFT JOIN policies ON profile = $2";
    let row = query_as(sql)
        .bind(stream.sidecar.id)
        .bind(stream.sidecar.profile)
        .bind(stream.sidecar.hostname)
        .bind(stream.version)
        .bind(stream.replica)
        .bind(stream.stream)
        .bind(stream.sidecar.anchors.cast_signed())
        .bind(stream.disconnect_ids)
        .bind(stream.run)
        .bind(stream.enforces_flow)
        .bind(stream.sidecar.person())
        .bind(stream.sidecar.signed_in_at())
        .bind(stream.groups)
        .fetch_optional(db)
        .await?;
    Ok(row)
}

/// One field of every update, as an array to bind.
fn column<'a, T>(updates: &[StreamUpdate<'a>], field: impl Fn(&StreamUpdate<'a>) -> T) -> Vec<T> {
    updates.iter().map(field).collect()
}

/// An update of a stream that a newer one has replaced changes nothing.
pub async fn update_streams(db: impl Executor<'_>, updates: &[StreamUpdate<'_>]) -> Result<()> {
    let sql = "
        WITH noted AS (
            UPDATE sidecars s
            SET seen_at = now(),
                policy_number = coalesce(n.number, policy_number),
                anchors = coalesce(n.anchors, s.anchors),
                refusal = nullif(coalesce(n.refusal, s.refusal), ''),
                run = coalesce(n.run, s.run),
                earlier_run = CASE WHEN n.run = earlier_run THEN NULL
                    WHEN n.run <> s.run THEN s.run
                    ELSE earlier_run END,
                copy_run = CASE WHEN n.run = earlier_run THEN s.run ELSE copy_run END,
                copy_policy = CASE WHEN (n.run = earlier_run) IS NOT TRUE THEN copy_policy
                    WHEN copy_until > now() THEN least(copy_policy, policy_number)
                    ELSE policy_number END,
                copy_until = CASE WHEN n.run = earlier_run THEN greatest(lease_until, copy_until)
                    ELSE copy_until END,
                stream = CASE WHEN NOT has_ended THEN s.stream END,
                replica = CASE WHEN NOT has_ended THEN replica END,
                lease_until = CASE WHEN NOT has_surrendered THEN greatest(
                    lease_until, now() + until * interval '1 millisecond'
                ) END
            FROM unnest(
                $1::text[], $2::text[], $3::bigint[], $4::bigint[], $5::bigint[], $6::text[], $7::text[],
                $8::bigint[], $9::bool[], $10::bool[], $11::text[]
            ) n (id, stream, number, anchors, spooled, chain, refusal, until, has_ended, has_surrendered, run)
            WHERE s.id = n.id AND s.stream = n.stream
            RETURNING s.id, chain, spooled
        ),
        abandoned AS (
            UPDATE spools o
            SET abandoned_at = now()
            FROM noted n
            WHERE o.sidecar = n.id AND n.chain NOT IN (o.chain, '') AND abandoned_at IS NULL
        )
        INSERT INTO spools
        SELECT *
        FROM noted
        WHERE spooled > 0
        -- A lower number is from an older copy of the spool, and must not hide what was reported.
        ON CONFLICT (sidecar, chain)
        DO UPDATE SET seq = greatest(spools.seq, excluded.seq), abandoned_at = NULL
        WHERE spools.seq < excluded.seq OR spools.abandoned_at IS NOT NULL";
    query(sql)
        .bind(column(updates, |update| update.sidecar))
        .bind(column(updates, |update| update.stream))
        .bind(column(updates, |update| {
            update.acknowledgement.map(|ack| ack.policy_number.cast_signed())
        }))
        .bind(column(updates, |update| {
            update.acknowledgement.map(|ack| ack.anchors.cast_signed())
        }))
        .bind(column(updates, |update| {
            update.acknowledgement.map(|ack| ack.spooled.cast_signed())
        }))
        .bind(column(updates, |update| update.acknowledgement.map(|ack| &ack.chain)))
        .bind(column(updates, |update| update.acknowledgement.map(|ack| &ack.refusal)))
        .bind(column(updates, |update| update.lease_left))
        .bind(column(updates, |update| update.has_ended))
        .bind(column(updates, |update| update.has_surrendered))
        .bind(column(updates, |update| update.acknowledgement.map(|_| update.run)))
        .persistent(false)
        .execute(db)
        .await?;
    Ok(())
}

pub async fn is_revoked(db: impl Executor<'_>, id: &str) -> Result<bool> {
    Ok(
        query_scalar("SELECT revoked_at IS NOT NULL FROM sidecars WHERE id = $1")
            .bind(id)
            .fetch_one(db)
            .await?,
    )
}

/// Returns false if it is unknown, or was already revoked.
pub async fn revoke(db: impl Executor<'_>, id: &str) -> Result<bool> {
    let revoke = query("UPDATE sidecars SET revoked_at = now() WHERE id = $1 AND revoked_at IS NULL");
    Ok(revoke.bind(id).execute(db).await?.rows_affected() > 0)
}

pub async fn find(db: impl Executor<'_>, id: &str) -> Result<Option<SidecarView>> {
    document(db, query("SELECT to_json(f) FROM fleet f WHERE id = $1").bind(id)).await
}

pub async fn list(
    db: impl Executor<'_>,
    search: &SidecarQuery,
    after_id: &str,
    limit: i64,
) -> Result<Vec<SidecarView>> {
    let sql = "
        SELECT to_jsonb(f) || jsonb_build_object(
            'backlog', coalesce((SELECT records FROM audit_backlog WHERE sidecar = id), 0)
        )
        FROM (
            SELECT fleet.*
            FROM fleet
            LEFT JOIN (SELECT policies FROM disconnects WHERE id = $7) d ON true
            WHERE id > $2
                AND ($1::bigint IS NULL OR (leased AND policy_number < least(newest_policy, $1)))
                AND ($7::text IS NULL OR leased AND policy_number < needed_policy(d.policies, profile, newest_policy))
                AND (NOT $6 OR remote_until > (SELECT now()))
                AND (
                    $4::text IS NULL
                    OR profile = $4
                    OR strpos(lower(concat_ws(' ', id, hostname, version, person)), lower($4)) > 0
                )
                AND CASE $5::text
                    WHEN 'connected' THEN connected
                    WHEN 'out-of-reach' THEN leased AND NOT connected
                    WHEN 'behind' THEN leased AND policy_number < newest_policy
                    WHEN 'backlog' THEN id IN (SELECT sidecar FROM audit_backlog)
                    ELSE true END
            ORDER BY id
            LIMIT $3
        ) f
        ORDER BY id";
    let rows = query(sql)
        .bind(search.behind)
        .bind(after_id)
        .bind(limit)
        .bind(&search.text)
        .bind(search.only.map(SidecarFilter::as_str))
        .bind(search.remote)
        .bind(&search.lacking)
        .persistent(false);
    documents(db, rows).await
}

pub async fn rollout(db: impl Executor<'_>, change: RolloutQuery) -> Result<Rollout> {
    let sql = "
        SELECT to_json(c)
        FROM (
            SELECT count(*) AS sidecars, count(*) FILTER (WHERE lags) AS behind,
                count(*) FILTER (WHERE lags AND connected) AS connected_behind
            FROM (
                SELECT connected, policy_number < least(newest_policy, $1) AS lags
                FROM fleet
                WHERE leased AND (NOT $2 OR remote_until > (SELECT now()))
            ) f
        ) c";
    let counts = query(sql);
    Ok(
        document(db, counts.bind(change.revision).bind(change.remote).persistent(false))
            .await?
            .unwrap_or_default(),
    )
}

/// How far one disconnect has got, whatever has changed since.
pub async fn disconnect_rollout(db: impl Executor<'_>, id: &str) -> Result<Rollout> {
    let sql = "
        SELECT json_build_object(
            'sidecars', count(*),
            'behind', count(*) FILTER (WHERE lags),
            'connected_behind', count(*) FILTER (WHERE lags AND connected)
        )
        FROM (
            SELECT connected, policy_number < needed_policy(d.policies, profile, newest_policy) AS lags
            FROM fleet
            LEFT JOIN (SELECT policies FROM disconnects WHERE id = $1) d ON true
            WHERE leased
        ) f";
    Ok(document(db, query(sql).bind(id).persistent(false))
        .await?
        .unwrap_or_default())
}

/// Deletes the sidecars that have been gone for 30 days, unless they may owe a record that would still be kept.
pub async fn delete_gone(db: impl Executor<'_>, retention: Millis) -> Result<()> {
    let sql = "
        DELETE FROM sidecars
        WHERE replica IS NULL
            AND revoked_at IS NULL
            AND seen_at < surely_past() - interval '30 days'
            AND (
                greatest(seen_at, lease_until) < surely_past() - make_interval(secs => $1)
                OR lease_until IS NULL
                    AND id NOT IN (SELECT sidecar FROM audit_backlog UNION ALL SELECT sidecar FROM audit_abandoned)
            )";
    query(sql).bind(retention as f64 / 1000.0).execute(db).await?;
    Ok(())
}
