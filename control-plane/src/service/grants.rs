//! People's grants. A sidecar makes one; the registry stores it, gives it to the profile's other sidecars, and can revoke it.

use std::collections::BTreeMap;

use picket_domain::actor::Actor;
use picket_domain::error::{Error, Result};
use picket_domain::flow::grants::{self, Usage};
use picket_domain::model::{GrantQuery, GrantState, GrantView, Page, Paging, Revision};
use picket_domain::registry::Kind;
use picket_domain::text::sanitize;
use picket_proto::flow::Grant;
use serde_json::json;

use super::change::{Affected, Change};
use super::{Authorized, Service, can, log, resources};
use crate::clock;
use crate::keys::authority::Sidecar;
use crate::store::grants::Selection;
use crate::store::{self, Executor};

/// `None` if the grant is stored already, or cannot be.
async fn usage_if_new(db: impl Executor<'_>, sidecar: &Sidecar, grant: &Grant) -> Result<Option<Usage>> {
    let profile = sidecar.profile.as_str();
    let caller = sanitize(grant.caller.as_str());
    let usage = store::grants::usage(db, profile, &grant.id, &caller, grant.granted_at).await?;
    if usage.is_known {
        return Ok(None);
    }
    if !usage.has_room() {
        tracing::warn!(
            "a grant of sidecar {} is not stored: profile {profile} has too many",
            sidecar.id
        );
        return Ok(None);
    }
    Ok(Some(usage))
}

/// Revokes and logs the selected grants. Returns whether there were any.
pub(super) async fn revoke(change: &mut Change<'_>, selection: Selection<'_>) -> Result<bool> {
    let actor = change.actor;
    let revoked = store::grants::revoke(change.db(), selection, &actor.name, actor.reason.as_deref()).await?;
    for grant in &revoked {
        let about = json!({"profile": grant.profile, "caller": grant.caller, "allows": grant.allows});
        change
            .log(log::entry("revoke", "grant", &grant.id).after(about))
            .await?;
        change.affects(Affected::Profile(grant.profile.clone()));
    }
    Ok(!revoked.is_empty())
}

impl Service {
    /// Stores a grant once. One that the profile does not allow is stored as revoked, so that its sidecar drops it.
    pub async fn report_grant(&self, sidecar: &Sidecar, json: &str) -> Result<()> {
        let Some(grant) = grants::parse(json) else {
            tracing::warn!("sidecar {} sent a grant that cannot be read", sidecar.id);
            return Ok(());
        };
        // A person controls their own machine, so it speaks for nobody else.
        if sidecar
            .owner
            .as_ref()
            .is_some_and(|owner| owner.caller() != grant.caller)
        {
            return Ok(());
        }
        if grant.expires_at <= clock::now() || usage_if_new(&self.pool, sidecar, &grant).await?.is_none() {
            return Ok(());
        }
        let _turn = self.grant_turn.lock().await;
        let actor = Actor::system(&format!("a person's answer on sidecar {}", sidecar.id));
        let mut change = self.change(&actor).await?;
        let Some(usage) = usage_if_new(change.db(), sidecar, &grant).await? else {
            return Ok(());
        };
        let name = sidecar.profile.as_str();
        let profile = store::resources::find_profile(change.db(), name).await?;
        let profile = profile.ok_or_else(|| resources::missing(Kind::Profile, name))?;
        let grant = grants::admit(grant, &profile.spec.settings(0).flow, &usage, clock::now());
        store::grants::insert(change.db(), name, &sidecar.id, &grant, &actor.name).await?;

        let action = if grant.body.is_ok() { "grant" } else { "refuse" };
        let about = json!({
            "profile": name,
            "caller": grant.caller,
            "allows": grant.allows,
            "until": grant.expires_at,
            "refusal": grant.body.as_ref().err(),
        });
        change.log(log::entry(action, "grant", &grant.id).after(about)).await?;
        change.affects(Affected::Profile(name.into()));
        change.commit().await?;
        Ok(())
    }

    /// A page can be short, or empty, and still have a cursor.
    pub async fn grants(
        &self,
        filter: &GrantQuery,
        paging: &Paging,
        _: &Authorized<can::View>,
    ) -> Result<Page<GrantView>> {
        if let Some(profile) = &filter.profile {
            self.find_profile(profile).await?;
        }
        let rows = store::grants::list(&self.pool, filter, paging.after(), paging.rows()).await?;
        let rows = paging.page(rows, |row| format!("{}/{}", row.view.id, row.view.profile));
        let mut settings = BTreeMap::new();
        let mut items = Vec::new();
        for row in rows.items {
            let profile = row.view.profile.clone();
            let flow = match settings.remove(&profile) {
                Some(flow) => flow,
                None => self.find_profile(&profile).await?.spec.settings(0).flow,
            };
            items.push(row.view(&flow, clock::now()));
            settings.insert(profile, flow);
        }
        items.retain(|grant| filter.all || grant.state == GrantState::Active);
        Ok(Page {
            items,
            next_cursor: rows.next_cursor,
        })
    }

    pub async fn revoke_grant(&self, id: &str, actor: &Authorized<can::InTeam<can::Decide>>) -> Result<Revision> {
        let mut change = self.change(actor).await?;
        let profiles = store::grants::profiles_with(change.db(), id).await?;
        for profile in &profiles {
            actor.require_owner(change.db(), Kind::Profile, profile).await?;
        }
        if revoke(&mut change, Selection::Id(id)).await? {
            return change.commit().await;
        }
        Err(if !profiles.is_empty() {
            Error::Conflict(format!("grant {id} is already revoked"))
        } else {
            Error::NotFound(format!("there is no grant {id:?}; see `picket grant list`"))
        })
    }

    /// Deletes the grants that have ended, and takes them out of the policies.
    pub async fn sweep_grants(&self) -> Result<()> {
        if !store::grants::has_ended(&self.pool).await? {
            return Ok(());
        }
        let actor = Actor::system("grants have ended");
        let mut change = self.change(&actor).await?;
        for profile in store::grants::delete_ended(change.db()).await? {
            change.affects(Affected::Profile(profile));
        }
        change.commit().await?;
        Ok(())
    }
}
