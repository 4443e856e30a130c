//! One policy made ready for calls: each server has either its pool or the reason that it has none.

use std::collections::HashMap;
use std::sync::Arc;

use picket_guard::decision::Admission;
use picket_guard::defences::{CompiledProfile, allowlist, deprecation};
use picket_guard::rules::Rules;
use picket_guard::{Disconnects, Refusal};
use picket_proto::names::ServerName;
use picket_proto::policy::{Defence, Destination, Millis, Policy, ServerPolicy, Settings};

use super::{check_offline, lease_expired};
use crate::upstream::{Pool, PoolContext};

pub struct ActiveServer {
    pub policy: Arc<ServerPolicy>,
    pub admission: Admission,
    pub pool: Result<Arc<Pool>, Refusal>,
}

pub struct ActivePolicy {
    pub policy: Arc<Policy>,
    pub compiled: Arc<CompiledProfile>,
    servers: HashMap<ServerName, ActiveServer>,
    /// Whether any server's results are protected. If none are, no exemption is worth keeping.
    pub protects_results: bool,
    /// When a sunset or the end of an exception makes the admissions out of date.
    pub valid_until: Option<Millis>,
    /// Whether it was made under the offline allowance, with no pool for a remote server.
    pub is_offline: bool,
}

/// What an [`ActivePolicy`] is made from.
pub(super) struct Inputs<'a> {
    pub policy: &'a Arc<Policy>,
    pub disconnects: &'a Disconnects,
    pub has_lease: bool,
    /// The lease has run out, and its offline allowance has not.
    pub is_offline: bool,
    pub now: Millis,
}

impl Inputs<'_> {
    fn admission(&self, server: &ServerPolicy) -> Admission {
        Admission::of(&self.policy.settings, self.disconnects, server, self.now)
    }

    fn check_may_connect(&self, server: &ServerPolicy, admission: &Admission) -> Result<(), Refusal> {
        admission.verdict.clone()?;
        if self.is_offline {
            return check_offline(server);
        }
        if self.has_lease { Ok(()) } else { Err(lease_expired()) }
    }
}

impl ActivePolicy {
    /// Takes over the pools of servers whose entries are unchanged, closes the others, and starts those that
    /// are missing.
    pub(super) fn new(inputs: &Inputs<'_>, old: Option<&Self>, pools: &Arc<PoolContext>) -> Self {
        let Inputs { policy, now, .. } = *inputs;
        let mut kept = old.map(|old| old.close_outdated_pools(inputs)).unwrap_or_default();
        let mut servers = HashMap::new();
        for server in &policy.servers {
            let admission = inputs.admission(server);
            let pool = match (inputs.check_may_connect(server, &admission), kept.remove(&server.name)) {
                (Err(refusal), _) => Err(refusal),
                (Ok(()), Some(pool)) => {
                    pool.update(&policy.settings, server);
                    Ok(pool)
                }
                (Ok(()), None) => Ok(Pool::start(pools, &policy.settings, server, now)),
            };
            servers.insert(
                server.name.clone(),
                ActiveServer {
                    policy: server.clone(),
                    admission,
                    pool,
                },
            );
        }
        let compiled = match old {
            Some(old) if old.policy.settings == policy.settings => old.compiled.clone(),
            _ => Arc::new(CompiledProfile::new(&policy.settings)),
        };
        let unconfined_until = policy.settings.unconfined_until.map(|until| until.millis());
        Self {
            policy: policy.clone(),
            compiled,
            servers,
            is_offline: inputs.is_offline,
            protects_results: policy.servers.iter().any(|server| server.entry.remember),
            valid_until: policy
                .servers
                .iter()
                .filter_map(|server| deprecation::next_change(server, now))
                .chain(unconfined_until.filter(|until| *until > now))
                .min(),
        }
    }

    /// Closes each pool that the next policy cannot use, and returns the rest.
    fn close_outdated_pools(&self, next: &Inputs<'_>) -> HashMap<&ServerName, Arc<Pool>> {
        let successors: HashMap<_, _> = next
            .policy
            .servers
            .iter()
            .map(|server| (&server.name, server))
            .collect();
        // Under another issuer the same name is another person, who must not inherit a token.
        let has_same_callers = self.settings().caller_naming() == next.policy.settings.caller_naming();
        let check_reusable = |old: &ServerPolicy, pool: &Pool| {
            let new = successors
                .get(&old.name)
                .ok_or_else(|| allowlist::not_in_profile(old.name.as_str()))?;
            next.check_may_connect(new, &next.admission(new))?;
            let may_be_exposed = new.may_be_exposed(next.now) || next.policy.settings.allows_unconfined(next.now);
            let is_local = matches!(new.entry.destination, Destination::Local { .. });
            let is_reusable = new.entry == pool.entry
                && new.reconnects == old.reconnects
                && (may_be_exposed == pool.may_be_exposed || !is_local)
                && (has_same_callers || new.entry.auth.is_none());
            if is_reusable {
                return Ok(());
            }
            Err(Refusal::new(
                Defence::Pinning,
                format!("the entry of server {} was replaced", old.name),
            ))
        };

        let mut kept = HashMap::new();
        for (server, pool) in self.pools() {
            match check_reusable(server, pool) {
                Ok(()) => {
                    kept.insert(&server.name, pool.clone());
                }
                Err(why) => pool.close(why),
            }
        }
        kept
    }

    pub fn settings(&self) -> &Settings {
        &self.policy.settings
    }

    /// None if the profile has none, or they are off or in shadow.
    pub fn enforced_rules(&self) -> Option<&Rules> {
        let rules = self.compiled.rules.as_ref().ok()?.as_ref();
        rules.filter(|_| self.settings().is_on(Defence::Rules))
    }

    pub fn server(&self, name: &str) -> Option<&ActiveServer> {
        self.servers.get(name)
    }

    /// A server and its pool, or why it may not be used.
    pub fn usable(&self, name: &str) -> Result<(&Arc<ServerPolicy>, &Arc<Pool>), Refusal> {
        let server = self.server(name).ok_or_else(|| allowlist::not_in_profile(name))?;
        let pool = server.pool.as_ref().map_err(Refusal::clone)?;
        Ok((&server.policy, pool))
    }

    /// The servers that may be used, in the profile's order.
    pub fn pools(&self) -> impl Iterator<Item = (&Arc<ServerPolicy>, &Arc<Pool>)> {
        self.policy.servers.iter().filter_map(|server| {
            let pool = self.servers.get(&server.name)?.pool.as_ref().ok()?;
            Some((server, pool))
        })
    }
}
