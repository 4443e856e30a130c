//! The console's sessions. A session's secret works only on the console, and only while its operator's token does.

use picket_domain::actor::Actor;
use picket_domain::error::{Error, Result};
use picket_proto::token;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Service;
use crate::store;
use crate::store::operators::STARTUP_TOKEN_ID;

impl Service {
    /// `token_id` names an operator's token. `None` means the one that the control plane was started with.
    pub async fn open_session(&self, secret: &str, token_id: Option<&str>) -> Result<()> {
        let token_id = token_id.unwrap_or(STARTUP_TOKEN_ID);
        let lifetime = self.governance.sign_in.lifetime;
        Ok(store::sessions::insert(&self.pool, &token::digest(secret), token_id, lifetime).await?)
    }

    /// Who holds this session.
    pub(super) async fn authenticate_session(&self, secret: &str) -> Result<Actor> {
        let actor = store::sessions::holder(&self.pool, &token::digest(secret)).await?;
        actor.ok_or_else(|| Error::Denied("you are not signed in, or your sign-in has ended".into()))
    }

    pub async fn close_session(&self, secret: &str) -> Result<()> {
        Ok(store::sessions::delete(&self.pool, &token::digest(secret)).await?)
    }

    /// Encrypts a value that any replica can read back. `context` names its use, so that nothing else that the same key
    /// has sealed can pass for it.
    pub fn seal(&self, context: &str, value: &impl Serialize) -> Result<String> {
        let sealed = self
            .sealer
            .seal(context, value)
            .map_err(|error| Error::Internal(error.to_string()))?;
        Ok(hex::encode(sealed))
    }

    pub fn unseal<T: DeserializeOwned>(&self, context: &str, text: &str) -> Option<T> {
        self.sealer.open(context, hex::decode(text).ok()?)
    }
}
