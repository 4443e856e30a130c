//! Builds the services that answer requests, gives them each new policy, maintains them, and stops them.

use std::sync::Arc;
use std::time::Duration;

use picket_guard::{Disconnects, Refusal};
use picket_proto::account::ServiceAccount;
use picket_proto::grpc::Approval;
use picket_proto::names::Caller;
use picket_proto::policy::{Defence, Millis, Policy};
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;

use crate::audit::Spool;
use crate::call::own_approvals::OwnApprovals;
use crate::call::{ApprovalQueue, CallTelemetry, PipelineState, Quotas, Recorder, Services};
use crate::callers::Callers;
use crate::client::SessionIds;
use crate::clock;
use crate::credentials::Keyring;
use crate::handlers;
use crate::lease::LeaseDeadline;
use crate::memory_budget::MemoryBudget;
use crate::open_files::OpenFiles;
use crate::permissions::HostPermissions;
use crate::policy::CurrentPolicy;
use crate::upstream::{LinkBudget, PoolContext, Reports};

/// How long a stop waits for calls in flight, and then for servers' processes.
const GRACE: Duration = Duration::from_secs(2);
const SECONDS_PER_COMPACTION: u32 = 600;
const SECONDS_PER_IDLE_CHECK: u32 = 60;
const UNSOLICITED_QUEUE: usize = 64;

/// What a gateway is built from.
pub struct Parts {
    pub spool: Arc<Spool>,
    pub callers: Callers,
    pub quotas: Quotas,
    pub keyring: Keyring,
    pub permissions: HostPermissions,
    pub open_files: OpenFiles,
    pub account: Option<ServiceAccount>,
    pub telemetry: Option<CallTelemetry>,
    /// False for a sidecar that serves one client over stdio.
    pub has_listener: bool,
    pub own_approvals: Option<OwnApprovals>,
}

pub struct Gateway {
    pub services: Arc<Services>,
    pools: Arc<PoolContext>,
}

impl Gateway {
    pub fn start(parts: Parts) -> Arc<Self> {
        let (unsolicited, unsolicited_queue) = mpsc::channel(UNSOLICITED_QUEUE);
        let keyring = Arc::new(parts.keyring);
        let pools = Arc::new(PoolContext {
            permissions: parts.permissions,
            keyring: keyring.clone(),
            tasks: TaskTracker::new(),
            link_budget: LinkBudget::new(parts.open_files),
            reports: Reports::default(),
            unsolicited,
            changes: watch::Sender::new(()),
        });
        let policy = Arc::new(CurrentPolicy::new(parts.account, pools.clone()));
        let callers = Arc::new(parts.callers);
        let services = Arc::new(Services {
            recorder: Recorder::new(parts.spool, policy.clone(), callers.clone(), parts.telemetry),
            policy,
            callers,
            memory: MemoryBudget::default(),
            keyring,
            pipeline: PipelineState::new(parts.quotas, parts.has_listener, parts.own_approvals),
            session_ids: SessionIds::new(),
        });
        tokio::spawn(handlers::deliver_unsolicited(services.clone(), unsolicited_queue));
        let gateway = Arc::new(Self { services, pools });
        tokio::spawn(gateway.clone().maintain());
        gateway
    }

    /// Puts a policy in force, and drops the approvals, tokens and grants that it has made void.
    pub fn enforce(&self, policy: &Arc<Policy>, disconnects: Disconnects, lease: Option<LeaseDeadline>) {
        if self.services.pipeline.is_stopping() {
            return;
        }
        let current = &self.services.policy;
        current.replace(policy, disconnects, lease);

        let disconnects = current.disconnects();
        let active = current.latest();
        let is_usable = |approval: &Approval| {
            let caller = Caller::new(&approval.caller);
            let is_connected = disconnects
                .check_call(&caller, &approval.server, Some(&approval.tool))
                .is_ok();
            let has_pool = active
                .as_ref()
                .is_some_and(|active| active.usable(&approval.server).is_ok());
            // Without a lease no server has a pool, and an approval should outlast the outage.
            is_connected && (has_pool || current.lease_left() == 0)
        };
        self.approvals().void_unless(is_usable);
        if let Some(own_approvals) = self.services.pipeline.own_approvals() {
            own_approvals.void_unless(is_usable);
        }
        let owner = current.owner().map(|owner| owner.caller());
        let token_store = &self.services.keyring.token_store;
        token_store.remove_revoked(policy, &disconnects, owner.as_ref());
        self.services.callers.drop_settled_grants(policy, clock::time());
    }

    /// Takes up `picket profile reset-egress`. `plane_time` is the time now by the control plane's clock.
    pub fn apply_egress_reset(&self, plane_time: Millis) {
        if let Ok(policy) = self.services.policy.received() {
            self.services
                .callers
                .apply_egress_reset(policy.settings.egress_reset_at, plane_time);
        }
    }

    /// Fails with the reason if every call would be refused.
    pub fn readiness(&self) -> Result<(), String> {
        let spool = self.services.recorder.spool();
        self.services.policy.leased().map_err(|refusal| refusal.reason)?;
        spool.check_fork().map_err(|refusal| refusal.reason)?;
        spool.has_room().map_err(|error| error.to_string())
    }

    pub fn approvals(&self) -> &ApprovalQueue {
        self.services.pipeline.approvals()
    }

    pub fn reports(&self) -> &Reports {
        &self.pools.reports
    }

    /// Each second, expires what is old and syncs what has been written.
    async fn maintain(self: Arc<Self>) {
        for second in (1..=SECONDS_PER_COMPACTION).cycle() {
            sleep(Duration::from_secs(1)).await;
            self.services.callers.expire_parked_calls();
            self.approvals().expire();
            self.services.recorder.record_unrecorded();
            if second % SECONDS_PER_IDLE_CHECK == 0 {
                self.services.callers.expire();
                self.retire_idle_links();
            }
            // A failed sync is reported by every call that follows it.
            _ = self.services.recorder.spool().sync().await;
            let gateway = self.clone();
            let compact = second == SECONDS_PER_COMPACTION;
            _ = tokio::task::spawn_blocking(move || gateway.sync_journals(compact)).await;
        }
    }

    fn retire_idle_links(&self) {
        let Some(active) = self.services.policy.latest() else {
            return;
        };
        for (_, pool) in active.pools() {
            pool.retire_idle();
        }
    }

    /// With `compact`, the journals are rewritten without what has expired.
    fn sync_journals(&self, compact: bool) {
        let callers = &self.services.callers;
        let written = if compact {
            callers.compact_journal()
        } else {
            callers.sync_journal()
        };
        if let Err(error) = written {
            tracing::error!("cannot write the journal of remembered values: {error}");
        }

        let quotas = self.services.pipeline.quotas();
        let written = match self.services.policy.received() {
            Ok(policy) if compact => quotas.compact_journal(&policy.settings),
            _ => quotas.sync_journal(),
        };
        if let Err(error) = written {
            tracing::error!("cannot write the journal of quotas: {error}");
        }
    }

    pub async fn shut_down(&self) {
        _ = timeout(GRACE, self.services.pipeline.drain()).await;
        if let Some(active) = self.services.policy.latest() {
            for (_, pool) in active.pools() {
                pool.close(Refusal::new(Defence::Upstream, "the sidecar is stopping"));
            }
        }
        self.services.callers.cancel_background_calls();
        self.services.recorder.record_unrecorded();
        self.pools.tasks.close();
        _ = timeout(GRACE, self.pools.tasks.wait()).await;
        tokio::task::block_in_place(|| self.sync_journals(true));
    }
}
