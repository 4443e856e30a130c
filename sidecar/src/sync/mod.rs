//! Keeps the sidecar enrolled, keeps its policy up to date, and ships its audit records.

mod client;
mod control_plane;
mod disk;
mod enrol;
mod identity;
mod parts;
mod policy_state;
mod policy_store;
mod reports;
mod simulated;
mod stream;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

pub use control_plane::ControlPlane;
pub use identity::{registry_of, sidecar_of};
pub use simulated::SimulatedSidecar;

use crate::audit::{Spool, record_damage};
use crate::gateway::Gateway;
use crate::laptop::Laptop;
use crate::options::Options;
use crate::state::{Damage, StateDir};
use client::{IdentityFiles, SyncClient};
use identity::Identity;
use policy_store::PolicyStore;

/// How long a stop waits for the spool to drain, without `--drain`.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a stop then waits for the lease to be given up.
const SURRENDER_TIMEOUT: Duration = Duration::from_secs(1);
const LEASE_CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// How long clients wait at the start to hear whether the state directory is an old copy.
const COMPARISON_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Synchronizer {
    state_dir: Arc<StateDir>,
    /// None until the sidecar has enrolled.
    identity: Option<Identity>,
    /// Cancelled once clients should be served, whether or not there is a policy by then.
    pub settled: CancellationToken,
    pub control_plane: Arc<ControlPlane>,
    files: IdentityFiles,
    gateway: Arc<Gateway>,
    spool: Arc<Spool>,
    /// Set where the state directory is deleted with the process, as in a pod.
    drain: Option<Duration>,
    laptop: Option<Arc<Laptop>>,
    groups: Vec<String>,
}

impl Synchronizer {
    pub fn new(
        options: &Options,
        state_dir: Arc<StateDir>,
        gateway: Arc<Gateway>,
        spool: Arc<Spool>,
    ) -> anyhow::Result<Self> {
        let files = IdentityFiles {
            identity: state_dir.path(identity::FILE),
            join_token: options.join_token_file.clone(),
            is_token_single_use: options.laptop.is_some(),
            pod: options.pod.clone(),
        };
        let drain = options.drain.map(Duration::from);
        Ok(Self {
            identity: Identity::load(&state_dir)?,
            groups: options.groups.clone(),
            state_dir,
            settled: CancellationToken::new(),
            control_plane: ControlPlane::new(&options.control_plane)?,
            files,
            gateway,
            spool,
            drain,
            laptop: options.laptop.clone(),
        })
    }

    async fn load_or_enrol(&self) -> anyhow::Result<Identity> {
        if let Some(identity) = &self.identity {
            self.state_dir.note_enrolment(&identity.anchors.registry);
            return Ok(identity.clone());
        }
        // Under a new id, the control plane would store the old chain a second time.
        if self.state_dir.is_used() {
            let has_all_records = self.spool.start_chain().await?;
            if !has_all_records {
                let what = "records that had not been sent are gone from the spool".into();
                record_damage(
                    &self.spool,
                    &Damage {
                        what,
                        records_lost: true,
                    },
                );
            }
        }
        let identity = self
            .control_plane
            .enrol(|| self.files.enrolment_token().context("this sidecar has not enrolled"))
            .await?;
        identity.save(&self.files.identity)?;
        self.files.spend_token()?;
        self.state_dir.note_enrolment(&identity.anchors.registry);
        tracing::info!("enrolled as {} in profile {}", identity.sidecar_id, identity.profile);
        Ok(identity)
    }

    fn record_damage(&self) {
        for damage in self.state_dir.take_damage() {
            record_damage(&self.spool, &damage);
        }
    }

    /// Cancels `settled` when the time comes, and never returns.
    async fn announce_when_settled(&self) {
        self.control_plane.settled.cancelled().await;
        if self.control_plane.is_reachable() {
            _ = timeout(COMPARISON_TIMEOUT, self.spool.compared.cancelled()).await;
        }
        self.settled.cancel();
        std::future::pending().await
    }

    /// Runs until `stop`, and then drains the spool and gives up the lease. A sidecar that cannot
    /// reach its control plane keeps both, so that it can start again during the outage, unless it has `--drain`.
    pub async fn run(&self, stop: CancellationToken) -> anyhow::Result<()> {
        self.record_damage();
        tokio::select! {
            result = self.synchronize(stop) => result,
            () = self.announce_when_settled() => Ok(()),
        }
    }

    async fn synchronize(&self, stop: CancellationToken) -> anyhow::Result<()> {
        let Some(identity) = stop.run_until_cancelled(self.load_or_enrol()).await.transpose()? else {
            return Ok(());
        };
        let policy_store = PolicyStore::open(
            &self.state_dir,
            &identity,
            self.gateway.clone(),
            self.spool.clone(),
            self.laptop.clone(),
        );
        self.record_damage();
        if policy_store.is_leased() {
            self.control_plane.settled.cancel();
        }
        let mut client = SyncClient::new(self.control_plane.clone(), identity, Some(self.files.clone()));
        client.groups.clone_from(&self.groups);
        let drained = CancellationToken::new();
        let shut_down = async {
            stop.cancelled().await;
            self.drain_spool(&drained).await;
        };
        tokio::select! {
            result = client.follow(&policy_store, &drained) => result,
            () = watch_lease(&policy_store) => Ok(()),
            () = shut_down => Ok(()),
        }
    }

    /// Waits for the control plane to store every record, cancels `drained`, and allows time to give up the lease.
    async fn drain_spool(&self, drained: &CancellationToken) {
        let last = self.spool.sync().await.unwrap_or_default();
        if !self.control_plane.is_reachable() && self.drain.is_none() {
            return;
        }
        let deadline = Instant::now() + self.drain.unwrap_or(DRAIN_TIMEOUT);
        let mut stored = self.spool.stored.subscribe();
        if timeout_at(deadline, stored.wait_for(|stored| *stored >= last))
            .await
            .is_err()
        {
            let left = last.saturating_sub(*self.spool.stored.borrow());
            let spool_dir = self.state_dir.path("spool");
            tracing::error!(
                "stopping with {left} audit records that are only in {}",
                spool_dir.display()
            );
        }
        drained.cancel();
        let wait = match self.drain {
            Some(_) => SURRENDER_TIMEOUT.max(deadline.saturating_duration_since(Instant::now())),
            None => SURRENDER_TIMEOUT,
        };
        sleep(wait).await;
    }
}

/// Calls check the lease and sunsets for themselves. This closes the connections to servers when the time comes.
async fn watch_lease(policy_store: &PolicyStore) {
    loop {
        sleep(LEASE_CHECK_INTERVAL).await;
        if policy_store.is_outdated() {
            block_in_place(|| policy_store.expire());
        }
    }
}
