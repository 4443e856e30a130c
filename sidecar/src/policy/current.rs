//! Holds the newest policy, its lease and its disconnects, and replaces them.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use picket_guard::{Disconnects, Refusal};
use picket_proto::account::ServiceAccount;
use picket_proto::laptop::Owner;
use picket_proto::names::Caller;
use picket_proto::policy::{Auth, Defence, Millis, Policy, ServerPolicy};
use tokio::sync::watch;

use super::active::{ActivePolicy, Inputs};
use super::{account_unbound, check_offline, lease_expired, no_policy};
use crate::clock::{self, Moment};
use crate::lease::LeaseDeadline;
use crate::upstream::PoolContext;

pub struct CurrentPolicy {
    active: ArcSwapOption<ActivePolicy>,
    lease: ArcSwapOption<LeaseDeadline>,
    disconnects: watch::Sender<Arc<Disconnects>>,
    /// The service account of the sidecar's pod.
    account: Option<ServiceAccount>,
    /// Set on a joined machine.
    owner: ArcSwapOption<Owner>,
    /// Why the control plane has refused this sidecar, until it gives a lease again.
    denial: ArcSwapOption<String>,
    pools: Arc<PoolContext>,
}

impl CurrentPolicy {
    pub fn new(account: Option<ServiceAccount>, pools: Arc<PoolContext>) -> Self {
        Self {
            active: ArcSwapOption::empty(),
            lease: ArcSwapOption::empty(),
            disconnects: watch::Sender::default(),
            account,
            owner: ArcSwapOption::empty(),
            denial: ArcSwapOption::empty(),
            pools,
        }
    }

    /// Puts a policy in force. When this returns, no call to a server that it takes away can start or finish.
    pub fn replace(&self, policy: &Arc<Policy>, disconnects: Disconnects, lease: Option<LeaseDeadline>) {
        let lease = lease.filter(|_| self.unbound_account(policy).is_none());
        let inputs = Inputs {
            policy,
            disconnects: &disconnects,
            has_lease: lease.is_some(),
            is_offline: lease.is_some_and(|lease| lease.offline > 0 && !lease.holds(Moment::now())),
            now: clock::time(),
        };
        let active = ActivePolicy::new(&inputs, self.active.load().as_deref(), &self.pools);
        self.replace_disconnects(&active, disconnects);
        self.lease.store(lease.map(Arc::new));
        if lease.is_some() {
            self.denial.store(None);
        }
        if policy.settings.auth == Auth::Token {
            let owner = self.owner().map(|owner| owner.caller());
            let is_known = |caller: &Caller| {
                owner.as_ref() == Some(caller) || policy.callers.values().any(|identity| identity.name == *caller)
            };
            for (_, pool) in active.pools() {
                pool.retain_callers(is_known);
            }
        }
        self.active.store(Some(Arc::new(active)));
        self.pools.changes.send_replace(());
    }

    /// Ends what a disconnected tool or caller has under way. A disconnected server has lost its whole pool already.
    fn replace_disconnects(&self, active: &ActivePolicy, disconnects: Disconnects) {
        let old = self.disconnects();
        if *old == disconnects {
            return;
        }
        for (server, pool) in active.pools() {
            if disconnects.reconnects_a_tool(&old, server.name.as_str()) {
                pool.refresh_definitions();
            }
        }
        let disconnects = Arc::new(disconnects);
        self.disconnects.send_replace(disconnects.clone());
        for (_, pool) in active.pools() {
            pool.disconnect_callers(|caller| disconnects.check_caller(caller).is_err());
        }
    }

    /// The policy that calls may use, or why there is none.
    pub fn leased(&self) -> Result<Arc<ActivePolicy>, Refusal> {
        let active = self.latest().ok_or_else(no_policy)?;
        if let Some(owner) = &*self.owner.load() {
            let standing = owner.check(active.settings().laptops.as_ref(), clock::time());
            standing.map_err(|lapse| Refusal::new(Defence::Lease, lapse.to_string()))?;
        }
        if self
            .lease
            .load()
            .as_ref()
            .is_some_and(|lease| lease.serves(Moment::now()))
        {
            return Ok(active);
        }
        if let Some(account) = self.unbound_account(&active.policy) {
            return Err(account_unbound(account));
        }
        let mut refusal = lease_expired();
        if let Some(denial) = &*self.denial.load() {
            refusal.reason = format!("{}: {denial}", refusal.reason);
        }
        Err(refusal)
    }

    /// A remote server stops the moment that the lease runs out, even before its pool has been closed.
    pub fn check_lease_covers(&self, server: &ServerPolicy) -> Result<(), Refusal> {
        if self.is_offline() {
            check_offline(server)
        } else {
            Ok(())
        }
    }

    fn is_offline(&self) -> bool {
        let lease = self.lease.load();
        lease
            .as_ref()
            .is_some_and(|lease| lease.offline > 0 && !lease.holds(Moment::now()))
    }

    pub fn owner(&self) -> Option<Arc<Owner>> {
        self.owner.load_full()
    }

    pub fn set_owner(&self, owner: Option<&Owner>) {
        self.owner.store(owner.cloned().map(Arc::new));
    }

    pub fn set_denial(&self, cause: &str) {
        self.denial.store(Some(Arc::new(cause.into())));
    }

    /// The policy last received, even if its lease has run out.
    pub fn latest(&self) -> Option<Arc<ActivePolicy>> {
        self.active.load_full()
    }

    /// As [`Self::latest`], for a brief look that need not keep it.
    pub fn with_latest<T>(&self, read: impl FnOnce(Option<&ActivePolicy>) -> T) -> T {
        read(self.active.load().as_deref())
    }

    /// The signed content of [`Self::latest`].
    pub fn received(&self) -> Result<Arc<Policy>, Refusal> {
        self.with_latest(|active| active.map(|active| active.policy.clone()))
            .ok_or_else(no_policy)
    }

    pub async fn wait_for_lease(&self) -> Arc<ActivePolicy> {
        let mut changes = self.changes();
        loop {
            if let Ok(active) = self.leased() {
                return active;
            }
            _ = changes.changed().await;
        }
    }

    /// Is marked whenever what some caller may see could have changed.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.pools.changes.subscribe()
    }

    /// Whether a sunset or the end of an exception has come, or the offline allowance has begun, since the policy was
    /// put in force.
    pub fn is_outdated(&self) -> bool {
        self.with_latest(|active| {
            active.is_some_and(|active| {
                let has_passed = active.valid_until.is_some_and(|until| clock::time() >= until);
                has_passed || self.is_offline() && !active.is_offline
            })
        })
    }

    pub fn has_server(&self, server: &str) -> bool {
        self.with_latest(|active| active.is_some_and(|active| active.server(server).is_some()))
    }

    pub fn allows_agent_host(&self, host: &str) -> bool {
        self.leased()
            .is_ok_and(|active| active.settings().agent_hosts.contains(host) && !self.is_offline())
    }

    /// How long local servers can go on. Zero if there is no offline allowance.
    pub fn offline_left(&self) -> Millis {
        match &*self.lease.load() {
            Some(lease) if lease.offline > 0 => (lease.left(Moment::now()) + lease.offline).max(0),
            _ => 0,
        }
    }

    pub fn lease_left(&self) -> Millis {
        self.lease
            .load()
            .as_ref()
            .map_or(0, |lease| lease.left(Moment::now()).max(0))
    }

    /// How many sidecars share the profile's quotas.
    pub fn sidecar_count(&self) -> u32 {
        self.lease.load().as_ref().map_or(1, |lease| lease.sidecars)
    }

    pub fn disconnects(&self) -> Arc<Disconnects> {
        self.disconnects.borrow().clone()
    }

    /// Returns as soon as `check` refuses.
    pub async fn until_disconnected(&self, check: impl Fn(&Disconnects) -> Result<(), Refusal>) -> Refusal {
        let mut disconnects = self.disconnects.subscribe();
        loop {
            if let Err(refusal) = check(&disconnects.borrow_and_update()) {
                return refusal;
            }
            _ = disconnects.changed().await;
        }
    }

    /// The pod's service account, if the profile has stopped binding it.
    fn unbound_account(&self, policy: &Policy) -> Option<&ServiceAccount> {
        let account = self.account.as_ref()?;
        let is_bound = policy
            .settings
            .service_accounts
            .iter()
            .any(|binding| binding.covers(account));
        (!is_bound).then_some(account)
    }
}
