//! Which keys of a change let an agent or a server do more. Each spec is taken apart whole, so that a new key
//! cannot be added without a line here.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use cedar_policy::Effect;
use picket_guard::rules::Rules;
use picket_proto::flow::OperatorGrant;
use picket_proto::policy::{Approvals, Auth, Defence, Entry, Oidc, Sandbox, Trust, Window};

use super::profile::{AuditSpec, EgressSpec, FlowSpec, LaptopsSpec, Quotas, Rate};
use super::server::Answers;
use super::{Budget, ProfileSpec, Resource, ServerSpec, label_order};

/// The keys that are looser in `new` than in `old`.
pub fn loosened(old: &Resource, new: &Resource) -> Vec<String> {
    let mut keys = match (old, new) {
        (Resource::Team(_, old), Resource::Team(_, new)) => {
            let common = new.common_with(old);
            vec![
                ("groups", common.groups != new.groups),
                ("namespaces", common.namespaces != new.namespaces),
            ]
        }
        (Resource::Server(_, old), Resource::Server(_, new)) => server(old, new),
        (Resource::Profile(_, old), Resource::Profile(_, new)) => profile(old, new),
        _ => Vec::new(),
    };
    // A new owner can see the calls, and change the rest.
    keys.push(("owner", old.owner().is_some() && old.owner() != new.owner()));
    keys.into_iter()
        .filter(|(_, is_looser)| *is_looser)
        .map(|(key, _)| key.to_owned())
        .collect()
}

fn is_within<K: Ord, V: PartialEq>(new: &BTreeMap<K, V>, old: &BTreeMap<K, V>) -> bool {
    new.iter().all(|(key, value)| old.get(key) == Some(value))
}

/// Whether a bound, where none means no bound, has been lifted or made looser.
fn relaxes<T>(old: Option<T>, new: Option<T>, is_looser: impl FnOnce(T, T) -> bool) -> bool {
    old.is_some_and(|old| new.is_none_or(|new| is_looser(old, new)))
}

/// A grant cannot lead through a link, so a path inside a folder reaches no more than the folder does.
pub(super) fn lies_in(path: &str, folders: &BTreeSet<String>) -> bool {
    folders.iter().any(|folder| Path::new(path).starts_with(folder))
}

fn grants_more(old: &Sandbox, Sandbox { read, write, hosts }: &Sandbox) -> bool {
    let readable = &old.read | &old.write;
    let reads_more = !read.iter().all(|path| lies_in(path, &readable));
    let writes_more = !write.iter().all(|path| lies_in(path, &old.write));
    reads_more || writes_more || !hosts.is_subset(&old.hosts)
}

/// Each key of a server's spec, with whether it is looser.
fn server(old: &ServerSpec, new: &ServerSpec) -> Vec<(&'static str, bool)> {
    let ServerSpec {
        publisher,
        version,
        registry_name,
        url,
        tls,
        allow_plaintext,
        command,
        env,
        cwd,
        package,
        sandbox,
        credentials,
        auth,
        identify,
        trust,
        sensitive,
        scopes,
        intake: Answers {
            called_by,
            notice,
            on_call,
            runbook,
        },
        version_change,
        deprecation,
        tool_deprecations,
        labels,
        // These are judged in the entry, with the defaults that `trust` gives them.
        remember: _,
        remember_fields: _,
        may_receive: _,
        tools_may_receive: _,
        requests: _,
        purpose: _,
        owner: _,
        timeout: _,
    } = new;
    let was = old.entry();
    let Entry {
        remember,
        remember_fields,
        may_receive,
        tools_may_receive,
        requests,
        ..
    } = new.entry();
    let forgets_fields = !remember_fields.is_empty()
        && (was.remember_fields.is_empty() || !was.remember_fields.is_subset(&remember_fields));
    let receives_more = |origins: &BTreeSet<String>, own: Option<&BTreeSet<String>>| {
        let had = |origin: &str| was.may_receive.contains(origin) || own.is_some_and(|own| own.contains(origin));
        !had("*") && !origins.iter().all(|origin| had(origin))
    };
    let is_later = |old: &Window, new: &Window| new.sunset > old.sunset;
    let keeps_secrets = is_within(&credentials.env, &old.credentials.env)
        && is_within(&credentials.headers, &old.credentials.headers)
        && is_within(&credentials.values, &old.credentials.values);
    let drops = |old: bool, new: bool| old && !new;
    let mut granted = scopes.iter().flat_map(BTreeMap::keys);
    vec![
        ("publisher", *publisher != old.publisher),
        ("version", *version != old.version),
        ("registryName", *registry_name != old.registry_name),
        ("url", *url != old.url),
        ("tls", *tls != old.tls),
        (
            "allowPlaintext",
            allow_plaintext.is_some() && *allow_plaintext != old.allow_plaintext,
        ),
        ("command", *command != old.command),
        ("env", *env != old.env),
        ("cwd", *cwd != old.cwd),
        ("package", *package != old.package),
        ("sandbox", relaxes(old.sandbox.as_ref(), sandbox.as_ref(), grants_more)),
        ("credentials", !keeps_secrets),
        ("auth", *auth != old.auth),
        ("identify", *identify && !old.identify),
        ("trust", (old.trust, *trust) == (Trust::Untrusted, Trust::Trusted)),
        ("sensitive", drops(old.sensitive, *sensitive)),
        ("remember", drops(was.remember, remember)),
        ("rememberFields", was.remember && forgets_fields),
        ("mayReceive", receives_more(&may_receive, None)),
        (
            "toolsMayReceive",
            tools_may_receive
                .iter()
                .any(|(tool, from)| receives_more(from, was.tools_may_receive.get(tool))),
        ),
        ("requests", !requests.is_subset(&was.requests)),
        (
            "scopes",
            drops(old.scopes.is_some(), scopes.is_some())
                || granted.any(|scope| old.scopes.as_ref().is_none_or(|old| !old.contains_key(scope))),
        ),
        (
            "intake.calledBy",
            drops(!old.intake.called_by.is_empty(), !called_by.is_empty()),
        ),
        (
            "intake.notice",
            relaxes(old.intake.notice, *notice, |old, new| new.0 < old.0),
        ),
        ("intake.onCall", drops(old.intake.on_call.is_some(), on_call.is_some())),
        ("intake.runbook", drops(old.intake.runbook.is_some(), runbook.is_some())),
        ("versionChange", *version_change < old.version_change),
        (
            "deprecation",
            relaxes(old.deprecation.as_ref(), deprecation.as_ref(), is_later),
        ),
        (
            "toolDeprecations",
            old.tool_deprecations
                .iter()
                .any(|(tool, old)| relaxes(Some(old), tool_deprecations.get(tool), is_later)),
        ),
        ("labels", label_order::is_looser(&old.labels, labels)),
    ]
}

/// Rules are tighter for certain only if no `permit` is new and no `forbid` is gone.
fn permits_more(old: &str, new: &str) -> bool {
    if old == new {
        return false;
    }
    let (Ok(old), Ok(new)) = (Rules::parse(old), Rules::parse(new)) else {
        return true;
    };
    let texts = |rules: &Rules, effect: Effect| -> BTreeSet<_> {
        rules
            .policies
            .policies()
            .filter(|policy| policy.effect() == effect)
            .map(ToString::to_string)
            .collect()
    };
    let adds_permit = !texts(&new, Effect::Permit).is_subset(&texts(&old, Effect::Permit));
    let drops_forbid = !texts(&old, Effect::Forbid).is_subset(&texts(&new, Effect::Forbid));
    adds_permit || drops_forbid
}

/// What two of a scope's `SERVER/TOOL` patterns are both sure to cover.
pub(super) fn common_pattern(one: &str, other: &str) -> Option<String> {
    fn common<'a>(one: &'a str, other: &'a str) -> Option<&'a str> {
        if one == "*" {
            Some(other)
        } else if other == "*" || other == one {
            Some(one)
        } else {
            None
        }
    }
    let (server, tool) = one.split_once('/')?;
    let (other_server, other_tool) = other.split_once('/')?;
    Some(format!(
        "{}/{}",
        common(server, other_server)?,
        common(tool, other_tool)?
    ))
}

pub(super) fn strictness(approvals: Approvals) -> u8 {
    match approvals {
        Approvals::None => 0,
        Approvals::Risky => 1,
        Approvals::Writes => 2,
        Approvals::All => 3,
    }
}

/// Whether it allows a larger burst, or more calls in the long run.
pub(super) fn is_faster(old: Rate, new: Rate) -> bool {
    let across = |one: Rate, other: Rate| u64::from(one.calls.get()) * u64::from(other.per.0);
    new.calls > old.calls || across(new, old) > across(old, new)
}

/// Only taking tools from a scope, or asking for scopes where none were asked for, is tighter for certain.
fn admits_more(old: &Oidc, new: &Oidc) -> bool {
    let rest = |oidc: &Oidc| Oidc {
        scopes: BTreeMap::new(),
        first_scopes: BTreeSet::new(),
        ..oidc.clone()
    };
    let is_narrower = |(scope, patterns): (&String, &BTreeSet<String>)| {
        let covers =
            |old: &BTreeSet<String>, new: &String| old.iter().any(|old| common_pattern(old, new).as_ref() == Some(new));
        old.scopes
            .get(scope)
            .is_some_and(|old| patterns.iter().all(|new| covers(old, new)))
    };
    rest(old) != rest(new) || !old.scopes.is_empty() && (new.scopes.is_empty() || !new.scopes.iter().all(is_narrower))
}

/// Whether one of these grants allows all that `grant` does.
pub(super) fn is_granted(grant: &OperatorGrant, grants: &[OperatorGrant]) -> bool {
    grants
        .iter()
        .any(|other| has_same_target(grant, other) && grant.from.is_subset(&other.from))
}

pub(super) fn has_same_target(one: &OperatorGrant, other: &OperatorGrant) -> bool {
    one.server == other.server && one.destination == other.destination
}

/// A change of priority either way can move people to a looser profile.
fn allows_laptops_more(old: &LaptopsSpec, new: &LaptopsSpec) -> bool {
    let was = old.settings();
    let is = new.settings();
    !is.groups.is_subset(&was.groups)
        || new.priority != old.priority
        || is.unattended && !was.unattended
        || is.offline_seconds > was.offline_seconds
        || is.sign_in_seconds > was.sign_in_seconds
}

/// Each key of a profile's spec, with whether it is looser.
fn profile(old: &ProfileSpec, new: &ProfileSpec) -> Vec<(&'static str, bool)> {
    let ProfileSpec {
        servers,
        tools,
        methods,
        auth,
        oidc,
        origins,
        service_accounts,
        agent_hosts,
        approvals,
        approver,
        redaction,
        rules,
        audit: AuditSpec { results, central },
        egress: EgressSpec {
            action,
            trust_typed,
            remember_for: _,
        },
        quotas:
            Quotas {
                caller,
                user,
                agent,
                groups,
                tenant,
            },
        budget:
            Budget {
                servers: max_servers,
                tools: max_tools,
                tokens: max_tokens,
            },
        destinations,
        grants,
        flow:
            FlowSpec {
                granted_by,
                conversations,
                fresh_pods,
                grants_for: _,
                write_grants_for: _,
            },
        laptops,
        // These are judged in the settings, with their defaults.
        unconfined: _,
        fencing: _,
        defences: _,
        lease: _,
        recheck: _,
        search: _,
        name_limit: _,
        owner: _,
    } = new;
    let was = old.settings(0);
    let is = new.settings(0);
    let old_servers: BTreeSet<_> = old.servers.iter().collect();
    let new_servers: BTreeSet<_> = servers.iter().collect();
    // With the allowlist not enforced, a server that is no longer listed is still there.
    let mut narrowed = old
        .tools
        .iter()
        .filter(|(server, _)| new_servers.contains(server) || !is.is_on(Defence::Allowlist));
    let caps = [
        (old.budget.servers, max_servers),
        (old.budget.tools, max_tools),
        (old.budget.tokens, max_tokens),
    ];
    vec![
        ("servers", !new_servers.is_subset(&old_servers)),
        (
            "tools",
            narrowed.any(|(server, old)| relaxes(Some(old), tools.get(server), |old, new| !new.is_subset(old))),
        ),
        ("methods", !methods.is_subset(&old.methods)),
        ("auth", old.auth != Auth::None && *auth != old.auth),
        (
            "oidc",
            oidc.as_ref()
                .is_some_and(|new| old.oidc.as_ref().is_none_or(|old| admits_more(old, new))),
        ),
        ("origins", origins.iter().any(|origin| !old.origins.contains(origin))),
        (
            "serviceAccounts",
            !service_accounts
                .iter()
                .all(|new| old.service_accounts.iter().any(|old| old.covers(new))),
        ),
        ("agentHosts", !agent_hosts.is_subset(&old.agent_hosts)),
        ("approvals", strictness(*approvals) < strictness(old.approvals)),
        ("approver", *approver < old.approver),
        ("egress.action", *action > old.egress.action),
        ("egress.rememberFor", is.remember_seconds < was.remember_seconds),
        ("egress.trustTyped", *trust_typed && !old.egress.trust_typed),
        (
            "redaction.patterns",
            old.redaction
                .patterns
                .iter()
                .any(|pattern| !redaction.patterns.contains(pattern)),
        ),
        (
            "redaction.personal",
            !old.redaction.personal.is_subset(&redaction.personal),
        ),
        ("rules", relaxes(old.rules.as_deref(), rules.as_deref(), permits_more)),
        ("quotas.caller", relaxes(old.quotas.caller, *caller, is_faster)),
        ("quotas.user", relaxes(old.quotas.user, *user, is_faster)),
        ("quotas.agent", relaxes(old.quotas.agent, *agent, is_faster)),
        (
            "quotas.groups",
            old.quotas
                .groups
                .iter()
                .any(|(group, old)| relaxes(Some(*old), groups.get(group).copied(), is_faster)),
        ),
        ("quotas.tenant", relaxes(old.quotas.tenant, *tenant, is_faster)),
        (
            "budget",
            caps.into_iter()
                .any(|(old, new)| relaxes(old, *new, |old, new| new > old)),
        ),
        (
            "defences",
            Defence::SWITCHED
                .into_iter()
                .any(|defence| new.switch(defence) > old.switch(defence)),
        ),
        // Either way: one keeps less evidence, and the other shows operators more.
        ("audit.results", *results != old.audit.results),
        ("audit.central", old.audit.central && !central),
        ("lease", new.lease_seconds() > old.lease_seconds()),
        ("recheck", is.recheck_seconds > was.recheck_seconds),
        ("destinations", !destinations.is_subset(&old.destinations)),
        ("grants", !grants.iter().all(|grant| is_granted(grant, &old.grants))),
        ("flow.grantedBy", *granted_by < old.flow.granted_by),
        ("flow.grantsFor", is.flow.grant_seconds > was.flow.grant_seconds),
        (
            "flow.writeGrantsFor",
            is.flow.write_grant_seconds > was.flow.write_grant_seconds,
        ),
        ("flow.conversations", *conversations && !old.flow.conversations),
        ("flow.freshPods", *fresh_pods && !old.flow.fresh_pods),
        (
            "laptops",
            laptops
                .as_ref()
                .is_some_and(|new| old.laptops.as_ref().is_none_or(|old| allows_laptops_more(old, new))),
        ),
        ("unconfined", is.unconfined_until > was.unconfined_until),
    ]
}

#[cfg(test)]
#[path = "loosening_tests.rs"]
mod tests;
