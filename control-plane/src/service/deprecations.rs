//! Sets and lists the deprecation windows of servers and tools.

use picket_domain::error::{Error, Result};
use picket_domain::model::{Applied, Deprecate, Deprecation, Page, Paging, Usage};
use picket_domain::registry::{Kind, Resource};
use picket_proto::policy::WHOLE_SERVER;

use super::{Authorized, Service, can, resources};
use crate::{clock, store};

impl Service {
    /// Sets a window or, with none, lifts it. This edits the server's spec, so putting a sunset off is a loosening.
    pub async fn deprecate(
        &self,
        name: &str,
        Deprecate { tool, window }: Deprecate,
        actor: &Authorized<can::InTeam<can::Prepare>>,
    ) -> Result<Applied> {
        let mut change = self.change(actor).await?;
        let stored = resources::require(change.db(), Kind::Server, name).await?;
        let is_lift = window.is_none();
        if let Some(tool) = &tool {
            let is_pinned = store::pins::has_tool(change.db(), name, tool).await?;
            if !is_pinned && !is_lift {
                return Err(Error::NotFound(format!(
                    "server {name} has no approved tool {tool:?}; see `picket server show {name}`"
                )));
            }
        }
        let mut edited = stored.next_edit_by(&actor.name);
        if let Resource::Server(_, spec) = &mut edited {
            let previous = spec.set_window(tool, window);
            if is_lift && previous.is_none() {
                return Err(Error::Conflict(
                    "that is not deprecated; see `picket deprecation list`".into(),
                ));
            }
        }
        change.submit_one(edited, stored).await
    }

    /// Who has called a tool in the last 30 days. With no tool, who has called its server.
    pub async fn recent_callers(
        &self,
        server: &str,
        tool: Option<&str>,
        _: &Authorized<can::View>,
    ) -> Result<Vec<Usage>> {
        Ok(store::deprecations::callers(&self.reading, server, tool).await?)
    }

    /// The page's limit counts servers, and each server comes with all its windows.
    pub async fn deprecations(&self, paging: &Paging, _: &Authorized<can::View>) -> Result<Page<Deprecation>> {
        let servers = store::deprecations::servers(&self.pool, paging.after(), paging.rows()).await?;
        let servers = paging.page(servers, |server| server.name.clone());
        let mut items = Vec::new();
        for server in servers.items {
            for (tool, window) in server.spec.windows() {
                let tool = if tool == WHOLE_SERVER { None } else { Some(tool) };
                let callers = store::deprecations::callers(&self.reading, &server.name, tool.as_deref()).await?;
                let phase = window.phase(clock::now().millis());
                items.push(Deprecation {
                    server: server.name.clone(),
                    tool,
                    phase,
                    window,
                    callers,
                });
            }
        }
        Ok(Page {
            items,
            next_cursor: servers.next_cursor,
        })
    }
}
