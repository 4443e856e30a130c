//! What every request shares.

use std::sync::Arc;

use tokio_util::task::TaskTracker;

use super::approval_queue::ApprovalQueue;
use super::own_approvals::OwnApprovals;
use super::quotas::Quotas;
use super::recorder::Recorder;
use crate::callers::Callers;
use crate::client::SessionIds;
use crate::credentials::Keyring;
use crate::memory_budget::MemoryBudget;
use crate::policy::CurrentPolicy;

pub struct Services {
    pub policy: Arc<CurrentPolicy>,
    pub recorder: Recorder,
    pub callers: Arc<Callers>,
    pub memory: MemoryBudget,
    pub keyring: Arc<Keyring>,
    pub pipeline: PipelineState,
    pub session_ids: SessionIds,
}

/// The state that only a call's stages may spend. Other modules can maintain it, but cannot charge a quota or use an approval.
pub struct PipelineState {
    quotas: Quotas,
    approvals: ApprovalQueue,
    /// None unless the sidecar may ask on its person's desktop.
    own_approvals: Option<OwnApprovals>,
    /// Counts the calls that are with a server.
    pub(super) in_flight: TaskTracker,
    /// Whether `picket login` can reach this sidecar.
    pub(super) has_listener: bool,
}

impl PipelineState {
    pub fn new(quotas: Quotas, has_listener: bool, own_approvals: Option<OwnApprovals>) -> Self {
        Self {
            quotas,
            approvals: ApprovalQueue::default(),
            own_approvals,
            in_flight: TaskTracker::new(),
            has_listener,
        }
    }

    pub fn quotas(&self) -> &Quotas {
        &self.quotas
    }

    pub fn approvals(&self) -> &ApprovalQueue {
        &self.approvals
    }

    pub fn own_approvals(&self) -> Option<&OwnApprovals> {
        self.own_approvals.as_ref()
    }

    /// Marks the sidecar as stopping, and waits for the calls that are with a server.
    pub async fn drain(&self) {
        self.in_flight.close();
        self.in_flight.wait().await;
    }

    pub fn is_stopping(&self) -> bool {
        self.in_flight.is_closed()
    }
}
