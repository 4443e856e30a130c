//! What well-formed resources must also satisfy.

mod cedar;
mod profile;
mod server;

use std::collections::{BTreeMap, BTreeSet};

use picket_proto::names::{ProfileName, ServerName};
use picket_proto::policy::Trust;

use super::file::{Document, Source};
use super::{ProfileSpec, Resource, ServerSpec};

/// What is already in the registry.
#[derive(Debug, Default, serde::Deserialize)]
pub struct Known {
    publishers: BTreeSet<String>,
    servers: BTreeMap<ServerName, ServerSpec>,
    profiles: BTreeMap<ProfileName, ProfileSpec>,
    /// The pinned tools of each server that has any.
    tools: BTreeMap<ServerName, BTreeSet<String>>,
}

#[derive(Debug, Default)]
pub struct Checked {
    pub problems: Vec<String>,
    /// What may be a mistake, or may be meant for later.
    pub warnings: Vec<String>,
}

/// Names that a reader could take for each other have the same shape.
fn shape(name: &str) -> String {
    let is_digit = |at: Option<usize>| at.and_then(|at| name.as_bytes().get(at)).is_some_and(u8::is_ascii_digit);
    let kept = name.char_indices().filter(|(at, c)| *c != '-' || is_digit(at.checked_sub(1)) && is_digit(Some(at + 1)));
    let plain: String = kept.map(|(_, c)| c).collect();
    plain.replace("rn", "m").replace("vv", "w").replace(['1', 'i'], "l").replace('0', "o")
}

pub fn check(documents: &[Document], mut known: Known) -> Checked {
    let mut shapes: BTreeMap<_, _> = known.servers.keys().map(|name| (shape(name.as_str()), name.clone())).collect();
    let old: BTreeSet<_> = known.servers.keys().cloned().collect();
    for document in documents {
        match &document.resource {
            Resource::Publisher(name, _) => _ = known.publishers.insert(name.to_string()),
            Resource::Server(name, spec) => _ = known.servers.insert(name.clone(), (**spec).clone()),
            // What is left are the profiles that only a change to a server can spoil.
            Resource::Profile(name, _) => _ = known.profiles.remove(name),
        }
    }
    let mixes = known.profiles.iter().filter_map(|(name, spec)| known.mix(spec).map(|mix| (name, mix)));
    let (mixes, mut checked, mut seen) = (mixes.collect::<Vec<_>>(), Checked::default(), BTreeSet::new());
    for Document { resource, source } in documents {
        let mut checker = Checker { source, known: &known, checked: &mut checked };
        let is_first = seen.insert((resource.kind(), resource.name()));
        let twice = format!("{} {} is defined twice", resource.kind(), resource.name());
        checker.require(is_first, &["metadata", "name"], twice);
        match resource {
            Resource::Publisher(_, spec) => checker.filled(&spec.contact, "contact"),
            Resource::Server(name, spec) => {
                let twin = shapes.entry(shape(name.as_str())).or_insert_with(|| name.clone());
                let cause = format!("{name} looks like server {twin}; choose a name that cannot be taken for it");
                checker.require(twin == name || old.contains(name), &["metadata", "name"], cause);
                for (profile, mix) in mixes.iter().filter(|(_, mix)| mix.sensitive == name || mix.untrusted == name) {
                    checker.require(false, &["spec"], format!("in profile {profile}, {mix}"));
                }
                checker.server(name, spec);
            }
            Resource::Profile(_, spec) => checker.profile(spec),
        }
    }
    checked
}

struct Mix<'a> {
    sensitive: &'a ServerName,
    untrusted: &'a ServerName,
}

impl std::fmt::Display for Mix<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { sensitive, untrusted } = self;
        write!(f, "{sensitive} is sensitive and {untrusted} is untrusted, so they need separate profiles")
    }
}

impl Known {
    fn mix<'a>(&self, profile: &'a ProfileSpec) -> Option<Mix<'a>> {
        let those = |test: fn(&ServerSpec) -> bool| {
            profile.servers.iter().filter(move |name| self.servers.get(*name).is_some_and(test))
        };
        let others = |sensitive| {
            those(|it| it.trust == Trust::Untrusted)
                .find(|it| *it != sensitive)
                .map(|untrusted| Mix { sensitive, untrusted })
        };
        those(|it| it.sensitive).take(2).find_map(others)
    }
}

struct Checker<'a> {
    source: &'a Source,
    known: &'a Known,
    checked: &'a mut Checked,
}

impl Checker<'_> {
    fn require(&mut self, holds: bool, path: &[&str], cause: impl std::fmt::Display) {
        if !holds {
            self.checked.problems.push(self.source.problem(path, cause));
        }
    }

    fn filled(&mut self, text: &str, key: &str) {
        self.require(!text.trim().is_empty(), &["spec", key], "must not be empty");
    }

    fn server_exists(&mut self, name: &str, path: &[&str]) {
        let cause = format!("there is no McpServer named {name:?}; add it to this file or apply it first");
        self.require(self.known.servers.contains_key(name), path, cause);
    }

    /// A tool that is not pinned yet may be a slip of the pen, or one that the server is about to offer.
    fn tool_exists(&mut self, server: &str, tool: &str, path: &[&str]) {
        if self.known.tools.get(server).is_some_and(|tools| !tools.contains(tool)) {
            self.checked
                .warnings
                .push(self.source.problem(path, format!("server {server} has no approved tool {tool:?}")));
        }
    }
}
