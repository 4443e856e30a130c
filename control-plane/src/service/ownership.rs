//! Lists teams, and checks that a role which a team limits is used on that team's own resources.

use std::collections::BTreeSet;

use picket_domain::actor::{Actor, Permission};
use picket_domain::error::{Error, Result};
use picket_domain::model::{Page, Paging, Server, ServerDetail, Team};
use picket_domain::registry::plan::{self, Stored};
use picket_domain::registry::{self, Kind, Known, Resource, ResourceId, ownership};
use picket_proto::names::TeamName;

use super::change::Change;
use super::{Authorized, Requirement, Service, can, publishers, resources};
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

impl Change<'_> {
    /// The team whose reviewers may decide on this change. None leaves it to reviewers whom no team limits.
    pub(super) async fn deciding_team(&mut self, old: &Resource, new: &Resource) -> Result<Option<TeamName>> {
        let Some(owner) = old.owner() else { return Ok(None) };
        let known = match new {
            Resource::Profile(..) => self.known(&[]).await?,
            Resource::Server(name, _) if !registry::loosened(old, new).is_empty() => {
                let is_shared = store::teams::is_used_by_others(self.db(), name.as_str(), owner).await?;
                return Ok((!is_shared).then(|| owner.clone()));
            }
            _ => Known::default(),
        };
        Ok(ownership::deciding_team(old, new, &known))
    }

    /// Whether a team's member is loosening something beyond their team, which waits under any settings.
    pub(super) async fn reaches_beyond_team(&mut self, new: &Resource, old: Option<&Stored>) -> Result<bool> {
        let unbound = plan::unbound(new);
        let Some(old) = old.map(|old| &old.resource).or(unbound.as_ref()) else {
            return Ok(false);
        };
        let is_limited = !self.actor.speaks_for(None) && old.owner().is_some();
        Ok(is_limited && old != new && self.deciding_team(old, new).await?.is_none())
    }

    /// Fails unless the actor may approve this server, or excuse its checks. A team decides alone only about a server that
    /// no other team uses, and that rests on no other's name as its publisher.
    pub(super) async fn require_intake_reviewer(&mut self, detail: &ServerDetail) -> Result<()> {
        let actor = self.actor;
        let Server { name, spec, .. } = &detail.server;
        actor.require_for(Permission::Review, spec.owner.as_ref(), &format!("server {name}"))?;
        let Some(team) = spec.owner.as_ref().filter(|_| !actor.can(Permission::Review)) else {
            return Ok(());
        };
        let publisher = publishers::find(self.db(), detail.candidate().publisher.as_str()).await?;
        let is_anothers = match &publisher.spec.owner {
            Some(owner) => owner != team,
            None => publisher.attested.is_some(),
        };
        let why = if is_anothers {
            format!("its publisher {} is not of team {team}", publisher.name)
        } else if store::teams::is_used_by_others(self.db(), name.as_str(), team).await? {
            format!("a profile that is not of team {team} has it")
        } else {
            return Ok(());
        };
        Err(Error::Forbidden(format!(
            "server {name} needs a reviewer with no limit to a team, since {why}"
        )))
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
