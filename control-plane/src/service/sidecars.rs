//! What operators do with sidecars: list them, follow a rollout, and revoke one.

use picket_domain::error::{Error, Result};
use picket_domain::model::{Page, Paging, Rollout, RolloutQuery, SidecarQuery, SidecarView};
use picket_domain::registry::Kind;

use super::{Authorized, Service, can, log};
use crate::store;

impl Service {
    pub async fn sidecars(
        &self,
        search: &SidecarQuery,
        paging: &Paging,
        _: &Authorized<can::View>,
    ) -> Result<Page<SidecarView>> {
        let sidecars = store::fleet::list(&self.pool, search, paging.after(), paging.rows()).await?;
        Ok(paging.page(sidecars, |sidecar| sidecar.id.clone()))
    }

    pub async fn rollout(&self, query: RolloutQuery, _: &Authorized<can::View>) -> Result<Rollout> {
        Ok(store::fleet::rollout(&self.pool, query).await?)
    }

    pub async fn disconnect_rollout(&self, id: &str, _: &Authorized<can::View>) -> Result<Rollout> {
        Ok(store::fleet::disconnect_rollout(&self.pool, id).await?)
    }

    /// Its lease still counts until it runs out, since it cannot be trusted to say that it has stopped.
    pub async fn revoke_sidecar(&self, id: &str, actor: &Authorized<can::InTeam<can::Respond>>) -> Result<SidecarView> {
        actor.require_reason()?;
        let mut change = self.change(actor).await?;
        if let Some(sidecar) = store::fleet::find(change.db(), id).await? {
            actor
                .require_owner(change.db(), Kind::Profile, &sidecar.profile)
                .await?;
        }
        if store::fleet::revoke(change.db(), id).await? {
            change.log(log::entry("revoke", "sidecar", id)).await?;
        }
        let sidecar = store::fleet::find(change.db(), id).await?;
        change.commit().await?;
        sidecar.ok_or_else(|| Error::NotFound(format!("there is no sidecar {id:?}; see `picket fleet list`")))
    }
}
