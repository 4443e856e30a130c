//! Puts a question to the client's own person, and makes grants of an answer that is to be remembered.

use std::collections::BTreeSet;
use std::sync::Arc;

use picket_guard::Refusal;
use picket_guard::decision::Concern;
use picket_guard::defences::{approvals, flow};
use picket_guard::message::Outbound;
use picket_proto::audit::Unapproved;
use picket_proto::fingerprint::Fingerprint;
use picket_proto::flow::{GRANT_METHOD, Permit};
use picket_proto::policy::{Defence, ServerPolicy, Settings};
use picket_proto::{to_json, token};

use super::context::CallContext;
use crate::clock;

/// What a person is asked to agree to.
#[derive(Clone)]
pub struct ConsentRequest {
    pub definition: Option<Fingerprint>,
    pub concern: Refusal,
    pub concerns: BTreeSet<Concern>,
    /// What the person may grant as well.
    pub permits: Vec<Permit>,
    settings: Arc<Settings>,
    server: Arc<ServerPolicy>,
}

pub struct GivenConsent {
    pub request: ConsentRequest,
    pub by: String,
    pub is_to_be_remembered: bool,
}

impl ConsentRequest {
    pub fn defences(&self) -> BTreeSet<Defence> {
        self.concerns.iter().map(|concern| concern.defence).collect()
    }

    /// The reason to ask, with a warning of any order that the agent has read.
    pub(super) fn shown(&self, order: Option<&str>) -> Refusal {
        let mut shown = self.concern.clone();
        if let Some(order) = order {
            shown.reason = format!("{}\nWarning: {order}", shown.reason);
        }
        shown
    }

    /// Whether a yes to this also answers a `later` request about the same message.
    ///
    /// What the caller has read in between cannot be in the message, so only a change of policy can add a reason to ask.
    pub fn covers(&self, later: &Self) -> bool {
        let has_same_policy = self.settings == later.settings && self.server == later.server;
        let asks_no_more =
            later.concerns.is_subset(&self.concerns) && self.settings.approver == later.settings.approver;
        self.definition == later.definition && (has_same_policy || asks_no_more)
    }
}

/// The refusal that stands while the person thinks.
pub fn unanswered(request: &ConsentRequest) -> Refusal {
    approvals::denied(&request.concern, "nobody has given it")
}

pub fn declined(request: &ConsentRequest) -> Refusal {
    approvals::denied(&request.concern, Unapproved::DECLINED)
}

impl CallContext<'_> {
    pub(super) fn consent_request(
        &self,
        concern: Refusal,
        concerns: BTreeSet<Concern>,
        permits: Vec<Permit>,
    ) -> ConsentRequest {
        let definition = self.definition.as_ref();
        ConsentRequest {
            definition: definition.map(|definition| definition.pin.definition.fingerprint.clone()),
            concern,
            concerns,
            permits,
            settings: self.active.policy.settings.clone(),
            server: self.server.clone(),
        }
    }

    /// Fails unless the person agrees, in the client's own form. Returns whether they want the answer remembered.
    pub(super) async fn ask_person(
        &self,
        message: &Outbound<'_>,
        name: &str,
        request: &ConsentRequest,
        order: Option<&str>,
    ) -> Result<bool, Refusal> {
        let prompt = approvals::prompt(self.settings(), message, name, &request.shown(order), &request.permits);
        match self.peer.ask("picket-approval", "elicitation/create", prompt).await {
            Some(answer) if !answer.is_error && approvals::is_granted(answer.json.root()) => {
                Ok(approvals::is_to_be_remembered(answer.json.root()))
            }
            Some(_) => Err(declined(request)),
            None => Err(unanswered(request)),
        }
    }

    /// Each grant is on record before it is in force.
    pub(super) fn grant(&self, message: &Outbound<'_>, permits: Vec<Permit>) -> Result<(), Refusal> {
        let peer = self.peer;
        for permit in permits {
            let id = token::random_id::<8>();
            let grant = flow::new_grant(self.settings(), &peer.client.caller, message, permit, id, clock::time());
            // It names no server, so that it is not counted among the calls of one.
            let mut record = peer.new_record(GRANT_METHOD);
            record.arguments = to_json(&grant).into();
            record.allow_and_end(0)?;
            let added = peer.services.callers.add_grant(&peer.state, grant);
            added.map_err(|error| Refusal::new(Defence::Flow, format!("the grant cannot be stored: {error}")))?;
        }
        Ok(())
    }
}
