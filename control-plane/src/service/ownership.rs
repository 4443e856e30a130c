//! Lists teams, and checks that a role which a team limits is used on that team's own resources.

use std::collections::BTreeSet;

use picket_domain::actor::{Actor, Permission};
use picket_domain::error::Result;
use picket_domain::model::{Page, Paging, Team};
use picket_domain::registry::{Kind, ResourceId};
use picket_proto::names::TeamName;

use super::{Authorized, Requirement, Service, can, resources};
use crate::store::{self, Executor};

impl<P: Requirement> Authorized<can::InTeam<P>> {
    /// Fails unless the actor has the permission for this resource.
    pub(super) async fn require_owner(&self, db: impl Executor<'_>, kind: Kind, name: &str) -> Result<()> {
        let Some(permission) = P::PERMISSION.filter(|permission| !self.can(*permission)) else {
            return Ok(());
        };
        let owner = store::teams::owner(db, kind, name).await?;
        let owner = owner.ok_or_else(|| resources::missing(kind, name))?;
        self.require_for(permission, owner.as_ref(), &ResourceId::new(kind, name).to_string())
    }
}

/// The profiles in which an operator may see what callers sent.
pub(super) enum ArgumentScope {
    All,
    Only(BTreeSet<String>),
}

impl ArgumentScope {
    pub fn covers(&self, profile: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(profiles) => profiles.contains(profile),
        }
    }
}

impl Service {
    pub(super) async fn argument_scope(&self, actor: &Actor) -> Result<ArgumentScope> {
        if actor.can(Permission::SeeArguments) {
            return Ok(ArgumentScope::All);
        }
        let teams: Vec<_> = actor
            .teams_with(Permission::SeeArguments)
            .map(TeamName::as_str)
            .collect();
        if teams.is_empty() {
            return Ok(ArgumentScope::Only(BTreeSet::new()));
        }
        Ok(ArgumentScope::Only(
            store::teams::profiles_of(&self.pool, &teams).await?,
        ))
    }

    pub async fn teams(&self, paging: &Paging, _: &Authorized<can::View>) -> Result<Page<Team>> {
        let teams = store::teams::list(&self.pool, paging.after(), paging.rows()).await?;
        Ok(paging.page(teams, |team| team.name.to_string()))
    }
}
