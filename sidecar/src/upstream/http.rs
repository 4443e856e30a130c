//! Streamable HTTP toward a server.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderValue, Method, StatusCode};
use picket_mcp::json::JsonError;
use picket_mcp::message::Message;
use picket_mcp::revision::Revision;
use picket_mcp::{MAX_MESSAGE_BYTES, headers, sse};
use picket_proto::policy::Tls;
use reqwest::{Certificate, Client, Identity, RequestBuilder, Response, Url};

use super::exchange::Messages;
use super::turn::{self, Turn};
use super::{Fault, Reach};
use crate::limits;

pub const EVENT_STREAM: &str = "text/event-stream";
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
    client: Client,
    url: Url,
    session: OnceLock<HeaderValue>,
}

/// The innermost cause, without the URL, whose query may hold a key.
pub fn fault(error: reqwest::Error) -> Fault {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    // What follows a colon can quote the server's certificate.
    let cause = cause.split(['"', '{']).next().unwrap_or_default().trim_end().to_owned();
    if error.is_connect() {
        Fault::Unreachable(cause)
    } else {
        Fault::Other(format!("the connection to it failed ({cause})"))
    }
}

fn client(url: &Url, tls: Option<&Tls>, reach: &Reach) -> Result<Client, Fault> {
    let mut builder = Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .connect_timeout(limits::LIST_WAIT_LOCAL)
        // Under the five seconds after which Node and uvicorn close an idle connection.
        .pool_idle_timeout(Duration::from_secs(4));
    if picket_mcp::uri::is_loopback(url.host_str().unwrap_or_default()) {
        builder = builder.no_proxy();
    }
    if let Some(ca) = tls.and_then(|tls| tls.ca.as_ref()) {
        builder = builder.tls_certs_only(Certificate::from_pem_bundle(ca.as_bytes()).map_err(fault)?);
    } else if url.scheme() == "http" {
        // The system's roots cost memory and start-up time.
        builder = builder.tls_certs_only([]);
    }
    if let Some(name) = tls.and_then(|tls| tls.client_identity.as_ref()) {
        let dir =
            reach.secrets_dir.as_ref().ok_or_else(|| Fault::other("its client certificate needs --secrets-dir"))?;
        let pem = std::path::Path::new(name).file_name().and_then(|name| std::fs::read(dir.join(name)).ok());
        let identity = pem.and_then(|pem| Identity::from_pem(&pem).ok());
        let missing = || Fault::other(format!("--secrets-dir has no file {name} with a PEM certificate and key"));
        builder = builder.identity(identity.ok_or_else(missing)?);
    }
    builder.build().map_err(fault)
}

impl Http {
    pub fn new(url: &str, tls: Option<&Tls>, reach: &Reach) -> Result<Self, Fault> {
        let url = Url::parse(url).map_err(Fault::other)?;
        Ok(Self(Arc::new(Endpoint { client: client(&url, tls, reach)?, url, session: OnceLock::new() })))
    }

    pub fn url(&self) -> &Url {
        &self.0.url
    }

    pub fn has_session(&self) -> bool {
        self.0.session.get().is_some()
    }

    fn start(&self, method: Method, url: Url, revision: Option<Revision>) -> RequestBuilder {
        let mut request = self.0.client.request(method, url);
        if let Some(revision) = revision {
            request = request.header(headers::VERSION, HeaderValue::from_static(revision.as_str()));
        }
        match self.0.session.get() {
            Some(session) => request.header(headers::SESSION, session),
            None => request,
        }
    }

    pub fn post(&self, url: Url, body: String, revision: Option<Revision>) -> RequestBuilder {
        self.start(Method::POST, url, revision)
            .header(CONTENT_TYPE, HeaderValue::from_static("application/json"))
            .header(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"))
            .body(body)
    }

    /// Sends a notification or a response.
    pub async fn send(&self, message: String, revision: Option<Revision>) -> Result<(), Fault> {
        accepted(self.post(self.url().clone(), message, revision)).await.map(drop)
    }

    /// Opens the server's own stream, or resumes one after `last_id`.
    pub async fn listen(&self, revision: Option<Revision>, last_id: Option<&[u8]>) -> Result<Events, Fault> {
        let mut request = self.start(Method::GET, self.url().clone(), revision).header(ACCEPT, EVENT_STREAM);
        if let Some(id) = last_id {
            request = request.header("last-event-id", id);
        }
        let response = accepted(request).await?;
        if is_stream(&response) {
            Ok(Events::new(response))
        } else {
            Err(Fault::Status(StatusCode::METHOD_NOT_ALLOWED.as_u16()))
        }
    }

    pub async fn end_session(&self, revision: Option<Revision>) {
        if self.has_session() {
            _ = self.start(Method::DELETE, self.url().clone(), revision).timeout(Duration::from_secs(1)).send().await;
        }
    }

    pub fn request(
        &self,
        body: String,
        revision: Option<Revision>,
        mirrored: &Headers<'_>,
        turn: Option<Turn>,
    ) -> Messages {
        let mut request = self.post(self.url().clone(), body, revision);
        if revision.is_some_and(Revision::is_stateless) {
            request = request.header(headers::METHOD, mirrored.method);
            if let Some(name) = mirrored.name {
                request = request.header(headers::NAME, &*headers::encode(name));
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
        stream::unfold((reading, Stage::Unsent(Box::new(request))), step).boxed()
    }
}

pub async fn accepted(request: RequestBuilder) -> Result<Response, Fault> {
    let response = request.send().await.map_err(fault)?;
    if response.status().is_success() { Ok(response) } else { Err(Fault::Status(response.status().as_u16())) }
}

fn is_stream(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.as_bytes().get(..EVENT_STREAM.len()));
    kind.is_some_and(|kind| kind.eq_ignore_ascii_case(EVENT_STREAM.as_bytes()))
}

fn parse(bytes: Vec<u8>) -> Result<Message, Fault> {
    limits::by_size(bytes.len(), || Message::parse(bytes)).map_err(|bad| Fault::unreadable(bad.error.message))
}

enum Stage {
    Unsent(Box<RequestBuilder>),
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
                let response = request.send().await.map_err(fault)?;
                if let Some(session) = response.headers().get(headers::SESSION).filter(|_| self.opens_session) {
                    _ = self.http.0.session.set(session.clone());
                }
                if !(response.status().is_success() && is_stream(&response)) {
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
        let (status, stated) = (response.status(), response.content_length().unwrap_or_default());
        if status == StatusCode::NOT_FOUND && self.http.has_session() {
            return Err(Fault::SessionLost);
        }
        let too_large = || Fault::unreadable(JsonError::TooLarge);
        let stated = usize::try_from(stated).ok().filter(|it| *it <= MAX_MESSAGE_BYTES).ok_or_else(too_large)?;
        turn::wait(self.turn.as_ref(), stated).await;
        let mut body = Vec::with_capacity(stated);
        while let Some(chunk) = response.chunk().await.map_err(fault)? {
            if body.len() + chunk.len() > MAX_MESSAGE_BYTES {
                return Err(too_large());
            }
            turn::wait(self.turn.as_ref(), body.len()).await;
            body.extend_from_slice(&chunk);
        }
        let message = parse(body);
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
            let Some(chunk) = self.response.chunk().await.map_err(fault)? else { return Ok(None) };
            self.reader.feed(&chunk, &mut self.ready).map_err(Fault::unreadable)?;
        }
        // A server that never pauses must not keep the thread from other callers.
        tokio::task::consume_budget().await;
        Ok(self.ready.pop_front())
    }
}
