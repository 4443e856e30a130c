//! The control plane's replicas, and whether they can be reached.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use rand::seq::SliceRandom;
use tokio_util::sync::CancellationToken;
use tonic::transport::Endpoint;

use super::enrol::{EnrolError, EnrolmentToken, enrol};
use super::identity::{self, Identity};
use crate::backoff::Backoff;

pub struct ControlPlane {
    endpoints: Vec<Endpoint>,
    /// Cancelled once there is a lease, or an attempt to get one has failed.
    pub settled: CancellationToken,
    /// Why the control plane cannot be reached, if it cannot.
    last_error: Mutex<Option<String>>,
    has_answered: AtomicBool,
}

impl ControlPlane {
    pub fn new(urls: &[String]) -> anyhow::Result<Arc<Self>> {
        let mut endpoints = urls
            .iter()
            .map(|url| identity::endpoint(url))
            .collect::<anyhow::Result<Vec<_>>>()?;
        endpoints.shuffle(&mut rand::rng());
        Ok(Arc::new(Self {
            endpoints,
            settled: CancellationToken::new(),
            last_error: None.into(),
            has_answered: false.into(),
        }))
    }

    /// Goes round the replicas for ever.
    pub fn endpoints_in_turn(&self) -> impl Iterator<Item = &Endpoint> {
        self.endpoints.iter().cycle()
    }

    pub fn is_reachable(&self) -> bool {
        self.last_error.lock().is_none()
    }

    /// Whether an update has arrived, and nothing has failed since.
    pub fn is_connected(&self) -> bool {
        self.has_answered.load(Relaxed) && self.is_reachable()
    }

    pub fn last_error(&self) -> Option<String> {
        self.last_error.lock().clone()
    }

    /// Call this whenever an update arrives.
    pub fn record_success(&self) {
        self.has_answered.store(true, Relaxed);
        self.settled.cancel();
        let previous = self.last_error.lock().take();
        if previous.is_some() {
            tracing::info!("connected to the control plane");
        }
    }

    /// Call this when the control plane refuses the sidecar, as every other replica would.
    pub fn record_denial(&self, cause: String) {
        *self.last_error.lock() = Some(cause);
        self.settled.cancel();
    }

    pub fn record_failure(&self, endpoint: &Endpoint, cause: String) {
        let previous = self.last_error.lock().replace(cause.clone());
        if previous.as_ref() != Some(&cause) {
            let url = endpoint.uri();
            tracing::warn!("no word from the control plane at {url} ({cause}); check that it is running. Retrying");
        }
        // Until the last replica has been tried, another may yet answer.
        if self.endpoints.last().is_some_and(|last| std::ptr::eq(last, endpoint)) {
            self.settled.cancel();
        }
    }

    /// Retries while the control plane cannot be reached, and gives up if it refuses. Each attempt reads the
    /// token again, since a pod's token is replaced as it ages.
    pub async fn enrol(
        &self,
        enrolment_token: impl Fn() -> anyhow::Result<EnrolmentToken>,
    ) -> anyhow::Result<Identity> {
        let key = rcgen::KeyPair::generate()?;
        let mut backoff = Backoff::up_to(Duration::from_secs(5));
        for endpoint in self.endpoints_in_turn() {
            match enrol(endpoint, enrolment_token()?, &key, None).await {
                Ok(identity) => return Ok(identity),
                Err(EnrolError::Refused(error)) => return Err(error),
                Err(EnrolError::Unreachable(cause)) => self.record_failure(endpoint, cause),
            }
            backoff.wait().await;
        }
        anyhow::bail!("give --control-plane")
    }
}
