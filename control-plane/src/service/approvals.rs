//! Calls that wait for an operator.
//! Each is held by its sidecar; the registry carries reports and decisions between the two.

use std::time::{Duration, Instant};

use picket_domain::actor::Actor;
use picket_domain::error::{Error, Result};
use picket_domain::model::{CallApproval, Page, Paging};
use picket_domain::registry::{Kind, Resource};
use picket_domain::text::sanitize;
use picket_proto::grpc::Approval;
use picket_proto::policy::{ApprovalState, Approver};

use super::ownership::ArgumentScope;
use super::{Authorized, Service, can, log, resources};
use crate::keys::authority::Sidecar;
use crate::store::approvals::Report;
use crate::store::{self, Executor};

const MAX_OPEN_PER_SIDECAR: i64 = 20_000;
const MAX_SECONDS: u32 = 3600;
/// How long a withdrawal waits for the sidecar to confirm it.
const WITHDRAWAL_TIMEOUT: Duration = Duration::from_secs(5);
/// A sidecar that connects again has its approvals taken for void, until it has reported them afresh.
const REPORT_DELAY: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

async fn find(db: impl Executor<'_>, id: &str) -> Result<CallApproval> {
    let approval = store::approvals::find(db, id).await?;
    approval.ok_or_else(|| Error::NotFound(format!("there is no approval {id:?}; see `picket approval list`")))
}

fn log_entry<'a>(action: &'a str, approval: &'a CallApproval) -> log::Entry<'a> {
    let about = serde_json::json!({"caller": approval.caller, "server": approval.server, "tool": approval.tool});
    log::entry(action, "call", &approval.id).after(about)
}

fn shown_to(scope: &ArgumentScope, approval: CallApproval) -> CallApproval {
    CallApproval {
        arguments: approval.arguments.filter(|_| scope.covers(&approval.profile)),
        ..approval
    }
}

impl Service {
    pub async fn approvals(
        &self,
        all: bool,
        paging: &Paging,
        actor: &Authorized<can::View>,
    ) -> Result<Page<CallApproval>> {
        let cursor = paging.cursor.as_deref();
        let approvals = if all {
            store::approvals::list_all(&self.pool, cursor, paging.rows()).await?
        } else {
            store::approvals::list_pending(&self.pool, cursor, paging.rows()).await?
        };
        let scope = self.argument_scope(actor).await?;
        let shown = approvals
            .into_iter()
            .map(|approval| shown_to(&scope, approval))
            .collect();
        Ok(paging.page(shown, |approval| approval.id.clone()))
    }

    pub async fn approval(&self, id: &str, actor: &Authorized<can::View>) -> Result<CallApproval> {
        Ok(shown_to(
            &self.argument_scope(actor).await?,
            find(&self.pool, id).await?,
        ))
    }

    /// Denying a call that has been granted withdraws it.
    pub async fn decide_approval(
        &self,
        id: &str,
        granted: bool,
        actor: &Authorized<can::InTeam<can::Decide>>,
    ) -> Result<CallApproval> {
        let approval = find(&self.pool, id).await?;
        actor
            .require_owner(&self.pool, Kind::Profile, &approval.profile)
            .await?;
        let operator = &actor.name;
        let profile = resources::require(&self.pool, Kind::Profile, &approval.profile).await?;
        let mut specs = profile
            .canary
            .iter()
            .map(|canary| &canary.resource)
            .chain([&profile.resource]);
        let needs_another =
            specs.any(|it| matches!(it, Resource::Profile(_, spec) if spec.approver == Approver::SecondPerson));
        if granted && needs_another && actor.is_behind(&approval.caller) {
            return Err(Error::Conflict(format!(
                "{operator} made this call, so somebody else must approve it"
            )));
        }
        let mut transaction = store::begin(&self.pool).await?;
        let is_decided = store::approvals::decide(&mut *transaction, id, granted, operator).await?;
        if is_decided {
            let action = if granted { "approve" } else { "deny" };
            log_entry(action, &approval).write(&mut *transaction, actor).await?;
        }
        transaction.commit().await?;

        let current = find(&self.pool, id).await?;
        if is_decided {
            return Ok(CallApproval {
                arguments: approval.arguments,
                ..current
            });
        }
        if !granted && (self.withdraw_approval(&current, actor).await? || current.is_still_usable()) {
            return self.await_withdrawal(id).await;
        }
        Err(Error::Conflict(match current.state {
            ApprovalState::Void => format!("approval {id} has lapsed; the caller must make the call again"),
            state => format!("approval {id} is already {state}"),
        }))
    }

    /// Returns whether there was a grant to take back.
    async fn withdraw_approval(&self, approval: &CallApproval, actor: &Actor) -> Result<bool> {
        let mut transaction = store::begin(&self.pool).await?;
        if !store::approvals::withdraw(&mut *transaction, &approval.id, &actor.name).await? {
            return Ok(false);
        }
        log_entry("withdraw", approval).write(&mut *transaction, actor).await?;
        transaction.commit().await?;
        Ok(true)
    }

    /// Only its sidecar knows whether the withdrawal or the call came first.
    /// If it does not say, the approval is returned as undelivered.
    async fn await_withdrawal(&self, id: &str) -> Result<CallApproval> {
        let started = Instant::now();
        let mut last_open = started;
        loop {
            let reported = store::approvals::reported_state(&self.pool, id).await?;
            match reported.parse() {
                Ok(ApprovalState::Used) => {
                    return Err(Error::Conflict(format!(
                        "approval {id} is already used: the call came before the withdrawal"
                    )));
                }
                Ok(ApprovalState::Denied) => break,
                Ok(ApprovalState::Void) if last_open.elapsed() > REPORT_DELAY => break,
                Ok(ApprovalState::Void) => {}
                _ if started.elapsed() > WITHDRAWAL_TIMEOUT => break,
                _ => last_open = Instant::now(),
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        find(&self.pool, id).await
    }

    /// Stores a sidecar's report of one of its approvals.
    pub async fn report_approval(&self, sidecar: &Sidecar, approval: &Approval) -> Result<()> {
        let report = Report {
            id: &sanitize(&approval.id),
            sidecar: &sidecar.id,
            profile: sidecar.profile.as_str(),
            caller: &sanitize(&approval.caller),
            server: &sanitize(&approval.server),
            tool: &sanitize(&approval.tool),
            reason: &sanitize(&approval.reason),
            arguments: &approval.arguments,
            state: &sanitize(&approval.state),
            seconds_left: approval.seconds_left.min(MAX_SECONDS),
        };
        Ok(store::approvals::upsert(&self.pool, report, MAX_OPEN_PER_SIDECAR).await?)
    }

    pub async fn expire_approvals(&self) -> Result<()> {
        Ok(store::approvals::void_expired(&self.pool).await?)
    }
}
