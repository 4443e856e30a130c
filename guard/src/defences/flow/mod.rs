//! Stops a leak whatever its wording. Flow knows what a caller has read and where a call goes, and asks by two rules:
//!
//! 1. The caller holds the private data of another server, which the called server may not receive.
//! 2. The caller has read an outsider's text, and an open call goes on to a destination that nobody has allowed.

mod capacity;
mod copied_links;
mod destinations;
mod grants;
mod links;
mod orders;
mod question;
mod reading;
mod state;
#[cfg(test)]
mod tests;
mod view;

use std::collections::BTreeSet;

pub use copied_links::OwnLinks;
use grants::Allowances;
pub use grants::{is_settled, new_grant};
pub use orders::RecentResults;
use picket_proto::finding::{Finding, Findings};
use picket_proto::flow::{Destination, Names, Permit};
use picket_proto::labels::{Data, Effect, Labels, Reach};
use picket_proto::names::ServerName;
use picket_proto::policy::{self, Approvals, Defence, Settings};
use question::Question;
pub use question::offer;
pub use reading::Reading;
pub use state::{Conversation, FlowChange, FlowState, Mark};
pub use view::{FlowView, Past};

use super::{CallerSnapshot, Context, rules};
use crate::message::Outbound;
use crate::refusal::Refusal;

/// A question names at most this many destinations.
const MAX_NEW_DESTINATIONS: usize = 10;

/// Whether anything is decided by what callers have read. It is kept regardless, for when flow is switched on.
pub fn is_relied_on(settings: &Settings) -> bool {
    settings.runs(Defence::Flow)
        || settings.approvals == Approvals::Risky
        || settings.rules.as_deref().is_some_and(rules::reads_past)
}

/// What flow makes of one message.
#[derive(Default)]
pub(crate) struct Report {
    pub concern: Option<Refusal>,
    /// What would have to be granted for the same call not to be asked about.
    pub permits: Vec<Permit>,
    /// Links that the caller is sending, and that it had not read anywhere.
    pub own_links: OwnLinks,
}

/// `holds_protected_value` says that egress has masked a part of the call, so that its destinations must not be shown.
pub(crate) fn check(
    context: &Context<'_>,
    caller: &CallerSnapshot<'_>,
    past: &Past,
    call: &Outbound<'_>,
    holds_protected_value: bool,
    findings: &mut Findings,
) -> Report {
    if !context.settings.runs(Defence::Flow) {
        return Report::default();
    }
    let labels = call.labels();
    let allowances = Allowances::of(context.settings, caller);
    let goes_on = !past.exposed.is_empty()
        && labels.reach == Reach::Open
        && !follows_copied_link(context, caller, past, call, &labels);
    let destinations = if goes_on {
        destinations::of_call(call, &labels)
    } else {
        Default::default()
    };
    let question_under = |allowances: &Allowances<'_>| {
        let mut new = destinations
            .iter()
            .filter(|destination| !allowances.covers_destination(&past.holds, &call.server.name, destination));
        Question {
            server: &call.server.name,
            past,
            sources: unallowed_sources(&past.holds, call, &labels, allowances),
            destinations: new.by_ref().take(MAX_NEW_DESTINATIONS).cloned().collect(),
            has_more_destinations: new.next().is_some(),
            returns_private_data: labels.data == Data::Private,
        }
    };
    let own_links = caller.flow.state.links.unseen(context.keys, call.data);
    let redactor = context.redactor();
    let show = |destination: &Destination| question::printable(&redactor, destination, holds_protected_value);

    let question = question_under(&allowances);
    if question.is_empty() {
        // An investigation needs to know where a grant let data go.
        let spared = allowances.without_own_grants().map(|profile| question_under(&profile));
        if let Some(spared) = spared.filter(|spared| !spared.is_empty()) {
            spared.add_findings(show, findings);
            findings.insert(Finding::Granted);
        }
        return Report {
            own_links,
            ..Report::default()
        };
    }
    question.add_findings(show, findings);
    Report {
        concern: Some(Refusal::new(Defence::Flow, question.reason(show))),
        permits: question.permits(show),
        own_links,
    }
}

/// Puts the first rule to the servers whose values egress had no room for, whether or not flow is on.
pub(crate) fn check_unchecked(
    settings: &Settings,
    caller: &CallerSnapshot<'_>,
    unchecked: &BTreeSet<ServerName>,
    call: &Outbound<'_>,
) -> Report {
    if unchecked.is_empty() {
        return Report::default();
    }
    let sources = unallowed_sources(unchecked, call, &call.labels(), &Allowances::of(settings, caller));
    if sources.is_empty() {
        return Report::default();
    }
    let reason = format!(
        "{} returned so many values that some are no longer remembered, so this call to {} cannot be checked for them",
        Names(&sources),
        call.server.name
    );
    Report {
        concern: Some(Refusal::new(Defence::Egress, reason)),
        permits: vec![Permit::Receiver { sources }],
        own_links: OwnLinks::default(),
    }
}

/// The first rule.
fn unallowed_sources(
    holds: &BTreeSet<ServerName>,
    call: &Outbound<'_>,
    labels: &Labels,
    allowances: &Allowances<'_>,
) -> BTreeSet<ServerName> {
    let is_local = matches!(call.server.entry.destination, policy::Destination::Local { .. });
    if is_local && (labels.reach == Reach::Closed || capacity::is_roots_answer(call)) {
        return BTreeSet::new();
    }
    let is_allowed = |source: &ServerName| {
        call.may_receive(source.as_str()) || allowances.covers_receiver(source, &call.server.name)
    };
    let sources: BTreeSet<_> = holds.iter().filter(|source| !is_allowed(source)).cloned().collect();
    if sources.is_empty() || capacity::can_carry_data(call, labels) {
        sources
    } else {
        BTreeSet::new()
    }
}

/// The second rule's exception: a read that sends nothing but a link from a result, by a caller who holds no other
/// server's private data.
fn follows_copied_link(
    context: &Context<'_>,
    caller: &CallerSnapshot<'_>,
    past: &Past,
    call: &Outbound<'_>,
    labels: &Labels,
) -> bool {
    let holds_only_own_data = past.holds.iter().all(|source| *source == call.server.name);
    let is_copied = |text: &str| caller.flow.state.links.was_read(context.keys, text);
    labels.effect == Effect::Read
        && holds_only_own_data
        && capacity::free_texts(call, labels).all(|text| is_copied(&text))
}

/// Whether a person has allowed this tool to write, and the caller has read from no new outside source since.
pub(crate) fn has_write_grant(
    settings: &Settings,
    caller: &CallerSnapshot<'_>,
    past: &Past,
    call: &Outbound<'_>,
) -> bool {
    let Some(tool) = grantable_write(settings, call) else {
        return false;
    };
    Allowances::of(settings, caller).covers_write(&call.server.name, tool, &past.exposed_by_open_tool)
}

/// What would have to be granted for this write not to be asked about, if anything can be.
pub(crate) fn write_permit(settings: &Settings, past: &Past, call: &Outbound<'_>) -> Option<Permit> {
    grantable_write(settings, call)?;
    Some(Permit::Write {
        exposed: past.exposed_by_open_tool.clone(),
    })
}

/// The tool's name, if it is closed and the profile follows what callers read.
fn grantable_write<'a>(settings: &Settings, call: &Outbound<'a>) -> Option<&'a str> {
    let is_followed = settings.is_on(Defence::Flow) || settings.approvals == Approvals::Risky;
    call.tool()
        .filter(|_| is_followed && call.labels().reach == Reach::Closed)
}

/// Whether a person may have the answer to a question about this call remembered.
pub(crate) fn may_be_remembered(settings: &Settings, caller: &CallerSnapshot<'_>, labels: &Labels) -> bool {
    // A payment, a share or an invitation is asked about every time.
    let is_open_change = labels.reach == Reach::Open && labels.effect == Effect::Change;
    settings.flow.callers_may_grant
        && settings.approvals != Approvals::All
        && !is_open_change
        && grants::has_room(caller)
}
