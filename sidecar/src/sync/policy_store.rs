//! The policy state, kept in step with the disk and the gateway.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use picket_proto::grpc::{Acknowledgement, Update};
use picket_proto::laptop::Owner;
use picket_proto::names::ProfileName;
use picket_proto::signing::PublicKey;
use tokio::task::block_in_place;
use tonic::transport::Channel;

use super::disk::PolicyFiles;
use super::identity::Identity;
use super::policy_state::{PolicyState, Rejection, Statements};
use super::reports;
use super::stream::{Outbox, PolicyHolder};
use crate::audit::{self, Spool};
use crate::clock::{self, Moment};
use crate::gateway::Gateway;
use crate::laptop::Laptop;
use crate::lease::Timeline;
use crate::state::StateDir;

/// Every method may wait for the disk.
pub struct PolicyStore {
    policy_state: Mutex<PolicyState>,
    disk: Mutex<PolicyFiles>,
    profile: ProfileName,
    gateway: Arc<Gateway>,
    spool: Arc<Spool>,
    laptop: Option<Arc<Laptop>>,
    /// Why the last update failed; empty if it did not.
    refusal: Mutex<String>,
}

impl PolicyStore {
    /// Loads what an earlier run saved, and puts it in force.
    pub fn open(
        state_dir: &StateDir,
        identity: &Identity,
        gateway: Arc<Gateway>,
        spool: Arc<Spool>,
        laptop: Option<Arc<Laptop>>,
    ) -> Self {
        gateway.services.policy.set_owner(identity.owner.as_ref());
        let mut policy_state = PolicyState::new(identity.anchors.keys.clone(), identity.profile.clone());
        policy_state.is_joined = identity.owner.is_some();
        let disk = PolicyFiles::open(state_dir, &mut policy_state, &identity.anchors.keys);
        let policy_store = Self {
            policy_state: policy_state.into(),
            disk: disk.into(),
            profile: identity.profile.clone(),
            gateway,
            spool,
            laptop,
            refusal: Mutex::default(),
        };
        policy_store.enforce(&policy_store.policy_state.lock());
        policy_store
    }

    pub fn is_leased(&self) -> bool {
        self.policy_state.lock().lease_deadline.is_some()
    }

    fn enforce(&self, policy_state: &PolicyState) {
        if let Some(deadline) = policy_state.lease_deadline {
            deadline.correction.adopt();
        }
        if let Some(policy) = policy_state.policy() {
            self.gateway.enforce(
                policy,
                policy_state.disconnects().collect(),
                policy_state.lease_deadline,
            );
        }
    }

    /// The update is in force before the disk is touched, so that a slow disk delays no disconnect.
    /// Fails if only a new stream can put things right: the control plane is mistaken about which policy or parts are
    /// held, or the lease has been delayed.
    fn apply_update(&self, mut update: Update, keys: &[PublicKey], timeline: &mut Timeline) -> Result<(), Rejection> {
        let mut policy_state = self.policy_state.lock();
        policy_state.trust(keys);
        let previous_number = policy_state.number();
        let parts = std::mem::take(&mut update.parts);
        for ruling in policy_state.rulings(&update) {
            self.gateway.approvals().apply_ruling(&ruling);
        }
        if let Some(key) = update.token_key.take() {
            let keyring = &self.gateway.services.keyring;
            keyring.token_issuer.set_key(key, &self.profile, &keyring.token_store);
        }
        let brings_policy = update.policy.is_some();
        let result = match policy_state.apply(update, &parts, timeline, Moment::now()) {
            Err(stale @ (Rejection::MissingPart | Rejection::Expired)) => return Err(stale),
            Err(mistaken @ Rejection::Lease) if !brings_policy => return Err(mistaken),
            Err(rejection) => Err(rejection.into()),
            Ok(changed) => {
                self.enforce(&policy_state);
                self.gateway.apply_egress_reset(timeline.plane_time);
                let mut disk = self.disk.lock();
                disk.is_outdated |= changed;
                disk.parts.unsaved.extend(parts);
                disk.save(&policy_state)
            }
        };
        if policy_state.number() != previous_number {
            tracing::info!("policy {} is in force", policy_state.number());
        }
        let refusal = result.err().map(|error| format!("{error:#}")).unwrap_or_default();
        if !refusal.is_empty() {
            tracing::error!("an update from the control plane failed: {refusal}");
        }
        *self.refusal.lock() = refusal;
        Ok(())
    }

    /// Whether the lease has run out, or a sunset has come.
    pub fn is_outdated(&self) -> bool {
        self.gateway.services.policy.is_outdated()
            || self
                .policy_state
                .try_lock()
                .is_some_and(|state| state.has_lease_expired(Moment::now()))
    }

    /// Drops the lease if it has run out, and applies any sunset that has come.
    pub fn expire(&self) {
        let mut policy_state = self.policy_state.lock();
        if policy_state.has_lease_expired(Moment::now()) {
            policy_state.lease_deadline = None;
            tracing::error!("the lease has run out; every call is refused until the control plane renews it");
        }
        self.enforce(&policy_state);
        if let Err(error) = self.disk.lock().save(&policy_state) {
            tracing::warn!("{error:#}");
        }
    }
}

impl PolicyHolder for PolicyStore {
    fn statements(&self) -> Statements {
        self.policy_state.lock().statements()
    }

    fn apply(&self, update: Update, keys: &[PublicKey], timeline: &mut Timeline) -> Result<(), Rejection> {
        block_in_place(|| self.apply_update(update, keys, timeline))
    }

    fn acknowledgement(&self) -> Acknowledgement {
        let (chain, spooled) = self.spool.end();
        let refusal = match self.spool.check_fork() {
            Ok(()) => self.refusal.lock().clone(),
            Err(fork) => fork.reason,
        };
        Acknowledgement {
            policy_number: self.policy_state.lock().number(),
            refusal,
            chain,
            spooled,
            anchors: 0,
        }
    }

    fn lease_left(&self) -> Duration {
        self.policy_state.lock().lease_left(Moment::now())
    }

    fn surrender(&self) -> anyhow::Result<()> {
        block_in_place(|| {
            let mut policy_state = self.policy_state.lock();
            policy_state.lease_deadline = None;
            self.enforce(&policy_state);
            self.disk.lock().save_lease(None)
        })
    }

    fn set_owner(&self, owner: Option<&Owner>) {
        self.gateway.services.policy.set_owner(owner);
    }

    fn set_denial(&self, cause: &str) {
        self.gateway.services.policy.set_denial(cause);
    }

    fn is_leaving(&self) -> bool {
        self.laptop.as_ref().is_some_and(|laptop| laptop.is_leaving())
    }

    async fn until_jump(&self) {
        clock::until_jump().await;
    }

    async fn report(&self, outbox: &Outbox) {
        tokio::join!(
            reports::send_server_reports(self.gateway.reports(), outbox),
            reports::send_approvals(self.gateway.approvals(), outbox),
            reports::send_grants(&self.gateway.services.callers, outbox),
            reports::send_inventory(self.laptop.as_deref(), outbox)
        );
    }

    async fn ship(&self, channel: Channel) {
        audit::ship(self.spool.clone(), channel).await;
    }
}
