//! Calls that wait for an operator's approval. The caller is refused at once with an id, and tries again.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use picket_guard::message::Outbound;
use picket_mcp::json;
use picket_proto::grpc::Approval;
use picket_proto::names::Caller;
use picket_proto::policy::{ApprovalState, Defence, Ruling};
use picket_proto::{to_json, token};
use tokio::sync::watch;
use tokio::time::Instant;

use super::consent::ConsentRequest;
use crate::clock::Deadline;
use crate::limits;

/// What an approval counts for against [`limits::APPROVAL_BYTES`], besides its arguments.
const OVERHEAD_BYTES: usize = 1024;

#[derive(Clone)]
pub struct PendingApproval {
    /// A digest of all that the approval is bound to.
    call: String,
    /// The defences whose reasons the operator is shown. It does not answer another's question.
    asking: BTreeSet<Defence>,
    report: Arc<Approval>,
    pub state: ApprovalState,
    granted_by: String,
    expires: Deadline,
    /// Set once it is used or void. It is kept until then, so that the control plane can be told.
    kept_until: Option<Instant>,
}

impl PendingApproval {
    /// The approval as the control plane is told of it.
    pub fn report(&self) -> Approval {
        let seconds_left = self.expires.left().as_secs() as u32;
        Approval {
            state: self.state.to_string(),
            seconds_left,
            ..(*self.report).clone()
        }
    }

    fn is_open(&self) -> bool {
        self.kept_until.is_none()
    }

    /// Makes it void if its time is up, so that a clock that is set back cannot open it again. Returns whether it did.
    fn expire(&mut self) -> bool {
        let has_expired = self.is_open() && self.expires.has_passed();
        if has_expired {
            self.set_state(ApprovalState::Void);
        }
        has_expired
    }

    fn set_state(&mut self, state: ApprovalState) {
        self.state = state;
        Arc::make_mut(&mut self.report).arguments = String::new();
        self.kept_until = match state {
            // An operator who withdraws it during an outage must still learn that it was used.
            ApprovalState::Used => Some(Instant::now() + limits::APPROVAL_LIFETIME),
            ApprovalState::Void => Some(Instant::now() + limits::CALL_WAIT),
            _ => None,
        };
    }
}

/// A call that needs approval from outside its client.
pub(super) struct ApprovalRequest<'a> {
    pub caller: &'a Caller,
    pub call: &'a Outbound<'a>,
    pub tool: &'a str,
    pub consent: &'a ConsentRequest,
    /// The project that the server works on, which its arguments need not name.
    pub project: Option<&'a str>,
}

impl ApprovalRequest<'_> {
    /// The same for every attempt at exactly this call.
    pub fn digest(&self) -> String {
        let Self {
            caller,
            call,
            tool,
            consent,
            project,
        } = self;
        // Clients put something new in `_meta` on every attempt.
        let members = call.data.members().filter(|(key, _)| !key.is("_meta"));
        let params: BTreeMap<_, _> = members
            .map(|(key, member)| (json::canonical(key), json::canonical(member)))
            .collect();
        let server = call.server;
        let bound_to = (
            caller,
            &server.name,
            &server.entry,
            call.method,
            tool,
            &consent.definition,
            params,
            project,
        );
        token::digest(to_json(&bound_to))
    }

    /// A reason to ask, for somebody who cannot see which window the call is from.
    pub fn with_project(&self, reason: &str) -> String {
        match self.project {
            Some(project) => format!("{reason} (in the project {})", json::visible(project)),
            None => reason.into(),
        }
    }

    /// Its caller, server and tool.
    pub fn about(&self) -> Approval {
        Approval {
            caller: self.caller.as_str().into(),
            server: self.call.server.name.to_string(),
            tool: self.tool.into(),
            ..Approval::default()
        }
    }

    fn to_pending(&self, digest: String) -> PendingApproval {
        let report = Approval {
            id: token::random_id::<8>(),
            reason: self.with_project(&self.consent.concern.reason),
            arguments: self.call.arguments.map_or_else(|| "{}".to_owned(), json::canonical),
            ..self.about()
        };
        PendingApproval {
            call: digest,
            asking: self.consent.defences(),
            report: report.into(),
            state: ApprovalState::Pending,
            granted_by: String::new(),
            expires: Deadline::after(limits::APPROVAL_LIFETIME),
            kept_until: None,
        }
    }
}

/// Where a call stands with the operators.
pub(super) enum QueueOutcome {
    Granted { by: String },
    Waiting { id: String },
    Denied { id: String },
    TooLarge,
    QueueFull,
}

/// By id.
type Approvals = HashMap<String, PendingApproval>;

#[derive(Default)]
pub struct ApprovalQueue(watch::Sender<Approvals>);

impl ApprovalQueue {
    /// For the stream to the control plane.
    pub fn subscribe(&self) -> watch::Receiver<Approvals> {
        self.0.subscribe()
    }

    /// Spends a granted approval of exactly this call. If the call has no approval yet, opens one.
    pub(super) fn use_or_open(&self, request: &ApprovalRequest<'_>) -> QueueOutcome {
        if request.call.data.raw().len() > limits::LARGE_BYTES {
            return QueueOutcome::TooLarge;
        }
        let new = request.to_pending(request.digest());
        let mut outcome = QueueOutcome::QueueFull;
        self.0.send_modify(|approvals| outcome = use_or_insert(approvals, new));
        outcome
    }

    /// Only a pending approval can be granted, so a ruling that is sent again grants nothing more. A denial withdraws a grant.
    pub fn apply_ruling(&self, ruling: &Ruling) {
        self.0.send_if_modified(|approvals| {
            let Some(approval) = approvals.get_mut(&ruling.approval) else {
                return false;
            };
            match approval.state {
                ApprovalState::Pending if ruling.granted => {
                    approval.granted_by = ruling.by.clone();
                    approval.set_state(ApprovalState::Granted);
                }
                ApprovalState::Pending | ApprovalState::Granted if !ruling.granted => {
                    approval.set_state(ApprovalState::Denied)
                }
                _ => return false,
            }
            true
        });
    }

    pub fn void_unless(&self, is_usable: impl Fn(&Approval) -> bool) {
        self.0.send_if_modified(|approvals| {
            let mut is_changed = false;
            for approval in approvals.values_mut() {
                if approval.is_open() && !is_usable(&approval.report) {
                    approval.set_state(ApprovalState::Void);
                    is_changed = true;
                }
            }
            is_changed
        });
    }

    pub fn expire(&self) {
        self.0.send_if_modified(|approvals| {
            let any_expired = expire_all(approvals);
            let before = approvals.len();
            approvals.retain(|_, approval| approval.kept_until.is_none_or(|time| time > Instant::now()));
            any_expired || approvals.len() < before
        });
    }
}

/// Returns whether any had run out.
fn expire_all(approvals: &mut Approvals) -> bool {
    let mut any_expired = false;
    for approval in approvals.values_mut() {
        any_expired |= approval.expire();
    }
    any_expired
}

fn use_or_insert(approvals: &mut Approvals, new: PendingApproval) -> QueueOutcome {
    expire_all(approvals);
    if let Some(approval) = approvals
        .values_mut()
        .find(|approval| approval.is_open() && approval.call == new.call && new.asking.is_subset(&approval.asking))
    {
        let id = approval.report.id.clone();
        return match approval.state {
            ApprovalState::Granted => {
                approval.set_state(ApprovalState::Used);
                QueueOutcome::Granted {
                    by: approval.granted_by.clone(),
                }
            }
            ApprovalState::Denied => QueueOutcome::Denied { id },
            _ => QueueOutcome::Waiting { id },
        };
    }
    if !has_room(approvals, &new.report.caller) {
        return QueueOutcome::QueueFull;
    }
    let id = new.report.id.clone();
    approvals.insert(id.clone(), new);
    QueueOutcome::Waiting { id }
}

fn has_room(approvals: &Approvals, caller: &str) -> bool {
    let open = || approvals.values().filter(|approval| approval.is_open());
    let of_caller = open().filter(|approval| approval.report.caller == caller).count();
    let bytes: usize = open()
        .map(|approval| approval.report.arguments.len() + OVERHEAD_BYTES)
        .sum();
    of_caller < limits::APPROVALS_PER_CALLER && bytes < limits::APPROVAL_BYTES
}
