//! Shows, attests and revokes publishers and their keys.

use picket_domain::error::{Error, Result};
use picket_domain::model::{Page, Paging, Reached};
use picket_domain::registry::{Kind, Publisher};
use picket_proto::policy::Target;
use picket_proto::to_json;
use serde_json::json;

use super::{Authorized, Service, can, disconnects, log, resources};
use crate::clock;
use crate::store::{self, Executor};

pub(super) async fn find(db: impl Executor<'_>, name: &str) -> Result<Publisher> {
    store::publishers::find(db, name)
        .await?
        .ok_or_else(|| resources::missing(Kind::Publisher, name))
}

/// As [`find`], but fails if the publisher is revoked.
pub(super) async fn unrevoked(db: impl Executor<'_>, name: &str) -> Result<Publisher> {
    let publisher = find(db, name).await?;
    if publisher.revoked.is_some() {
        return Err(Error::Conflict(format!(
            "publisher {name} is revoked; an administrator can run `picket publisher reinstate {name}`"
        )));
    }
    Ok(publisher)
}

impl Service {
    pub async fn publishers(&self, paging: &Paging, _: &Authorized<can::View>) -> Result<Page<Publisher>> {
        let publishers = store::publishers::list(&self.pool, paging.after(), paging.rows()).await?;
        Ok(paging.page(publishers, |publisher| publisher.name.clone()))
    }

    pub async fn publisher(&self, name: &str, _: &Authorized<can::View>) -> Result<Publisher> {
        find(&self.pool, name).await
    }

    pub async fn attest(&self, name: &str, actor: &Authorized<can::Administer>) -> Result<Publisher> {
        let mut change = self.change(actor).await?;
        let publisher = unrevoked(change.db(), name).await?;
        let act = actor.act(clock::now())?;
        store::publishers::attest(change.db(), name, &act).await?;
        change
            .log(log::entry("attest", "publisher", name).after(to_json(&publisher.spec)))
            .await?;
        change.commit().await?;
        find(&self.pool, name).await
    }

    /// Returns the servers that the key had signed. No publisher can use the key again.
    pub async fn revoke_key(
        &self,
        name: &str,
        key: &str,
        actor: &Authorized<can::InTeam<can::Decide>>,
    ) -> Result<Reached> {
        actor.require_owner(&self.pool, Kind::Publisher, name).await?;
        actor.require_reason()?;
        let mut change = self.change(actor).await?;
        let publisher = find(change.db(), name).await?;
        if !publisher.keys.iter().any(|known| known.id == key) {
            return Err(Error::NotFound(format!(
                "publisher {name} has no key {key:?}; see `picket publisher show {name}`"
            )));
        }
        let servers = store::proofs::revoke_key(change.db(), key).await?;
        change
            .log(log::entry("revoke-key", "publisher", name).after(json!({"key": key})))
            .await?;
        Ok(Reached {
            servers,
            revision: change.commit().await?.revision,
        })
    }

    /// Also disconnects its servers. Repeating it changes nothing.
    pub async fn revoke_publisher(&self, name: &str, actor: &Authorized<can::InTeam<can::Respond>>) -> Result<Reached> {
        actor.require_owner(&self.pool, Kind::Publisher, name).await?;
        let mut change = self.change(actor).await?;
        let Publisher { servers, revoked, .. } = find(change.db(), name).await?;
        if revoked.is_none() {
            let act = actor.act(clock::now())?;
            store::publishers::revoke(change.db(), name, &act).await?;
            change.log(log::entry("revoke", "publisher", name)).await?;
        }
        for server in &servers {
            let (server, _) = disconnects::names(change.db(), server).await?;
            change
                .disconnect(Target::Server {
                    server,
                    publisher: None,
                })
                .await?;
        }
        Ok(Reached {
            servers,
            revision: change.commit().await?.revision,
        })
    }

    /// Its servers stay disconnected until each is reconnected.
    pub async fn reinstate(&self, name: &str, actor: &Authorized<can::Administer>) -> Result<Publisher> {
        actor.require_reason()?;
        let mut change = self.change(actor).await?;
        if find(change.db(), name).await?.revoked.is_none() {
            return Err(Error::Conflict(format!("publisher {name} is not revoked")));
        }
        store::publishers::reinstate(change.db(), name).await?;
        change.log(log::entry("reinstate", "publisher", name)).await?;
        change.commit().await?;
        find(&self.pool, name).await
    }
}
