//! The `inspect` stage: whether this data may go to this server, and whether a person must agree first.

use std::collections::BTreeSet;

use picket_mcp::json::Edits;
use picket_proto::finding::Findings;
use picket_proto::flow::Permit;
use picket_proto::policy::{Defence, Settings};

use crate::defences::egress::{self, ValueHash};
use crate::defences::flow::{self, OwnLinks};
use crate::defences::{
    CallerSnapshot, Context, approvals, caller_token, fencing, outgoing_secrets, redaction_marker, rules, schemas,
    scopes,
};
use crate::message::Outbound;
use crate::refusal::Refusal;
use crate::switch::run_check;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    Allow,
    /// A person has to approve the call first, for this reason.
    Ask(Refusal),
    Refuse(Refusal),
}

/// One defence's reason to ask a person.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Concern {
    pub defence: Defence,
    pub reason: String,
}

#[derive(Debug)]
pub struct Inspection {
    pub verdict: Verdict,
    /// The edits that keep protected values out of the audit record.
    pub masks: Edits,
    /// The edits that put secrets back in place of their markers. Only the server may see them.
    pub restorations: Edits,
    /// The scope of the caller's that covers the call.
    pub scope: Option<String>,
    /// Values that the caller brought itself, to be added to its state if the call goes.
    pub own_values: Vec<ValueHash>,
    /// Likewise, links that it wrote itself.
    pub own_links: OwnLinks,
    /// Every reason to ask. The verdict joins them, under the first one's defence.
    pub concerns: BTreeSet<Concern>,
    /// What a person who is asked may grant, so as not to be asked again.
    pub permits: Vec<Permit>,
}

pub fn inspect(
    context: &Context<'_>,
    caller: &CallerSnapshot<'_>,
    call: &Outbound<'_>,
    findings: &mut Findings,
) -> Inspection {
    let settings = context.settings;
    let past = caller.flow.past(context.now);
    let egress = egress::check(context, caller.memory, call);
    let flow = flow::check(context, caller, &past, call, !egress.masks.is_empty(), findings);
    let overflow = flow::check_unchecked(settings, caller, &egress.unchecked, call);
    let restorations = redaction_marker::check(context, caller, call);
    let scope = scopes::check_call(settings, caller.identity, call);
    findings.extend(rules::check_shadow(context, caller.identity, &past, call));

    let mut checks = Checks {
        settings,
        findings,
        verdict: Verdict::Allow,
        concerns: BTreeSet::new(),
        permits: Vec::new(),
    };
    checks.refuse_unless(Defence::Authentication, || caller_token::check(caller, call));
    checks.refuse_unless(Defence::Egress, || egress.refusal.map_or(Ok(()), Err));
    checks.refuse_unless(Defence::Rules, || rules::check(context, caller.identity, &past, call));
    checks.refuse_unless(Defence::Scopes, || scope.clone());
    checks.refuse_unless(Defence::Schemas, || schemas::check_arguments(call));
    checks.refuse_unless(Defence::Redaction, || restorations.as_ref().map_err(Refusal::clone));
    checks.refuse_unless(Defence::Fencing, || fencing::check_write(context.keys, call));
    checks.ask_unless(Defence::Redaction, || outgoing_secrets::check(context, call), Vec::new);
    checks.ask_unless(Defence::Egress, || egress.concern.map_or(Ok(()), Err), Vec::new);
    checks.ask_unless(Defence::Flow, || flow.concern.map_or(Ok(()), Err), || flow.permits);
    checks.ask_unless(
        Defence::Egress,
        || overflow.concern.map_or(Ok(()), Err),
        || overflow.permits,
    );
    checks.ask_unless(
        Defence::Approvals,
        || approvals::check(settings, caller, &past, call),
        || flow::write_permit(settings, &past, call),
    );

    if !checks.permits.is_empty() && !flow::may_be_remembered(settings, caller, &call.labels()) {
        checks.permits.clear();
    }
    Inspection {
        verdict: checks.verdict,
        masks: egress.masks,
        restorations: restorations.unwrap_or_default(),
        scope: scope.ok().flatten().map(str::to_owned),
        own_values: egress.own_values,
        own_links: flow.own_links,
        concerns: checks.concerns,
        permits: checks.permits,
    }
}

/// Keeps the first refusal or, failing that, every reason to ask. A call asks once, whatever their number.
struct Checks<'a> {
    settings: &'a Settings,
    findings: &'a mut Findings,
    verdict: Verdict,
    concerns: BTreeSet<Concern>,
    permits: Vec<Permit>,
}

impl Checks<'_> {
    fn refuse_unless<T>(&mut self, defence: Defence, check: impl FnOnce() -> Result<T, Refusal>) {
        if let Err(refusal) = self.run(defence, check) {
            self.verdict = Verdict::Refuse(refusal);
        }
    }

    /// `permits` gives what would spare the person this defence's question.
    fn ask_unless<Permits: IntoIterator<Item = Permit>>(
        &mut self,
        defence: Defence,
        check: impl FnOnce() -> Result<(), Refusal>,
        permits: impl FnOnce() -> Permits,
    ) {
        let Err(concern) = self.run(defence, check) else { return };
        self.concerns.insert(Concern {
            defence,
            reason: concern.reason.clone(),
        });
        for permit in permits() {
            if !self.permits.contains(&permit) {
                self.permits.push(permit);
            }
        }
        match &mut self.verdict {
            Verdict::Ask(first) => first.reason = format!("{}; also, {}", first.reason, concern.reason),
            verdict => *verdict = Verdict::Ask(concern),
        }
    }

    /// Once the call is refused, only a defence in shadow still runs, for the sake of its finding.
    fn run<T>(&mut self, defence: Defence, check: impl FnOnce() -> Result<T, Refusal>) -> Result<(), Refusal> {
        if matches!(self.verdict, Verdict::Refuse(_)) && self.settings.is_on(defence) {
            return Ok(());
        }
        run_check(self.settings, defence, self.findings, || check().map(drop))
    }
}
