//! Decides which of a client's servers the sidecar takes over, and which of their tools stay switched off.

use std::collections::{BTreeMap, BTreeSet};

use picket_domain::model::{Profile, Served, Server, ServerDetail};
use picket_domain::registry::State;
use picket_guard::defences::namespacing;
use picket_mcp::definition::DefinitionKind;
use picket_proto::names::ServerName;
use picket_proto::policy::Defence;

use super::ConfiguredServer;
use super::client::Client;
use super::names::server_name;
use crate::api::Api;

/// A client's server that the sidecar serves.
pub struct Handed<'a> {
    pub server: &'a ConfiguredServer,
    pub entry: ServerName,
    /// By the names that the sidecar gives them.
    pub disabled_tools: BTreeSet<String>,
}

#[derive(Default)]
pub struct Handover<'a> {
    pub servers: Vec<Handed<'a>>,
    /// Why a server that the sidecar serves is left in place.
    pub notes: Vec<String>,
}

impl Handover<'_> {
    pub fn disabled_tools(&self) -> BTreeSet<String> {
        let tools = self.servers.iter().flat_map(|handed| &handed.disabled_tools);
        tools.cloned().collect()
    }
}

impl ConfiguredServer {
    fn limits_tools(&self) -> bool {
        self.tools.is_some() || !self.disabled_tools.is_empty()
    }
}

/// The entry that serves this server, of those that the profile has.
fn serving_entry<'a>(server: &ConfiguredServer, served: &'a [Server]) -> Option<&'a Server> {
    let draft = server.draft(&server_name(&server.name)).ok()?;
    draft.find(served).filter(|found| draft.is_run_by(&found.spec))
}

/// An entry that is for the same server, and would not do as it does.
fn differing_entry<'a>(server: &ConfiguredServer, served: &'a [Server]) -> Option<&'a Server> {
    server.draft(&server_name(&server.name)).ok()?.find(served)
}

/// The sidecar's names for the tools that the person has switched off, and that the profile would give them.
fn disabled_tools(server: &ConfiguredServer, name: &ServerName, served: &Served) -> BTreeSet<String> {
    let profile = &served.profile;
    let pinned = served.tools.get(name).into_iter().flatten();
    let tools: BTreeSet<_> = pinned.chain(&server.disabled_tools).map(String::as_str).collect();
    let settings = profile.settings(0);
    let mut disabled = BTreeSet::new();
    for (tool, exposed) in namespacing::assign(name, &tools, settings.name_limit) {
        let is_off =
            server.disabled_tools.contains(tool) || server.tools.as_ref().is_some_and(|only| !only.contains(tool));
        let is_offered = profile.tools.get(name).is_none_or(|only| only.contains(tool));
        if is_off && is_offered {
            disabled.insert(if settings.is_on(Defence::Namespacing) {
                exposed
            } else {
                tool.into()
            });
        }
    }
    disabled
}

/// Asks the registry, as an operator, what `picket join` is told. Tools are read only where `configured` limits them.
pub async fn fetch(api: &Api, profile: &str, configured: &[&ConfiguredServer]) -> anyhow::Result<Served> {
    let mut servers: Vec<Server> = api.list(&["servers"]).await?;
    servers.retain(|server| server.state == State::Approved && server.profiles.iter().any(|name| name == profile));
    let Profile { spec, .. } = api.get(&["profiles", profile]).await?;
    let mut tools = BTreeMap::new();
    for server in configured.iter().filter(|server| server.limits_tools()) {
        if let Some(entry) = serving_entry(server, &servers) {
            let detail: ServerDetail = api.get(&["servers", entry.name.as_str()]).await?;
            let pinned = detail.pins.into_iter().filter(|pin| pin.kind == DefinitionKind::Tool);
            tools.insert(entry.name.clone(), pinned.map(|pin| pin.name).collect());
        }
    }
    Ok(Served {
        profile: spec,
        servers,
        tools,
    })
}

pub fn plan<'a>(served: &Served, client: Client, configured: &[&'a ConfiguredServer]) -> Handover<'a> {
    // In search mode every tool is called through one, so a client cannot tell them apart.
    let can_disable = client.layout().disabled_tools_key.is_some() && !served.profile.search;
    let mut handover = Handover::default();
    for &server in configured {
        let name = &server.name;
        let Some(entry) = serving_entry(server, &served.servers) else {
            if let Some(other) = differing_entry(server, &served.servers) {
                handover.notes.push(format!(
                    "{name} is left in {client}, since the approved {} has another version, other arguments or other \
                     variables. Take it out if that one will do.",
                    other.name
                ));
            }
            continue;
        };
        if let Some(rule) = &server.tool_rule {
            handover.notes.push(format!(
                "{name} is left in place, since {rule} has a rule about it. That does not cover its tools as \
                 {}__TOOL: write the rule for those names, and take {name} out.",
                entry.name
            ));
            continue;
        }
        let disabled_tools = disabled_tools(server, &entry.name, served);
        if !disabled_tools.is_empty() && !can_disable {
            handover.notes.push(format!(
                "{name} is left in place, since {client} cannot switch its tools off through Picket. They are on \
                 there until the profile's `tools` leaves them out."
            ));
            continue;
        }
        handover.servers.push(Handed {
            server,
            entry: entry.name.clone(),
            disabled_tools,
        });
    }
    handover
}
