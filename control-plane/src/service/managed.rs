//! The resources that Kubernetes manages: applying them, withdrawing them, and guarding them from changes by the API.

use std::collections::BTreeMap;
use std::time::Duration;

use picket_domain::actor::Actor;
use picket_domain::error::{Error, Result};
use picket_domain::registry::{Document, ProfileSpec, Resource, TeamSpec, plan};
use picket_proto::account::ServiceAccount;
use picket_proto::names::{ProfileName, TeamName};

use super::change::{Affected, Change};
use super::resources::{self, Approval};
use super::{Service, grants, log};
use crate::store::grants::Selection;
pub use crate::store::managed::Managed;
use crate::store::managed::NewManaged;
use crate::store::{self, Connection};

const LOCK_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The right to reconcile. It lasts as long as its connection, which Postgres ends if the replica falls silent.
pub struct Leadership(Connection);

impl Leadership {
    /// A number that changes when the registry does. Fails if the right has been lost.
    pub async fn change_counter(&mut self) -> Result<i64> {
        Ok(store::managed::change_counter(&mut self.0).await?)
    }
}

/// An object that is to be applied.
pub struct Adoption<'a> {
    pub document: Document,
    pub origin: &'a str,
    pub digest: &'a str,
}

impl Service {
    /// Waits until no other replica is the leader.
    pub async fn lead(&self) -> Result<Leadership> {
        let mut db = store::managed::connect_for_lock(&self.pool).await?;
        while !store::managed::try_lock(&mut db).await? {
            tokio::time::sleep(LOCK_POLL_INTERVAL).await;
        }
        Ok(Leadership(db))
    }

    pub async fn managed(&self) -> Result<Vec<Managed>> {
        Ok(store::managed::list(&self.pool).await?)
    }

    pub async fn teams_by_namespace(&self) -> Result<BTreeMap<String, TeamName>> {
        Ok(store::teams::by_namespace(&self.pool).await?)
    }

    /// Notes that the objects from these definitions are this cluster's.
    pub async fn note_cluster(&self, cluster: &str, origins: &[&str]) -> Result<()> {
        Ok(store::managed::set_cluster(&self.pool, cluster, origins).await?)
    }

    /// Applies one namespace's objects as its team's submitter would or, with none, those of the whole cluster.
    pub async fn adopt(&self, objects: Vec<Adoption<'_>>, namespace: Option<(&str, &TeamName)>) -> Result<()> {
        let actor = self.authorize_kubernetes(namespace)?;
        let mut change = self.change(&actor).await?;
        let (mut documents, marks): (Vec<_>, Vec<_>) = objects
            .into_iter()
            .map(
                |Adoption {
                     document,
                     origin,
                     digest,
                 }| {
                    let id = document.resource.id();
                    (document, (id, origin, digest))
                },
            )
            .unzip();
        let applied = change.apply(&mut documents).await?;
        for (id, origin, digest) in marks {
            let mut outcomes = applied.resources.iter();
            let outcome = outcomes.find(|applied| applied.kind == id.kind && applied.name == id.name);
            let managed = NewManaged {
                kind: id.kind,
                name: &id.name,
                namespace: namespace.map_or("", |(namespace, _)| namespace),
                team: namespace.map(|(_, team)| team),
                origin,
                digest,
                review: outcome.and_then(|applied| applied.review),
            };
            store::managed::upsert(change.db(), managed).await?;
        }
        change.commit().await?;
        Ok(())
    }

    /// Deletes the resource of an object that has been deleted. If something depends on it, it stays, and grants nothing.
    pub async fn withdraw(&self, object: &Managed) -> Result<()> {
        let actor = Actor {
            reason: Some("its object was deleted".into()),
            ..Actor::kubernetes()
        };
        let mut change = self.change(&actor).await?;
        if store::managed::delete(change.db(), object).await? {
            let stored = resources::require(change.db(), object.kind, &object.name).await?;
            if change.obstacles(&[stored.resource.id()].into()).await?.is_empty() {
                change.remove(&stored.resource).await?;
            } else {
                change.empty(&stored).await?;
            }
        }
        change.commit().await?;
        Ok(())
    }

    pub async fn profile_of(&self, account: &ServiceAccount) -> Result<Option<ProfileName>> {
        Ok(store::managed::profile_of(&self.pool, account).await?)
    }
}

impl Change<'_> {
    async fn empty(&mut self, stored: &plan::Stored) -> Result<()> {
        let id = stored.resource.id();
        match &stored.resource {
            Resource::Publisher(..) | Resource::Webhook(..) => {}
            Resource::Server(..) => {
                store::servers::mark_deleted(self.db(), &id.name).await?;
                grants::revoke(self, Selection::Server(&id.name)).await?;
                self.affects(Affected::Server(id.name.clone()));
            }
            Resource::Profile(name, spec) => {
                let empty = ProfileSpec {
                    owner: spec.owner.clone(),
                    ..ProfileSpec::default()
                };
                self.write(
                    &Resource::Profile(name.clone(), empty.into()),
                    Some(stored),
                    Approval::Keep,
                )
                .await?;
            }
            Resource::Team(name, _) => {
                self.write(
                    &Resource::Team(name.clone(), TeamSpec::default()),
                    Some(stored),
                    Approval::Keep,
                )
                .await?;
            }
        }
        self.log(log::entry("delete", id.kind.noun(), &id.name)).await?;
        Ok(())
    }

    /// Only an administrator may change a managed resource through the API.
    /// Returns a warning for each that they change.
    pub(super) async fn may_overrule_kubernetes(&mut self, documents: &[Document]) -> Result<Vec<String>> {
        let names: Vec<_> = documents.iter().map(|document| document.resource.name()).collect();
        let managed = store::managed::with_names(self.db(), &names).await?;
        let mut warnings = Vec::new();
        for Document { resource, .. } in documents {
            let kind = resource.kind();
            let name = resource.name();
            if !managed.iter().any(|id| id.kind == kind && id.name == name) {
                continue;
            }
            let old = resources::require(self.db(), kind, name).await?.resource;
            let mut new = resource.clone();
            plan::keep_unsaid(&old, &mut new);
            if old == new {
                continue;
            }
            if !self.actor.is_administrator() {
                return Err(Error::Conflict(format!(
                    "nothing was applied: {kind} {name} is held by Kubernetes, so change it there"
                )));
            }
            warnings.push(format!(
                "{kind} {name} is held by Kubernetes; this stands only until its object next changes"
            ));
        }
        Ok(warnings)
    }
}
