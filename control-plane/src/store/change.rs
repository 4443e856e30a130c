//! A change to the registry, and the policies that it publishes.

use std::collections::BTreeMap;
use std::sync::Arc;

use picket_proto::grpc::MAX_MESSAGE_BYTES;
use picket_proto::names::{Identity, ProfileName};
use picket_proto::policy::{Defence, Disconnect, Millis};
use picket_proto::{to_json, token};
use sqlx::{PgConnection, PgExecutor, Postgres, Transaction, query, query_scalar};

use super::{Store, documents};
use crate::api::Revision;
use crate::authority::Authority;
use crate::error::{Error, Result};
use crate::registry::{self, Footprint, ProfileSpec, Registered};

/// Where replicas hear that a policy was published.
pub const CHANNEL: &str = "picket_policy";

/// Whose policies a change can have altered.
#[derive(Debug, Clone, Copy)]
pub enum Reach<'a> {
    Everyone,
    Server(&'a str),
    Profile(&'a str),
}

/// Holds the registry's lock until it is committed or dropped.
pub struct Change<'a> {
    transaction: Transaction<'static, Postgres>,
    authority: &'a Authority,
    revision: i64,
    is_limited: bool,
}

#[derive(serde::Deserialize)]
struct Profile {
    name: ProfileName,
    spec: ProfileSpec,
    egress_reset_at: Option<Millis>,
    callers: Option<BTreeMap<String, Arc<Identity>>>,
    digest: Option<String>,
}

impl Store {
    pub(super) async fn change(&self) -> Result<Change<'_>> {
        let mut transaction = self.pool.begin().await?;
        let revision = query_scalar("SELECT revision FROM registry FOR UPDATE").fetch_one(&mut *transaction).await?;
        Ok(Change { transaction, authority: &self.authority, revision, is_limited: false })
    }
}

impl Change<'_> {
    pub fn db(&mut self) -> &mut PgConnection {
        &mut self.transaction
    }

    /// For a change that can make a policy grow. No other, and least of all a disconnect, is refused for its size.
    pub fn within_limits(self) -> Self {
        Self { is_limited: true, ..self }
    }

    /// Has the profile's policy published again under a number above `number`.
    pub async fn number_past(&mut self, profile: &str, number: i64) -> Result<()> {
        self.revision = self.revision.max(number);
        query("UPDATE policies SET digest = '' WHERE profile = $1").bind(profile).execute(self.db()).await?;
        Ok(())
    }

    /// Publishes every policy that now differs, in the same transaction as the change itself.
    pub async fn commit(mut self, reach: Reach<'_>) -> Result<Revision> {
        let (server, profile) = match reach {
            Reach::Everyone => (None, None),
            Reach::Server(name) => (Some(name), None),
            Reach::Profile(name) => (None, Some(name)),
        };
        let reached = query(
            "SELECT json_build_object(
                 'name', name, 'spec', spec, 'digest', digest,
                 'egress_reset_at', (extract(epoch FROM egress_reset_at) * 1000)::bigint,
                 'callers', (
                     SELECT json_object_agg(token_digest, json_build_object('name', c.name, 'tenant', tenant, 'groups', groups))
                     FROM callers c WHERE c.profile = f.name))
             FROM profiles f LEFT JOIN policies p ON p.profile = f.name
             WHERE ($1::text IS NULL OR $1 = ANY (p.servers)) AND ($2::text IS NULL OR f.name = $2)",
        );
        let mut published = false;
        for profile in documents(self.db(), reached.bind(server).bind(profile)).await? {
            published |= self.publish(profile).await?;
        }
        let revision = self.revision + i64::from(published);
        query("UPDATE registry SET revision = $1").bind(revision).execute(self.db()).await?;
        query("SELECT pg_notify($1, '')").bind(CHANNEL).execute(self.db()).await?;
        self.transaction.commit().await?;
        Ok(Revision { revision })
    }

    async fn publish(&mut self, profile: Profile) -> Result<bool> {
        let Profile { name, spec, .. } = profile;
        let settings = spec.settings(profile.egress_reset_at.unwrap_or_default());
        let servers = registered(self.db(), &spec, !settings.is_on(Defence::Allowlist)).await?;
        let mut policy = registry::compile(name, &spec, settings, profile.callers.unwrap_or_default(), servers);
        let digest = token::digest(to_json(&(&policy, spec.lease_seconds(), &spec.budget)));
        if profile.digest.as_ref() == Some(&digest) {
            return Ok(false);
        }
        let footprint = Footprint::of(&policy);
        let excess = spec.budget.excess(footprint);
        if self.is_limited && !excess.is_empty() {
            let advice = "narrow its `tools`, set `search: true`, or raise its `budget`";
            return Err(Error::Invalid(format!(
                "nothing was changed: profile {} would have {}; {advice}",
                policy.profile,
                excess.join("; ")
            )));
        }
        policy.number = (self.revision + 1).cast_unsigned();
        let signed = self.authority.signer.sign(&policy);
        // Half of the limit is left free, so that a disconnect can always be published.
        if self.is_limited && signed.statement.len() > MAX_MESSAGE_BYTES / 2 {
            let (name, limit) = (&policy.profile, MAX_MESSAGE_BYTES >> 21);
            return Err(Error::Invalid(format!(
                "the policy of profile {name} would pass {limit} MiB; split the profile"
            )));
        }
        let disconnects = policy.disconnects.iter().map(|signed| self.authority.public_key.open(signed));
        let disconnects: Vec<String> =
            disconnects.map(|it| it.map(|it: Disconnect| it.id)).collect::<Result<_, _>>()?;
        query(
            "INSERT INTO policies VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT (profile) DO UPDATE
             SET (number, digest, statement, signature, lease_seconds, servers, disconnects, footprint)
                 = ($2, $3, $4, $5, $6, $7, $8, $9)",
        )
        .bind(policy.profile.as_str())
        .bind(policy.number.cast_signed())
        .bind(digest)
        .bind(signed.statement)
        .bind(signed.signature)
        .bind(spec.lease_seconds().cast_signed())
        .bind(policy.servers.iter().map(|server| server.name.as_str()).collect::<Vec<_>>())
        .bind(disconnects)
        .bind(sqlx::types::Json(footprint))
        .execute(self.db())
        .await?;
        Ok(true)
    }
}

/// The profile's servers or, with `all`, every one.
pub(super) async fn registered(db: impl PgExecutor<'_>, spec: &ProfileSpec, all: bool) -> Result<Vec<Registered>> {
    let servers = query(
        "SELECT json_build_object(
             'name', name, 'spec', spec, 'approved_entry', approved_entry,
             'pins', ARRAY(
                 SELECT json_build_object(
                     'access', access, 'flagged', verdict = 'refuse' AND override_by IS NULL,
                     'definition', json_build_object(
                         'kind', kind, 'name', p.name, 'fingerprint', fingerprint, 'text', definition))
                 FROM pins p WHERE p.server = s.name ORDER BY fingerprint),
             'disconnects', ARRAY(
                 SELECT signed FROM disconnects d WHERE d.server = s.name AND reconnect IS NULL ORDER BY id))
         FROM servers s WHERE $2 OR name = ANY ($1)",
    );
    let names: Vec<_> = spec.servers.iter().map(|name| name.as_str()).collect();
    documents(db, servers.bind(names).bind(all)).await
}
