//! Turns a profile and its servers into a policy.

use std::collections::BTreeMap;

use picket_proto::grpc::Signed;
use picket_proto::names::{Caller, ProfileName, ServerName};
use picket_proto::policy::{Entry, Pin, Policy, ServerPolicy, Settings, Standing};

use super::resources::{ProfileSpec, ServerSpec};

/// A server as the registry holds it.
#[derive(Debug, serde::Deserialize)]
pub struct Registered {
    pub name: ServerName,
    pub spec: ServerSpec,
    pub approved_entry: Option<Entry>,
    pub pins: Vec<Pin>,
    pub disconnects: Vec<Signed>,
}

impl ServerSpec {
    pub fn standing(&self, approved: Option<&Entry>) -> Standing {
        match approved {
            None => Standing::Unapproved,
            Some(approved) if *approved == self.entry() => Standing::Approved,
            Some(_) => Standing::Changed,
        }
    }
}

/// The policy has number 0 until it is published. Servers keep the profile's order; any that the
/// profile does not list, which only a switched-off allowlist lets in, come last.
pub fn compile(
    profile: ProfileName,
    spec: &ProfileSpec,
    settings: Settings,
    callers: BTreeMap<String, Caller>,
    mut servers: Vec<Registered>,
) -> Policy {
    let order: BTreeMap<_, _> = spec.servers.iter().zip(0..).collect();
    servers.sort_by_cached_key(|server| (order.get(&server.name).copied().unwrap_or(usize::MAX), server.name.clone()));
    let disconnects = servers.iter_mut().flat_map(|server| std::mem::take(&mut server.disconnects)).collect();
    let servers = servers.into_iter().map(|server| ServerPolicy {
        standing: server.spec.standing(server.approved_entry.as_ref()),
        entry: server.spec.entry(),
        tools: spec.tools.get(&server.name).cloned(),
        timeout_seconds: server.spec.timeout_seconds(),
        pins: server.pins,
        name: server.name,
    });
    Policy {
        profile,
        number: 0,
        settings: settings.into(),
        callers,
        servers: servers.map(Into::into).collect(),
        disconnects,
    }
}
