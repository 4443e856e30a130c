//! The client behind a request, and the things that last longer than one request: sessions, parked calls and tasks.

mod cancellations;
mod output;
mod session;
mod session_ids;
mod task;
mod work;

use std::sync::Arc;

pub use cancellations::{Cancellable, Cancellations};
pub use output::{Answer, Output, Question, TaskOrigin};
use picket_guard::catalog::Naming;
use picket_mcp::capabilities::Capabilities;
use picket_mcp::headers::Mirror;
use picket_mcp::message::{Message, RpcError};
use picket_mcp::revision::{LogLevel, Revision, meta};
use picket_proto::names::{Caller, ServerName};
pub use session::{Session, SessionOwner};
pub use session_ids::SessionIds;
pub use task::{Task, TaskOwner, TaskState};
pub use work::{ParkedCall, Step, Work};

use crate::caller::AuthenticatedCaller;
use crate::upstream::LinkUser;
use crate::window::Window;

#[derive(Clone)]
pub struct Client {
    pub caller: Caller,
    pub authenticated: AuthenticatedCaller,
    /// The one server of `/servers/NAME/mcp`. None for the merged catalog.
    pub scope: Option<ServerName>,
    pub revision: Revision,
    pub capabilities: Capabilities,
    pub session: Option<Arc<Session>>,
    /// None for a client of HTTP that has no session.
    pub window: Option<Window>,
    /// The HTTP headers that repeat parts of the request.
    pub mirror: Option<Arc<Mirror>>,
    log_level: Option<LogLevel>,
}

impl Client {
    /// A handshake client that has no session, and so has declared nothing.
    pub fn bare(authenticated: AuthenticatedCaller, scope: Option<ServerName>, revision: Revision) -> Self {
        Self {
            caller: authenticated.identity.name.clone(),
            authenticated,
            scope,
            revision,
            capabilities: Capabilities::NONE,
            session: None,
            window: None,
            mirror: None,
            log_level: None,
        }
    }

    /// A handshake client, as its `initialize` request describes it.
    pub fn initializing(
        authenticated: AuthenticatedCaller,
        scope: Option<ServerName>,
        request: &Message,
    ) -> Result<Self, RpcError> {
        let version = request
            .text("protocolVersion")
            .ok_or_else(|| RpcError::invalid_params("`initialize` needs `protocolVersion`"))?;
        let revision = match Revision::parse(&version) {
            Some(revision) if !revision.is_stateless() => revision,
            _ => Revision::LATEST_HANDSHAKE,
        };
        let capabilities = request.get("capabilities").map(Capabilities::read).unwrap_or_default();
        Ok(Self {
            capabilities,
            ..Self::bare(authenticated, scope, revision)
        })
    }

    /// A 2026-07-28 client, as one request describes it. Over HTTP its headers must agree with the request.
    pub fn stateless(
        authenticated: AuthenticatedCaller,
        scope: Option<ServerName>,
        request: &Message,
        mirror: Option<Mirror>,
    ) -> Result<Self, RpcError> {
        let missing = |key: &str| RpcError::invalid_params(format!("`params._meta` needs `{key}`"));
        let version = request
            .meta(meta::VERSION)
            .and_then(|version| version.as_str())
            .ok_or_else(|| missing(meta::VERSION))?;
        if let Some(mirror) = &mirror {
            mirror.check_request(request)?;
        }
        let revision = match Revision::parse(&version) {
            Some(revision) if revision.is_stateless() => revision,
            _ => return Err(Revision::unsupported(&version)),
        };
        let capabilities = match request.meta(meta::CAPABILITIES) {
            Some(declared) if declared.is_object() => Capabilities::read(declared),
            _ => return Err(missing(meta::CAPABILITIES)),
        };
        let log_level = match request.meta(meta::LOG_LEVEL) {
            Some(level) => Some(LogLevel::read(Some(level))?),
            None => None,
        };
        Ok(Self {
            capabilities,
            mirror: mirror.map(Arc::new),
            log_level,
            ..Self::bare(authenticated, scope, revision)
        })
    }

    /// A session's client, with the groups and tenant of this request's own token.
    pub fn authenticated_as(mut self, authenticated: &AuthenticatedCaller) -> Self {
        self.authenticated = authenticated.clone();
        self
    }

    pub fn in_window(mut self, window: &Window) -> Self {
        self.window = Some(window.clone());
        self
    }

    pub fn link_user(&self) -> LinkUser<'_> {
        LinkUser {
            authenticated: &self.authenticated,
            capabilities: self.capabilities,
            window: self.window.as_ref(),
        }
    }

    pub fn is_merged(&self) -> bool {
        self.scope.is_none()
    }

    pub fn naming(&self) -> Naming {
        if self.is_merged() { Naming::Merged } else { Naming::Own }
    }

    pub fn sees(&self, server: &ServerName) -> bool {
        self.scope.as_ref().is_none_or(|scope| scope == server)
    }

    /// Whether a question can be put to it during this request. 2026-07-28 lets only three methods come back with one.
    pub fn can_be_asked_during(&self, method: &str) -> bool {
        !self.revision.is_stateless() || matches!(method, "tools/call" | "prompts/get" | "resources/read")
    }

    /// The least severe level that the client has asked for.
    pub fn log_level(&self) -> Option<LogLevel> {
        match &self.session {
            Some(session) => session.log_level(),
            None => self.log_level,
        }
    }
}
