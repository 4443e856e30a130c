//! Disconnects and reconnects servers, tools, publishers, callers and profiles.

use std::collections::HashMap;

use picket_domain::actor::{Act, Permission};
use picket_domain::error::{Error, Result};
use picket_domain::events;
use picket_domain::model::{Disconnected, Page, Paging, WhichTool};
use picket_domain::registry::Kind;
use picket_proto::grpc::Signed;
use picket_proto::names::{Caller, PublisherName, ServerName};
use picket_proto::policy::{Disconnect, Reconnect, Target};
use picket_proto::token;

use super::change::{Affected, Change};
use super::{Authorized, Service, can, log, publishers, resources};
use crate::clock;
use crate::store::{self, Executor};

const STRAGGLER_SECONDS: f64 = 15.0;
const MAX_CALLER_BYTES: usize = 1000;

/// Every disconnect that has not been lifted.
pub(super) async fn active(db: impl Executor<'_>) -> Result<Vec<Disconnect>> {
    Ok(store::disconnects::active(db).await?)
}

/// A server's name and its publisher's. Fails if there is no such server.
pub(super) async fn names(db: impl Executor<'_>, server: &str) -> Result<(ServerName, PublisherName)> {
    match store::disconnects::server_names(db, server).await? {
        Some(names) => Ok((names.server, names.publisher)),
        None => Err(resources::missing(Kind::Server, server)),
    }
}

/// The publisher, if the server was disconnected along with it.
fn publisher_of(target: &Target) -> Option<&str> {
    match target {
        Target::Server {
            publisher: Some(publisher),
            ..
        } => Some(publisher.as_str()),
        _ => None,
    }
}

/// `of_server` says what is affected if the target is a server or a tool.
fn affected_by(target: &Target, of_server: fn(String) -> Affected) -> Affected {
    match target {
        Target::Server { server, .. } | Target::Tool { server, .. } => of_server(server.to_string()),
        Target::Profile { profile } => Affected::Profile(profile.to_string()),
        Target::Caller { .. } | Target::Canary => Affected::EveryProfile,
    }
}

fn log_entry<'a>(action: &'a str, target: &'a Target) -> log::Entry<'a> {
    let (kind, name) = match target {
        Target::Server { server, .. } | Target::Tool { server, .. } => ("server", server.as_str()),
        Target::Caller { caller } => ("caller", &**caller),
        Target::Profile { profile } => ("profile", profile.as_str()),
        Target::Canary => ("registry", "canary"),
    };
    log::entry(action, kind, name).after(picket_proto::to_json(target))
}

impl Change<'_> {
    /// Repeating it changes nothing, so a responder can run it again to see who lags.
    pub(super) async fn disconnect(&mut self, target: Target) -> Result<Disconnect> {
        let act = self.actor.act(clock::now())?;
        let is_limited = !self.actor.can(Permission::Respond);
        match store::disconnects::active_for_target(self.db(), &target).await? {
            Some(existing) if is_limited => Ok(existing),
            Some(existing) => {
                store::disconnects::mark_unlimited(self.db(), &existing.id).await?;
                Ok(existing)
            }
            None => {
                let disconnect = self.add_disconnect(target, act).await?;
                let revision = self.revision + 1;
                store::disconnects::describe(self.db(), &disconnect.id, revision, is_limited).await?;
                store::announcements::insert(self.db(), events::disconnected(&disconnect), None).await?;
                Ok(disconnect)
            }
        }
    }

    pub(super) async fn add_disconnect(&mut self, target: Target, Act { by, at, reason }: Act) -> Result<Disconnect> {
        self.affects(affected_by(&target, Affected::UsersOf));
        self.log(log_entry("disconnect", &target)).await?;
        let disconnect = Disconnect {
            id: token::random_id::<16>(),
            target,
            reason,
            by,
            at,
        };
        store::disconnects::insert(self.db(), &disconnect).await?;
        Ok(disconnect)
    }

    /// A server that comes to a disconnected publisher is disconnected with the rest.
    pub(super) async fn follow_publisher(&mut self, server: &ServerName, publisher: &PublisherName) -> Result<()> {
        let disconnects = store::disconnects::active_for_publisher(self.db(), publisher.as_str()).await?;
        let Some(first) = disconnects.first() else {
            return Ok(());
        };
        if disconnects
            .iter()
            .any(|disconnect| disconnect.target.server() == Some(server))
        {
            return Ok(());
        }
        let act = Act {
            by: first.by.clone(),
            at: clock::now(),
            reason: first.reason.clone(),
        };
        let target = Target::Server {
            server: server.clone(),
            publisher: Some(publisher.clone()),
        };
        self.add_disconnect(target, act).await?;
        Ok(())
    }

    /// Lifts the active disconnects that match, and returns them.
    pub(super) async fn lift(&mut self, matches: impl Fn(&Disconnect) -> bool) -> Result<Vec<Disconnect>> {
        let mut lifted = store::disconnects::active(self.db()).await?;
        lifted.retain(matches);
        for Disconnect { id, target, .. } in &lifted {
            let reconnect = Reconnect {
                disconnect: id.clone(),
                by: self.actor.name.clone(),
                at: clock::now(),
            };
            store::disconnects::lift(self.db(), &reconnect).await?;
            self.log(log_entry("reconnect", target)).await?;
            self.affects(affected_by(target, Affected::Server));
        }
        Ok(lifted)
    }

    pub(super) async fn commit_disconnects(mut self, disconnects: Vec<Disconnect>) -> Result<Disconnected> {
        let servers: Option<Vec<_>> = disconnects
            .iter()
            .map(|disconnect| disconnect.target.server().map(ServerName::as_str))
            .collect();
        let remote = match servers {
            Some(servers) => store::disconnects::are_remote(self.db(), &servers).await?,
            None => false,
        };
        let revision = self.commit().await?.revision;
        Ok(Disconnected {
            revision,
            disconnects,
            remote,
            warnings: Vec::new(),
        })
    }

    /// Lifts the disconnects that match and commits. Warns of any other that is active on the same servers.
    async fn reconnect(mut self, subject: String, matches: impl Fn(&Target) -> bool) -> Result<Disconnected> {
        let lifted = self.lift(|disconnect| matches(&disconnect.target)).await?;
        if lifted.is_empty() {
            return Err(Error::Conflict(format!(
                "{subject} is not disconnected; see `picket incident list`"
            )));
        }
        let ids: Vec<_> = lifted.iter().map(|disconnect| disconnect.id.as_str()).collect();
        if !store::disconnects::are_limited(self.db(), &ids).await? {
            self.actor.require(Permission::Decide)?;
        }
        let mut warnings = Vec::new();
        for other in store::disconnects::active(self.db()).await? {
            if let Some(server) = other.target.server()
                && lifted
                    .iter()
                    .any(|disconnect| disconnect.target.server() == Some(server))
            {
                warnings.push(format!("Another disconnect stands, of {}.", other.target));
            }
        }
        Ok(Disconnected {
            warnings,
            ..self.commit_disconnects(lifted).await?
        })
    }
}

/// Disconnecting a tool that is spelled wrong would leave the real one on.
async fn require_tool(db: impl Executor<'_>, server: &str, tool: &str) -> Result<()> {
    if !store::disconnects::is_known_tool(db, server, tool).await? {
        return Err(Error::NotFound(format!(
            "server {server} has no tool {tool:?}; `picket server show {server}` gives their own names"
        )));
    }
    Ok(())
}

impl Service {
    /// Disconnects a server, or one of its tools.
    pub async fn disconnect(
        &self,
        name: &str,
        WhichTool { tool }: WhichTool,
        actor: &Authorized<can::InTeam<can::Respond>>,
    ) -> Result<Disconnected> {
        let mut change = self.change(actor).await?;
        let (server, _) = names(change.db(), name).await?;
        let target = match tool {
            Some(tool) => {
                require_tool(change.db(), name, &tool).await?;
                Target::Tool { server, tool }
            }
            None => Target::Server {
                server,
                publisher: None,
            },
        };
        let disconnect = change.disconnect(target).await?;
        change.commit_disconnects(vec![disconnect]).await
    }

    /// Reconnects a server, or one of its tools.
    pub async fn reconnect(
        &self,
        name: &str,
        WhichTool { tool }: WhichTool,
        actor: &Authorized<can::InTeam<can::Decide>>,
    ) -> Result<Disconnected> {
        actor.require_owner(&self.pool, Kind::Server, name).await?;
        let mut change = self.change(actor).await?;
        // A deleted server's disconnect stands until it is lifted.
        let server = match store::disconnects::server_names(change.db(), name).await? {
            Some(names) => {
                publishers::unrevoked(change.db(), names.publisher.as_str()).await?;
                names.server
            }
            None if store::deletion::tombstone(change.db(), Kind::Server, name)
                .await?
                .is_some() =>
            {
                name.parse().map_err(|_| resources::missing(Kind::Server, name))?
            }
            None => return Err(resources::missing(Kind::Server, name)),
        };
        let mut active = store::disconnects::active(change.db()).await?;
        active.retain(|disconnect| disconnect.target.server() == Some(&server));
        let wanted = match tool {
            Some(tool) => Target::Tool { server, tool },
            None => Target::Server {
                server,
                publisher: None,
            },
        };
        if !active.iter().any(|disconnect| disconnect.target == wanted)
            && let Some(publisher) = active.iter().find_map(|disconnect| publisher_of(&disconnect.target))
        {
            return Err(Error::Conflict(format!(
                "{name} is off with its publisher; run `picket reconnect --publisher {publisher}`"
            )));
        }
        change.reconnect(wanted.to_string(), |target| *target == wanted).await
    }

    pub async fn disconnect_publisher(
        &self,
        name: &str,
        actor: &Authorized<can::InTeam<can::Respond>>,
    ) -> Result<Disconnected> {
        let mut change = self.change(actor).await?;
        let mut disconnects = Vec::new();
        for server in publishers::find(change.db(), name).await?.servers {
            let (server, publisher) = names(change.db(), &server).await?;
            disconnects.push(
                change
                    .disconnect(Target::Server {
                        server,
                        publisher: Some(publisher),
                    })
                    .await?,
            );
        }
        if disconnects.is_empty() {
            return Err(Error::Conflict(format!(
                "publisher {name} has no server; `picket publisher revoke` keeps it from adding one"
            )));
        }
        change.commit_disconnects(disconnects).await
    }

    pub async fn reconnect_publisher(
        &self,
        name: &str,
        actor: &Authorized<can::InTeam<can::Decide>>,
    ) -> Result<Disconnected> {
        actor.require_owner(&self.pool, Kind::Publisher, name).await?;
        let mut change = self.change(actor).await?;
        publishers::unrevoked(change.db(), name).await?;
        change
            .reconnect(format!("publisher {name}"), |target| publisher_of(target) == Some(name))
            .await
    }

    /// It applies in every profile. A caller who signs in may not have been seen yet, so an unknown name only gets a
    /// warning.
    pub async fn disconnect_caller(
        &self,
        name: &str,
        actor: &Authorized<can::InTeam<can::Respond>>,
    ) -> Result<Disconnected> {
        if name.trim() != name || !(1..=MAX_CALLER_BYTES).contains(&name.len()) {
            return Err(Error::Invalid(format!(
                "a caller's name is 1 to {MAX_CALLER_BYTES} bytes, with no space at either end"
            )));
        }
        let mut change = self.change(actor).await?;
        let disconnect = change.disconnect(Target::Caller { caller: name.into() }).await?;
        let mut disconnected = change.commit_disconnects(vec![disconnect]).await?;

        // The disconnect is committed, so a failure here must not fail the request.
        let candidates = store::disconnects::candidate_callers(&self.pool, name)
            .await
            .unwrap_or_default();
        if !candidates.iter().any(|caller| Caller::new(caller).is_named(name)) {
            let warning =
                format!("No token or call on record is of {name}. Check the name against `picket audit search`.");
            disconnected.warnings.push(warning);
        }
        Ok(disconnected)
    }

    pub async fn reconnect_caller(&self, name: &str, actor: &Authorized<can::Decide>) -> Result<Disconnected> {
        let is_this_caller =
            |target: &Target| matches!(target, Target::Caller { caller } if caller.eq_ignore_ascii_case(name));
        self.change(actor)
            .await?
            .reconnect(format!("caller {name}"), is_this_caller)
            .await
    }

    pub async fn disconnect_profile(
        &self,
        name: &str,
        actor: &Authorized<can::InTeam<can::Respond>>,
    ) -> Result<Disconnected> {
        let mut change = self.change(actor).await?;
        let found = store::resources::find_profile(change.db(), name).await?;
        let profile = found.ok_or_else(|| resources::missing(Kind::Profile, name))?.name;
        let disconnect = change.disconnect(Target::Profile { profile }).await?;
        change.commit_disconnects(vec![disconnect]).await
    }

    pub async fn reconnect_profile(
        &self,
        name: &str,
        actor: &Authorized<can::InTeam<can::Decide>>,
    ) -> Result<Disconnected> {
        actor.require_owner(&self.pool, Kind::Profile, name).await?;
        let is_this_profile =
            |target: &Target| matches!(target, Target::Profile { profile } if profile.as_str() == name);
        self.change(actor)
            .await?
            .reconnect(format!("profile {name}"), is_this_profile)
            .await
    }

    /// Tells the webhooks of the sidecars that a disconnect has not reached in time.
    pub async fn announce_stragglers(&self) -> Result<()> {
        let mut transaction = store::begin(&self.pool).await?;
        for found in store::disconnects::take_stragglers(&mut *transaction, STRAGGLER_SECONDS).await? {
            let event = events::stragglers(&found.disconnect, found.sidecars, found.until, clock::now());
            store::announcements::insert(&mut *transaction, event, None).await?;
        }
        Ok(transaction.commit().await?)
    }

    /// The active disconnects of a server and of its tools.
    pub async fn disconnects_of(&self, server: &str, _: &Authorized<can::View>) -> Result<Vec<Disconnect>> {
        Ok(store::disconnects::active_for_server(&self.pool, server).await?)
    }

    /// `None` once it has been lifted.
    pub async fn active_disconnect(&self, id: &str, _: &Authorized<can::View>) -> Result<Option<Disconnect>> {
        Ok(active(&self.pool)
            .await?
            .into_iter()
            .find(|disconnect| disconnect.id == id))
    }

    pub async fn disconnect_of(&self, target: &Target, _: &Authorized<can::View>) -> Result<Option<Disconnect>> {
        Ok(store::disconnects::active_for_target(&self.pool, target).await?)
    }

    pub async fn disconnects(&self, paging: &Paging, _: &Authorized<can::View>) -> Result<Page<Disconnect>> {
        let disconnects = store::disconnects::list_active(&self.pool, paging.after(), paging.rows()).await?;
        Ok(paging.page(disconnects, |disconnect| disconnect.id.clone()))
    }

    /// The signed reconnects that lift any of these disconnects, by the disconnect's id.
    pub async fn reconnects(&self, ids: &[&str]) -> Result<HashMap<String, Signed>> {
        let reconnects = store::disconnects::reconnects(&self.pool, ids).await?;
        let authority = self.authority();
        Ok(reconnects
            .iter()
            .map(|reconnect| (reconnect.disconnect.clone(), authority.signer.sign(reconnect)))
            .collect())
    }
}
