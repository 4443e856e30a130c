//! A change to the registry: one transaction, under the registry's lock.

use std::collections::BTreeSet;
use std::sync::Arc;

use picket_domain::actor::Actor;
use picket_domain::error::Result;
use picket_domain::model::Revision;

use super::{Service, log};
use crate::keys::authority::Authority;
use crate::store::{self, Connection, Transaction};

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
    pub(super) affected: BTreeSet<Affected>,
    pub(super) enforces_limits: bool,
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
        let has_published = !self.publish_all().await?.is_empty();
        if has_published {
            self.close_met_requests().await?;
        }
        store::disconnects::note_policies(self.db()).await?;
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
}
