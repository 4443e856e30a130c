//! Opens a transport to a server, and negotiates a revision of MCP on it.

use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use picket_mcp::bridge::{self, Hop};
use picket_mcp::capabilities::Capabilities;
use picket_mcp::json::Object;
use picket_mcp::message::{self, Message, Shape};
use picket_mcp::revision::Revision;
use picket_proto::names::ServerName;
use picket_proto::policy::{Destination, Package, Tls};
use tokio::task::block_in_place;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use super::channel::{OnUnsolicited, RpcChannel, Transport};
use super::connection::{CloseOnDrop, Connection};
use super::exchange::Exchange;
use super::http::{HttpTransport, MirroredHeaders};
use super::{breaker, sse, stdio};
use crate::credentials::ResolvedCredentials;
use crate::error::UpstreamError;
use crate::package::{self, Installed};
use crate::permissions::HostPermissions;
use crate::sandbox::{LocalCommand, with_home};

/// Some handshake servers ignore `server/discover`, so after this long `initialize` is sent too.
const DISCOVER_WAIT: Duration = Duration::from_secs(1);

/// Everything needed to connect to a server.
pub(super) struct Connector<'a> {
    pub server: &'a ServerName,
    pub destination: &'a Destination,
    pub credentials: ResolvedCredentials,
    /// What the server is told that the client can do.
    pub offered: Capabilities,
    pub permissions: &'a HostPermissions,
    /// Whether an exception lets its command start where Picket's own files cannot be hidden.
    pub may_be_exposed: bool,
    /// Its package, if that is one to fetch.
    pub installed: Option<&'a Installed>,
    /// What `${workspaceFolder}` stands for.
    pub workspace: Option<&'a str>,
    pub tasks: &'a TaskTracker,
    pub on_unsolicited: OnUnsolicited,
}

/// The request that a negotiation starts with.
enum FirstRequest {
    Discover,
    Initialize,
}

/// The result of a negotiation.
struct Negotiated {
    revision: Revision,
    greeting: Message,
}

enum DiscoverError {
    Unsupported,
    /// The server wants a token, or fewer requests. If the handshake fails too, this is the more useful error.
    Refused(UpstreamError),
}

impl Connector<'_> {
    pub async fn connect(&self) -> Result<Connection, UpstreamError> {
        match self.destination {
            Destination::Local { .. } if !self.permissions.commands => Err(UpstreamError::other(
                "it is a command, and this sidecar was started without --allow-commands",
            )),
            Destination::Local {
                command,
                env,
                sandbox,
                package,
                cwd,
            } => {
                let mut command = LocalCommand::new(command, env, cwd.as_deref(), sandbox.as_ref(), self.workspace)?;
                if let Some(package) = package {
                    self.use_package(package, &mut command).await?;
                }
                for word in &mut command.words {
                    *word = self.credentials.substitute(word);
                }
                command.env.extend(self.credentials.env.clone());
                let start = || stdio::open(self, &command);
                match self.negotiate(start().await?, FirstRequest::Discover).await {
                    // Some servers exit if their first message is not `initialize`.
                    Err(UpstreamError::Exited) => self.negotiate(start().await?, FirstRequest::Initialize).await,
                    result => result,
                }
            }
            Destination::Remote { url, tls, .. } => self.connect_remote(url, tls.as_ref()).await,
        }
    }

    /// Makes the command run its package, and fails unless that has been checked.
    async fn use_package(&self, package: &Package, command: &mut LocalCommand) -> Result<(), UpstreamError> {
        match self.installed {
            Some(installed) => installed.apply_to(command)?,
            None if package.ecosystem.is_some() => {
                return Err(UpstreamError::other("its package has not been fetched"));
            }
            None => {
                let path = with_home(&package.path)?;
                if command.may_write(Path::new(&path)) {
                    return Err(UpstreamError::other(format!(
                        "its sandbox would let it change its package at {path}, so it was not started"
                    )));
                }
                package::check(&path, &package.digest).await?;
            }
        }
        // Python would otherwise change the package by running it.
        command.env.insert("PYTHONDONTWRITEBYTECODE".into(), "1".into());
        Ok(())
    }

    async fn connect_remote(&self, url: &str, tls: Option<&Tls>) -> Result<Connection, UpstreamError> {
        let transport = |url: &str| block_in_place(|| HttpTransport::new(url, tls, self));
        let http = transport(&self.credentials.substitute(url))?;
        let connected = self.connect_http(http.clone()).await;
        match http.respelled_url() {
            Some(respelled) if connected.is_err() => self.connect_http(transport(respelled)?).await,
            _ => connected,
        }
    }

    /// Tries Streamable HTTP, and falls back to HTTP+SSE.
    async fn connect_http(&self, http: HttpTransport) -> Result<Connection, UpstreamError> {
        let channel = RpcChannel::new(self, Transport::Http(http.clone()));
        let first_error = match self.negotiate(channel, FirstRequest::Discover).await {
            Err(error @ UpstreamError::Status(400 | 404 | 405)) => error,
            result => return result,
        };
        match sse::open(self, http).await {
            Ok(channel) => self.negotiate(channel, FirstRequest::Initialize).await,
            Err(UpstreamError::Status(_)) => Err(first_error),
            Err(error) => Err(error),
        }
    }

    async fn negotiate(&self, channel: Arc<RpcChannel>, first: FirstRequest) -> Result<Connection, UpstreamError> {
        let guard = CloseOnDrop(channel);
        let channel = &guard.0;
        // It takes a request id even if it is never sent.
        let mut discover = pin!(self.discover(channel));
        let discovered = match first {
            FirstRequest::Discover => timeout(DISCOVER_WAIT, &mut discover).await,
            FirstRequest::Initialize => Ok(Err(DiscoverError::Unsupported)),
        };
        let Negotiated { revision, greeting } = match discovered {
            Ok(Ok(negotiated)) => negotiated,
            Ok(Err(DiscoverError::Unsupported)) => self.initialize(channel).await?,
            Ok(Err(DiscoverError::Refused(error))) => self.initialize(channel).await.map_err(|_| error)?,
            Err(_elapsed) => tokio::select! {
                biased;
                Ok(negotiated) = &mut discover => negotiated,
                negotiated = self.initialize(channel) => negotiated?,
            },
        };
        _ = channel.revision.set(revision);
        if !revision.is_stateless() {
            let initialized = message::notification("notifications/initialized", "{}");
            match channel.send(initialized).await {
                // Some servers have no route for a notification, and work without it.
                Ok(()) | Err(UpstreamError::Status(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(Connection::new(guard, revision, greeting, self.offered))
    }

    fn discover(&self, channel: &Arc<RpcChannel>) -> impl Future<Output = Result<Negotiated, DiscoverError>> + use<> {
        let revision = Revision::LATEST;
        let headers = MirroredHeaders {
            method: "server/discover",
            ..MirroredHeaders::default()
        };
        let hop = Hop {
            revision,
            capabilities: &self.offered.to_json(revision),
            progress_token: None,
            log_level: None,
            caller: None,
            traceparent: None,
        };
        let params = |_id: &str| bridge::params_for_server(Object::new(), None, hop);
        let exchange = Exchange::new(channel, Some(revision), headers, None, params);
        async move {
            match exchange.response().await {
                Ok(greeting) if supports(&greeting, revision) => Ok(Negotiated { revision, greeting }),
                Err(error)
                    if error.is_caller_specific() || error.is_rate_limit() || error == UpstreamError::Status(401) =>
                {
                    Err(DiscoverError::Refused(error))
                }
                _ => Err(DiscoverError::Unsupported),
            }
        }
    }

    async fn initialize(&self, channel: &Arc<RpcChannel>) -> Result<Negotiated, UpstreamError> {
        let headers = MirroredHeaders {
            method: "initialize",
            ..MirroredHeaders::default()
        };
        let exchange = Exchange::new(channel, None, headers, None, |_| {
            bridge::initialize_params(self.offered).end()
        });
        let greeting = exchange.response().await?;
        if let Some(code) = greeting.error_code() {
            if breaker::speaks_of_rate(&greeting.text("message").unwrap_or_default()) {
                return Err(UpstreamError::RateLimited(None));
            }
            return Err(UpstreamError::other(format!(
                "it answered `initialize` with error {code}"
            )));
        }
        let revision = greeting
            .text("protocolVersion")
            .and_then(|version| Revision::parse(&version));
        match revision {
            Some(revision) if !revision.is_stateless() => Ok(Negotiated { revision, greeting }),
            _ => Err(UpstreamError::other("it speaks no revision of MCP that Picket knows")),
        }
    }
}

/// Whether an answer to `server/discover` lists `revision`.
fn supports(answer: &Message, revision: Revision) -> bool {
    let Some(body) = answer.body() else { return false };
    answer.shape() == Shape::Result
        && body
            .list("supportedVersions")
            .any(|version| version.is(revision.as_str()))
}
