//! The Streamable HTTP endpoint, which serves both the stateless and the handshake revisions of MCP.

use std::sync::Arc;

use futures_util::stream::{self, BoxStream, StreamExt};
use http::header::ACCEPT;
use http::{HeaderMap, HeaderValue, StatusCode};
use hyper::body::Incoming;
use picket_guard::Refusal;
use picket_mcp::batch;
use picket_mcp::headers::{self, Mirror};
use picket_mcp::message::{Message, Shape, code};
use picket_mcp::revision::{Revision, meta};
use picket_proto::names::{Caller, ServerName};
use picket_proto::policy::Defence;
use tokio::time::timeout;

use super::body;
use super::rejected::Rejected;
use crate::call::Services;
use crate::caller::AuthenticatedCaller;
use crate::client::{Client, Session};
use crate::front::authenticator::{Credential, single_header};
use crate::front::resource::Challenge;
use crate::front::response::{self, Response};
use crate::handlers::{Frame, Run, sessions};
use crate::memory_budget::MemoryReservation;
use crate::{front, limits};

/// An authenticated request to an MCP path.
pub struct McpRequest<'a> {
    pub services: &'a Arc<Services>,
    pub authenticated: AuthenticatedCaller,
    pub credential: Credential,
    /// The server that the path names, if it names one.
    pub scope: Option<ServerName>,
    pub headers: &'a HeaderMap,
}

impl McpRequest<'_> {
    /// Handles one message or a batch. Sets `challenge` if the caller's token lacks a scope that the request needs.
    pub async fn post(&self, body: &mut Incoming, challenge: &mut Option<Challenge>) -> Result<Response, Rejected> {
        self.check_server_exists()?;
        let (bytes, reservation) = body::read(body, &self.services.memory).await?;
        if batch::is_batch(&bytes) {
            return Box::pin(self.post_batch(bytes, reservation)).await;
        }
        let message = front::parse(bytes).map_err(|problem| Rejected::malformed(StatusCode::BAD_REQUEST, problem))?;
        if message.shape() != Shape::Request {
            self.take_without_answer(&message)?;
            return Ok(response::empty(StatusCode::ACCEPTED));
        }
        let (client, new_session_id) = match self.client(&message) {
            Ok(found) => found,
            Err(rejected) => return Err(rejected.with_request(message)),
        };
        let is_stateless = client.revision.is_stateless();
        let mut run = self.begin(client, message, reservation);

        let first = match timeout(limits::FIRST_BYTE, run.next()).await {
            Ok(first) => first,
            Err(_) if self.accepts_events() => None,
            Err(_) => run.next().await,
        };
        let missing_scope = run.challenge.take();
        let mut response = match first {
            Some(Frame::Last {
                message,
                error_code,
                reservation,
            }) => {
                let mut status = if is_stateless {
                    stateless_status(error_code)
                } else {
                    StatusCode::OK
                };
                if let Some(missing_scope) = missing_scope {
                    status = StatusCode::FORBIDDEN;
                    *challenge = Some(self.scope_challenge(missing_scope));
                }
                response::json(status, response::bytes(message, reservation))
            }
            // More is to come, or the request was cancelled and has no answer.
            first => self.events(stream::iter(first).chain(run.into_frames()).boxed()),
        };
        if let Some(id) = new_session_id.and_then(|id| HeaderValue::try_from(id).ok()) {
            response.headers_mut().insert(headers::SESSION, id);
        }
        Ok(response)
    }

    /// Opens a handshake session's stream of notifications.
    pub fn get(&self) -> Result<Response, Rejected> {
        let session = self.session()?.ok_or_else(Rejected::method_not_allowed)?;
        let run = Run::listen(self.services, &session).map_err(Rejected::busy)?;
        Ok(self.events(run.into_frames()))
    }

    /// Ends a handshake session.
    pub fn delete(&self) -> Result<Response, Rejected> {
        let _session = self.session()?.ok_or_else(Rejected::method_not_allowed)?;
        sessions::end(self.services, self.caller(), self.session_id().unwrap_or_default());
        Ok(response::empty(StatusCode::OK))
    }

    /// Handles a notification or a response.
    pub(super) fn take_without_answer(&self, message: &Message) -> Result<(), Rejected> {
        if let Some(session) = self.session()? {
            session.calls.handle_notification(message);
            sessions::handle_message(self.services, &session, message);
        }
        Ok(())
    }

    pub(super) fn begin(&self, client: Client, request: Message, reservation: MemoryReservation) -> Run {
        let cancellations = client.session.as_ref().map(|session| session.calls.clone());
        Run::begin(self.services, client, request, reservation, cancellations.as_ref())
    }

    pub(super) fn accepts_events(&self) -> bool {
        let mut accepted = self
            .headers
            .get_all(ACCEPT)
            .iter()
            .filter_map(|value| value.to_str().ok());
        accepted.any(|kinds| kinds.contains("text/event-stream"))
    }

    /// The revision of the request's session or, failing that, of its header. None if that is unknown.
    pub(super) fn handshake_revision(&self) -> Result<Option<Revision>, Rejected> {
        let stated = single_header(self.headers, headers::VERSION).map(Revision::parse);
        Ok(match (self.session()?, stated) {
            (Some(session), None) => Some(session.client().revision),
            (Some(session), Some(stated)) => stated.filter(|stated| *stated == session.client().revision),
            (None, stated) => stated.unwrap_or(Some(Revision::V2025_03_26)),
        })
    }

    pub(super) fn caller(&self) -> &Caller {
        &self.authenticated.identity.name
    }

    fn check_server_exists(&self) -> Result<(), Rejected> {
        if let Some(server) = &self.scope
            && let Ok(policy) = self.services.policy.received()
            && !self.services.policy.has_server(server.as_str())
        {
            let why = format!("server {server} is not in profile {}", policy.profile);
            return Err(Rejected::refused(
                StatusCode::NOT_FOUND,
                Refusal::new(Defence::Allowlist, why),
            ));
        }
        Ok(())
    }

    /// Older clients ask for exactly the scopes that a challenge names, so it also names those that the token has.
    fn scope_challenge(&self, missing_scope: String) -> Challenge {
        let mut scopes = self.authenticated.identity.scopes.clone().unwrap_or_default();
        if let Ok(policy) = self.services.policy.received()
            && let Some(oidc) = &policy.settings.oidc
        {
            scopes.extend(oidc.first_scopes.iter().cloned());
        }
        scopes.insert(missing_scope);
        Challenge {
            error: Some("insufficient_scope"),
            scopes,
        }
    }

    /// The client that sent a request, and the id of its session if this request opens one.
    pub(super) fn client(&self, request: &Message) -> Result<(Client, Option<String>), Rejected> {
        let caller = self.authenticated.clone();
        let scope = self.scope.clone();
        let version = single_header(self.headers, headers::VERSION);
        let revision = version.and_then(Revision::parse);
        let has_version_in_body = request.meta(meta::VERSION).is_some();
        let reject = |error| Rejected::in_reply_to(request, error);

        if request.method() == "initialize" && !has_version_in_body {
            let client = Client::initializing(caller, scope, request).map_err(reject)?;
            let (id, session) = sessions::open(self.services, client).map_err(reject)?;
            return Ok((session.client(), Some(id)));
        }
        if has_version_in_body || revision.is_some_and(Revision::is_stateless) {
            let client = Client::stateless(caller, scope, request, Some(self.mirrored_headers())).map_err(reject)?;
            return Ok((client, None));
        }
        if let Some(version) = version
            && revision.is_none()
        {
            return Err(reject(Revision::unsupported(version)));
        }
        let client = match self.session()? {
            Some(session) => session.client().authenticated_as(&self.authenticated),
            None => Client::bare(caller, scope, revision.unwrap_or(Revision::V2025_03_26)),
        };
        Ok((client, None))
    }

    /// The `Mcp-*` headers, which repeat parts of a stateless request's body.
    fn mirrored_headers(&self) -> Mirror {
        let mirrored = self
            .headers
            .iter()
            .filter(|(name, _)| name.as_str().starts_with("mcp-"))
            .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned()));
        Mirror(mirrored.collect())
    }

    fn session_id(&self) -> Option<&str> {
        single_header(self.headers, headers::SESSION)
    }

    /// `None` if the request names no session. Fails if it names one that the caller does not have.
    fn session(&self) -> Result<Option<Arc<Session>>, Rejected> {
        let Some(id) = self.session_id() else { return Ok(None) };
        let scope = self.scope.as_ref();
        let found = sessions::find(self.services, self.caller(), scope, id);
        match found.or_else(|| sessions::reopen(self.services, &self.authenticated, scope, id)) {
            Some(session) => Ok(Some(session)),
            None => Err(Rejected::not_found("no such session; send `initialize` again")),
        }
    }

    pub(super) fn events(&self, frames: BoxStream<'static, Frame>) -> Response {
        let services = self.services.clone();
        let credential = self.credential.clone();
        let still_allowed = move || {
            services
                .policy
                .received()
                .is_ok_and(|policy| credential.is_valid(&policy))
        };
        response::events(frames, still_allowed)
    }
}

/// 2026-07-28 gives some errors an HTTP status of their own.
fn stateless_status(error_code: Option<i64>) -> StatusCode {
    match error_code {
        Some(code::METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
        Some(code::HEADER_MISMATCH | code::MISSING_CAPABILITY | code::UNSUPPORTED_VERSION) => StatusCode::BAD_REQUEST,
        _ => StatusCode::OK,
    }
}
