//! Cuts servers off and lets them back.

use picket_proto::grpc::Signed;
use picket_proto::policy::{Disconnect, Reconnect};
use picket_proto::token;
use sqlx::types::Json;
use sqlx::{PgExecutor, query, query_scalar};

use super::change::{Change, Reach};
use super::{Store, documents, log, publishers};
use crate::actor::Actor;
use crate::api::{Act, Revision};
use crate::error::{Error, Result};

/// Stores a disconnect unless it is already known, lifted or not.
pub(super) async fn record(db: impl PgExecutor<'_>, disconnect: &Disconnect, signed: &Signed) -> Result<()> {
    query("INSERT INTO disconnects (id, server, signed) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING")
        .bind(&disconnect.id)
        .bind(disconnect.server.as_str())
        .bind(Json(signed))
        .execute(db)
        .await?;
    Ok(())
}

impl Change<'_> {
    pub(super) async fn disconnect(&mut self, name: &str) -> Result<()> {
        let (Act { by, at, reason }, store) = (self.actor.act()?, self.store);
        let server = store.server_in(self.db(), name).await?;
        if server.disconnect.is_none() {
            let disconnect =
                Disconnect { id: token::random_id::<16>(), server: server.name, reason, by, at: at.millis() };
            record(self.db(), &disconnect, &store.authority.signer.sign(&disconnect)).await?;
            self.log(log::entry("disconnect", "server", name)).await?;
        }
        self.reach(Reach::UsersOf(name.into()));
        Ok(())
    }
}

impl Store {
    /// Repeating it changes nothing, so a responder can run it again to see who lags.
    pub async fn disconnect(&self, name: &str, actor: &Actor) -> Result<Revision> {
        let mut change = self.change(actor).await?;
        change.disconnect(name).await?;
        change.commit().await
    }

    pub async fn reconnect(&self, name: &str, actor: &Actor) -> Result<Revision> {
        let mut change = self.change(actor).await?;
        let server = self.server_in(change.db(), name).await?;
        publishers::unrevoked(change.db(), &server.publisher).await?;
        let standing = query_scalar("SELECT id FROM disconnects WHERE server = $1 AND reconnect IS NULL").bind(name);
        let standing: Vec<String> = standing.fetch_all(change.db()).await?;
        if standing.is_empty() {
            return Err(Error::Conflict(format!("{name} is not disconnected")));
        }
        for id in standing {
            let at = jiff::Timestamp::now().as_millisecond();
            let signed = self.authority.signer.sign(&Reconnect { disconnect: id.clone(), by: actor.name.clone(), at });
            query("UPDATE disconnects SET reconnect = $2 WHERE id = $1")
                .bind(id)
                .bind(Json(signed))
                .execute(change.db())
                .await?;
        }
        change.log(log::entry("reconnect", "server", name)).await?;
        change.reach(Reach::Server(name.into()));
        change.commit().await
    }

    /// The signed reconnects that lift any of these disconnects, by the disconnect's id.
    pub async fn reconnects(&self, ids: &[&str]) -> Result<Vec<(String, Signed)>> {
        let lifted =
            "SELECT json_build_array(id, reconnect) FROM disconnects WHERE id = ANY ($1) AND reconnect IS NOT NULL";
        documents(&self.pool, query(lifted).bind(ids)).await
    }
}
