//! Replicas, and the leases that each has given out.

use std::collections::{BTreeMap, BTreeSet};

use picket_domain::registry::Audience;
use picket_proto::names::ProfileName;
use picket_proto::policy::{Millis, Ruling};
use serde::Deserialize;
use sqlx::{query, query_scalar};

use super::{Connection, Executor, Result, document};

/// A profile whose policy a replica needs.
pub struct PolicyRequest {
    pub profile: String,
    /// The signature of the policy that the replica has.
    pub held: Vec<u8>,
    /// Whether it wants a new lease even if that is still the newest.
    pub is_due: bool,
}

/// A policy for which a replica may sign a lease.
#[derive(Deserialize)]
pub struct LeasedPolicy {
    pub profile: ProfileName,
    pub number: u64,
    #[serde(with = "hex")]
    pub signature: Vec<u8>,
    /// Left out when the replica holds it already.
    pub statement: Option<String>,
    /// It comes with `statement`.
    pub canary: Option<CanaryPolicy>,
    pub disconnects: BTreeSet<String>,
    pub lease_seconds: i32,
    pub sidecars: u32,
}

#[derive(Deserialize)]
pub struct CanaryPolicy {
    pub audience: Audience,
    pub statement: String,
    #[serde(with = "hex")]
    pub signature: Vec<u8>,
}

/// What streams must act on, besides policies.
#[derive(Default, PartialEq, Deserialize)]
pub struct FleetUpdates {
    pub keyring_id: String,
    /// Operators' decisions on waiting calls that have yet to be delivered, by sidecar.
    rulings: BTreeMap<String, Vec<Ruling>>,
    /// The sidecars that were revoked in the last hour.
    revoked: BTreeSet<String>,
    /// The people who have a machine connected, and the answer to a request to be shown on it.
    pub answered: BTreeSet<String>,
}

impl FleetUpdates {
    /// Whether the sidecar has been revoked, and the decisions to deliver to it.
    pub fn about(&self, sidecar: &str) -> (bool, Vec<Ruling>) {
        (
            self.revoked.contains(sidecar),
            self.rulings.get(sidecar).cloned().unwrap_or_default(),
        )
    }
}

/// What a replica learns from one heartbeat.
#[derive(Deserialize)]
pub struct Round {
    /// When the leases were recorded, by the registry's time.
    pub issued_at: Millis,
    pub postgres_clock: Millis,
    pub policies: Vec<LeasedPolicy>,
    pub updates: FleetUpdates,
    /// This replica's streams whose sidecars have opened others.
    pub replaced: Vec<String>,
}

/// Returns the id.
pub async fn insert(db: impl Executor<'_>, id: &str) -> Result<String> {
    Ok(query_scalar("INSERT INTO replicas (id) VALUES ($1) RETURNING id")
        .bind(id)
        .fetch_one(db)
        .await?)
}

/// Records a heartbeat, and a lease for each policy that is due or has changed. `None` if Postgres does not know the
/// replica, or has lost one of its earlier beats.
///
/// The policy's row is locked, so a disconnect is either in the policy that a lease is for, or finds that lease
/// on record.
pub async fn round(
    db: impl Executor<'_>,
    replica: &str,
    beat: i64,
    wanted: &[PolicyRequest],
    ended_streams: &[String],
) -> Result<Option<Round>> {
    let profiles: Vec<_> = wanted.iter().map(|wanted| wanted.profile.as_str()).collect();
    let signatures: Vec<_> = wanted.iter().map(|wanted| wanted.held.as_slice()).collect();
    let are_due: Vec<_> = wanted.iter().map(|wanted| wanted.is_due).collect();
    let sql = "
        WITH beat AS (
            UPDATE replicas
            SET beat = $2 + 1, seen_at = now()
            WHERE id = $1 AND beat >= $2
            RETURNING id
        ),
        due AS (
            SELECT p.*, held
            FROM policies p
            JOIN unnest($3::text[], $4::bytea[], $5::bool[]) w (profile, held, is_due) USING (profile)
            WHERE is_due OR signature <> held
            FOR SHARE OF p SKIP LOCKED
        ),
        noted AS (
            INSERT INTO rounds AS r
            SELECT id, profile, now() + make_interval(secs => lease_seconds)
            FROM beat, due
            ON CONFLICT (replica, profile)
            DO UPDATE SET lease_until = greatest(r.lease_until, excluded.lease_until)
        ),
        ended AS (DELETE FROM replaced_streams WHERE replica = $1 AND stream = ANY ($6)),
        sizes AS (
            SELECT profile, count(*) AS sidecars
            FROM sidecars
            WHERE EXISTS (SELECT FROM due)
                AND replica IN (SELECT id FROM replicas WHERE seen_at > now() - interval '15 seconds' OR id = $1)
            GROUP BY profile
        ),
        rulings AS (
            SELECT sidecar,
                json_agg(
                    json_build_object(
                        'approval', id, 'granted', granted, 'by', coalesce(withdrawn_by, decided_by)
                    ) ORDER BY id
                ) AS own
            FROM approvals
            WHERE reported = 'pending' AND granted IS NOT NULL
                OR reported = 'granted' AND NOT granted
                OR reported = 'void' AND withdrawn_at > now() - interval '15 minutes'
            GROUP BY sidecar
        )
        SELECT json_build_object(
            'issued_at', floor(extract(epoch FROM now()) * 1000)::bigint,
            'postgres_clock', floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint,
            'replaced', ARRAY(SELECT stream FROM replaced_streams WHERE replica = $1 AND stream <> ALL ($6)),
            'policies', ARRAY(
                SELECT json_build_object(
                    'profile', profile,
                    'number', number,
                    'signature', encode(signature, 'hex'),
                    'disconnects', disconnects,
                    'statement', CASE WHEN signature <> held THEN statement END,
                    'canary', CASE WHEN signature <> held AND canary_audience IS NOT NULL THEN json_build_object(
                        'audience', canary_audience,
                        'statement', canary_statement,
                        'signature', encode(canary_signature, 'hex')
                    ) END,
                    'lease_seconds', lease_seconds,
                    'sidecars', coalesce(sidecars, 1)
                )
                FROM due
                LEFT JOIN sizes USING (profile)
            ),
            'updates', json_build_object(
                'keyring_id', (SELECT keyring_id FROM registry),
                'rulings', (SELECT coalesce(json_object_agg(sidecar, own), '{}') FROM rulings),
                'answered', ARRAY(
                    SELECT DISTINCT requested_by
                    FROM requests
                    WHERE is_untold AND EXISTS (SELECT FROM sidecars WHERE person = requested_by AND replica = $1)
                ),
                'revoked', ARRAY(SELECT id FROM sidecars WHERE revoked_at > now() - interval '1 hour')
            )
        )
        FROM beat";
    let round = query(sql);
    document(
        db,
        round
            .bind(replica)
            .bind(beat)
            .bind(profiles)
            .bind(signatures)
            .bind(are_due)
            .bind(ended_streams),
    )
    .await
}

/// Deletes a replica. Each sidecar that was on it keeps the last lease that it recorded. Needs a transaction.
pub async fn delete(db: &mut Connection, id: &str) -> Result<()> {
    query("SELECT FROM replicas WHERE id = $1 FOR UPDATE")
        .bind(id)
        .execute(&mut *db)
        .await?;
    let sql = "
        WITH gone AS (DELETE FROM replicas WHERE id = $1),
        ended AS (DELETE FROM replaced_streams WHERE replica = $1)
        UPDATE sidecars s
        SET stream = NULL, replica = NULL, seen_at = f.seen_at, lease_until = f.remote_until
        FROM fleet f
        WHERE f.id = s.id AND s.replica = $1";
    query(sql).bind(id).execute(db).await?;
    Ok(())
}

/// The ids of the replicas that have sent no heartbeat for ten minutes.
pub async fn silent(db: impl Executor<'_>) -> Result<Vec<String>> {
    let ids = query_scalar("SELECT id FROM replicas WHERE seen_at < surely_past() - interval '10 minutes'");
    Ok(ids.fetch_all(db).await?)
}

/// The fleet's gauges, by metric name. Those of forwarding are zero unless `has_siem`.
pub async fn gauges(db: impl Executor<'_>, has_siem: bool) -> Result<BTreeMap<String, i64>> {
    let sql = "
        SELECT json_build_object(
            'picket.fleet.connected', count(*) FILTER (WHERE connected),
            'picket.fleet.out_of_reach', count(*) FILTER (WHERE leased AND NOT connected),
            'picket.fleet.behind', count(*) FILTER (WHERE leased AND policy_number < newest_policy),
            'picket.fleet.refusing', count(*) FILTER (WHERE connected AND refusal IS NOT NULL),
            'picket.disconnects', (SELECT count(*) FROM disconnects WHERE reconnect IS NULL),
            'picket.webhooks.failing', (SELECT count(error) FROM webhook_health),
            'picket.audit.awaited', (
                SELECT coalesce(sum(records), 0)
                FROM audit_backlog
                JOIN fleet ON id = sidecar
                WHERE leased
            ),
            'picket.audit.set_aside', (SELECT count(*) FROM audit_set_aside WHERE $1)
                + (SELECT count(try_at) FROM unforwarded_changes WHERE $1),
            'picket.audit.unforwarded', (SELECT coalesce(sum(seq - forwarded), 0) FROM audit_chains WHERE $1)
                + (SELECT count(*) FROM unforwarded_changes WHERE $1 AND try_at IS NULL)
        )
        FROM fleet";
    let gauges = query(sql);
    Ok(document(db, gauges.bind(has_siem)).await?.unwrap_or_default())
}
