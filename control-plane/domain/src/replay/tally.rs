//! Adds up a replay, in bounded memory.

use std::collections::{BTreeMap, BTreeSet};

use picket_guard::Refusal;
use picket_guard::catalog::Naming;
use picket_guard::decision::{Prediction, SimulatedCall};
use picket_proto::policy::{Defence, Millis};
use picket_proto::time::Time;

use crate::model::{Replay, ReplayedChange};

const MAX_CHANGES: usize = 500;
const MAX_CALLERS: usize = 200;

/// A profile, a server, a tool, and what would become of its calls.
type Key = (String, String, String, Prediction, Option<Defence>);

pub struct Tally {
    since: Time,
    totals: Replay,
    changes: BTreeMap<Key, ReplayedChange>,
    caveats: BTreeSet<String>,
}

impl Tally {
    pub fn new(since: Time) -> Self {
        Self {
            since,
            totals: Replay::default(),
            changes: BTreeMap::new(),
            caveats: BTreeSet::new(),
        }
    }

    pub fn add_caveat(&mut self, caveat: impl Into<String>) {
        self.caveats.insert(caveat.into());
    }

    /// Returns false for a call from before the start.
    pub(super) fn count_call(&mut self, at: Millis) -> bool {
        let is_within = at >= self.since.millis();
        self.totals.calls += u64::from(is_within);
        is_within
    }

    pub(super) fn skip_if(&mut self, is_counted: bool, why: &str) {
        if is_counted {
            *self.totals.unjudged.entry(why.into()).or_default() += 1;
        }
    }

    pub(super) fn count_change(
        &mut self,
        profile: &str,
        call: &SimulatedCall<'_>,
        id: &str,
        fate: Prediction,
        why: Option<Refusal>,
    ) {
        *match fate {
            Prediction::Allowed => &mut self.totals.allowed,
            Prediction::NeedsApproval => &mut self.totals.asked,
            Prediction::Refused => &mut self.totals.refused,
        } += 1;
        let tool = match (call.method, call.naming) {
            ("tools/call" | "prompts/get", Naming::Own) => call.name,
            ("tools/call" | "prompts/get", Naming::Merged) => call.name.split_once("__").unwrap_or_default().1,
            (method, _) => method,
        };
        let defence = why.as_ref().map(|why| why.defence);
        let key = (
            profile.to_owned(),
            call.server.to_owned(),
            tool.to_owned(),
            fate,
            defence,
        );
        if self.changes.len() >= MAX_CHANGES && !self.changes.contains_key(&key) {
            return self.add_caveat(format!(
                "Only the first {MAX_CHANGES} tools are listed. The totals count them all."
            ));
        }
        let change = self.changes.entry(key).or_insert_with(|| ReplayedChange {
            profile: profile.into(),
            server: call.server.into(),
            tool: tool.into(),
            decision: fate,
            defence,
            calls: 0,
            callers: BTreeMap::new(),
            example: id.into(),
            reason: why.map(|why| why.reason),
        });
        change.calls += 1;
        let caller = call.caller.name.as_str();
        if change.callers.len() < MAX_CALLERS || change.callers.contains_key(caller) {
            *change.callers.entry(caller.into()).or_default() += 1;
        }
    }

    pub fn finish(self) -> Replay {
        let mut changes: Vec<_> = self.changes.into_values().collect();
        changes.sort_by_key(|change| std::cmp::Reverse(change.calls));
        Replay {
            since: Some(self.since),
            changes,
            caveats: self.caveats.into_iter().collect(),
            ..self.totals
        }
    }
}
