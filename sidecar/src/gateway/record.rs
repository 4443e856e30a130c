//! Opens audit records, and makes text fit for them.

use picket_guard::Refusal;
use picket_guard::redaction::Redactor;
use picket_proto::names::{Caller, ServerName};
use picket_proto::policy::Defence;

use super::Gateway;
use crate::audit::Entry;
use crate::limits;

impl Gateway {
    pub(super) fn entry(&self, caller: &Caller, method: &str) -> Entry<'_> {
        let is_plain = method.len() <= 64 && method.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'/');
        let method = if is_plain { method.to_owned() } else { self.label(method) };
        Entry::new(&self.spool, self.rules.load().as_ref().map(|rules| &*rules.policy), caller, method)
    }

    pub(super) fn label(&self, text: &str) -> String {
        self.redacting(None, |redactor| picket_guard::audit::label(redactor, text))
    }

    /// Runs `work` with what the policy in force knows to redact, and this server's credentials.
    pub(super) fn redacting<T>(&self, server: Option<&ServerName>, work: impl FnOnce(&Redactor<'_>) -> T) -> T {
        let rules = self.rules.load();
        let pool =
            rules.as_ref().zip(server).and_then(|(rules, server)| rules.slot(server.as_str())?.pool.as_ref().ok());
        let extras = rules.as_ref().and_then(|rules| rules.prepared.extras.as_ref().ok());
        work(&Redactor {
            keys: &self.memories.keys,
            extras,
            credentials: pool.map(|pool| pool.credentials()).as_deref().unwrap_or_default(),
        })
    }

    /// Records a request that was turned away before it reached a handler. Anyone can cause these,
    /// so past a rate they go unrecorded rather than fill the spool.
    pub fn record_turned_away(&self, caller: Option<&Caller>, method: &str, defence: Defence, reason: &str) {
        self.watcher.iter().for_each(|watcher| watcher.refused(defence, None));
        if self.unasked.allows(limits::UNASKED_PER_SECOND) {
            let caller = caller.cloned().unwrap_or_else(|| Caller::new("(unknown)"));
            _ = self.entry(&caller, method).refuse(&Refusal::new(defence, self.label(reason)));
        }
    }
}
