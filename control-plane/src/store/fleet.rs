//! Sidecars: what each holds, and until when.

use std::collections::{BTreeSet, HashMap};

use picket_proto::grpc::{Acknowledgement, Hello, Signed};
use picket_proto::policy::{Disconnect, Lease, Manifest};
use sqlx::{query, query_as, query_scalar};

use super::change::Reach;
use super::{Store, disconnects, documents, log, tidy};
use crate::actor::Actor;
use crate::api::{Page, Paging, SidecarView};
use crate::authority::Sidecar;
use crate::error::{Error, Result};

/// A lease, and the policy that it is for.
#[derive(sqlx::FromRow)]
pub struct Grant {
    pub number: i64,
    pub signature: Vec<u8>,
    /// Left out when the sidecar holds it already.
    pub statement: Option<String>,
    pub disconnects: Vec<String>,
    pub issued_at: i64,
    pub lease_seconds: i32,
    pub sidecars: i32,
}

impl Grant {
    pub fn lease(&self, sidecar: &Sidecar) -> Lease {
        Lease {
            profile: sidecar.profile.clone(),
            policy_number: self.number.cast_unsigned(),
            issued_at: self.issued_at,
            expires_at: self.issued_at + i64::from(self.lease_seconds) * 1000,
            sidecars: self.sidecars.cast_unsigned(),
        }
    }
}

impl Store {
    /// Adds the sidecar if it is new. `stream` names its open stream, if it has one.
    pub async fn meet(
        &self,
        sidecar: &Sidecar,
        hostname: &str,
        version: Option<&str>,
        stream: Option<&str>,
    ) -> Result<()> {
        query(
            "INSERT INTO sidecars (id, profile, hostname, version, stream, seen_at) VALUES ($1, $2, $3, $4, $5, now())
             ON CONFLICT (id) DO UPDATE SET hostname = $3, version = $4, stream = $5, seen_at = now()",
        )
        .bind(&sidecar.id)
        .bind(sidecar.profile.as_str())
        .bind(tidy(hostname))
        .bind(version.map(tidy))
        .bind(stream)
        .execute(&self.pool)
        .await?;
        Ok(())
    }

    /// Catches up with a sidecar that knows more than Postgres does, as after a restore from a
    /// backup: takes its disconnects, and numbers past its policy. Returns the disconnects' ids.
    pub async fn adopt(&self, sidecar: &Sidecar, hello: &Hello) -> Result<BTreeSet<String>> {
        let key = &self.authority.public_key;
        let held = hello.disconnects.iter().map(|signed| Ok((key.open::<Disconnect>(signed)?, signed)));
        let held = held.collect::<Result<Vec<_>>>()?;
        let ids: BTreeSet<_> = held.iter().map(|(disconnect, _)| disconnect.id.clone()).collect();
        let known =
            query_scalar("SELECT count(*) FROM disconnects WHERE id = ANY ($1)").bind(Vec::from_iter(ids.clone()));
        let known: i64 = known.fetch_one(&self.pool).await?;
        let ours = query_as("SELECT number, signature FROM policies WHERE profile = $1").bind(sidecar.profile.as_str());
        let ours: Option<(i64, Vec<u8>)> = ours.fetch_optional(&self.pool).await?;
        let (number, signature) = ours.unwrap_or_default();
        let theirs =
            hello.policy.as_ref().filter(|policy| policy.signature != signature).map(|policy| key.open(policy));
        let ahead =
            theirs.transpose()?.map(|policy: Manifest| policy.number.cast_signed()).filter(|theirs| *theirs >= number);
        if ahead.is_none() && known == ids.len() as i64 {
            return Ok(ids);
        }
        tracing::warn!("sidecar {} is ahead of the database, which must have been restored; catching up", sidecar.id);
        let actor = Actor::system("a sidecar was ahead of the database");
        let mut change = self.change(&actor).await?;
        change
            .log(
                log::entry("catch-up", "sidecar", &sidecar.id)
                    .after(serde_json::json!({"disconnects": ids, "policy": ahead})),
            )
            .await?;
        for (disconnect, signed) in &held {
            disconnects::record(change.db(), disconnect, signed).await?;
        }
        if let Some(ahead) = ahead {
            change.number_past(sidecar.profile.as_str(), ahead).await?;
        }
        change.reach(Reach::EveryProfile);
        change.commit().await?;
        Ok(ids)
    }

    /// Reads the profile's policy afresh and records a lease for it. `held` is the signature of the
    /// policy that the sidecar has. The row lock makes a disconnect wait for the lease, or precede it.
    pub async fn grant(&self, sidecar: &Sidecar, stream: &str, held: &[u8]) -> Result<Grant> {
        query_as(
            "WITH p AS (SELECT * FROM policies WHERE profile = $2 FOR SHARE)
             UPDATE sidecars s
             SET seen_at = now(), lease_until = greatest(lease_until, now() + make_interval(secs => lease_seconds))
             FROM p WHERE id = $1 AND stream = $3
             RETURNING number, signature, CASE WHEN signature <> $4 THEN statement END AS statement, disconnects,
                 floor(extract(epoch FROM now()) * 1000)::bigint AS issued_at, lease_seconds,
                 1 + (SELECT count(*) FROM fleet f WHERE f.profile = $2 AND f.id <> $1 AND connected AND leased)::int AS sidecars",
        )
        .bind(&sidecar.id)
        .bind(sidecar.profile.as_str())
        .bind(stream)
        .bind(held)
        .fetch_optional(&self.pool)
        .await?
        .ok_or_else(|| {
            let profile = &sidecar.profile;
            Error::NotFound(format!("profile {profile} is not in the registry, or this sidecar has connected again"))
        })
    }

    pub fn sign_lease(&self, lease: &Lease) -> Signed {
        self.authority.signer.sign(lease)
    }

    pub async fn acknowledge(&self, sidecar: &Sidecar, acknowledgement: &Acknowledgement) -> Result<()> {
        query("UPDATE sidecars SET policy_number = $2, refusal = nullif($3, '') WHERE id = $1")
            .bind(&sidecar.id)
            .bind(acknowledgement.policy_number.cast_signed())
            .bind(tidy(&acknowledgement.refusal))
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    pub async fn part(&self, sidecar: &Sidecar, stream: &str, surrendered: bool) -> Result<()> {
        query(
            "UPDATE sidecars SET stream = NULL, lease_until = CASE WHEN $3 THEN NULL ELSE lease_until END
             WHERE id = $1 AND stream = $2",
        )
        .bind(&sidecar.id)
        .bind(stream)
        .bind(surrendered)
        .execute(&self.pool)
        .await?;
        Ok(())
    }

    /// Each profile's newest policy, by its signature.
    pub async fn newest_policies(&self) -> Result<HashMap<String, Vec<u8>>> {
        Ok(query_as("SELECT profile, signature FROM policies").fetch_all(&self.pool).await?.into_iter().collect())
    }

    /// Every sidecar or, with `behind`, those that hold a lease and have not applied that revision.
    pub async fn sidecars(&self, behind: Option<i64>, paging: &Paging) -> Result<Page<SidecarView>> {
        let sidecars = query(
            "SELECT to_json(f) FROM fleet f
             WHERE id > $2 AND ($1::bigint IS NULL OR (leased AND policy_number < least(newest_policy, $1))) ORDER BY id LIMIT $3",
        );
        let sidecars = documents(&self.pool, sidecars.bind(behind).bind(paging.after()).bind(paging.rows())).await?;
        Ok(paging.page(sidecars, |it: &SidecarView| it.id.clone()))
    }
}
