//! What well-formed resources must also satisfy.

pub(super) mod cedar;
mod destination;
mod flow;
mod identity;
mod pods;
mod profile;
mod record;
mod server;
mod server_auth;
mod teams;

use std::collections::{BTreeMap, BTreeSet};

use picket_proto::names::{ProfileName, ServerName, TeamName};
use picket_proto::policy::{Flow, Trust};

use super::file::{Document, Source};
use super::likeness::shape;
use super::{ProfileSpec, Resource, ServerSpec, TeamSpec};

/// What is already in the registry.
#[derive(Debug, Clone, Default, serde::Deserialize)]
pub struct Known {
    /// Each publisher, with whether it has been revoked.
    publishers: BTreeMap<String, bool>,
    servers: BTreeMap<ServerName, ServerSummary>,
    profiles: BTreeMap<ProfileName, ProfileSpec>,
    /// The specs that profiles are trying on some of their sidecars.
    #[serde(default)]
    canaries: BTreeMap<ProfileName, ProfileSpec>,
    #[serde(default)]
    teams: BTreeMap<TeamName, TeamSpec>,
    /// The pinned tools of each server in [`Known::tools_wanted`] that has any.
    tools: BTreeMap<ServerName, BTreeSet<String>>,
}

/// What other resources' checks need of a server.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub struct ServerSummary {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    owner: Option<TeamName>,
    publisher: String,
    sensitive: bool,
    trust: Trust,
    registry_name: Option<String>,
    version: Option<String>,
    /// The issuer whose tokens are exchanged for its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    exchanges: Option<String>,
    /// The `HOST:PORT` of its URL.
    host: Option<String>,
}

impl From<&ServerSpec> for ServerSummary {
    fn from(spec: &ServerSpec) -> Self {
        Self {
            owner: spec.owner.clone(),
            publisher: spec.publisher.to_string(),
            sensitive: spec.sensitive,
            trust: spec.trust,
            registry_name: spec.registry_name.clone(),
            version: spec.stated_version().map(Into::into),
            host: pods::host_of(spec),
            exchanges: spec
                .auth
                .as_ref()
                .filter(|auth| auth.flow == Flow::TokenExchange)
                .and_then(|auth| auth.issuer.clone()),
        }
    }
}

#[derive(Debug, Default)]
pub struct Checked {
    pub problems: Vec<String>,
    /// What may be a mistake, or may be meant for later.
    pub warnings: Vec<String>,
}

/// Each of the `new` names that could be taken for an old name or an earlier new one, with that name.
fn lookalikes<'a>(old: impl Iterator<Item = &'a str>, new: Vec<&'a str>) -> BTreeMap<String, String> {
    let mut found = BTreeMap::new();
    if new.is_empty() {
        return found;
    }
    let mut by_shape: BTreeMap<_, _> = old.map(|name| (shape(name), name)).collect();
    for name in new {
        let first = *by_shape.entry(shape(name)).or_insert(name);
        if first != name {
            found.insert(name.to_owned(), first.to_owned());
        }
    }
    found
}

/// How the documents differ from the registry before they are applied.
struct Changes<'a> {
    publisher_lookalikes: BTreeMap<String, String>,
    server_lookalikes: BTreeMap<String, String>,
    /// The servers that are new, or that move to another publisher.
    with_new_publisher: BTreeSet<&'a ServerName>,
    /// The profiles for which [`Known::has_settled_rules`] holds.
    with_settled_rules: BTreeSet<&'a ProfileName>,
}

impl<'a> Changes<'a> {
    fn of(documents: &[&'a Document], known: &Known) -> Self {
        let mut new_publishers = Vec::new();
        let mut new_servers = Vec::new();
        let mut with_new_publisher = BTreeSet::new();
        let mut with_settled_rules = BTreeSet::new();
        for document in documents {
            match &document.resource {
                Resource::Publisher(name, _) if !known.publishers.contains_key(name.as_str()) => {
                    new_publishers.push(name.as_str());
                }
                Resource::Server(name, spec) => {
                    let old = known.servers.get(name);
                    if old.is_none() {
                        new_servers.push(name.as_str());
                    }
                    if old.is_none_or(|old| old.publisher != spec.publisher.as_str()) {
                        with_new_publisher.insert(name);
                    }
                }
                Resource::Profile(name, _) if known.has_settled_rules(document) => {
                    with_settled_rules.insert(name);
                }
                _ => {}
            }
        }
        Self {
            publisher_lookalikes: lookalikes(known.publishers.keys().map(String::as_str), new_publishers),
            server_lookalikes: lookalikes(known.servers.keys().map(ServerName::as_str), new_servers),
            with_new_publisher,
            with_settled_rules,
        }
    }
}

/// Checks each document against the registry as it would stand once all of them are applied.
pub fn check(documents: &[&Document], mut known: Known) -> Checked {
    let changes = Changes::of(documents, &known);
    known.add(documents);
    let mixes: Vec<_> = known
        .profiles
        .iter()
        .chain(&known.canaries)
        .filter_map(|(name, spec)| Some((name, known.mix(spec)?)))
        .collect();
    let bound_profiles = pods::bound_profiles(&known, documents);
    let mut checked = Checked::default();
    let mut seen = BTreeSet::new();
    for Document { resource, source, .. } in documents {
        let mut checker = Checker {
            source,
            known: &known,
            checked: &mut checked,
        };
        let is_first = seen.insert((resource.kind(), resource.name()));
        let twice = format!("{} {} is defined twice", resource.kind(), resource.name());
        checker.require(is_first, &["metadata", "name"], twice);
        if let Some(owner) = resource.owner() {
            checker.team_exists(owner, &["spec", "owner"]);
        }
        match resource {
            Resource::Team(name, spec) => checker.team(name, spec),
            Resource::Webhook(name, spec) => checker.webhook(name, spec),
            Resource::Publisher(name, spec) => {
                checker.distinct_name(name.as_str(), "publisher", &changes.publisher_lookalikes);
                checker.publisher(spec);
            }
            Resource::Server(name, spec) => {
                checker.distinct_name(name.as_str(), "server", &changes.server_lookalikes);
                let is_revoked = known.publishers.get(spec.publisher.as_str()) == Some(&true);
                if is_revoked && changes.with_new_publisher.contains(name) {
                    checker.fail(&["spec", "publisher"], "it has been revoked");
                }
                for (profile, mix) in mixes
                    .iter()
                    .filter(|(_, mix)| mix.sensitive == name || mix.untrusted == name)
                {
                    checker.fail(&["spec"], format!("in profile {profile}, {mix}"));
                }
                checker.server(name, spec);
                checker.record(name, spec);
                checker.not_an_agent_host(spec);
            }
            Resource::Profile(name, spec) => {
                checker.profile(spec, changes.with_settled_rules.contains(name));
                checker.pods(name, spec, &bound_profiles);
            }
        }
    }
    checked
}

/// A sensitive server and an untrusted one in the same profile.
struct Mix<'a> {
    sensitive: &'a ServerName,
    untrusted: &'a ServerName,
}

impl std::fmt::Display for Mix<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { sensitive, untrusted } = self;
        write!(
            f,
            "{sensitive} is sensitive and {untrusted} is untrusted, so they need separate profiles"
        )
    }
}

impl Known {
    pub(super) fn is_sensitive_to_others(&self, server: &ServerName, team: &TeamName) -> bool {
        let server = self.servers.get(server);
        server.is_some_and(|server| server.sensitive && server.owner.as_ref() != Some(team))
    }

    pub(super) fn team_of_namespace(&self, namespace: &str) -> Option<&TeamName> {
        let mut teams = self.teams.iter();
        teams.find_map(|(name, spec)| spec.namespaces.contains(namespace).then_some(name))
    }

    /// The servers whose tools these documents could name.
    pub fn tools_wanted(documents: &[Document]) -> Vec<&str> {
        let wanted = documents.iter().flat_map(|document| match &document.resource {
            Resource::Team(..) | Resource::Publisher(..) | Resource::Webhook(..) => Vec::new(),
            Resource::Server(name, _) => vec![name],
            Resource::Profile(_, spec) if spec.rules.is_some() || spec.oidc.is_some() => spec.servers.iter().collect(),
            Resource::Profile(_, spec) => spec.tools.keys().collect(),
        });
        wanted.map(ServerName::as_str).collect()
    }

    /// Takes in the documents' publishers and servers, and drops their profiles. The profiles that are left are those
    /// that only a change to a server can make invalid.
    fn add(&mut self, documents: &[&Document]) {
        for document in documents {
            match &document.resource {
                Resource::Publisher(name, _) => {
                    self.publishers.entry(name.to_string()).or_default();
                }
                Resource::Server(name, spec) => {
                    self.servers.insert(name.clone(), ServerSummary::from(&**spec));
                }
                // The old spec stays in force beside a canary.
                Resource::Profile(name, _) if document.audience().is_some() => {
                    self.canaries.extend(self.profiles.remove_entry(name));
                }
                Resource::Profile(name, _) => {
                    self.profiles.remove(name);
                }
                Resource::Team(name, spec) => {
                    self.teams.insert(name.clone(), spec.clone());
                }
                Resource::Webhook(..) => {}
            }
        }
    }

    /// Whether a profile's rules were not written for this document. While a change waits, the rules in force can name
    /// a server or a method that only the old or the new spec lists.
    fn has_settled_rules(&self, document: &Document) -> bool {
        let Resource::Profile(name, new) = &document.resource else {
            return false;
        };
        let keeps = |old: &ProfileSpec| {
            let keeps_servers = old.servers.iter().all(|server| new.servers.contains(server));
            old.rules == new.rules && keeps_servers && old.methods.is_subset(&new.methods)
        };
        document.is_derived || self.profiles.get(name).is_some_and(keeps)
    }

    fn mix<'a>(&self, profile: &'a ProfileSpec) -> Option<Mix<'a>> {
        let servers = || {
            profile
                .servers
                .iter()
                .filter_map(|name| Some((name, self.servers.get(name)?)))
        };
        // A server that is both is no mix by itself, so a second sensitive one is tried too.
        for (sensitive, _) in servers().filter(|(_, server)| server.sensitive).take(2) {
            let other = servers().find(|(name, server)| server.trust == Trust::Untrusted && *name != sensitive);
            if let Some((untrusted, _)) = other {
                return Some(Mix { sensitive, untrusted });
            }
        }
        None
    }
}

/// Collects the problems and warnings of one document.
struct Checker<'a> {
    source: &'a Source,
    known: &'a Known,
    checked: &'a mut Checked,
}

impl Checker<'_> {
    fn require(&mut self, holds: bool, path: &[&str], cause: impl std::fmt::Display) {
        if !holds {
            self.fail(path, cause);
        }
    }

    fn fail(&mut self, path: &[&str], cause: impl std::fmt::Display) {
        self.checked.problems.push(self.source.problem(path, cause));
    }

    fn warn(&mut self, path: &[&str], cause: impl std::fmt::Display) {
        self.checked.warnings.push(self.source.problem(path, cause));
    }

    fn distinct_name(&mut self, name: &str, kind: &str, lookalikes: &BTreeMap<String, String>) {
        if let Some(other) = lookalikes.get(name) {
            let cause = format!("{name} looks like {kind} {other}; choose a name that cannot be taken for it");
            self.fail(&["metadata", "name"], cause);
        }
    }

    fn not_empty(&mut self, text: &str, key: &str) {
        self.require(!text.trim().is_empty(), &["spec", key], "must not be empty");
    }

    fn server_exists(&mut self, name: &str, path: &[&str]) {
        let cause = format!("there is no McpServer named {name:?}; apply it first, or with this");
        self.require(self.known.servers.contains_key(name), path, cause);
    }

    /// A tool that is not pinned yet may be a typo, or one that the server is about to offer.
    fn tool_exists(&mut self, server: &str, tool: &str, path: &[&str]) {
        if self.known.tools.get(server).is_some_and(|tools| !tools.contains(tool)) {
            self.warn(path, format!("server {server} has no approved tool {tool:?}"));
        }
    }
}
