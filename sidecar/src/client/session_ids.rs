//! The ids of sessions. Each says what its client declared, so that a sidecar which has restarted can open the session
//! again: some clients never start a new one.
//!
//! An id needs no signature, since a caller can open a session with any declaration.

use std::collections::VecDeque;

use parking_lot::Mutex;
use picket_mcp::capabilities::Capabilities;
use picket_mcp::revision::Revision;
use picket_proto::names::{Caller, ServerName};
use picket_proto::{to_json, token};

use super::Client;
use crate::limits::HANDLES_PER_CALLER;

const FLAGS: [Capabilities; 7] = [
    Capabilities::ROOTS,
    Capabilities::SAMPLING,
    Capabilities::ANY_SAMPLING,
    Capabilities::FORM,
    Capabilities::URL,
    Capabilities::APPS,
    Capabilities::TASKS,
];
const MAX_ID_BYTES: usize = 100;

pub struct SessionIds {
    /// Tells this process's ids from earlier ones'.
    run: String,
    /// The latest sessions of earlier runs that their clients have ended in this one.
    ended: Mutex<VecDeque<String>>,
}

/// Ties an id to its caller and its endpoint.
fn checksum(caller: &Caller, scope: Option<&ServerName>, rest: &str) -> String {
    format!("{:.8}", token::digest(to_json(&(caller, scope, rest))))
}

impl SessionIds {
    pub fn new() -> Self {
        Self {
            run: token::random_id::<4>(),
            ended: Mutex::default(),
        }
    }

    /// `RUN_REVISION_FLAGS_RANDOM_CHECKSUM`.
    pub fn make(&self, client: &Client) -> String {
        let digit = |flag| if client.capabilities.has(flag) { '1' } else { '0' };
        let flags = String::from_iter(FLAGS.map(digit));
        let revision = client.revision.as_str();
        let rest = format!("{}_{revision}_{flags}_{}", self.run, token::random_id::<16>());
        format!("{rest}_{}", checksum(&client.caller, client.scope.as_ref(), &rest))
    }

    /// What the client declared, if an earlier run gave it this id.
    pub fn read_earlier(
        &self,
        id: &str,
        caller: &Caller,
        scope: Option<&ServerName>,
    ) -> Option<(Revision, Capabilities)> {
        let (rest, sum) = id.rsplit_once('_').filter(|_| id.len() <= MAX_ID_BYTES)?;
        let mut parts = rest.split('_');
        let is_earlier = parts.next()? != self.run && sum == checksum(caller, scope, rest);
        if !is_earlier || self.ended.lock().iter().any(|ended| ended == id) {
            return None;
        }
        let revision = Revision::parse(parts.next()?).filter(|revision| !revision.is_stateless())?;
        let mut capabilities = Capabilities::NONE;
        for (flag, digit) in FLAGS.into_iter().zip(parts.next()?.chars()) {
            if digit == '1' {
                capabilities = capabilities | flag;
            }
        }
        Some((revision, capabilities))
    }

    pub fn mark_ended(&self, id: &str) {
        if !id.starts_with(&self.run) {
            let mut ended = self.ended.lock();
            ended.push_front(id.into());
            ended.truncate(HANDLES_PER_CALLER);
        }
    }
}
