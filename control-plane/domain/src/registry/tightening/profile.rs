//! The part of a change to a profile that need not wait.

use std::collections::{BTreeMap, BTreeSet};

use picket_proto::account::ServiceAccount;
use picket_proto::flow::OperatorGrant;
use picket_proto::policy::{Auth, Defence, Oidc, Redaction};
use picket_proto::time::Seconds;

use super::{bound, bounds, rules};
use crate::registry::loosening::{common_pattern, has_same_target, is_faster, is_granted, strictness};
use crate::registry::profile::{AuditSpec, EgressSpec, FlowSpec, LaptopsSpec, Quotas, Rate, Switch};
use crate::registry::{Budget, ProfileSpec};

pub fn tightened(old: &ProfileSpec, new: &ProfileSpec) -> ProfileSpec {
    let was = old.settings(0);
    let is = new.settings(0);
    let budget = budget(&old.budget, &new.budget);
    let remembers_longer = is.remember_seconds >= was.remember_seconds;
    let mut spec = ProfileSpec {
        methods: &old.methods & &new.methods,
        origins: old
            .origins
            .iter()
            .filter(|origin| new.origins.contains(origin))
            .cloned()
            .collect(),
        service_accounts: accounts(&old.service_accounts, &new.service_accounts),
        agent_hosts: &old.agent_hosts & &new.agent_hosts,
        approvals: std::cmp::max_by_key(old.approvals, new.approvals, |approvals| strictness(*approvals)),
        approver: old.approver.max(new.approver),
        egress: EgressSpec {
            action: old.egress.action.min(new.egress.action),
            remember_for: if remembers_longer {
                new.egress.remember_for
            } else {
                old.egress.remember_for
            },
            trust_typed: old.egress.trust_typed && new.egress.trust_typed,
        },
        redaction: redaction(&old.redaction, &new.redaction),
        rules: bound(old.rules.as_ref(), new.rules.as_ref(), |old, new| {
            rules::tightened(old, new)
        }),
        quotas: quotas(&old.quotas, &new.quotas),
        // The whole catalog may fit only in the larger budget.
        search: new.search || old.search && budget != new.budget,
        budget,
        audit: AuditSpec {
            results: old.audit.results,
            central: old.audit.central || new.audit.central,
        },
        name_limit: new.name_limit,
        lease: if new.lease_seconds() <= old.lease_seconds() {
            new.lease
        } else {
            old.lease
        },
        recheck: if is.recheck_seconds <= was.recheck_seconds {
            new.recheck
        } else {
            old.recheck
        },
        destinations: &old.destinations & &new.destinations,
        grants: grants(&old.grants, &new.grants),
        flow: flow(&old.flow, &new.flow),
        laptops: Option::zip(old.laptops.as_ref(), new.laptops.as_ref()).map(|(old, new)| laptops(old, new)),
        unconfined: if is.unconfined_until <= was.unconfined_until {
            new.unconfined.clone()
        } else {
            old.unconfined.clone()
        },
        ..old.clone()
    };
    set_defences(&mut spec, old, new);
    set_servers(&mut spec, old, new);
    set_sign_in(&mut spec, new);
    spec
}

fn set_defences(spec: &mut ProfileSpec, old: &ProfileSpec, new: &ProfileSpec) {
    for defence in Defence::SWITCHED
        .into_iter()
        .filter(|defence| new.switch(*defence) < old.switch(*defence))
    {
        match new.defences.get(defence.as_str()) {
            Some(switch) => spec.defences.insert(defence.to_string(), *switch),
            None => spec.defences.remove(defence.as_str()),
        };
        if defence == Defence::Fencing {
            spec.fencing = new.fencing;
        }
    }
}

fn set_servers(spec: &mut ProfileSpec, old: &ProfileSpec, new: &ProfileSpec) {
    let is_enforced = spec.switch(Defence::Allowlist) == Switch::On;
    spec.tools = bounds(&old.tools, &new.tools, |old, new| old & new);
    // With the allowlist not enforced, a server that is taken off the list would get all its tools back.
    spec.servers
        .retain(|server| new.servers.contains(server) || !is_enforced && old.tools.contains_key(server));
    spec.tools.retain(|server, _| spec.servers.contains(server));
}

fn set_sign_in(spec: &mut ProfileSpec, new: &ProfileSpec) {
    // A new provider must be reviewed. Until then, callers need a token.
    if spec.auth == Auth::None && new.auth != Auth::None {
        spec.auth = Auth::Token;
    }
    let Some(oidc) = &mut spec.oidc else {
        spec.quotas.user = None;
        return;
    };
    // Another issuer's scopes have meanings of their own.
    if let Some(new) = new.oidc.as_ref().filter(|new| new.issuer == oidc.issuer) {
        oidc.scopes = scopes(oidc, new);
        oidc.first_scopes = &oidc.first_scopes & &new.first_scopes;
    }
    let is_listed = |server: &str| server == "*" || spec.servers.iter().any(|name| name.as_str() == server);
    for patterns in oidc.scopes.values_mut() {
        patterns.retain(|pattern| pattern.split('/').next().is_some_and(is_listed));
    }
}

/// The scopes that both allow. An empty map asks for no scope, so it is the loosest.
fn scopes(old: &Oidc, new: &Oidc) -> BTreeMap<String, BTreeSet<String>> {
    if old.scopes.is_empty() {
        return new.scopes.clone();
    }
    if new.scopes.is_empty() {
        return old.scopes.clone();
    }
    let mut shared = BTreeMap::new();
    for (scope, before) in &old.scopes {
        let Some(after) = new.scopes.get(scope) else { continue };
        let common = |old: &String| {
            after
                .iter()
                .filter_map(|new| common_pattern(old, new))
                .collect::<Vec<_>>()
        };
        let narrowed = |old: &String| match common(old) {
            patterns if patterns.contains(old) => vec![old.clone()],
            patterns => patterns,
        };
        shared.insert(scope.clone(), before.iter().flat_map(narrowed).collect());
    }
    if shared.is_empty() {
        return old
            .scopes
            .keys()
            .map(|scope| (scope.clone(), BTreeSet::new()))
            .collect();
    }
    shared
}

fn accounts(old: &BTreeSet<ServiceAccount>, new: &BTreeSet<ServiceAccount>) -> BTreeSet<ServiceAccount> {
    let covers = |all: &BTreeSet<ServiceAccount>, one: &ServiceAccount| all.iter().any(|account| account.covers(one));
    let kept: BTreeSet<_> = old.iter().filter(|account| covers(new, account)).cloned().collect();
    let narrowed = new
        .iter()
        .filter(|account| covers(old, account) && !covers(&kept, account));
    narrowed.chain(&kept).cloned().collect()
}

/// For each target that both name, the sources that both allow.
fn grants(old: &[OperatorGrant], new: &[OperatorGrant]) -> Vec<OperatorGrant> {
    let mut kept: Vec<_> = old.iter().filter(|grant| is_granted(grant, new)).cloned().collect();
    for before in old {
        for after in new.iter().filter(|after| has_same_target(before, after)) {
            let narrowed = OperatorGrant {
                from: &before.from & &after.from,
                ..before.clone()
            };
            let allows_something = narrowed.destination.is_some() || !narrowed.from.is_empty();
            if allows_something && !is_granted(&narrowed, &kept) {
                kept.push(narrowed);
            }
        }
    }
    kept
}

fn flow(old: &FlowSpec, new: &FlowSpec) -> FlowSpec {
    // A time that is not set is the longest.
    let shorter = |old: Option<Seconds>, new: Option<Seconds>| {
        bound(old.as_ref(), new.as_ref(), |old, new| Seconds(old.0.min(new.0)))
    };
    FlowSpec {
        granted_by: old.granted_by.max(new.granted_by),
        grants_for: shorter(old.grants_for, new.grants_for),
        write_grants_for: shorter(old.write_grants_for, new.write_grants_for),
        conversations: old.conversations && new.conversations,
        fresh_pods: old.fresh_pods && new.fresh_pods,
    }
}

fn laptops(old: &LaptopsSpec, new: &LaptopsSpec) -> LaptopsSpec {
    let with_shorter_offline = std::cmp::min_by_key(new, old, |spec| spec.settings().offline_seconds);
    let with_shorter_sign_in = std::cmp::min_by_key(new, old, |spec| spec.settings().sign_in_seconds);
    LaptopsSpec {
        groups: &old.groups & &new.groups,
        priority: old.priority,
        unattended: old.unattended && new.unattended,
        offline: with_shorter_offline.offline,
        sign_in_for: with_shorter_sign_in.sign_in_for,
    }
}

fn redaction(old: &Redaction, new: &Redaction) -> Redaction {
    let added = new.patterns.iter().filter(|pattern| !old.patterns.contains(pattern));
    Redaction {
        patterns: old.patterns.iter().chain(added).cloned().collect(),
        personal: &old.personal | &new.personal,
    }
}

fn budget(old: &Budget, new: &Budget) -> Budget {
    let cap = |old: Option<usize>, new: Option<usize>| bound(old.as_ref(), new.as_ref(), |old, new| *old.min(new));
    Budget {
        servers: cap(old.servers, new.servers),
        tools: cap(old.tools, new.tools),
        tokens: cap(old.tokens, new.tokens),
    }
}

fn quotas(old: &Quotas, new: &Quotas) -> Quotas {
    let quota = |old: Option<Rate>, new: Option<Rate>| bound(old.as_ref(), new.as_ref(), rate);
    Quotas {
        caller: quota(old.caller, new.caller),
        user: quota(old.user, new.user),
        agent: quota(old.agent, new.agent),
        groups: bounds(&old.groups, &new.groups, rate),
        tenant: quota(old.tenant, new.tenant),
    }
}

/// The smaller burst at the slower pace: 10 a minute and 100 an hour give 10 in six minutes.
fn rate(old: &Rate, new: &Rate) -> Rate {
    if !is_faster(*old, *new) {
        return *new;
    }
    let calls = old.calls.min(new.calls);
    let time = |rate: &Rate| (u64::from(rate.per.0) * u64::from(calls.get())).div_ceil(rate.calls.get().into());
    Rate {
        calls,
        per: Seconds(time(old).max(time(new)).try_into().unwrap_or(u32::MAX)),
    }
}
