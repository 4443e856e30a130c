//! Tries a profile's change on some of its sidecars, and then promotes it or rolls it back.

use std::collections::HashSet;

use picket_domain::error::{Error, Result};
use picket_domain::model::{Arm, CanaryDetail, CanaryView, Page, Paging, Revision};
use picket_domain::registry::plan::{Canary, Stored};
use picket_domain::registry::{Audience, Kind, Resource, diff, ownership};
use serde_json::json;

use super::change::{Affected, Change};
use super::resources::{self, Approval};
use super::{Authorized, Service, can, log};
use crate::store;

fn missing(profile: &str) -> Error {
    Error::NotFound(format!("profile {profile} has no canary; see `picket canary list`"))
}

impl Change<'_> {
    /// `by` is whose change it is.
    pub(super) async fn start_canary(&mut self, new: &Resource, audience: &Audience, by: &str) -> Result<()> {
        let Resource::Profile(name, spec) = new else {
            return Err(Error::Invalid("only a profile has a canary".into()));
        };
        store::canaries::upsert(self.db(), name.as_str(), spec, audience, by).await?;
        self.affects(Affected::Profile(name.to_string()));
        let after = json!({"audience": audience, "spec": new.spec()});
        self.log(log::entry("start-canary", "profile", name.as_str()).after(after))
            .await?;
        Ok(())
    }

    /// Does nothing if the profile has none.
    pub(super) async fn end_canary(&mut self, profile: &str, action: &str) -> Result<()> {
        if store::canaries::delete(self.db(), profile).await? {
            self.affects(Affected::Profile(profile.into()));
            self.log(log::entry(action, "profile", profile)).await?;
        }
        Ok(())
    }

    /// The profile and its canary, if that is the actor's to end.
    async fn own_canary(&mut self, profile: &str) -> Result<(Stored, Canary)> {
        let mut stored = resources::require(self.db(), Kind::Profile, profile).await?;
        let owner = stored.resource.owner();
        let is_starter = stored.canary.as_ref().is_some_and(|canary| self.actor.is(&canary.by));
        if !is_starter && !self.actor.speaks_for(owner) {
            let keepers = ownership::keepers(owner);
            return Err(Error::Forbidden(format!(
                "a canary of profile {profile} can be ended by whoever started it, a reviewer, {keepers}"
            )));
        }
        let canary = stored.canary.take().ok_or_else(|| missing(profile))?;
        Ok((stored, canary))
    }
}

impl Service {
    pub async fn canaries(&self, paging: &Paging, _: &Authorized<can::View>) -> Result<Page<CanaryView>> {
        let canaries = store::canaries::list(&self.pool, paging.after(), paging.rows()).await?;
        Ok(paging.page(canaries, |canary| canary.profile.clone()))
    }

    pub async fn canary(&self, profile: &str, _: &Authorized<can::View>) -> Result<CanaryDetail> {
        let stored = resources::require(&self.pool, Kind::Profile, profile).await?;
        let about = store::canaries::find(&self.pool, profile).await?;
        let (about, tried) = about.zip(stored.canary).ok_or_else(|| missing(profile))?;
        let mut canary = Arm::default();
        let mut rest = Arm::default();
        let mut chosen = HashSet::new();
        for sidecar in store::canaries::members(&self.pool, profile).await? {
            let is_chosen = about.audience.includes(&sidecar.id, &sidecar.groups);
            let arm = if is_chosen { &mut canary } else { &mut rest };
            arm.sidecars += u64::from(sidecar.leased);
            chosen.extend(is_chosen.then_some(sidecar.id));
        }
        for count in store::canaries::counts(&self.reading, profile, about.started_at).await? {
            let arm = if chosen.contains(&count.sidecar) {
                &mut canary
            } else {
                &mut rest
            };
            arm.calls += count.calls.unsigned_abs();
            arm.approved += count.approved.unsigned_abs();
            if let Some(defence) = count.defence {
                *arm.refused.entry(defence).or_default() += count.calls.unsigned_abs();
            }
        }
        let [old, new] = [stored.resource, tried.resource].map(|resource| resource.spec().to_string());
        Ok(CanaryDetail {
            about,
            differences: diff::differences(&old, &new),
            canary,
            rest,
        })
    }

    /// The change needs no review now: it had any that it needed before its canary started.
    pub async fn promote_canary(
        &self,
        profile: &str,
        actor: &Authorized<can::InTeam<can::Prepare>>,
    ) -> Result<Revision> {
        let mut change = self.change(actor).await?;
        let (stored, canary) = change.own_canary(profile).await?;
        let owner = stored.resource.owner();
        if !actor.speaks_for(owner) {
            let keepers = ownership::keepers(owner);
            return Err(Error::Forbidden(format!(
                "a canary of profile {profile} can be promoted by a reviewer, {keepers}"
            )));
        }
        change.check(&canary.resource).await?;
        change.end_canary(profile, "promote-canary").await?;
        change.enforce_limits();
        change.write(&canary.resource, Some(&stored), Approval::Keep).await?;
        change.commit().await
    }

    pub async fn roll_back_canary(
        &self,
        profile: &str,
        actor: &Authorized<can::InTeam<can::Prepare>>,
    ) -> Result<Revision> {
        let mut change = self.change(actor).await?;
        change.own_canary(profile).await?;
        change.end_canary(profile, "roll-back-canary").await?;
        change.commit().await
    }
}
