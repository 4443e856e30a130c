//! One client, one server and one policy: what the guard needs in order to judge any message between the two.

use std::sync::Arc;

use picket_guard::Refusal;
use picket_guard::decision::{self, Filtered, Inspection};
use picket_guard::defences::flow::{Conversation, FlowView};
use picket_guard::defences::{CallerSnapshot, Context};
use picket_guard::definition::UsableDefinition;
use picket_guard::message::{Carrier, Inbound, Outbound};
use picket_mcp::json::{Edits, Value};
use picket_proto::finding::Findings;
use picket_proto::names::ServerName;
use picket_proto::policy::{ServerPolicy, Settings};

use super::peer::Peer;
use super::stages::remember::remember;
use crate::audit::CallRecord;
use crate::policy::ActivePolicy;
use crate::upstream::Pool;
use crate::{clock, limits};

pub struct CallContext<'a> {
    pub peer: &'a Peer,
    pub active: Arc<ActivePolicy>,
    pub server: Arc<ServerPolicy>,
    pub pool: Arc<Pool>,
    /// The tool or prompt that is being called, whose labels the server's messages have.
    pub definition: Option<Arc<UsableDefinition>>,
    /// Set if the profile splits callers' state by conversation, and the host has named one.
    pub conversation: Option<Conversation>,
}

impl<'a> CallContext<'a> {
    /// For what a server sends outside a call, which is judged by the policy of the moment. None if that policy does
    /// not admit this caller to this server.
    pub fn current(peer: &'a Peer, server: &ServerName) -> Option<Self> {
        let active = peer.services.policy.leased().ok()?;
        Self::admit(peer, active, server, &mut Findings::new()).ok()
    }

    pub(super) fn admit(
        peer: &'a Peer,
        active: Arc<ActivePolicy>,
        name: &ServerName,
        findings: &mut Findings,
    ) -> Result<Self, Refusal> {
        let disconnects = peer.services.policy.disconnects();
        let admission = active.server(name.as_str()).map(|server| &server.admission);
        decision::admit(&disconnects, &peer.client.caller, name.as_str(), admission, findings)?;
        let (server, pool) = active.usable(name.as_str())?;
        peer.services.policy.check_lease_covers(server)?;
        let server = server.clone();
        let pool = pool.clone();
        Ok(Self {
            peer,
            active,
            server,
            pool,
            definition: None,
            conversation: None,
        })
    }

    pub fn settings(&self) -> &Settings {
        self.active.settings()
    }

    pub fn new_record(&self, method: &str) -> CallRecord<'a> {
        let mut record = self.peer.new_record(method);
        record.server = Some(self.server.name.clone());
        record
    }

    /// Runs `work`, which reads `message`, with the guard's view of the policy and the time.
    pub(super) fn with_guard<T>(&self, message: Value<'_>, work: impl FnOnce(&Context<'_>) -> T) -> T {
        let callers = &self.peer.services.callers;
        limits::offload_if_large(message.raw().len(), || {
            work(&Context {
                settings: self.settings(),
                compiled: &self.active.compiled,
                keys: callers.keys(),
                credentials: &self.pool.secrets_for(&self.peer.client.caller),
                now: callers.now(),
            })
        })
    }

    pub(super) fn inspect(&self, message: &Outbound<'_>, findings: &mut Findings) -> Inspection {
        let authenticated = &self.peer.client.authenticated;
        // A copy, so that a long inspection keeps no other caller waiting.
        let originals = self.peer.services.callers.originals.read().clone();
        self.with_guard(message.data, |context| {
            let caller = CallerSnapshot {
                identity: &authenticated.identity,
                token: authenticated.token.as_ref().map(|token| &*token.text),
                memory: &self.peer.state.memory(),
                originals: &originals,
                flow: FlowView {
                    state: &self.peer.state.flow(),
                    conversation: self.conversation,
                    is_past_unknown: self
                        .peer
                        .services
                        .callers
                        .is_past_unknown(context.now, context.settings),
                    servers: &self.active.policy.servers,
                    grants: &self.active.policy.grants,
                    time: clock::time(),
                },
            };
            decision::inspect(context, &caller, message, findings)
        })
    }

    pub(super) fn filter(
        &self,
        carrier: Carrier<'_>,
        body: Option<Value<'_>>,
        findings: &mut Findings,
    ) -> Result<Filtered, Refusal> {
        let Some(body) = body else {
            return Ok(Filtered::default());
        };
        let message = Inbound {
            server: &self.server,
            definition: self.definition.as_deref(),
            carrier,
            body,
            nonce: rand::random(),
        };
        self.with_guard(body, |context| decision::filter(context, &message, findings))
    }

    /// Filters a server's text that is not a call's answer, and remembers it. Returns the edits to make to it.
    pub fn filter_and_remember(&self, body: Option<Value<'_>>, findings: &mut Findings) -> Result<Edits, Refusal> {
        let filtered = self.filter(Carrier::Other, body, findings)?;
        remember(self, filtered.values, filtered.reading)?;
        Ok(filtered.edits)
    }
}
