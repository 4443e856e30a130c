//! The part of a change that need not wait: a spec that allows only what both the old and the new one allow.
//!
//! Some values are neither tighter nor looser than another, such as two addresses. Those stay as they were.

mod profile;
mod rules;
mod server;

use std::collections::BTreeMap;

use super::Resource;

/// The new spec without what it loosens.
pub fn tightened(old: &Resource, new: &Resource) -> Resource {
    match (old, new) {
        (Resource::Server(name, old), Resource::Server(_, new)) => {
            Resource::Server(name.clone(), server::tightened(old, new).into())
        }
        (Resource::Profile(name, old), Resource::Profile(_, new)) => {
            Resource::Profile(name.clone(), profile::tightened(old, new).into())
        }
        (Resource::Team(name, old), Resource::Team(_, new)) => Resource::Team(name.clone(), new.common_with(old)),
        _ => {
            let mut kept = new.clone();
            kept.set_owner(old.owner().cloned());
            kept
        }
    }
}

/// The tighter of two bounds, where none means no bound.
fn bound<T: Clone>(old: Option<&T>, new: Option<&T>, tighter: impl FnOnce(&T, &T) -> T) -> Option<T> {
    match (old, new) {
        (Some(old), Some(new)) => Some(tighter(old, new)),
        _ => old.or(new).cloned(),
    }
}

/// The same for each key of two maps.
fn bounds<K: Ord + Clone, T: Clone>(
    old: &BTreeMap<K, T>,
    new: &BTreeMap<K, T>,
    tighter: impl Fn(&T, &T) -> T,
) -> BTreeMap<K, T> {
    let keys = old.keys().chain(new.keys());
    keys.filter_map(|key| Some((key.clone(), bound(old.get(key), new.get(key), &tighter)?)))
        .collect()
}

#[cfg(test)]
mod tests;
