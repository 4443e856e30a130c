//! Deletes a resource, or prunes those that a registry's files lack. The log and the trail keep their history.

use std::collections::BTreeSet;

use picket_domain::error::{Error, Result};
use picket_domain::model::{Applied, AppliedResource, Delete, Effect, Prune};
use picket_domain::registry::{Kind, Resource, ResourceId, ownership, removal};

use super::apply::nothing_applied;
use super::change::{Affected, Change};
use super::{Authorized, Service, can, grants, log, publishers, resources};
use crate::store;
use crate::store::grants::Selection;

impl Service {
    pub async fn delete(
        &self,
        kind: Kind,
        name: &str,
        Delete { dry_run }: Delete,
        actor: &Authorized<can::InTeam<can::Submit>>,
    ) -> Result<Applied> {
        let mut change = self.change(actor).await?;
        let stored = resources::require(change.db(), kind, name).await?;
        ownership::check_kind(actor, kind).map_err(Error::Forbidden)?;
        let id = stored.resource.id();
        if !actor.may_delete(stored.resource.owner()) && !ownership::is_own_draft(actor, &stored) {
            let keepers = ownership::keepers(stored.resource.owner());
            return Err(Error::Forbidden(format!("only {keepers} can delete {id}")));
        }
        let mut obstacles = change.obstacles(&[id.clone()].into()).await?;
        if store::managed::with_names(change.db(), &[name]).await?.contains(&id) {
            obstacles.push("it is held by Kubernetes, so delete its object".into());
        }
        if !obstacles.is_empty() {
            return Err(Error::Conflict(format!(
                "{id} cannot be deleted:\n{}",
                obstacles.join("\n")
            )));
        }
        let resources = vec![change.remove(&stored.resource).await?];
        let end = if dry_run {
            change.dry_run().await?
        } else {
            change.commit().await?
        };
        Ok(Applied {
            resources,
            revision: end.revision,
            ..Applied::default()
        })
    }
}

impl Change<'_> {
    async fn specs_in_force(&mut self) -> Result<Vec<Resource>> {
        let rows = store::deletion::specs_in_force(self.db()).await?.into_iter();
        Ok(rows
            .map(|row| Resource::new(row.kind, &row.name, row.spec))
            .collect::<Result<_, _>>()?)
    }

    /// A sentence for each thing that still depends on one of these.
    pub(super) async fn obstacles(&mut self, doomed: &BTreeSet<ResourceId>) -> Result<Vec<String>> {
        let mut obstacles = removal::obstacles(doomed, &self.specs_in_force().await?);
        for id in doomed {
            if id.kind == Kind::Publisher && publishers::find(self.db(), &id.name).await?.revoked.is_some() {
                obstacles.push(format!("{id} is revoked, and its record is what keeps it out"));
            }
            if id.kind == Kind::Profile
                && let count @ 1.. = store::deletion::sidecars_in_use(self.db(), &id.name).await?
            {
                obstacles.push(format!(
                    "{id} has sidecars that hold a lease or owe records ({count}); stop them, or see `picket fleet revoke`"
                ));
            }
        }
        Ok(obstacles)
    }

    /// Nothing may depend on it.
    pub(super) async fn remove(&mut self, resource: &Resource) -> Result<AppliedResource> {
        let id = resource.id();
        if id.kind == Kind::Server {
            grants::revoke(self, Selection::Server(&id.name)).await?;
            self.affects(Affected::UsersOf(id.name.clone()));
        }
        store::deletion::delete(self.db(), resource).await?;
        self.log(log::entry("delete", id.kind.noun(), &id.name).before(Some(resource.spec())))
            .await?;
        Ok(AppliedResource::new(id, Effect::Deleted))
    }

    /// What the actor may delete and Kubernetes does not hold.
    pub(super) async fn prunable(&mut self, prune: &Prune) -> Result<BTreeSet<ResourceId>> {
        let actor = self.actor;
        if let Some(team) = &prune.team {
            resources::require(self.db(), Kind::Team, team.as_str()).await?;
            if !actor.may_delete(Some(team)) {
                let keepers = ownership::keepers(Some(team));
                return Err(Error::Forbidden(format!("only {keepers} can prune what it owns")));
            }
        }
        let mut all = self.specs_in_force().await?;
        all.retain(|resource| {
            let owner = resource.owner();
            let is_wanted = prune.team.is_none() || prune.team.as_ref() == owner;
            is_wanted && actor.may_delete(owner) && ownership::check_kind(actor, resource.kind()).is_ok()
        });
        let names: Vec<_> = all.iter().map(Resource::name).collect();
        let held = BTreeSet::from_iter(store::managed::with_names(self.db(), &names).await?);
        Ok(all.iter().map(Resource::id).filter(|id| !held.contains(id)).collect())
    }

    /// Deletes those of the `existing` that have not just been `applied`.
    pub(super) async fn prune(
        &mut self,
        applied: &[AppliedResource],
        existing: &BTreeSet<ResourceId>,
        prune: &Prune,
    ) -> Result<Vec<AppliedResource>> {
        let kept = applied.iter().map(|it| ResourceId::new(it.kind, &it.name)).collect();
        let doomed = existing - &kept;
        let refuse = |causes: Vec<String>| Error::Conflict(nothing_applied(causes));
        removal::check_prune(doomed.len(), existing.len(), prune.limit).map_err(|cause| refuse(vec![cause]))?;
        if prune.confirmed.as_ref().is_some_and(|confirmed| *confirmed != doomed) {
            return Err(refuse(vec![
                "what would be pruned has changed since it was shown; run this again".into(),
            ]));
        }
        let obstacles = self.obstacles(&doomed).await?;
        if !obstacles.is_empty() {
            return Err(refuse(obstacles));
        }
        let mut deleted = Vec::new();
        for ResourceId { kind, name } in doomed.iter().rev() {
            let stored = resources::require(self.db(), *kind, name).await?;
            deleted.push(self.remove(&stored.resource).await?);
        }
        Ok(deleted)
    }
}
