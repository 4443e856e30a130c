//! A change to the registry, and the policies that it publishes.

use std::collections::BTreeSet;
use std::sync::Arc;

use picket_domain::actor::Actor;
use picket_domain::error::{Error, Result};
use picket_domain::flow::grants;
use picket_domain::model::Revision;
use picket_domain::registry::{self, Budget, Compiled, Footprint};
use picket_proto::grpc::MAX_MESSAGE_BYTES;
use picket_proto::names::ProfileName;
use picket_proto::policy::{Defence, Manifest, Target};
use picket_proto::{to_json, token};

use super::{Service, disconnects, log, parts};
use crate::keys::authority::Authority;
use crate::store::policies::{NewPolicy, Selection, Source};
use crate::store::{self, Connection, Transaction};

/// Half of a message is left free, so that a disconnect can always be published.
const MAX_POLICY_BYTES: usize = MAX_MESSAGE_BYTES / 2;

/// What a change can have altered.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Affected {
    /// A server's part, and every policy that names the server.
    Server(String),
    /// Only the policies that name a server.
    UsersOf(String),
    Profile(String),
    EveryProfile,
}

/// A transaction that changes the registry. It holds the registry's lock until it is committed or dropped.
pub struct Change<'a> {
    transaction: Transaction<'static>,
    pub service: &'a Service,
    pub actor: &'a Actor,
    pub revision: i64,
    pub authority: Arc<Authority>,
    affected: BTreeSet<Affected>,
    enforces_limits: bool,
}

impl Service {
    pub(super) async fn change<'a>(&'a self, actor: &'a Actor) -> Result<Change<'a>> {
        let mut transaction = store::begin(&self.pool).await?;
        let locked = store::registry::lock(&mut *transaction).await?;
        let authority = self.authority_of(&locked.keyring_id, &mut *transaction).await?;
        Ok(Change {
            transaction,
            service: self,
            actor,
            revision: locked.revision,
            authority,
            affected: BTreeSet::new(),
            enforces_limits: false,
        })
    }
}

impl Change<'_> {
    pub fn db(&mut self) -> &mut Connection {
        &mut self.transaction
    }

    pub fn affects(&mut self, affected: Affected) {
        self.affected.insert(affected);
    }

    /// Has the change refused if a policy goes over its budget or its size. Only a change that can make a policy grow
    /// asks for this, so that no other, and least of all a disconnect, is refused for its size.
    pub(super) fn enforce_limits(&mut self) {
        self.enforces_limits = true;
    }

    pub async fn log(&mut self, entry: log::Entry<'_>) -> Result<i64> {
        entry.write(&mut *self.transaction, self.actor).await
    }

    /// Makes sure that the profile's policy has a number above `number`, by having it published again if it has not.
    /// Returns whether the policy or the registry was behind.
    pub async fn number_past(&mut self, profile: &str, number: i64) -> Result<bool> {
        let is_behind = store::policies::clear_digest(self.db(), profile, number).await? || self.revision < number;
        self.revision = self.revision.max(number);
        Ok(is_behind)
    }

    /// Publishes every policy that now differs, in the same transaction as the change itself.
    pub async fn commit(mut self) -> Result<Revision> {
        let has_published = self.publish_all().await?;
        let revision = if has_published {
            self.revision + 1
        } else {
            self.revision
        };
        store::registry::set_revision(self.db(), revision).await?;
        self.transaction.commit().await?;
        Ok(Revision { revision })
    }

    /// Does all that [`Self::commit`] would, and undoes it.
    pub async fn dry_run(mut self) -> Result<Revision> {
        self.publish_all().await?;
        self.transaction.rollback().await?;
        Ok(Revision {
            revision: self.revision,
        })
    }

    /// Returns whether any policy was published.
    async fn publish_all(&mut self) -> Result<bool> {
        let mut selection = Selection::default();
        for affected in std::mem::take(&mut self.affected) {
            match affected {
                Affected::Server(name) => {
                    parts::compile(self.db(), &name).await?;
                    selection.servers.push(name);
                }
                Affected::UsersOf(name) => selection.servers.push(name),
                Affected::Profile(name) => selection.profiles.push(name),
                Affected::EveryProfile => selection.every_profile = true,
            }
        }
        let mut published = false;
        for source in store::policies::sources(self.db(), selection).await? {
            published |= self.publish(source).await?;
        }
        Ok(published)
    }

    /// Returns whether the profile's policy differed, and so was published.
    async fn publish(&mut self, source: Source) -> Result<bool> {
        let Source {
            name,
            spec,
            egress_reset_at,
            callers,
            digest: published,
        } = source;
        let settings = spec.settings(egress_reset_at.unwrap_or_default());
        let scope = if settings.is_on(Defence::Allowlist) {
            parts::Scope::Listed
        } else {
            parts::Scope::All
        };
        let parts = parts::of_profile(self.db(), &spec, scope).await?;
        let Compiled {
            members,
            names,
            footprint,
            bytes,
        } = registry::compile(&spec, &settings, parts);
        let mut standing = disconnects::active(self.db()).await?;
        standing.retain(|disconnect| match &disconnect.target {
            Target::Server { server, .. } | Target::Tool { server, .. } => {
                names.iter().any(|name| name == server.as_str())
            }
            Target::Profile { profile } => *profile == name,
            Target::Caller { .. } | Target::Canary => true,
        });
        let disconnect_ids = standing.iter().map(|disconnect| &disconnect.id).collect();
        let disconnects = standing
            .iter()
            .map(|disconnect| self.authority.signer.sign(disconnect))
            .collect();
        let stored_grants = store::grants::bodies(self.db(), name.as_str()).await?;
        let grants = grants::published(stored_grants, &settings.flow).into();
        let settings = settings.into();
        let callers = callers.unwrap_or_default();
        let mut policy = Manifest {
            profile: name,
            number: 0,
            settings,
            callers,
            servers: members,
            disconnects,
            grants,
        };
        let digest = token::digest(to_json(&(&policy, spec.lease_seconds(), &spec.budget)));
        if published.as_ref() == Some(&digest) {
            return Ok(false);
        }
        policy.number = (self.revision + 1).cast_unsigned();
        let signed = self.authority.signer.sign(&policy);
        if self.enforces_limits {
            check_budget(&policy.profile, &spec.budget, footprint)?;
            check_size(&policy.profile, signed.statement.len() + bytes)?;
        }
        let row = NewPolicy {
            profile: &policy.profile,
            number: policy.number,
            digest,
            signed,
            lease_seconds: spec.lease_seconds(),
            offline_seconds: policy.settings.offline_seconds(),
            servers: names,
            disconnect_ids,
            footprint,
        };
        store::policies::upsert(self.db(), row).await?;
        Ok(true)
    }
}

fn check_budget(profile: &ProfileName, budget: &Budget, footprint: Footprint) -> Result<()> {
    let excess = budget.excess(footprint);
    if excess.is_empty() {
        return Ok(());
    }
    let advice = "narrow its `tools`, set `search: true`, or raise its `budget`";
    Err(Error::Invalid(format!(
        "nothing was changed: profile {profile} would have {}; {advice}",
        excess.join("; ")
    )))
}

fn check_size(profile: &ProfileName, bytes: usize) -> Result<()> {
    if bytes <= MAX_POLICY_BYTES {
        return Ok(());
    }
    let limit = MAX_POLICY_BYTES >> 20;
    Err(Error::Invalid(format!(
        "the policy of profile {profile} would pass {limit} MiB; split the profile"
    )))
}
