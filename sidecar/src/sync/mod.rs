//! Keeps the sidecar enrolled, its policy fresh and its audit records flowing.

mod enrol;
mod holdings;
mod ledger;
mod parts;
mod stream;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::block_in_place;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tonic::transport::{Channel, Endpoint};

pub use ledger::Term;

use crate::audit::{self, Spool};
use crate::backoff::Backoff;
use crate::gateway::Gateway;
use crate::{Options, files};
use enrol::Identity;
use holdings::Holdings;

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

pub struct Keeper {
    dir: PathBuf,
    endpoint: Endpoint,
    join_token_file: Option<PathBuf>,
    gateway: Arc<Gateway>,
    spool: Arc<Spool>,
    settled: CancellationToken,
    /// Why the control plane cannot be reached, if it cannot.
    trouble: Mutex<Option<String>>,
}

impl Keeper {
    pub fn new(options: &Options, gateway: Arc<Gateway>, spool: Arc<Spool>) -> anyhow::Result<Self> {
        Ok(Self {
            dir: options.state_dir.clone(),
            endpoint: enrol::endpoint(&options.control_plane)?,
            join_token_file: options.join_token_file.clone(),
            gateway,
            spool,
            settled: CancellationToken::new(),
            trouble: None.into(),
        })
    }

    /// Waits until there is a lease, or the first attempt to get one has failed.
    pub async fn settled(&self) {
        self.settled.cancelled().await;
    }

    fn troubled(&self, cause: String) {
        self.settled.cancel();
        if self.trouble.lock().replace(cause.clone()).as_ref() != Some(&cause) {
            let url = self.endpoint.uri();
            tracing::warn!("no word from the control plane at {url} ({cause}); check that it is running. Retrying");
        }
    }

    async fn identity(&self) -> anyhow::Result<Identity> {
        let path = self.dir.join(IDENTITY);
        if let Some(identity) = files::load(&path)? {
            return Ok(identity);
        }
        let file = self.join_token_file.as_ref().context("this sidecar has not enrolled; give it --join-token-file")?;
        let token = std::fs::read_to_string(file).map_err(anyhow::Error::from).and_then(|text| Ok(text.parse()?));
        let token = token.with_context(|| format!("cannot use --join-token-file {}", file.display()))?;
        let identity = enrol::enrol(self.endpoint.clone(), &token, |cause| self.troubled(cause)).await?;
        files::save(&path, &identity)?;
        tracing::info!("enrolled as {} in profile {}", identity.sidecar_id, identity.profile);
        Ok(identity)
    }

    /// Runs until `leave`, and then drains the spool and gives up the lease. A sidecar that cannot
    /// reach its control plane keeps both, so that it can start again during the outage.
    pub async fn run(&self, leave: CancellationToken) -> anyhow::Result<()> {
        let Some(identity) = leave.run_until_cancelled(self.identity()).await.transpose()? else { return Ok(()) };
        let holdings = Holdings::open(&self.dir, &identity, self.gateway.clone());
        if holdings.is_leased() {
            self.settled.cancel();
        }
        let channel = identity.channel(self.endpoint.clone())?;
        let (stored, drained) = (watch::Sender::new(0), CancellationToken::new());
        let depart = async {
            leave.cancelled().await;
            let last = self.spool.sync().await.unwrap_or_default();
            if self.trouble.lock().is_none() {
                _ = timeout(DRAIN, stored.subscribe().wait_for(|stored| *stored >= last)).await;
                drained.cancel();
                sleep(FAREWELL).await;
            }
        };
        tokio::select! {
            () = self.follow(channel.clone(), &holdings, &drained) => {}
            () = audit::ship(self.spool.clone(), channel, &stored) => {}
            () = watch_lease(&holdings) => {}
            () = depart => {}
        }
        Ok(())
    }

    async fn follow(&self, channel: Channel, holdings: &Holdings, leave: &CancellationToken) {
        let mut backoff = Backoff::up_to(3);
        loop {
            let heard = || {
                self.settled.cancel();
                backoff.reset();
                if self.trouble.lock().take().is_some() {
                    tracing::info!("connected to the control plane");
                }
            };
            match stream::converse(channel.clone(), holdings, &self.gateway, leave, heard).await {
                Ok(()) => return,
                Err(status) => self.troubled(enrol::cause(&status)),
            }
            backoff.wait().await;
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
