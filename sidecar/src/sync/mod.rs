//! Keeps the sidecar enrolled, its policy fresh and its audit records flowing.

mod contact;
mod enrol;
mod holdings;
mod identity;
mod ledger;
mod parts;
mod phantom;
mod reports;
mod stream;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

pub use contact::Route;
pub use identity::cause;
pub use ledger::Term;
pub use phantom::Phantom;

use crate::audit::Spool;
use crate::gateway::Gateway;
use crate::{Options, files};
use contact::{Contact, Files};
use holdings::Holdings;
use identity::Identity;

const IDENTITY: &str = "identity.json";
/// On stopping, for the spool to drain and then for the lease to be given up.
const DRAIN: Duration = Duration::from_secs(2);
const FAREWELL: Duration = Duration::from_secs(1);
const LEASE_CHECK: Duration = Duration::from_millis(250);
/// Every 30 seconds, which is the most that a reboot with the clock set back can add to a lease.
const CHECKS_PER_SAVE: u32 = 120;

pub fn has_enrolled(dir: &Path) -> bool {
    dir.join(IDENTITY).exists()
}

/// The id of the registry that a state folder belongs to.
pub fn registry_of(dir: &Path) -> Option<String> {
    Some(files::load::<Identity>(&dir.join(IDENTITY)).ok()??.anchors.registry)
}

pub struct Keeper {
    dir: PathBuf,
    pub route: Arc<Route>,
    files: Files,
    gateway: Arc<Gateway>,
    spool: Arc<Spool>,
    /// Set where the state folder will not outlast the process, as in a pod.
    drain: Option<Duration>,
}

impl Keeper {
    pub fn new(options: &Options, gateway: Arc<Gateway>, spool: Arc<Spool>) -> anyhow::Result<Self> {
        let files = Files {
            identity: options.state_dir.join(IDENTITY),
            join_token: options.join_token_file.clone(),
            pod: options.pod.clone(),
        };
        let drain = options.drain.map(Duration::from);
        Ok(Self {
            dir: options.state_dir.clone(),
            route: Route::new(&options.control_plane)?,
            files,
            gateway,
            spool,
            drain,
        })
    }

    async fn identity(&self) -> anyhow::Result<Identity> {
        if let Some(identity) = files::load(&self.files.identity)? {
            return Ok(identity);
        }
        let identity = self.route.enrol(|| self.files.ticket().context("this sidecar has not enrolled")).await?;
        files::save(&self.files.identity, &identity)?;
        tracing::info!("enrolled as {} in profile {}", identity.sidecar_id, identity.profile);
        Ok(identity)
    }

    /// Runs until `leave`, and then drains the spool and gives up the lease. A sidecar that cannot
    /// reach its control plane keeps both, so that it can start again during the outage, unless it has `--drain`.
    pub async fn run(&self, leave: CancellationToken) -> anyhow::Result<()> {
        let Some(identity) = leave.run_until_cancelled(self.identity()).await.transpose()? else { return Ok(()) };
        let holdings = Holdings::open(&self.dir, &identity, self.gateway.clone(), self.spool.clone());
        if holdings.is_leased() {
            self.route.settled.cancel();
        }
        let (contact, drained) =
            (Contact::new(self.route.clone(), identity, Some(self.files.clone())), CancellationToken::new());
        let depart = async {
            leave.cancelled().await;
            let last = self.spool.sync().await.unwrap_or_default();
            if self.route.is_open() || self.drain.is_some() {
                let (deadline, mut stored) =
                    (Instant::now() + self.drain.unwrap_or(DRAIN), self.spool.stored.subscribe());
                if timeout_at(deadline, stored.wait_for(|stored| *stored >= last)).await.is_err() {
                    let left = last.saturating_sub(*self.spool.stored.borrow());
                    tracing::error!("stopping with {left} audit records that are only in {}", self.dir.display());
                }
                drained.cancel();
                let extra = self.drain.map(|_| deadline.saturating_duration_since(Instant::now()));
                sleep(FAREWELL.max(extra.unwrap_or_default())).await;
            }
        };
        tokio::select! {
            result = contact.follow(&holdings, &drained) => result,
            () = watch_lease(&holdings) => Ok(()),
            () = depart => Ok(()),
        }
    }
}

/// Calls check the lease and sunsets for themselves. This closes the connections to servers when the time comes.
async fn watch_lease(holdings: &Holdings) {
    for tick in (1..=CHECKS_PER_SAVE).cycle() {
        sleep(LEASE_CHECK).await;
        if holdings.is_outdated() || tick == CHECKS_PER_SAVE {
            block_in_place(|| holdings.check());
        }
    }
}
