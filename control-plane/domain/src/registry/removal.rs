//! What keeps a resource from being deleted, and how much a prune may delete.

use std::collections::BTreeSet;

use super::{Kind, Resource, ResourceId};

/// The other resources that this one names.
fn references(resource: &Resource) -> BTreeSet<(Kind, &str)> {
    let mut named = BTreeSet::from_iter(resource.owner().map(|team| (Kind::Team, team.as_str())));
    let mut servers: Vec<&str> = Vec::new();
    match resource {
        Resource::Team(..) | Resource::Publisher(..) => {}
        Resource::Server(_, spec) => {
            named.insert((Kind::Publisher, spec.publisher.as_str()));
            let origins = spec.may_receive.iter().chain(spec.tools_may_receive.values());
            servers.extend(origins.flatten().map(String::as_str));
            let windows = spec.deprecation.iter().chain(spec.tool_deprecations.values());
            servers.extend(windows.filter_map(|window| window.replacement.as_ref()?.split('/').next()));
        }
        Resource::Profile(_, spec) => {
            servers.extend(spec.servers.iter().map(|server| server.as_str()));
            for grant in &spec.grants {
                servers.extend(grant.from.iter().chain(&grant.server).map(|server| server.as_str()));
            }
        }
        Resource::Webhook(_, spec) => named.extend(spec.teams.iter().map(|team| (Kind::Team, team.as_str()))),
    }
    named.extend(servers.into_iter().map(|server| (Kind::Server, server)));
    named
}

/// A sentence for each of the `doomed` that a resource which stays still names.
pub fn obstacles(doomed: &BTreeSet<ResourceId>, all: &[Resource]) -> Vec<String> {
    let mut obstacles = BTreeSet::new();
    for resource in all.iter().filter(|resource| !doomed.contains(&resource.id())) {
        for (kind, name) in references(resource) {
            let named = ResourceId::new(kind, name);
            if doomed.contains(&named) {
                obstacles.insert(format!("{named} is still named by {}", resource.id()));
            }
        }
    }
    obstacles.into_iter().collect()
}

/// Files from the wrong folder would delete nearly everything, so by default a prune may delete only half.
pub fn check_prune(doomed: usize, candidates: usize, limit: Option<usize>) -> Result<(), String> {
    let limit = limit.unwrap_or(candidates / 2);
    if doomed <= limit {
        return Ok(());
    }
    Err(format!(
        "pruning would delete {doomed} of {candidates} resources, and may delete {limit}; check that these are the \
         right files, and then give --prune-limit {doomed}"
    ))
}

/// What goes with a resource of this kind, in a sentence.
pub fn consequence(kind: Kind) -> &'static str {
    match kind {
        Kind::Server => "Its approval, pins, reviews and evidence go too, and the grants that name it are revoked.",
        Kind::Profile => "Its callers' tokens and grants go too, and its sidecars are revoked.",
        Kind::Publisher => "Its proof goes too.",
        Kind::Team => "Its members lose their roles in it.",
        Kind::Webhook => "The events that wait for it are dropped.",
    }
}
