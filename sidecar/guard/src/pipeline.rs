//! The one path that every request and every answer takes, a line for each defence.

use std::collections::BTreeSet;

use picket_mcp::json::{Edits, Value};
use picket_proto::policy::{Access, Defence, Disconnect, Millis, ServerPolicy, Settings};

use crate::egress::{self, Memory, Print};
use crate::{Keys, Refusal, allowlist, approvals, fencing, pinning, redaction};

/// Whether a server may be contacted at all.
pub fn admit(settings: &Settings, server: &ServerPolicy, disconnect: Option<&Disconnect>) -> Result<(), Refusal> {
    if disconnect.is_some() {
        return Err(Refusal::new(Defence::Disconnect, format!("server {} has been disconnected", server.name)));
    }
    allowlist::server(settings, server)?;
    pinning::entry(settings, server)
}

/// Data on its way to a server.
#[derive(Debug, Clone, Copy)]
pub struct Outbound<'a> {
    pub server: &'a ServerPolicy,
    /// Set for a tool call or an extension method: the requests that approvals cover.
    pub access: Option<Access>,
    /// What a person is shown and the audit trail keeps.
    pub arguments: Option<Value<'a>>,
    /// Everything that the client chose and the server will see, `arguments` included.
    pub data: &'a [Value<'a>],
}

/// What a request that was not refused still needs.
#[derive(Debug, Default)]
pub struct Cleared {
    /// Why a person has to approve it first.
    pub concern: Option<Refusal>,
    /// Values that the caller brought itself.
    pub own_values: Vec<Print>,
}

/// What kind of message carries a server's text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Carrier {
    ToolResult,
    ToolError,
    Resource,
    Other,
}

#[derive(Debug, Default)]
pub struct Inbound {
    pub edits: Edits,
    /// The kinds of secret that were redacted.
    pub redacted: BTreeSet<&'static str>,
    /// To be remembered before the text is passed on.
    pub values: Vec<Print>,
}

#[derive(Clone, Copy)]
pub struct Guard<'a> {
    pub settings: &'a Settings,
    pub keys: &'a Keys,
    pub now: Millis,
}

impl Guard<'_> {
    /// `masks` gets the edits that keep protected values out of the audit record.
    pub fn outbound(&self, call: &Outbound<'_>, memory: &Memory, masks: &mut Edits) -> Result<Cleared, Refusal> {
        let egress = egress::check(self, call, memory, masks)?;
        self.refuse_own_markers(call)?;
        let concern = egress.concern.or_else(|| approvals::needed(self.settings, call.access));
        Ok(Cleared { concern, own_values: egress.own_values })
    }

    /// `nonce` must be fresh and unpredictable.
    pub fn inbound(&self, server: &ServerPolicy, carrier: Carrier, body: Value<'_>, nonce: u64) -> Inbound {
        let mut inbound = Inbound::default();
        if self.settings.is_on(Defence::Redaction) {
            inbound.redacted = redaction::scrub(self.keys, body, &mut inbound.edits);
        }
        if self.settings.is_on(Defence::Egress) && server.entry.remember {
            inbound.values = egress::values_in(self.keys, body);
        }
        if self.settings.is_on(Defence::Fencing) {
            fencing::fence(self.keys, &server.name, nonce, carrier, body, &mut inbound.edits);
        }
        inbound
    }

    /// An agent that reads a file, edits it and writes it back would save Picket's markers over the
    /// real contents.
    fn refuse_own_markers(&self, call: &Outbound<'_>) -> Result<(), Refusal> {
        let Some(arguments) = call.arguments.filter(|_| call.access == Some(Access::Write)) else { return Ok(()) };
        for text in arguments.descendants().filter_map(Value::as_str).filter(|text| text.contains(self.keys.tag())) {
            if text.contains(&redaction::marker(self.keys)) {
                let reason = "the arguments hold a redaction marker, and writing it would overwrite the real secret";
                return Err(Refusal::new(Defence::Redaction, reason));
            }
            if text.contains(&fencing::marker(self.keys)) {
                let reason =
                    "the arguments hold an <untrusted-data> marker that Picket added; send the text without it";
                return Err(Refusal::new(Defence::Fencing, reason));
            }
        }
        Ok(())
    }
}
