//! Lets the console act on each form once, and report it once, whichever replica a request comes to.

use std::time::{Duration, Instant};

use picket_domain::error::{Error, Result};
use picket_proto::token;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Service;
use crate::store;

/// An outcome can hold a new token, so it is stored encrypted.
const SEALING_CONTEXT: &str = "console.outcome";
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const MAX_WAIT: Duration = Duration::from_secs(150);

impl Service {
    /// `None` if the caller is to handle the form, and then end its submission. Otherwise it waits for the outcome of
    /// the request that is handling it.
    pub async fn begin_submission<T: DeserializeOwned>(&self, id: &str, session: &str) -> Result<Option<T>> {
        let started = Instant::now();
        while !store::submissions::claim(&self.pool, id, &token::digest(session)).await? {
            let outcome = store::submissions::repeat(&self.pool, id).await?;
            if let Some(outcome) = outcome.and_then(|sealed| self.unseal(SEALING_CONTEXT, &sealed)) {
                return Ok(Some(outcome));
            }
            if started.elapsed() > MAX_WAIT {
                return Err(Error::Conflict(
                    "this form was sent before, and what came of it is not known; check that before you try again"
                        .into(),
                ));
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(None)
    }

    /// With no outcome, the form can be sent again.
    pub async fn end_submission(&self, id: &str, outcome: Option<&impl Serialize>) -> Result<()> {
        match outcome {
            Some(outcome) => store::submissions::finish(&self.pool, id, &self.seal(SEALING_CONTEXT, outcome)?).await?,
            None => store::submissions::delete(&self.pool, id).await?,
        }
        Ok(())
    }

    /// A new outcome of this session's, the first time that it is asked for.
    pub async fn take_outcome<T: DeserializeOwned>(&self, id: &str, session: &str) -> Result<Option<T>> {
        let sealed = store::submissions::take(&self.pool, id, &token::digest(session)).await?;
        Ok(sealed.and_then(|sealed| self.unseal(SEALING_CONTEXT, &sealed)))
    }
}
