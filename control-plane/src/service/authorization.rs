//! The one check of who may do what, and the proof that it has been made.

use std::marker::PhantomData;
use std::ops::Deref;

use picket_domain::actor::{Actor, Permission};
use picket_domain::error::Result;
use picket_proto::names::TeamName;

use super::Service;

/// A permission as a type, so that a signature can name it.
pub trait Requirement: Send + Sync + 'static {
    /// `None` if no token is needed.
    const PERMISSION: Option<Permission>;
    /// Whether a role that a team limits will do.
    const IS_FOR_TEAMS: bool = false;
}

/// A type for each [`Permission`] that an operation needs.
pub mod can {
    use super::{Permission, Requirement};

    macro_rules! requirements {
        ($($name:ident),*) => {$(
            pub enum $name {}

            impl Requirement for $name {
                const PERMISSION: Option<Permission> = Some(Permission::$name);
            }
        )*};
    }

    requirements!(
        Ask,
        View,
        ViewCatalog,
        Submit,
        Review,
        Prepare,
        Respond,
        Decide,
        RunDrill,
        RunLab,
        ReadServers,
        Administer
    );

    /// `P`, for everything or in some team. An operation that takes this must itself check whose resource it is.
    pub struct InTeam<P>(std::marker::PhantomData<P>);

    impl<P: Requirement> Requirement for InTeam<P> {
        const PERMISSION: Option<Permission> = P::PERMISSION;
        const IS_FOR_TEAMS: bool = true;
    }

    /// The requirement of an operation that needs no token.
    pub enum Anyone {}

    impl Requirement for Anyone {
        const PERMISSION: Option<Permission> = None;
    }
}

/// An actor who has been found to have the permission `P`. Only the service can make one.
pub struct Authorized<P> {
    actor: Actor,
    permission: PhantomData<P>,
}

impl<P: Requirement> Authorized<P> {
    fn check(actor: Actor) -> Result<Self> {
        if let Some(permission) = P::PERMISSION
            && !(P::IS_FOR_TEAMS && actor.can_somewhere(permission))
        {
            actor.require(permission)?;
        }
        Ok(Self::unchecked(actor))
    }

    fn unchecked(actor: Actor) -> Self {
        Self {
            actor,
            permission: PhantomData,
        }
    }

    /// Checks the same actor for another permission.
    pub fn authorize<Q: Requirement>(&self) -> Result<Authorized<Q>> {
        Authorized::check(self.actor.clone())
    }

    /// Attaches a reason, for the log.
    pub fn because(self, reason: Option<String>) -> Result<Self> {
        Ok(Self::unchecked(self.actor.because(reason)?))
    }
}

impl Authorized<can::View> {
    /// A viewer with no name and no roles, for a result that every viewer will be shown.
    pub fn as_any_viewer(&self) -> Self {
        Self::unchecked(Actor::default())
    }
}

impl<P> Clone for Authorized<P> {
    fn clone(&self) -> Self {
        Self {
            actor: self.actor.clone(),
            permission: PhantomData,
        }
    }
}

impl<P> Deref for Authorized<P> {
    type Target = Actor;

    fn deref(&self) -> &Actor {
        &self.actor
    }
}

impl Service {
    /// `None` if `P` needs a token.
    pub fn authorize_anonymous<P: Requirement>(&self) -> Option<Authorized<P>> {
        let is_open = match P::PERMISSION {
            None => true,
            Some(Permission::ViewCatalog) => self.governance.open_catalog,
            Some(_) => false,
        };
        is_open.then(|| Authorized::unchecked(Actor::default()))
    }

    /// For a request with an operator's token. The use of a break-glass token is noted even if it is then refused.
    pub async fn authorize_request<P: Requirement>(
        &self,
        token: &str,
        method: &str,
        path: &str,
    ) -> Result<Authorized<P>> {
        let actor = self.authenticate_token(token).await?;
        self.log_break_glass(&actor, method, path).await?;
        Authorized::check(actor)
    }

    /// For an operator's token that is to open a session in the console.
    pub async fn authorize_sign_in(&self, token: &str) -> Result<Authorized<can::Ask>> {
        Authorized::check(self.authenticate_token(token).await?)
    }

    /// For a request in a console session.
    pub async fn authorize_session(&self, secret: &str) -> Result<Authorized<can::Ask>> {
        Authorized::check(self.authenticate_session(secret).await?)
    }

    /// For whoever may write Picket's objects: in one of a team's namespaces or, with none, for the whole cluster.
    pub fn authorize_kubernetes(
        &self,
        namespace: Option<(&str, &TeamName)>,
    ) -> Result<Authorized<can::InTeam<can::Submit>>> {
        Authorized::check(match namespace {
            Some((namespace, team)) => Actor::of_namespace(namespace, team.clone()),
            None => Actor::kubernetes(),
        })
    }
}
