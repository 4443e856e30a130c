//! Roles and permissions, and the operator who is acting.

use std::collections::{BTreeMap, BTreeSet};

use picket_proto::names::{Caller, TeamName};
use picket_proto::time::Time;
use picket_proto::words::expected_one_of;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

pub const MAX_REASON_BYTES: usize = 2000;

/// Every role but `reader` and `requester` can view, and an administrator has them all. `break-glass` can only cut
/// things off, and each use of it is announced.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[derive(strum::Display, strum::IntoStaticStr, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case", parse_err_ty = String, parse_err_fn = expected_one_of::<Self>)]
pub enum Role {
    Viewer,
    Submitter,
    Reviewer,
    Responder,
    Administrator,
    BreakGlass,
    Reader,
    Requester,
}

impl Role {
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// Whether it can be limited to what a team owns.
    pub fn is_for_teams(self) -> bool {
        !matches!(self, Self::Administrator | Self::BreakGlass | Self::Reader)
    }

    fn includes(self, other: Self) -> bool {
        match other {
            Self::Requester => self != Self::Reader,
            Self::Viewer => !matches!(self, Self::Reader | Self::Requester),
            _ => self == other,
        }
    }
}

/// Roles that count only for what each team owns.
pub type TeamRoles = BTreeMap<TeamName, BTreeSet<Role>>;

const CLUSTER: &str = "(kubernetes)";

/// Something that an operator may be allowed to do. An administrator has every permission.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Permission {
    /// Browse what is approved, and ask for a server.
    Ask,
    View,
    /// List approved servers as the MCP registry API does. `--open-catalog` gives this to everyone.
    ViewCatalog,
    /// See what callers sent.
    SeeArguments,
    Submit,
    Review,
    /// Gather what a review needs: readings, scans and proofs.
    Prepare,
    /// Disconnect or revoke something.
    Respond,
    /// Decide a waiting call, or undo a response.
    Decide,
    RunDrill,
    RunLab,
    /// Read servers on behalf of reviewers, as `picket reader` does.
    ReadServers,
    Administer,
}

impl Permission {
    /// The roles that have it, besides the administrator's.
    pub fn roles(self) -> &'static [Role] {
        match self {
            Self::Ask => &[Role::Requester, Role::Viewer],
            Self::View | Self::ViewCatalog => &[Role::Viewer],
            Self::Submit => &[Role::Submitter],
            Self::Review => &[Role::Reviewer],
            Self::Prepare => &[Role::Submitter, Role::Reviewer],
            Self::Respond => &[Role::Responder, Role::BreakGlass],
            Self::SeeArguments | Self::Decide => &[Role::Reviewer, Role::Responder],
            Self::RunDrill => &[Role::Responder],
            Self::RunLab => &[Role::Submitter, Role::Reviewer, Role::Responder],
            Self::ReadServers => &[Role::Reader],
            Self::Administer => &[],
        }
    }

    fn is_given_by(self, roles: &BTreeSet<Role>) -> bool {
        roles
            .iter()
            .any(|own| self.roles().iter().any(|role| own.includes(*role)))
    }

    /// Whether a role in any team gives it for everything.
    fn is_never_limited(self) -> bool {
        matches!(self, Self::Ask | Self::View | Self::ViewCatalog)
    }

    /// Every role that has it, including the administrator's.
    pub fn all_roles(self) -> BTreeSet<Role> {
        self.roles().iter().copied().chain([Role::Administrator]).collect()
    }

    /// The roles to suggest to someone who lacks it. `break-glass` is only for emergencies.
    pub fn everyday_roles(self) -> impl Iterator<Item = Role> {
        self.roles().iter().copied().filter(|role| *role != Role::BreakGlass)
    }
}

/// Who did something, when and why.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Act {
    pub by: String,
    pub at: Time,
    pub reason: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
pub struct Actor {
    pub name: String,
    /// Those that no team limits.
    pub roles: BTreeSet<Role>,
    pub team_roles: TeamRoles,
    pub reason: Option<String>,
    /// The id of the token that they came with.
    pub token: String,
    /// The other names that their identity provider has for them.
    pub aliases: Vec<String>,
}

fn join_roles(roles: &BTreeSet<Role>, separator: &str) -> String {
    roles
        .iter()
        .map(|role| role.as_str())
        .collect::<Vec<_>>()
        .join(separator)
}

/// Such as `viewer, submitter in payments`.
pub fn describe_roles(roles: &BTreeSet<Role>, team_roles: &TeamRoles) -> String {
    let mut all: Vec<_> = roles.iter().map(ToString::to_string).collect();
    for (team, roles) in team_roles {
        all.push(format!("{} in {team}", join_roles(roles, " and ")));
    }
    if all.is_empty() {
        "no role".into()
    } else {
        all.join(", ")
    }
}

impl Actor {
    /// The control plane itself. No operator's name can hold a bracket.
    pub fn system(reason: &str) -> Self {
        Self {
            name: "(control plane)".into(),
            reason: Some(reason.into()),
            ..Self::default()
        }
    }

    /// Whoever may write Picket's objects for the whole cluster.
    pub fn kubernetes() -> Self {
        Self {
            name: CLUSTER.into(),
            roles: [Role::Submitter].into(),
            ..Self::default()
        }
    }

    /// Whoever may write Picket's objects in one of a team's namespaces.
    pub fn of_namespace(namespace: &str, team: TeamName) -> Self {
        Self {
            name: format!("(kubernetes {namespace})"),
            team_roles: [(team, [Role::Submitter].into())].into(),
            ..Self::default()
        }
    }

    pub fn is_administrator(&self) -> bool {
        self.roles.contains(&Role::Administrator)
    }

    pub fn is_cluster(&self) -> bool {
        self.name == CLUSTER
    }

    /// Whether they have the permission for everything.
    pub fn can(&self, permission: Permission) -> bool {
        self.is_administrator()
            || permission.is_given_by(&self.roles)
            || permission.is_never_limited() && self.teams_with(permission).next().is_some()
    }

    /// The teams in which a limited role gives them the permission.
    pub fn teams_with(&self, permission: Permission) -> impl Iterator<Item = &TeamName> {
        let teams = self.team_roles.iter();
        teams.filter_map(move |(team, roles)| permission.is_given_by(roles).then_some(team))
    }

    /// Whether they have the permission for anything at all.
    pub fn can_somewhere(&self, permission: Permission) -> bool {
        self.can(permission) || self.teams_with(permission).next().is_some()
    }

    pub fn can_for(&self, permission: Permission, owner: Option<&TeamName>) -> bool {
        self.can(permission) || self.teams_with(permission).any(|team| Some(team) == owner)
    }

    /// Whether their change to this owner's resource is their own affair, rather than a proposal.
    pub fn speaks_for(&self, owner: Option<&TeamName>) -> bool {
        let is_member = self.teams_with(Permission::Prepare).any(|team| Some(team) == owner);
        is_member || self.is_cluster() || self.can(Permission::Review)
    }

    /// Whether they may delete this owner's resource, or use its name again.
    pub fn may_delete(&self, owner: Option<&TeamName>) -> bool {
        let is_submitter = self.teams_with(Permission::Submit).any(|team| Some(team) == owner);
        is_submitter || self.is_cluster() || self.is_administrator()
    }

    pub fn require(&self, permission: Permission) -> Result<()> {
        if self.can(permission) {
            return Ok(());
        }
        let limit = if self.can_somewhere(permission) {
            ", with no limit to a team"
        } else {
            ""
        };
        Err(self.lacks(permission, limit))
    }

    /// `what` names the thing that `owner` owns.
    pub fn require_for(&self, permission: Permission, owner: Option<&TeamName>, what: &str) -> Result<()> {
        match owner {
            _ if self.can_for(permission, owner) => Ok(()),
            Some(team) => Err(self.lacks(permission, &format!(" in team {team}, which {what} belongs to"))),
            None => Err(self.lacks(
                permission,
                &format!(", with no limit to a team, since {what} belongs to none"),
            )),
        }
    }

    fn lacks(&self, permission: Permission, condition: &str) -> Error {
        let needed: BTreeSet<_> = permission.everyday_roles().chain([Role::Administrator]).collect();
        Error::Forbidden(format!(
            "this needs the role {}{condition}, and the token of {} has: {}",
            join_roles(&needed, " or "),
            self.name,
            describe_roles(&self.roles, &self.team_roles)
        ))
    }

    pub fn is(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }

    /// Whether this operator is the person behind a caller. A caller who signed in is named `PERSON via AGENT of
    /// TENANT`.
    pub fn is_behind(&self, caller: &str) -> bool {
        let caller = Caller::new(caller);
        self.aliases.iter().chain([&self.name]).any(|name| {
            Caller::of(name, None, None)
                .as_str()
                .eq_ignore_ascii_case(caller.person())
        })
    }

    /// Attaches the reason for what they are about to do.
    pub fn because(self, reason: Option<String>) -> Result<Self> {
        if reason
            .as_ref()
            .is_some_and(|reason| reason.trim().is_empty() || reason.len() > MAX_REASON_BYTES)
        {
            return Err(Error::Invalid(format!(
                "give a reason of 1 to {MAX_REASON_BYTES} bytes"
            )));
        }
        Ok(Self { reason, ..self })
    }

    /// The reason, for an action that may not be done without one.
    pub fn require_reason(&self) -> Result<&str> {
        self.reason
            .as_deref()
            .ok_or_else(|| Error::Invalid("give a reason for this, for the record".into()))
    }

    /// The record of something that they do now. It needs a reason.
    pub fn act(&self, now: Time) -> Result<Act> {
        Ok(Act {
            by: self.name.clone(),
            at: now,
            reason: self.require_reason()?.into(),
        })
    }
}
