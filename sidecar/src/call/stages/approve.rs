//! The `approve` stage: gets a person's consent to a call that needs it.

use std::time::{Duration, Instant};

use picket_guard::defences::{approvals, flow};
use picket_guard::{Detail, Refusal};
use picket_mcp::capabilities::Capabilities;
use picket_proto::policy::Approver;

use super::inspect::Inspected;
use super::resolve::Resolved;
use crate::call::approval_queue::{ApprovalRequest, QueueOutcome};
use crate::call::consent::{self, ConsentRequest, GivenConsent};
use crate::call::own_approvals::{Outcome, Prompt};
use crate::call::state::Call;
use crate::limits;

/// No person reads a question and declines it faster than this.
const READING_TIME: Duration = Duration::from_secs(1);

#[derive(PartialEq)]
pub enum Approval {
    /// None is needed, or it was given before the call was last decided.
    Settled,
    JustGiven,
}

pub async fn approve(call: &mut Call<'_>, resolved: &Resolved<'_>, inspected: &Inspected) -> Result<Approval, Refusal> {
    let Some(request) = &inspected.needs_consent else {
        return Ok(Approval::Settled);
    };
    if call.consent_to(request).is_some() {
        return Ok(Approval::Settled);
    }
    call.consent = Some(Box::pin(ask(call, resolved, request)).await?);
    Ok(Approval::JustGiven)
}

/// The client's own person is asked if that is allowed and possible, and otherwise an operator.
async fn ask(call: &mut Call<'_>, resolved: &Resolved<'_>, consent: &ConsentRequest) -> Result<GivenConsent, Refusal> {
    let peer = call.peer;
    let target = call.target;
    let tool = call.record.tool.clone().unwrap_or_else(|| target.method.to_string());
    let request = ApprovalRequest {
        caller: &peer.client.caller,
        call: &resolved.outbound(target),
        tool: &tool,
        consent,
        project: resolved.link.folder(),
    };
    let can_be_asked =
        peer.client.capabilities.has(Capabilities::FORM) && peer.client.can_be_asked_during(&target.method);
    match resolved.context.settings().approver {
        Approver::Caller if can_be_asked => ask_caller(call, resolved, &request).await,
        Approver::Caller => ask_outside_client(call, resolved, &request).await,
        Approver::SecondPerson => ask_operator(call, &request, "a second person must give it"),
    }
}

async fn ask_caller(
    call: &mut Call<'_>,
    resolved: &Resolved<'_>,
    request: &ApprovalRequest<'_>,
) -> Result<GivenConsent, Refusal> {
    // The call stands refused from before the person is asked, so that no answer, or a crash, means no.
    call.record.refuse(&consent::unanswered(request.consent))?;
    let asked_at = Instant::now();
    let answer = resolved
        .context
        .ask_person(request.call, request.tool, request.consent, call.order.as_deref())
        .await;
    // Some hosts offer forms, and decline each without showing it.
    let can_use_desktop = call.peer.services.pipeline.own_approvals().is_some();
    if answer.is_err() && asked_at.elapsed() < READING_TIME && can_use_desktop {
        return ask_outside_client(call, resolved, request).await;
    }
    Ok(GivenConsent {
        request: request.consent.clone(),
        by: request.caller.as_str().to_owned(),
        is_to_be_remembered: answer?,
    })
}

/// Asks on the person's desktop if the sidecar is on their machine, and otherwise an operator.
async fn ask_outside_client(
    call: &mut Call<'_>,
    resolved: &Resolved<'_>,
    request: &ApprovalRequest<'_>,
) -> Result<GivenConsent, Refusal> {
    let cannot_ask = "this client cannot be asked for it";
    let is_small = request.call.data.raw().len() <= limits::LARGE_BYTES;
    let Some(own_approvals) = call.peer.services.pipeline.own_approvals().filter(|_| is_small) else {
        return ask_operator(call, request, cannot_ask);
    };
    let consent = request.consent;
    call.record.refuse(&consent::unanswered(consent))?;
    let mut shown = consent.shown(call.order.as_deref());
    shown.reason = request.with_project(&shown.reason);
    let offer = || flow::offer(resolved.context.settings(), request.call, &consent.permits);
    let prompt = Prompt {
        message: approvals::message(&request.call.server.name, request.tool, &shown, request.call.arguments),
        offer: (!consent.permits.is_empty()).then(offer),
    };
    let denied = |what: &str| Err(approvals::denied(&consent.concern, what));
    match own_approvals.ask(request, prompt).await {
        Outcome::Approved {
            consent,
            is_to_be_remembered,
        } => Ok(GivenConsent {
            request: consent,
            by: request.caller.as_str().to_owned(),
            is_to_be_remembered,
        }),
        Outcome::Declined => Err(consent::declined(consent)),
        Outcome::Unanswered => {
            denied("the question is open on the person's desktop, so make the same call again once they have answered")
        }
        Outcome::TooMany => denied("the person has yet to answer earlier questions on their desktop"),
        Outcome::NoDesktop => ask_operator(call, request, cannot_ask),
    }
}

/// Never waits: the call is refused until it is made again after the grant. `why` says why the caller is not asked.
fn ask_operator(call: &Call<'_>, request: &ApprovalRequest<'_>, why: &str) -> Result<GivenConsent, Refusal> {
    let denied = |what: &str| approvals::denied(&request.consent.concern, &format!("{why}; {what}"));
    Err(match call.peer.services.pipeline.approvals().use_or_open(request) {
        QueueOutcome::Granted { by } => {
            return Ok(GivenConsent {
                request: request.consent.clone(),
                by,
                is_to_be_remembered: false,
            });
        }
        QueueOutcome::Waiting { id } => {
            let what =
                format!("approval {id} is waiting for an operator, so make the same call again once it is granted");
            denied(&what).with(Detail::ApprovalId(id))
        }
        QueueOutcome::Denied { id } => denied(&format!("approval {id} was denied")).with(Detail::ApprovalId(id)),
        QueueOutcome::TooLarge => denied(&format!(
            "an operator can be shown at most {} MiB of arguments",
            limits::LARGE_BYTES >> 20
        )),
        QueueOutcome::QueueFull => denied("too many calls are waiting for an operator already"),
    })
}
