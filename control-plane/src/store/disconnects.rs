//! Cuts servers off and lets them back.

use picket_proto::grpc::Signed;
use picket_proto::policy::{Disconnect, Reconnect};
use picket_proto::token;
use sqlx::types::Json;
use sqlx::{PgExecutor, query, query_scalar};

use super::change::Reach;
use super::{Store, documents};
use crate::api::Revision;
use crate::error::{Error, Result};

const MAX_REASON_BYTES: usize = 2000;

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

impl Store {
    /// Repeating it changes nothing, so a responder can run it again to see who lags.
    pub async fn disconnect(&self, name: &str, reason: String, operator: &str) -> Result<Revision> {
        if reason.trim().is_empty() || reason.len() > MAX_REASON_BYTES {
            return Err(Error::Invalid(format!("give a reason of 1 to {MAX_REASON_BYTES} bytes")));
        }
        let mut change = self.change().await?;
        let server = self.server_in(change.db(), name).await?;
        if server.disconnect.is_none() {
            let (id, at) = (token::random_id::<16>(), jiff::Timestamp::now().as_millisecond());
            let disconnect = Disconnect { id, server: server.name, reason, by: operator.to_owned(), at };
            record(change.db(), &disconnect, &self.authority.signer.sign(&disconnect)).await?;
        }
        change.commit(Reach::Server(name)).await
    }

    pub async fn reconnect(&self, name: &str, operator: &str) -> Result<Revision> {
        let mut change = self.change().await?;
        self.server_in(change.db(), name).await?;
        let standing = query_scalar("SELECT id FROM disconnects WHERE server = $1 AND reconnect IS NULL").bind(name);
        let standing: Vec<String> = standing.fetch_all(change.db()).await?;
        if standing.is_empty() {
            return Err(Error::Conflict(format!("{name} is not disconnected")));
        }
        for id in standing {
            let at = jiff::Timestamp::now().as_millisecond();
            let signed = self.authority.signer.sign(&Reconnect { disconnect: id.clone(), by: operator.to_owned(), at });
            query("UPDATE disconnects SET reconnect = $2 WHERE id = $1")
                .bind(id)
                .bind(Json(signed))
                .execute(change.db())
                .await?;
        }
        change.commit(Reach::Server(name)).await
    }

    /// The signed reconnects that lift any of these disconnects, by the disconnect's id.
    pub async fn reconnects(&self, ids: &[&str]) -> Result<Vec<(String, Signed)>> {
        let lifted =
            "SELECT json_build_array(id, reconnect) FROM disconnects WHERE id = ANY ($1) AND reconnect IS NOT NULL";
        documents(&self.pool, query(lifted).bind(ids)).await
    }
}
