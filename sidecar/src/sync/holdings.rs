//! The ledger, kept in step with the disk and the gateway.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use picket_proto::grpc::{Acknowledgement, Update};
use picket_proto::names::ProfileName;
use picket_proto::signing::PublicKey;
use tokio::task::block_in_place;
use tonic::transport::Channel;

use super::identity::Identity;
use super::ledger::{Ledger, Rejection, SavedTerm, Statements};
use super::parts::Parts;
use super::reports;
use super::stream::{Outbox, Party};
use crate::audit::{self, Spool};
use crate::clock::{self, Moment};
use crate::files;
use crate::gateway::Gateway;

/// Every method may wait for the disk.
pub struct Holdings {
    ledger: Mutex<Ledger>,
    /// Set while the disk holds older statements than the ledger.
    unsaved: Mutex<bool>,
    parts: Mutex<Parts>,
    statements_path: PathBuf,
    lease_path: PathBuf,
    boot_id: Option<String>,
    profile: ProfileName,
    gateway: Arc<Gateway>,
    spool: Arc<Spool>,
    /// Why the last update failed; empty if it did not.
    refusal: Mutex<String>,
}

impl Holdings {
    /// Puts whatever an earlier run left in force.
    pub fn open(dir: &Path, identity: &Identity, gateway: Arc<Gateway>, spool: Arc<Spool>) -> Self {
        let mut ledger = Ledger::new(identity.anchors.keys.clone(), identity.profile.clone());
        let (statements_path, lease_path, boot_id) =
            (dir.join("policy.json"), dir.join("lease.json"), clock::boot_id());
        let parts = Parts::new(dir.join("policy.parts"));
        let mut restore = || -> anyhow::Result<()> {
            let statements = files::load(&statements_path)?.unwrap_or_default();
            Ok(ledger.restore(
                statements,
                &parts.read()?,
                files::load(&lease_path).unwrap_or_default(),
                Moment::now(),
                boot_id.as_deref(),
            )?)
        };
        if let Err(error) = restore() {
            tracing::warn!("refused the stored policy: {error:#}");
        }
        let holdings = Self {
            ledger: ledger.into(),
            unsaved: false.into(),
            parts: parts.into(),
            statements_path,
            lease_path,
            boot_id,
            profile: identity.profile.clone(),
            gateway,
            spool,
            refusal: Mutex::default(),
        };
        holdings.enforce(&holdings.ledger.lock());
        holdings
    }

    pub fn is_leased(&self) -> bool {
        self.ledger.lock().term.is_some()
    }

    fn enforce(&self, ledger: &Ledger) {
        if let Some(policy) = ledger.policy() {
            self.gateway.enforce(policy, ledger.disconnects().collect(), ledger.term);
        }
    }

    /// The update is in force before the disk is touched, so that a slow disk delays no disconnect.
    /// Fails if the control plane is mistaken about which policy or parts are held, which only a new stream puts right.
    fn take(&self, mut update: Update, keys: &[PublicKey]) -> Result<(), Rejection> {
        let mut ledger = self.ledger.lock();
        ledger.trust(keys);
        let (before, parts) = (ledger.number(), std::mem::take(&mut update.parts));
        ledger.rulings(&update).iter().for_each(|ruling| self.gateway.desk.rule(ruling));
        if let Some(key) = update.token_key.take() {
            let keyring = self.gateway.keyring();
            keyring.mint.take(key, &self.profile, &keyring.vault);
        }
        let brings_policy = update.policy.is_some();
        let result = match ledger.apply(update, &parts, Moment::now()) {
            Err(missing @ Rejection::MissingPart) => return Err(missing),
            Err(mistaken @ Rejection::Lease) if !brings_policy => return Err(mistaken),
            Err(rejection) => Err(rejection.into()),
            Ok(changed) => {
                self.enforce(&ledger);
                *self.unsaved.lock() |= changed;
                self.parts.lock().waiting.extend(parts);
                self.save(&ledger)
            }
        };
        if ledger.number() != before {
            tracing::info!("policy {} is in force", ledger.number());
        }
        let refusal = result.err().map(|error| format!("{error:#}")).unwrap_or_default();
        if !refusal.is_empty() {
            tracing::error!("an update from the control plane failed: {refusal}");
        }
        *self.refusal.lock() = refusal;
        Ok(())
    }

    /// If this fails the lease is erased, so that a restart cannot serve under older statements.
    fn save(&self, ledger: &Ledger) -> anyhow::Result<()> {
        let (mut unsaved, now) = (self.unsaved.lock(), Moment::now());
        let mut write = || {
            if *unsaved {
                let mut parts = self.parts.lock();
                parts.append()?;
                files::save(&self.statements_path, &ledger.statements())?;
                parts.tidy(ledger.parts())?;
                *unsaved = false;
            }
            let Some(term) = ledger.term else { return files::remove(&self.lease_path) };
            let saved =
                SavedTerm { term, boot_id: self.boot_id.clone(), saved_at: now.wall, saved_at_uptime: now.uptime };
            files::save(&self.lease_path, &saved)
        };
        write().inspect_err(|_| _ = files::remove(&self.lease_path))
    }

    /// Whether the lease has run out, or a sunset has come.
    pub fn is_outdated(&self) -> bool {
        self.gateway.is_outdated()
            || self.ledger.try_lock().is_some_and(|ledger| ledger.term.is_some_and(|term| !term.holds(Moment::now())))
    }

    /// Ends what has run out, and notes the time on a lease that has not.
    pub fn check(&self) {
        let mut ledger = self.ledger.lock();
        if ledger.term.take_if(|term| !term.holds(Moment::now())).is_some() {
            tracing::error!("the lease has run out; every call is refused until the control plane renews it");
        }
        self.enforce(&ledger);
        if let Err(error) = self.save(&ledger) {
            tracing::warn!("{error:#}");
        }
    }
}

impl Party for Holdings {
    fn statements(&self) -> Statements {
        self.ledger.lock().statements()
    }

    fn apply(&self, update: Update, keys: &[PublicKey]) -> Result<(), Rejection> {
        block_in_place(|| self.take(update, keys))
    }

    fn acknowledgement(&self) -> Acknowledgement {
        let (policy_number, refusal) = (self.ledger.lock().number(), self.refusal.lock().clone());
        Acknowledgement {
            policy_number,
            refusal,
            chain: self.spool.chain.clone(),
            spooled: self.spool.last(),
            anchors: 0,
        }
    }

    fn lease_left(&self) -> Duration {
        self.ledger.lock().lease_left(Moment::now())
    }

    fn surrender(&self) -> anyhow::Result<()> {
        block_in_place(|| {
            let mut ledger = self.ledger.lock();
            ledger.term = None;
            self.enforce(&ledger);
            files::remove(&self.lease_path)
        })
    }

    async fn report(&self, outbox: &Outbox) {
        tokio::join!(reports::servers(self.gateway.reports(), outbox), reports::approvals(&self.gateway.desk, outbox));
    }

    async fn ship(&self, channel: Channel) {
        audit::ship(self.spool.clone(), channel).await;
    }
}
