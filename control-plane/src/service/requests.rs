//! The catalog, and people's requests for a server in their profile.

use picket_domain::actor::{Actor, MAX_REASON_BYTES, Permission};
use picket_domain::error::{Error, Result};
use picket_domain::events;
use picket_domain::model::{
    CatalogEntry, CatalogQuery, NewRequest, Page, Paging, RequestDecision, RequestQuery, RequestState, Revision,
    ServerRequest,
};
use picket_domain::registry::plan::Stored;
use picket_domain::registry::{Kind, Resource, State};
use picket_proto::names::{ProfileName, ServerName};
use picket_proto::to_json;

use super::change::Change;
use super::resources::{self, Approval};
use super::{Authorized, Service, can, log};
use crate::clock;
use crate::store::requests::{Asking, Closing};
use crate::store::{self, Executor};

const MAX_OPEN_PER_PERSON: i64 = 20;

/// Somebody who cannot view the registry is shown only their own.
async fn find(db: impl Executor<'_>, id: &str, actor: &Actor) -> Result<ServerRequest> {
    let request = store::requests::find(db, id.parse().ok()).await?;
    request
        .filter(|request| actor.can(Permission::View) || actor.is(&request.requested_by))
        .ok_or_else(|| Error::NotFound(format!("there is no request {id:.40}; see `picket request list`")))
}

fn require_open(request: &ServerRequest) -> Result<()> {
    match request.state {
        RequestState::Open => Ok(()),
        state => Err(Error::Conflict(format!("request {} is already {state}", request.id))),
    }
}

fn with_server(profile: &Resource, server: &ServerName) -> Resource {
    let mut profile = profile.clone();
    if let Resource::Profile(_, spec) = &mut profile
        && !spec.servers.contains(server)
    {
        spec.servers.push(server.clone());
    }
    profile
}

impl Service {
    pub async fn catalog(
        &self,
        query: &CatalogQuery,
        paging: &Paging,
        _: &Authorized<can::Ask>,
    ) -> Result<Page<CatalogEntry>> {
        let entries =
            store::requests::catalog(&self.pool, query.text.as_deref(), paging.after(), paging.rows()).await?;
        Ok(paging.page(entries, |entry| entry.name.to_string()))
    }

    async fn likely_profile(&self, person: &str) -> Result<ProfileName> {
        match store::requests::likely_profiles(&self.pool, person).await?.as_slice() {
            [only] => Ok(only.clone()),
            _ => Err(Error::Invalid(
                "say which profile it is for (`--profile`, in the CLI)".into(),
            )),
        }
    }

    pub async fn new_request(&self, request: NewRequest, actor: &Authorized<can::Ask>) -> Result<ServerRequest> {
        let reason = actor.require_reason()?;
        let server = &request.server;
        if request
            .source
            .as_ref()
            .is_some_and(|source| !(1..=MAX_REASON_BYTES).contains(&source.trim().len()))
        {
            return Err(Error::Invalid(format!(
                "give a source of 1 to {MAX_REASON_BYTES} bytes"
            )));
        }
        let profile = match &request.profile {
            Some(profile) => profile.clone(),
            None => self.likely_profile(&actor.name).await?,
        };
        let mut change = self.change(actor).await?;
        if store::requests::count_open(change.db(), &actor.name).await? >= MAX_OPEN_PER_PERSON {
            return Err(Error::Conflict(format!(
                "you have {MAX_OPEN_PER_PERSON} open requests; withdraw one first"
            )));
        }
        let old = resources::require(change.db(), Kind::Profile, profile.as_str())
            .await?
            .resource;
        let new = with_server(&old, server);
        if new == old {
            return Err(Error::Conflict(format!(
                "profile {profile} has {server} already; see `picket status`"
            )));
        }
        let is_known = resources::stored(change.db(), Kind::Server, server.as_str())
            .await?
            .is_some();
        if is_known == request.source.is_some() {
            return Err(Error::Invalid(if is_known {
                format!("the registry has a server named {server}; leave out --source, or choose another name")
            } else {
                format!(
                    "no server is named {server}; see `picket catalog`, or give a new one's address or package with --source"
                )
            }));
        }
        // A server that nobody has examined is not for a team to let in.
        let team = change.deciding_team(&old, &new).await?.filter(|_| is_known);
        let asking = Asking {
            request: &request,
            profile: &profile,
            person: &actor.name,
            reason,
            team: team.as_ref(),
        };
        let made = store::requests::insert(change.db(), asking).await?;
        let made =
            made.ok_or_else(|| Error::Conflict("you have asked for this already; see `picket request list`".into()))?;
        change.note_request("open", &made).await?;
        change.commit().await?;
        Ok(made)
    }

    pub async fn requests(
        &self,
        query: &RequestQuery,
        paging: &Paging,
        actor: &Authorized<can::Ask>,
    ) -> Result<Page<ServerRequest>> {
        let [before] = paging.numbers()?.unwrap_or([i64::MAX]);
        let sees_others = actor.can(Permission::View);
        let requests =
            store::requests::list(&self.pool, query, &actor.name, sees_others, before, paging.rows()).await?;
        Ok(paging.page(requests, |request| request.id.to_string()))
    }

    pub async fn request(&self, id: &str, actor: &Authorized<can::Ask>) -> Result<ServerRequest> {
        find(&self.pool, id, actor).await
    }

    pub async fn withdraw_request(&self, id: &str, actor: &Authorized<can::Ask>) -> Result<Revision> {
        let mut change = self.change(actor).await?;
        let request = find(change.db(), id, actor).await?;
        if !actor.is(&request.requested_by) {
            return Err(Error::Conflict(format!(
                "only {} can withdraw request {id}",
                request.requested_by
            )));
        }
        require_open(&request)?;
        change
            .close_request(request.id, RequestState::Withdrawn, actor.reason.as_deref())
            .await?;
        change.commit().await
    }

    /// An approval adds the server to the profile. The person who asked is its proposer.
    pub async fn decide_request(
        &self,
        id: &str,
        decision: RequestDecision,
        actor: &Authorized<can::InTeam<can::Review>>,
    ) -> Result<Revision> {
        let mut change = self.change(actor).await?;
        let request = find(change.db(), id, actor).await?;
        actor.require_for(Permission::Review, request.team.as_ref(), &format!("request {id}"))?;
        require_open(&request)?;
        if !decision.approve {
            change
                .close_request(request.id, RequestState::Denied, Some(actor.require_reason()?))
                .await?;
            return change.commit().await;
        }
        if self.governance.is_strict() && actor.is(&request.requested_by) {
            return Err(Error::Conflict(format!(
                "{} asked for this, so somebody else must approve it",
                actor.name
            )));
        }
        // Another server than the one that was asked for would be the reviewer's own proposal.
        if decision.server.is_some() && request.source.is_none() {
            return Err(Error::Invalid(
                "only a request for a new server can be met by one with another name".into(),
            ));
        }
        let profile = resources::require(change.db(), Kind::Profile, request.profile.as_str()).await?;
        change
            .add_to_profile(profile, decision.server.as_ref().unwrap_or(&request.server))
            .await?;
        change
            .close_request(request.id, RequestState::Approved, actor.reason.as_deref())
            .await?;
        change.commit().await
    }

    /// The sentences that one of this person's machines is to show them. No other machine will.
    pub async fn take_answers(&self, person: &str) -> Result<Vec<String>> {
        let requests = store::requests::take_untold(&self.pool, person).await?;
        Ok(requests.iter().map(ServerRequest::outcome).collect())
    }
}

impl Change<'_> {
    async fn add_to_profile(&mut self, profile: Stored, server: &ServerName) -> Result<()> {
        let id = profile.resource.id();
        let found = store::servers::find(self.db(), server.as_str()).await?;
        if found.is_none() || self.service.server_in(self.db(), server.as_str()).await?.state != State::Approved {
            return Err(Error::Conflict(format!(
                "server {server} is not approved; apply it, run `picket server approve {server}`, and then come back"
            )));
        }
        let new = with_server(&profile.resource, server);
        if new == profile.resource {
            return Ok(());
        }
        let team = self.deciding_team(&profile.resource, &new).await?;
        self.actor
            .require_for(Permission::Review, team.as_ref(), "this change")?;
        if store::managed::with_names(self.db(), &[&id.name]).await?.contains(&id) {
            return Err(Error::Conflict(format!(
                "{id} is held by Kubernetes, so add the server there; that answers the request"
            )));
        }
        if profile.canary.is_some() {
            return Err(Error::Conflict(format!(
                "{id} has a canary; promote that or roll it back first"
            )));
        }
        self.check(&new).await?;
        self.enforce_limits();
        self.write(&new, Some(&profile), Approval::Keep).await?;
        Ok(())
    }

    async fn note_request(&mut self, action: &str, request: &ServerRequest) -> Result<()> {
        self.log(log::entry(action, "request", &request.id.to_string()).after(to_json(request)))
            .await?;
        Ok(store::announcements::insert(self.db(), events::request_changed(request, clock::now()), None).await?)
    }

    async fn close_request(&mut self, id: i64, state: RequestState, answer: Option<&str>) -> Result<()> {
        let by = &self.actor.name;
        match store::requests::close(self.db(), id, Closing { state, by, answer }).await? {
            Some(closed) => self.note_request("close", &closed).await,
            None => Ok(()),
        }
    }

    /// However a server has come into a profile, those who asked for it there have their answer.
    pub(super) async fn close_met_requests(&mut self) -> Result<()> {
        for id in store::requests::met(self.db()).await? {
            self.close_request(id, RequestState::Approved, None).await?;
        }
        Ok(())
    }
}
