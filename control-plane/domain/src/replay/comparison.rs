//! One profile's old and new policy, and how they differ on a call.

use std::collections::BTreeSet;

use picket_guard::decision::{Prediction, SimulatedCall, Simulator, Verdict};
use picket_guard::defences::flow::FlowState;
use picket_guard::{Disconnects, Refusal};
use picket_proto::finding::Findings;
use picket_proto::policy::{Defence, Millis, Policy, Settings};
use picket_proto::to_json;

const INEXACT: &str = "their arguments were redacted or shortened in the record";
const HIDDEN: &str = "your role does not show their arguments";
const NOT_REPLAYED: &str = "they were stopped by a defence that cannot be replayed, and whose settings change";

/// What became of a call at the time.
#[derive(Clone, Copy)]
pub(super) struct Recorded {
    pub fate: Prediction,
    pub defence: Option<Defence>,
}

pub(super) enum Judgement {
    Same,
    Unknown(&'static str),
    Changed(Prediction, Option<Refusal>),
}

struct Simulated {
    fate: Prediction,
    why: Option<Refusal>,
    /// It got as far as the stage that reads arguments.
    was_inspected: bool,
}

pub struct Comparison {
    pub(super) old: Simulator,
    pub(super) new: Simulator,
    pub(super) may_see_arguments: bool,
    /// Whether a setting has changed that goes by a call's arguments.
    reads_arguments_anew: bool,
    /// The servers whose pins, labels or entry have changed.
    changed_servers: BTreeSet<String>,
    /// The defences whose settings have changed, and that go by what no record holds.
    unreplayable: Vec<Defence>,
}

fn switch(settings: &Settings, defence: Defence) -> (bool, bool) {
    (settings.runs(defence), settings.is_on(defence))
}

/// What each defence that cannot be replayed is set to.
fn unreplayable_settings(policy: &Policy) -> [(Defence, String); 5] {
    let settings = &*policy.settings;
    let quotas = [
        settings.caller_quota,
        settings.user_quota,
        settings.agent_quota,
        settings.tenant_quota,
    ];
    [
        (
            Defence::Egress,
            to_json(&(settings.egress, settings.remember_seconds, settings.trust_typed)),
        ),
        (Defence::Quotas, to_json(&(quotas, &settings.group_quotas))),
        (Defence::Redaction, to_json(&settings.redaction)),
        (Defence::Authentication, settings.caller_naming()),
        (Defence::Pinning, String::new()),
    ]
    .map(|(defence, text)| (defence, format!("{text}{:?}", switch(settings, defence))))
}

fn simulate(simulator: &Simulator, call: &SimulatedCall<'_>, past: &FlowState) -> Simulated {
    let call = SimulatedCall { past, ..*call };
    let findings = &mut Findings::new();
    let routed = simulator.route(&call, findings);
    let was_inspected = routed.is_ok();
    let (fate, why) = match routed.map(|routed| simulator.inspect(&call, &routed, findings)) {
        Ok(Verdict::Allow) => (Prediction::Allowed, None),
        Ok(Verdict::Ask(concern)) => (Prediction::NeedsApproval, Some(concern)),
        Ok(Verdict::Refuse(refusal)) | Err(refusal) => (Prediction::Refused, Some(refusal)),
    };
    Simulated {
        fate,
        why,
        was_inspected,
    }
}

impl Comparison {
    /// Disconnects are left out, since they would hide what the change does once they are lifted.
    pub fn new(old: Policy, new: Policy, may_see_arguments: bool, now: Millis) -> Self {
        let settings = unreplayable_settings(&old).into_iter().zip(unreplayable_settings(&new));
        let mut unreplayable: Vec<_> = settings.filter(|(old, new)| old != new).map(|(old, _)| old.0).collect();
        let [old, new] = [old, new].map(|policy| Simulator::new(policy, Disconnects::default(), now));
        let mut changed_servers = BTreeSet::new();
        for after in &new.policy.servers {
            let Some(before) = old.server(after.name.as_str()) else {
                continue;
            };
            if (&before.pins, &before.labels, &before.entry) != (&after.pins, &after.labels, &after.entry) {
                changed_servers.insert(after.name.to_string());
            }
            if before.entry != after.entry && !unreplayable.contains(&Defence::Egress) {
                unreplayable.push(Defence::Egress);
            }
        }
        let was = &*old.policy.settings;
        let is = &*new.policy.settings;
        let is_switched = |defence| switch(was, defence) != switch(is, defence);
        let has_new_rules = was.rules != is.rules || is_switched(Defence::Rules);
        let reads_arguments_anew = has_new_rules && (old.rules_read_arguments() || new.rules_read_arguments())
            || was.flow != is.flow
            || is_switched(Defence::Flow)
            || is_switched(Defence::Schemas);
        Self {
            old,
            new,
            may_see_arguments,
            reads_arguments_anew,
            changed_servers,
            unreplayable,
        }
    }

    pub(super) fn profile(&self) -> &str {
        self.new.policy.profile.as_str()
    }

    /// How long before the first call a caller's reads still count.
    pub fn memory(&self) -> Millis {
        let longer = self.old.policy.settings.remember_millis();
        longer.max(self.new.policy.settings.remember_millis())
    }

    pub fn caveats(&self) -> impl Iterator<Item = String> {
        self.unreplayable.iter().map(|defence| {
            format!(
                "The change bears on {defence} in profile {}, which goes by what no record holds. Try it in a canary.",
                self.profile()
            )
        })
    }

    pub(super) fn judge(&self, call: &SimulatedCall<'_>, recorded: Recorded, [old, new]: [&FlowState; 2]) -> Judgement {
        let new = simulate(&self.new, call, new);
        let is_open_question =
            !call.is_exact && (self.reads_arguments_anew || self.changed_servers.contains(call.server));
        let unknown = Judgement::Unknown(if self.may_see_arguments { INEXACT } else { HIDDEN });
        if new.was_inspected && is_open_question {
            return unknown;
        }
        // Whatever the replay cannot see stopped it then, and would again unless the new policy is stricter still.
        if let Some(defence) = recorded.defence.filter(|defence| !is_replayed(*defence, call.is_exact))
            && new.fate <= recorded.fate
        {
            let may_differ = self.unreplayable.contains(&defence);
            return if may_differ {
                Judgement::Unknown(NOT_REPLAYED)
            } else {
                Judgement::Same
            };
        }
        if new.fate == recorded.fate {
            return Judgement::Same;
        }
        let old = simulate(&self.old, call, old);
        if old.fate == new.fate {
            return Judgement::Same;
        }
        if !old.was_inspected && !call.is_exact && self.new.rules_read_arguments() {
            return unknown;
        }
        Judgement::Changed(new.fate, new.why)
    }
}

fn is_replayed(defence: Defence, is_exact: bool) -> bool {
    match defence {
        Defence::Allowlist | Defence::Screening | Defence::Deprecation | Defence::Scopes => true,
        Defence::Rules | Defence::Flow | Defence::Approvals => true,
        Defence::Schemas => is_exact,
        _ => false,
    }
}
