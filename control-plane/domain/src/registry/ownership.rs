//! Whose a resource is, and so who may make, change and review it.

use picket_proto::names::TeamName;
use picket_proto::policy::Defence;

use super::plan::{Hold, Stored};
use super::{Kind, Known, Resource, loosened};
use crate::actor::{Actor, Permission};

/// What is left of a deleted resource, so that nobody else takes its name.
#[derive(Debug, serde::Deserialize)]
pub struct Tombstone {
    pub owner: Option<TeamName>,
}

/// Who may change what this owner has, in words.
pub fn keepers(owner: Option<&TeamName>) -> String {
    match owner {
        Some(team) => format!("team {team} or an administrator"),
        None => "an administrator".into(),
    }
}

/// Teams give roles, and webhooks are told of everything.
pub fn check_kind(actor: &Actor, kind: Kind) -> Result<(), String> {
    if kind.has_owner() || actor.is_administrator() || actor.is_cluster() {
        return Ok(());
    }
    Err(format!("only an administrator can change a {kind}"))
}

/// Gives a new resource that names no owner its maker's team. Fails if they may not make it.
pub fn admit_new(actor: &Actor, new: &mut Resource, tombstone: Option<&Tombstone>) -> Result<(), String> {
    check_kind(actor, new.kind())?;
    if let Some(Tombstone { owner }) = tombstone
        && !actor.may_delete(owner.as_ref())
    {
        let keepers = keepers(owner.as_ref());
        return Err(format!(
            "this name has been deleted, and only {keepers} can use it again"
        ));
    }
    let teams: Vec<_> = actor.teams_with(Permission::Submit).collect();
    if let ([only], None) = (teams.as_slice(), new.owner()) {
        new.set_owner(Some((*only).clone()));
    }
    match new.owner() {
        owner if actor.can_for(Permission::Submit, owner) => Ok(()),
        Some(team) => Err(format!("{} is not a submitter in team {team}", actor.name)),
        None => Err(format!("{} is in several teams, so give it an `owner`", actor.name)),
    }
}

/// How much of this actor's change must wait for review. `stored` is None for a new resource.
pub fn hold(actor: &Actor, kind: Kind, stored: Option<&Stored>, is_strict: bool) -> Hold {
    match (kind, stored) {
        (Kind::Team, _) if !actor.is_administrator() => Hold::Loosening,
        (Kind::Team | Kind::Webhook, _) => Hold::Nothing,
        (_, Some(stored)) if !is_own(actor, stored) => Hold::Everything,
        _ if is_strict && stored.is_none_or(|stored| stored.is_in_force) => Hold::Loosening,
        _ => Hold::Nothing,
    }
}

/// A server that has no owner, and has never been approved, is its submitter's.
pub fn is_own_draft(actor: &Actor, stored: &Stored) -> bool {
    stored.resource.owner().is_none() && !stored.is_in_force && stored.submitted_by.iter().any(|by| actor.is(by))
}

pub fn is_own(actor: &Actor, stored: &Stored) -> bool {
    is_own_draft(actor, stored) || actor.speaks_for(stored.resource.owner())
}

/// The team whose reviewers may decide on this change. None leaves it to reviewers whom no team limits.
pub fn deciding_team(old: &Resource, new: &Resource, known: &Known) -> Option<TeamName> {
    let team = old.owner()?;
    let Resource::Profile(_, spec) = new else {
        return Some(team.clone());
    };
    let has_foreign_secrets = || {
        spec.servers
            .iter()
            .any(|server| known.is_sensitive_to_others(server, team))
    };
    let binds_foreign_pods = || {
        let mut accounts = spec.service_accounts.iter();
        accounts.any(|account| known.team_of_namespace(account.namespace()) != Some(team))
    };
    // These would take in other teams' people, pods or servers.
    let reaches_others = |key: &String| match key.as_str() {
        "laptops" => true,
        "serviceAccounts" if binds_foreign_pods() => true,
        _ => !spec.settings(0).is_on(Defence::Allowlist) || has_foreign_secrets(),
    };
    (!loosened(old, new).iter().any(reaches_others)).then(|| team.clone())
}
