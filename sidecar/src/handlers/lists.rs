//! The lists of tools, prompts and resource templates, which are answered from the pins.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::future::join_all;
use picket_guard::Refusal;
use picket_guard::catalog::{Catalog, Item};
use picket_guard::defences::deprecation;
use picket_guard::definition::{UsableDefinition, View};
use picket_mcp::conform::Era;
use picket_mcp::definition::{DefinitionKind, Listed};
use picket_mcp::json::{self, Object};
use picket_mcp::message::{Message, RpcError};
use picket_proto::policy::ServerPolicy;
use tokio::time::{Instant, timeout_at};

use super::{HandlerResult, search};
use crate::call::Peer;
use crate::error::UpstreamError;
use crate::policy::ActivePolicy;
use crate::upstream::CheckedConnection;
use crate::{clock, limits};

/// Where a client's view of a server comes from.
pub enum Source {
    Live(Arc<CheckedConnection>),
    /// The pins alone, for a caller who has yet to sign in or a server that is still starting.
    Pins(Arc<Catalog>),
}

pub struct VisibleServer {
    pub server: Arc<ServerPolicy>,
    pub source: Source,
}

impl VisibleServer {
    fn catalog(&self) -> &Catalog {
        match &self.source {
            Source::Live(checked) => &checked.catalog,
            Source::Pins(catalog) => catalog,
        }
    }

    /// Its usable definitions of one kind, without the tools that are disconnected, past their sunset or forbidden.
    pub fn offered<'a>(
        &'a self,
        peer: &'a Peer,
        kind: DefinitionKind,
    ) -> impl Iterator<Item = (&'a Item, &'a UsableDefinition)> {
        let now = clock::time();
        let disconnects = peer.services.policy.disconnects();
        let active = peer.services.policy.latest();
        self.catalog().usable(kind).filter(move |(item, definition)| {
            let is_connected = disconnects.check_tool(self.server.name.as_str(), item.tool()).is_ok();
            let is_current = deprecation::check(&self.server, item.tool(), now).is_ok();
            let rules = active.as_deref().and_then(ActivePolicy::enforced_rules);
            let caller = &peer.client.authenticated.identity;
            let is_forbidden = kind == DefinitionKind::Tool
                && rules.is_some_and(|rules| rules.always_forbid(caller, &self.server, definition));
            is_connected && is_current && !is_forbidden
        })
    }
}

/// The whole list comes in one page.
pub async fn handle(peer: &Peer, request: &Message, list: Listed) -> HandlerResult {
    if request.text("cursor").is_some_and(|cursor| !cursor.is_empty()) {
        return Err(RpcError::invalid_params("this list has one page, so no cursor is valid").into());
    }
    let items = match list.kind {
        DefinitionKind::Tool if search::is_offered(peer) => picket_guard::search::TOOLS.to_owned(),
        kind => json::array(definitions(peer, kind).await?),
    };
    Ok(peer.result(list.method, Object::new().raw(list.member, &items)))
}

/// Each definition that this client may use, as the client is to see it.
pub async fn definitions(peer: &Peer, kind: DefinitionKind) -> Result<Vec<String>, Refusal> {
    let servers = visible_servers(peer).await?;
    let usable = servers.iter().flat_map(|server| server.catalog().usable(kind));
    let size = usable.map(|(_, definition)| definition.pin.definition.text.len()).sum();
    Ok(limits::offload_if_large(size, || render(peer, &servers, kind)))
}

async fn visible_servers(peer: &Peer) -> Result<Vec<VisibleServer>, Refusal> {
    let before = peer.services.policy.leased()?;
    let pools: Vec<_> = peer.pools(&before).collect();
    let deadline = Instant::now() + limits::LIST_WAIT_MANY;
    let is_hurried = pools.len() >= limits::MANY_SERVERS;
    let mut readings = Vec::new();
    for (server, pool) in pools {
        readings.push(async move {
            let reading = pool.reading_for_list(peer.client.link_user());
            let reading = if is_hurried {
                timeout_at(deadline, reading).await.ok()
            } else {
                Some(reading.await)
            };
            (server.clone(), reading)
        });
    }
    let readings = join_all(readings).await;
    // The wait may have outlasted the policy.
    let active = peer.services.policy.leased()?;
    let mut servers = Vec::new();
    for (server, reading) in readings {
        let Ok((_, pool)) = active.usable(server.name.as_str()) else {
            continue;
        };
        let source = match reading {
            Some(Ok(checked)) => Some(Source::Live(checked)),
            Some(Err(UpstreamError::SignIn(_))) => pool.catalog_before_sign_in().map(Source::Pins),
            Some(Err(error)) if !error.keeps_listed() => None,
            _ => Some(Source::Pins(pool.catalog_of_pins())),
        };
        if let Some(source) = source {
            servers.push(VisibleServer { server, source });
        }
    }
    Ok(servers)
}

fn render(peer: &Peer, servers: &[VisibleServer], kind: DefinitionKind) -> Vec<String> {
    let client = &peer.client;
    let era = if client.revision.is_stateless() {
        Era::Stateless
    } else {
        Era::Handshake
    };
    let mut taken = HashSet::new();
    let mut by_server = Vec::new();
    // Without namespacing the last server takes a name, as it does in routing.
    for visible in servers.iter().rev() {
        let mut rendered = Vec::new();
        for (item, definition) in visible.offered(peer, kind) {
            if taken.insert(&item.exposed) {
                let merged = client
                    .is_merged()
                    .then_some((&visible.server.name, item.exposed.as_str()));
                rendered.extend(definition.render(View { merged, era }));
            }
        }
        by_server.push(rendered);
    }
    by_server.into_iter().rev().flatten().collect()
}
