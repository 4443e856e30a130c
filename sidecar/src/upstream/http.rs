//! Streamable HTTP toward a server.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::{FutureExt, StreamExt, stream};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::request::Builder;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri};
use picket_mcp::json::JsonError;
use picket_mcp::message::Message;
use picket_mcp::revision::Revision;
use picket_mcp::{MAX_MESSAGE_BYTES, headers, sse};
use picket_oauth::Challenge;
use picket_proto::policy::Tls;
use url::{Position, Url};

use super::Fault;
use super::connection::Dial;
use super::exchange::Messages;
use super::sockets::{Request, Response, Sockets};
use super::turn::{self, Turn};
use crate::limits;
use crate::tokens::Bearer;

pub const EVENT_STREAM: &str = "text/event-stream";
pub const AGENT: HeaderValue = HeaderValue::from_static(concat!("picket/", env!("CARGO_PKG_VERSION")));
const MAX_RETRY: Duration = Duration::from_secs(30);

/// What 2026-07-28 mirrors from a request's body into its headers.
#[derive(Debug, Clone, Copy, Default)]
pub struct Headers<'a> {
    pub method: &'a str,
    pub name: Option<&'a str>,
    /// Names and encoded values.
    pub params: &'a [(&'a str, String)],
}

#[derive(Clone)]
pub struct Http(Arc<Endpoint>);

struct Endpoint {
    sockets: Arc<Sockets>,
    url: Url,
    target: Uri,
    credentials: HeaderMap,
    bearer: Option<Arc<Bearer>>,
    session: OnceLock<HeaderValue>,
}

fn uri(text: &str) -> Result<Uri, Fault> {
    text.parse().map_err(|_| Fault::other("its address is not one that HTTP can carry"))
}

/// What a request line holds of a URL.
fn target(url: &Url) -> Result<Uri, Fault> {
    uri(&url[Position::BeforePath..Position::AfterQuery])
}

impl Http {
    pub fn new(url: &str, tls: Option<&Tls>, dial: &Dial<'_>) -> Result<Self, Fault> {
        let headers =
            dial.credentials.headers.iter().map(|(name, value)| Some((name.parse().ok()?, value.parse().ok()?)));
        let credentials = headers
            .collect::<Option<_>>()
            .ok_or_else(|| Fault::other("one of its credentials cannot be put in a header"))?;
        let url = Url::parse(url).map_err(Fault::other)?;
        let sockets = Sockets::new(uri(&url.origin().ascii_serialization())?, tls, dial.reach)?;
        let bearer = dial.credentials.bearer.clone();
        Ok(Self(Arc::new(Endpoint {
            sockets,
            credentials,
            bearer,
            target: target(&url)?,
            url,
            session: OnceLock::new(),
        })))
    }

    /// Where a link from this address leads, if that is on the same origin.
    pub fn follow(&self, link: &str) -> Option<Uri> {
        target(&self.0.url.join(link).ok().filter(|url| url.origin() == self.0.url.origin())?).ok()
    }

    pub fn has_session(&self) -> bool {
        self.0.session.get().is_some()
    }

    /// Whether what the server says on it can be for one caller alone.
    pub fn is_personal(&self) -> bool {
        self.has_session() || self.0.bearer.is_some()
    }

    fn start(&self, method: Method, revision: Option<Revision>) -> Builder {
        let mut request = Builder::new().method(method).uri(self.0.target.clone());
        if let Some(headers) = request.headers_mut() {
            headers.reserve(12);
            headers.extend(self.0.credentials.iter().map(|(name, value)| (name.clone(), value.clone())));
        }
        if let Some(revision) = revision {
            request = request.header(
                const { HeaderName::from_static(headers::VERSION) },
                HeaderValue::from_static(revision.as_str()),
            );
        }
        self.0.session.get().into_iter().fold(request, |request, session| {
            request.header(const { HeaderName::from_static(headers::SESSION) }, session)
        })
    }

    fn post(&self, revision: Option<Revision>) -> Builder {
        self.start(Method::POST, revision)
            .header(CONTENT_TYPE, const { HeaderValue::from_static("application/json") })
            .header(ACCEPT, const { HeaderValue::from_static("application/json, text/event-stream") })
    }

    async fn perform(&self, request: Builder, body: String) -> Result<Response, Fault> {
        let request = request.header(USER_AGENT, AGENT).body(body.into()).map_err(Fault::other)?;
        match &self.0.bearer {
            Some(bearer) => Box::pin(self.authorized(request, bearer)).await,
            None => self.0.sockets.send(request).await,
        }
    }

    /// A request whose token is refused has not run, so it is sent once more with another.
    async fn authorized(&self, request: Request, bearer: &Arc<Bearer>) -> Result<Response, Fault> {
        let send = async |token: &str| {
            let mut request = request.clone();
            request.headers_mut().insert(AUTHORIZATION, format!("Bearer {token}").parse().map_err(Fault::other)?);
            self.0.sockets.send(request).await
        };
        let grant = bearer.token().await?;
        let mut response = send(grant.access.expose()).await?;
        if response.head.status == StatusCode::UNAUTHORIZED {
            response = send(bearer.replace(&grant).await?.access.expose()).await?;
        }
        let challenge = (response.head.status == StatusCode::FORBIDDEN).then(|| Challenge::of(&response.head.headers));
        match challenge.filter(|challenge| challenge.lacks_scope) {
            Some(challenge) => Err(bearer.step_up(challenge.scopes)),
            None if response.head.status == StatusCode::UNAUTHORIZED => Err(bearer.refusal()),
            None => Ok(response),
        }
    }

    async fn accepted(&self, request: Builder, body: String) -> Result<Response, Fault> {
        let response = self.perform(request, body).await?;
        if response.head.status.is_success() { Ok(response) } else { Err(Fault::Status(response.head.status.as_u16())) }
    }

    /// Sends a message whose answer, if any, comes another way. `to` is the HTTP+SSE transport's address for it.
    pub async fn send(&self, message: String, revision: Option<Revision>, to: Option<&Uri>) -> Result<(), Fault> {
        let mut response = self.accepted(self.post(revision).uri(to.unwrap_or(&self.0.target)), message).await?;
        // Reading a short body that has already come keeps the connection.
        _ = (response.chunk().now_or_never(), response.chunk().now_or_never());
        Ok(())
    }

    /// Opens the server's own stream, or resumes one after `last_id`.
    pub async fn listen(&self, revision: Option<Revision>, last_id: Option<&[u8]>) -> Result<Events, Fault> {
        let request = self.start(Method::GET, revision).header(ACCEPT, EVENT_STREAM);
        let request = last_id.into_iter().fold(request, |request, id| request.header("last-event-id", id));
        let response = self.accepted(request, String::new()).await?;
        if is_stream(&response) {
            Ok(Events::new(response))
        } else {
            Err(Fault::Status(StatusCode::METHOD_NOT_ALLOWED.as_u16()))
        }
    }

    pub async fn end_session(&self, revision: Option<Revision>) {
        if self.has_session() {
            _ = tokio::time::timeout(
                Duration::from_secs(1),
                self.perform(self.start(Method::DELETE, revision), String::new()),
            )
            .await;
        }
    }

    pub fn request(
        &self,
        body: String,
        revision: Option<Revision>,
        mirrored: &Headers<'_>,
        turn: Option<Turn>,
    ) -> Messages {
        let mut request = self.post(revision);
        if revision.is_some_and(Revision::is_stateless) {
            request = request.header(const { HeaderName::from_static(headers::METHOD) }, mirrored.method);
            if let Some(name) = mirrored.name {
                request = request.header(const { HeaderName::from_static(headers::NAME) }, &*headers::encode(name));
            }
            request = mirrored.params.iter().fold(request, |request, (name, value)| request.header(*name, value));
        }
        let reading = Reading { http: self.clone(), revision, turn, opens_session: mirrored.method == "initialize" };
        let step = async |(reading, stage): (Reading, Stage)| {
            let (message, stage) = match reading.advance(stage).await {
                Ok(step) => step.map(|(message, stage)| (Ok(message), stage))?,
                Err(fault) => (Err(fault), Stage::Done),
            };
            Some((message, (reading, stage)))
        };
        stream::unfold((reading, Stage::Unsent(Box::new((request, body)))), step).boxed()
    }
}

fn is_stream(response: &Response) -> bool {
    let kind = response.head.headers.get(CONTENT_TYPE).and_then(|kind| kind.as_bytes().get(..EVENT_STREAM.len()));
    kind.is_some_and(|kind| kind.eq_ignore_ascii_case(EVENT_STREAM.as_bytes()))
}

fn parse(bytes: Vec<u8>) -> Result<Message, Fault> {
    limits::by_size(bytes.len(), || Message::parse(bytes)).map_err(|bad| Fault::unreadable(bad.error.message))
}

enum Stage {
    Unsent(Box<(Builder, String)>),
    /// With whether the response is still to come.
    Streaming(Box<Events>, bool),
    Done,
}

struct Reading {
    http: Http,
    revision: Option<Revision>,
    turn: Option<Turn>,
    opens_session: bool,
}

impl Reading {
    async fn advance(&self, stage: Stage) -> Result<Option<(Message, Stage)>, Fault> {
        let (mut events, unanswered) = match stage {
            Stage::Done => return Ok(None),
            Stage::Streaming(events, unanswered) => (events, unanswered),
            Stage::Unsent(request) => {
                let response = self.http.perform(request.0, request.1).await?;
                if let Some(session) = response.head.headers.get(headers::SESSION).filter(|_| self.opens_session) {
                    _ = self.http.0.session.set(session.clone());
                }
                if !(response.head.status.is_success() && is_stream(&response)) {
                    return Ok(Some((self.whole(response).await?, Stage::Done)));
                }
                (Box::new(Events::new(response)), true)
            }
        };
        loop {
            let ended = match events.next(self.turn.as_ref()).await {
                Ok(Some(event)) if event.is_message() => {
                    let message = parse(event.data)?;
                    let unanswered = unanswered && !message.is_response();
                    return Ok(Some((message, Stage::Streaming(events, unanswered))));
                }
                Ok(Some(_)) => continue,
                ended => ended,
            };
            // A handshake server may close the stream and have the client come back for the rest.
            let may_resume = unanswered && ended.is_ok() && !self.revision.is_some_and(Revision::is_stateless);
            let Some(last_id) = events.reader.last_id.take().filter(|_| may_resume) else { return ended.map(|_| None) };
            let retry_ms = events.reader.retry_ms;
            tokio::time::sleep(Duration::from_millis(retry_ms.unwrap_or(1000).max(50)).min(MAX_RETRY)).await;
            *events = self.http.listen(self.revision, Some(&last_id)).await?;
            (events.reader.last_id, events.reader.retry_ms) = (Some(last_id), retry_ms);
        }
    }

    async fn whole(&self, mut response: Response) -> Result<Message, Fault> {
        let status = response.head.status;
        if status == StatusCode::NOT_FOUND && self.http.has_session() {
            return Err(Fault::SessionLost);
        }
        let body = response.read_all(MAX_MESSAGE_BYTES, self.turn.as_ref()).await?;
        let message = parse(body.ok_or_else(|| Fault::unreadable(JsonError::TooLarge))?);
        if status.is_success() {
            return message;
        }
        let error = message.ok().filter(|message| message.error_code().is_some());
        // The TypeScript SDK's examples answer 400, not 404, to a session that they have lost.
        let is_about_session = |error: &Message| {
            error.id().is_none() && error.text("message").is_some_and(|text| text.to_lowercase().contains("session"))
        };
        match error {
            Some(error) if status == StatusCode::BAD_REQUEST && self.http.has_session() && is_about_session(&error) => {
                Err(Fault::SessionLost)
            }
            Some(error) if !status.is_redirection() && !matches!(status.as_u16(), 401 | 403) => Ok(error),
            _ => Err(Fault::Status(status.as_u16())),
        }
    }
}

/// The events of one response.
pub struct Events {
    response: Response,
    reader: sse::Reader,
    ready: VecDeque<sse::Event>,
}

impl Events {
    fn new(response: Response) -> Self {
        Self { response, reader: sse::Reader::default(), ready: VecDeque::new() }
    }

    pub async fn next(&mut self, turn: Option<&Turn>) -> Result<Option<sse::Event>, Fault> {
        while self.ready.is_empty() {
            turn::wait(turn, self.reader.buffered()).await;
            let Some(chunk) = self.response.chunk().await? else { return Ok(None) };
            self.reader.feed(&chunk, &mut self.ready).map_err(Fault::unreadable)?;
        }
        // A server that never pauses must not keep the thread from other callers.
        tokio::task::consume_budget().await;
        Ok(self.ready.pop_front())
    }
}
