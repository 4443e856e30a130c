//! Turns a profile and its servers' parts into a policy.

use std::collections::HashMap;

use picket_proto::labels::ServerLabels;
use picket_proto::policy::{Member, Settings};
use picket_proto::varying::Varies;

use super::{Footprint, ProfileSpec, Weight};

/// What a profile needs to know of a server's part, short of reading it.
#[derive(Debug, Clone)]
pub struct Part {
    pub server: String,
    pub digest: String,
    pub sensitive: bool,
    pub untrusted: bool,
    pub weight: Weight,
    pub labels: ServerLabels,
    pub varies: Varies,
    pub extended: bool,
}

pub struct Compiled {
    pub members: Vec<Member>,
    /// The members' names, in their order.
    pub names: Vec<String>,
    pub footprint: Footprint,
    /// The size of the members' pins.
    pub bytes: usize,
}

/// Servers keep the profile's order; any that the profile does not list, which only an allowlist that is not
/// enforced lets in, come last.
pub fn compile(spec: &ProfileSpec, settings: &Settings, mut parts: Vec<Part>) -> Compiled {
    let order: HashMap<_, _> = spec.servers.iter().map(|name| name.as_str()).zip(0..).collect();
    let is_listed = |part: &Part| order.contains_key(&*part.server);
    // No switch brings a sensitive server and an untrusted one together.
    let has_sensitive = parts.iter().any(|part| part.sensitive && is_listed(part));
    parts.retain(|part| is_listed(part) || !(part.sensitive || has_sensitive && part.untrusted));
    // `Ok` sorts before `Err`: listed servers by their position, and then the rest by name.
    parts.sort_by_cached_key(|part| order.get(&*part.server).ok_or_else(|| part.server.clone()));
    let footprint = Footprint::of(
        settings,
        parts.iter().filter(|part| is_listed(part)).map(|part| part.weight),
    );
    let bytes = parts.iter().map(|part| part.weight.bytes).sum();
    let mut members = Vec::new();
    let mut names = Vec::new();
    for part in parts {
        let unlisted = !is_listed(&part);
        let tools = spec.tools.get(&*part.server).cloned();
        members.push(Member {
            part: part.digest,
            unlisted,
            tools,
            labels: part.labels,
            varies: part.varies,
            extended: part.extended,
        });
        names.push(part.server);
    }
    Compiled {
        members,
        names,
        footprint,
        bytes,
    }
}
