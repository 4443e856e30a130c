//! Puts the calls on record through a changed policy, and counts those that would go differently.
//!
//! A call counts only if the old policy and the new one disagree on it. So what neither can know, such as the values
//! that a caller had seen, is never blamed on the change.

mod comparison;
mod tally;

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use picket_guard::audit;
use picket_guard::catalog::Naming;
use picket_guard::decision::{Prediction, SimulatedCall, Simulator};
use picket_guard::defences::flow::FlowState;
use picket_mcp::json::{Json, Object};
use picket_proto::audit::{Decision, Record, Verdict};
use picket_proto::names::{Caller, Identity};
use picket_proto::policy::{Defence, Millis};
use picket_proto::verbatim;

pub use self::comparison::Comparison;
use self::comparison::{Judgement, Recorded};
pub use self::tally::Tally;

/// Of one sidecar.
const MAX_CALLERS: usize = 50_000;
/// A call's later decisions follow its first within so many others of its sidecar's.
const RECENT_CALLS: usize = 20_000;

/// What a caller would have read under each policy.
#[derive(Default)]
struct Pasts {
    old: FlowState,
    new: FlowState,
}

/// The replay of one sidecar's decisions, which must come in order.
#[derive(Default)]
pub struct SidecarReplay {
    pasts: HashMap<String, Pasts>,
    recent: [HashSet<String>; 2],
}

/// Whether a record has the arguments as they were sent.
fn is_exact(arguments: &str) -> bool {
    audit::is_whole(arguments) && !arguments.contains("[REDACTED:") && !arguments.contains("[egress:")
}

fn recorded(decision: &Decision<'_>) -> Recorded {
    let fate = match decision.decision {
        _ if decision.has_consent() || decision.lacks_approval() => Prediction::NeedsApproval,
        Verdict::Allowed => Prediction::Allowed,
        Verdict::Refused => Prediction::Refused,
    };
    let defence = decision
        .defence
        .as_deref()
        .and_then(|name| name.parse::<Defence>().ok());
    Recorded { fate, defence }
}

/// The server and the name that a call was for. One that no server took has only its name in the merged catalog.
fn addressee<'a>(decision: &'a Decision<'_>) -> Option<(&'a str, &'a str, Naming)> {
    let name = decision.tool.as_deref().unwrap_or_default();
    match &decision.server {
        Some(server) => Some((server, name, Naming::Own)),
        None => Some((name.split_once("__")?.0, name, Naming::Merged)),
    }
}

fn note_reading(simulator: &Simulator, call: &SimulatedCall<'_>, past: &mut FlowState) {
    if let Some((server, reading)) = simulator.reading(call) {
        past.note_reading(&server, None, reading, call.at, &simulator.policy.settings);
    }
}

impl SidecarReplay {
    /// A record from before the tally's start only adds to its caller's past.
    pub fn add(&mut self, comparison: &Comparison, at: Millis, body: &str, tally: &mut Tally) {
        let body = verbatim::mask(body);
        let Ok(Record::Decision(decision)) = serde_json::from_str(&body) else {
            return;
        };
        let Some((server, name, naming)) = addressee(&decision) else {
            return;
        };
        let is_counted = self.is_first_decision(&decision.id) && tally.count_call(at);
        if self.pasts.len() >= MAX_CALLERS && !self.pasts.contains_key(&*decision.caller) {
            return tally.skip_if(is_counted, "their sidecar had too many callers");
        }
        let arguments = verbatim::Verbatim::from(decision.arguments);
        let shown = if comparison.may_see_arguments {
            arguments.get()
        } else {
            "{}"
        };
        let Ok(params) = Json::parse(Object::new().raw("arguments", shown).end()) else {
            return tally.skip_if(is_counted, "their arguments cannot be read");
        };
        let unnamed = || Cow::Owned(Identity::from(Caller::new(&decision.caller)));
        let identity = decision.identity.as_deref().map_or_else(unnamed, Cow::Borrowed);
        let unread = FlowState::default();
        let call = SimulatedCall {
            caller: &identity,
            method: &decision.method,
            server,
            name,
            naming,
            access: decision.access,
            params: params.root(),
            is_exact: comparison.may_see_arguments && is_exact(shown),
            past: &unread,
            at,
        };

        let pasts = self.pasts.entry(decision.caller.to_string()).or_default();
        let went = decision.decision == Verdict::Allowed;
        let mut would_go = went;
        if is_counted {
            match comparison.judge(&call, recorded(&decision), [&pasts.old, &pasts.new]) {
                Judgement::Same => {}
                Judgement::Unknown(why) => tally.skip_if(true, why),
                Judgement::Changed(fate, why) => {
                    would_go = fate != Prediction::Refused;
                    tally.count_change(comparison.profile(), &call, &decision.id, fate, why);
                }
            }
        }
        if went {
            note_reading(&comparison.old, &call, &mut pasts.old);
        }
        if would_go {
            note_reading(&comparison.new, &call, &mut pasts.new);
        }
    }

    /// A call that a person was asked about has a decision from before their answer, and one from after.
    fn is_first_decision(&mut self, id: &str) -> bool {
        let [newer, older] = &mut self.recent;
        if newer.len() >= RECENT_CALLS {
            *older = std::mem::take(newer);
        }
        !older.contains(id) && newer.insert(id.into())
    }
}
