//! Turns a profile and its servers into a policy.

use std::collections::BTreeMap;
use std::sync::Arc;

use picket_proto::grpc::Signed;
use picket_proto::names::{Identity, ProfileName, ServerName};
use picket_proto::policy::{Entry, Pin, Policy, ServerPolicy, Settings, Trust};

use super::{ProfileSpec, ServerSpec};

/// A server as the registry holds it.
#[derive(Debug, Clone, serde::Deserialize)]
pub struct Registered {
    pub name: ServerName,
    pub spec: ServerSpec,
    pub approved_entry: Option<Entry>,
    pub pins: Vec<Pin>,
    pub disconnects: Vec<Signed>,
}

/// The policy has number 0 until it is published. Servers keep the profile's order; any that the
/// profile does not list, which only an allowlist that is not enforced lets in, come last.
pub fn compile(
    profile: ProfileName,
    spec: &ProfileSpec,
    settings: Settings,
    callers: BTreeMap<String, Arc<Identity>>,
    mut servers: Vec<Registered>,
) -> Policy {
    let order: BTreeMap<_, _> = spec.servers.iter().zip(0..).collect();
    // No switch brings a sensitive server and an untrusted one together.
    let has_sensitive = servers.iter().any(|server| server.spec.sensitive && order.contains_key(&server.name));
    let would_mix = |spec: &ServerSpec| spec.sensitive || has_sensitive && spec.trust == Trust::Untrusted;
    servers.retain(|server| order.contains_key(&server.name) || !would_mix(&server.spec));
    servers.sort_by_cached_key(|server| (order.get(&server.name).copied().unwrap_or(usize::MAX), server.name.clone()));
    let disconnects = servers.iter_mut().flat_map(|server| std::mem::take(&mut server.disconnects)).collect();
    let servers = servers.into_iter().map(|server| ServerPolicy {
        standing: server.spec.standing(server.approved_entry.as_ref()),
        listed: order.contains_key(&server.name),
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
