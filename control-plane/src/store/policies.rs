//! Each profile's published policy.

use std::collections::BTreeMap;
use std::sync::Arc;

use picket_domain::registry::{Audience, Footprint, ProfileSpec};
use picket_proto::grpc::Signed;
use picket_proto::names::{Identity, ProfileName};
use picket_proto::policy::{Manifest, Millis};
use sqlx::types::Json;
use sqlx::{query, query_as};

use super::{Executor, Result, documents};

/// What a profile's policy is compiled from.
#[derive(serde::Deserialize)]
pub struct Source {
    pub name: ProfileName,
    pub spec: ProfileSpec,
    pub egress_reset_at: Option<Millis>,
    /// Its callers, by their tokens' digests.
    pub callers: Option<BTreeMap<String, Arc<Identity>>>,
    /// The digest of the policy that is published now.
    pub digest: Option<String>,
    pub canary: Option<CanarySource>,
}

#[derive(serde::Deserialize)]
pub struct CanarySource {
    pub spec: ProfileSpec,
    pub audience: Audience,
}

/// Which profiles to read.
#[derive(Default)]
pub struct Selection {
    /// Every profile whose policy can name one of these.
    pub servers: Vec<String>,
    pub profiles: Vec<String>,
    pub every_profile: bool,
}

pub struct NewPolicy<'a> {
    pub profile: &'a ProfileName,
    pub number: u64,
    pub digest: String,
    pub signed: Signed,
    pub canary: Option<(Audience, Signed)>,
    pub lease_seconds: u32,
    pub offline_seconds: u32,
    /// The policy's, in its order, and then those that only the canary has.
    pub servers: Vec<String>,
    pub disconnect_ids: Vec<&'a String>,
    pub footprint: Footprint,
}

pub async fn sources(db: impl Executor<'_>, selection: Selection) -> Result<Vec<Source>> {
    let sql = "
        SELECT json_build_object(
            'name', name,
            'spec', spec,
            'digest', digest,
            'canary', (SELECT to_json(c) FROM canaries c WHERE c.profile = f.name),
            'egress_reset_at', (extract(epoch FROM egress_reset_at) * 1000)::bigint,
            'callers', (
                SELECT json_object_agg(
                    token_digest, json_build_object('name', c.name, 'tenant', tenant, 'groups', groups)
                )
                FROM callers c
                WHERE c.profile = f.name
            )
        )
        FROM profiles f
        LEFT JOIN policies p ON p.profile = f.name
        WHERE $3
            OR f.name = ANY ($2)
            OR p.servers && $1
            OR cardinality($1) > 0 AND spec #>> '{defences,allowlist}' <> 'on'
            OR cardinality($1) > 0 AND f.name IN (SELECT profile FROM canaries)";
    let sources = query(sql);
    documents(
        db,
        sources
            .bind(selection.servers)
            .bind(selection.profiles)
            .bind(selection.every_profile),
    )
    .await
}

pub async fn upsert(db: impl Executor<'_>, policy: NewPolicy<'_>) -> Result<()> {
    let (audience, canary) = policy.canary.unzip();
    let sql = "
        INSERT INTO policies AS p
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $10, 0, $11, $12, $13)
        ON CONFLICT (profile)
        DO UPDATE SET (
            number, digest, statement, signature, lease_seconds, servers, disconnects, footprint, offline_seconds
        ) = ($2, $3, $4, $5, $6, $7, $8, $9, $10),
            (canary_audience, canary_statement, canary_signature) = ($11, $12, $13),
            longest_offline_seconds = greatest(p.longest_offline_seconds, $10),
            offline_shortened_in = CASE WHEN $10 < p.offline_seconds THEN $2 ELSE p.offline_shortened_in END";
    query(sql)
        .bind(policy.profile.as_str())
        .bind(policy.number.cast_signed())
        .bind(policy.digest)
        .bind(policy.signed.statement)
        .bind(policy.signed.signature)
        .bind(policy.lease_seconds.cast_signed())
        .bind(policy.servers)
        .bind(policy.disconnect_ids)
        .bind(Json(policy.footprint))
        .bind(policy.offline_seconds.cast_signed())
        .bind(audience.map(String::from))
        .bind(canary.as_ref().map(|signed| &signed.statement))
        .bind(canary.as_ref().map(|signed| &signed.signature))
        .execute(db)
        .await?;
    Ok(())
}

/// The profile's policy as it is stored, and then its canary's. Their signatures have not been checked.
pub async fn signed(db: impl Executor<'_>, profile: &str) -> Result<Vec<Signed>> {
    let sql = "
        SELECT s, t
        FROM policies, LATERAL (VALUES (1, statement, signature), (2, canary_statement, canary_signature)) v (n, s, t)
        WHERE profile = $1 AND s IS NOT NULL
        ORDER BY n";
    let rows = query_as(sql).bind(profile).fetch_all(db).await?;
    Ok(rows
        .into_iter()
        .map(|(statement, signature)| Signed { statement, signature })
        .collect())
}

/// The manifests of the named profiles.
pub async fn manifests(db: impl Executor<'_>, profiles: &[String]) -> Result<Vec<Manifest>> {
    documents(
        db,
        query("SELECT statement::json FROM policies WHERE profile = ANY ($1)").bind(profiles),
    )
    .await
}

/// Has every policy published again, even if it has not changed.
pub async fn clear_every_digest(db: impl Executor<'_>) -> Result<()> {
    query("UPDATE policies SET digest = ''").execute(db).await?;
    Ok(())
}

/// Clears the policy's digest unless its number is above `number`. Returns whether it did.
pub async fn clear_digest(db: impl Executor<'_>, profile: &str, number: i64) -> Result<bool> {
    let clear = query("UPDATE policies SET digest = '' WHERE profile = $1 AND number <= $2");
    Ok(clear.bind(profile).bind(number).execute(db).await?.rows_affected() > 0)
}
