//! The stdio transport: one client on standard input and output, the sidecar's own or a shim's.

mod forwarder;
mod token_file;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{self, BoxFuture, join_all};
use parking_lot::Mutex;
use picket_mcp::MAX_MESSAGE_BYTES;
use picket_mcp::batch::is_batch;
use picket_mcp::json::{self, JsonError, one_line};
use picket_mcp::message::{Malformed, Message, Reply, RpcError, Shape};
use picket_mcp::revision::{Revision, meta};
use picket_proto::names::Caller;
use picket_proto::policy::Defence;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use token_file::TokenFile;

use super::authenticator::Credential;
use super::batch;
use crate::call::Services;
use crate::caller::AuthenticatedCaller;
use crate::client::{Cancellations, Client, Session};
use crate::handlers::{Run, sessions};
use crate::lines::{self, Line};
use crate::window::Window;
use forwarder::{Answer, Forwarder, RequestLabel, refuse};

/// How long requests have to be answered after the client closes its side.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);

struct Connection {
    services: Arc<Services>,
    token_file: Arc<TokenFile>,
    output: mpsc::Sender<String>,
    cancellations: Arc<Cancellations>,
    /// The caller of the client's latest message. It starts as the caller of `auth: none`.
    caller: Arc<Mutex<Caller>>,
    handshake: Option<Handshake>,
    pending_requests: TaskTracker,
    window: Window,
    /// Ends the client's requests once it has gone.
    closed: CancellationToken,
}

/// What becomes of one message.
enum Handled {
    /// It needs no answer, or is a stream that nothing waits for.
    Done,
    /// Holds the error to send.
    Refused(String),
    Started(BoxFuture<'static, Option<Answer>>),
}

/// A handshake client's session.
struct Handshake {
    /// Its `initialize` request. A stdio client never sends another, so this one opens each new caller's session.
    request: Message,
    caller: Caller,
    id: String,
    session: Arc<Session>,
    is_initialized: bool,
    stream: Option<JoinHandle<Option<Answer>>>,
}

/// One client's two streams.
pub struct Pipes<Input, Output> {
    pub input: Input,
    pub output: Output,
    /// The client's project.
    pub folder: Option<PathBuf>,
    /// Is cancelled when the client closes its side.
    pub input_closed: CancellationToken,
    /// When this is cancelled, an empty line is sent, which tells a shim that the sidecar is stopping.
    pub announce_stop: CancellationToken,
}

/// Returns when the client has gone.
pub async fn serve(
    services: Arc<Services>,
    token_file: Arc<TokenFile>,
    pipes: Pipes<impl AsyncRead + Unpin, impl AsyncWrite + Unpin>,
) {
    let (output, queue) = mpsc::channel::<String>(8);
    let closed = CancellationToken::new();
    let mut connection = Connection {
        services,
        token_file,
        output,
        cancellations: Arc::default(),
        caller: Mutex::new(Caller::local()).into(),
        handshake: None,
        pending_requests: TaskTracker::new(),
        window: Window::new(closed.clone(), pipes.folder),
        closed,
    };
    let read = async {
        connection.read(pipes.input).await;
        pipes.input_closed.cancel();
        connection.pending_requests.close();
        _ = timeout(SHUTDOWN_GRACE, connection.pending_requests.wait()).await;
        _ = connection.output.send(String::new()).await;
        std::future::pending().await
    };
    tokio::select! {
        _ = write(queue, pipes.output, &pipes.announce_stop) => {}
        () = read => {}
    }
    connection.closed.cancel();
    if let Some(handshake) = &connection.handshake {
        sessions::end(&connection.services, &handshake.caller, &handshake.id);
    }
}

/// An empty message in the queue marks the end.
async fn write(
    mut queue: mpsc::Receiver<String>,
    mut output: impl AsyncWrite + Unpin,
    announce_stop: &CancellationToken,
) -> std::io::Result<()> {
    let mut stopping = std::pin::pin!(announce_stop.cancelled().fuse());
    loop {
        let line = tokio::select! {
            () = &mut stopping => String::new(),
            message = queue.recv() => match message {
                Some(message) if !message.is_empty() => one_line(message),
                _ => return Ok(()),
            },
        };
        output.write_all((line + "\n").as_bytes()).await?;
        output.flush().await?;
    }
}

async fn send_answer(answer: impl Future<Output = Option<Answer>>, output: mpsc::Sender<String>) {
    if let Some((message, _reservation)) = answer.await {
        _ = output.send(message).await;
    }
}

impl Connection {
    async fn read(&mut self, input: impl AsyncRead + Unpin) {
        let mut input = BufReader::with_capacity(64 << 10, input);
        while let Some(line) = lines::next(&mut input, MAX_MESSAGE_BYTES).await {
            let is_too_long = matches!(line, Line::TooLong(_));
            match line {
                Line::Whole(line) if line.trim_ascii().is_empty() => continue,
                Line::Whole(line) if is_batch(&line) => self.handle_batch(line).await,
                Line::Whole(line) => self.handle_single(super::parse(line)).await,
                Line::TooLong(_) => self.handle_single(Err(JsonError::TooLarge.into())).await,
            }
            if is_too_long {
                lines::skip_rest(&mut input).await;
            }
        }
    }

    async fn handle_single(&mut self, message: Result<Message, Malformed>) {
        match self.handle(message).await {
            Handled::Done => {}
            Handled::Refused(error) => _ = self.output.send(error).await,
            Handled::Started(answer) => _ = self.pending_requests.spawn(send_answer(answer, self.output.clone())),
        }
    }

    /// Its answers go together, as one array.
    async fn handle_batch(&mut self, line: Vec<u8>) {
        let revision = self
            .handshake
            .as_ref()
            .map(|handshake| handshake.session.client().revision);
        let messages = match batch::read(line, revision) {
            Ok(messages) => messages,
            Err(problem) => return self.handle_single(Err(problem)).await,
        };
        let mut answers = Vec::new();
        for message in messages {
            match self.handle(message).await {
                Handled::Done => {}
                Handled::Refused(error) => answers.push(future::ready(Some((error, None))).boxed()),
                Handled::Started(answer) => answers.push(answer),
            }
        }
        let output = self.output.clone();
        self.pending_requests.spawn(async move {
            let answers: Vec<_> = join_all(answers).await.into_iter().flatten().collect();
            if !answers.is_empty() {
                _ = output
                    .send(json::array(answers.iter().map(|(message, _)| message)))
                    .await;
            }
        });
    }

    /// Authenticates the client and handles one message.
    async fn handle(&mut self, message: Result<Message, Malformed>) -> Handled {
        let authentication = self.token_file.authenticate(&self.services).await;
        let caller = authentication
            .as_ref()
            .ok()
            .map(|(authenticated, _)| authenticated.identity.name.clone());
        let message = match message {
            Ok(message) => message,
            Err(problem) => {
                self.services.recorder.record_rejected_unread(
                    caller.as_ref(),
                    "",
                    Defence::Protocol,
                    &problem.error.message,
                );
                return Handled::Refused(problem.to_message());
            }
        };
        let id = (message.shape() == Shape::Request).then(|| message.raw_id().to_owned());
        let method = message.method().into_owned();
        let error = match authentication {
            Ok((authenticated, credential)) => {
                let error = match self.handle_message(message, &authenticated, &credential) {
                    Ok(handled) => return handled,
                    Err(error) => error,
                };
                self.services.recorder.record_rejected_unread(
                    caller.as_ref(),
                    &method,
                    Defence::Protocol,
                    &error.message,
                );
                error
            }
            Err(refusal) => refuse(&self.services, None, &method, &refusal),
        };
        // Only a request is answered.
        id.map_or(Handled::Done, |id| {
            Handled::Refused(Reply::from(error).into_message(&id))
        })
    }

    fn handle_message(
        &mut self,
        message: Message,
        authenticated: &AuthenticatedCaller,
        credential: &Credential,
    ) -> Result<Handled, RpcError> {
        self.switch_caller(authenticated)?;
        let mut handled = Handled::Done;
        if message.shape() == Shape::Request {
            handled = self.start_request(message, authenticated, credential)?;
        } else {
            self.cancellations.handle_notification(&message);
            if let Some(handshake) = &mut self.handshake {
                sessions::handle_message(&self.services, &handshake.session, &message);
                handshake.is_initialized |= message.method() == "notifications/initialized";
            }
        }
        self.listen(&authenticated.identity.name, credential);
        Ok(handled)
    }

    /// If the token now names another caller, moves the client's state and its session to that caller.
    fn switch_caller(&mut self, authenticated: &AuthenticatedCaller) -> Result<(), RpcError> {
        let caller = &authenticated.identity.name;
        let previous = std::mem::replace(&mut *self.caller.lock(), caller.clone());
        self.services.callers.rename(&previous, caller);
        if let Some(old) = &self.handshake
            && old.caller != *caller
        {
            let is_initialized = old.is_initialized;
            let new = self.open_session(old.request.clone(), authenticated)?;
            new.is_initialized = is_initialized;
        }
        Ok(())
    }

    fn start_request(
        &mut self,
        request: Message,
        authenticated: &AuthenticatedCaller,
        credential: &Credential,
    ) -> Result<Handled, RpcError> {
        let reservation = super::reserve_for(&self.services.memory, &request)?;
        let client = self.client(&request, authenticated)?;
        let label = RequestLabel {
            method: request.method().into_owned(),
            id: request.raw_id().to_owned(),
        };
        let never_ends = label.method == "subscriptions/listen";
        let run = Run::begin(&self.services, client, request, reservation, Some(&self.cancellations));
        let answer = self
            .forwarder(&authenticated.identity.name, credential)
            .forward(run, Some(label));
        if never_ends {
            tokio::spawn(send_answer(answer, self.output.clone()));
            return Ok(Handled::Done);
        }
        Ok(Handled::Started(answer.boxed()))
    }

    /// Starts the session's stream of notifications, or starts it again if it ended when a token ran out.
    fn listen(&mut self, caller: &Caller, credential: &Credential) {
        let is_due = |handshake: &Handshake| {
            handshake.is_initialized && handshake.stream.as_ref().is_none_or(JoinHandle::is_finished)
        };
        if !self.handshake.as_ref().is_some_and(is_due) {
            return;
        }
        let forwarder = self.forwarder(caller, credential);
        if let Some(handshake) = &mut self.handshake
            && let Ok(run) = Run::listen(&self.services, &handshake.session)
        {
            handshake.stream = Some(tokio::spawn(forwarder.forward(run, None)));
        }
    }

    fn open_session(
        &mut self,
        request: Message,
        authenticated: &AuthenticatedCaller,
    ) -> Result<&mut Handshake, RpcError> {
        let client = Client::initializing(authenticated.clone(), None, &request)?.in_window(&self.window);
        let (id, session) = sessions::open(&self.services, client)?;
        if let Some(old) = self.handshake.take() {
            sessions::end(&self.services, &old.caller, &old.id);
        }
        let caller = authenticated.identity.name.clone();
        Ok(self.handshake.insert(Handshake {
            request,
            caller,
            id,
            session,
            is_initialized: false,
            stream: None,
        }))
    }

    fn client(&mut self, request: &Message, authenticated: &AuthenticatedCaller) -> Result<Client, RpcError> {
        if request.meta(meta::VERSION).is_some() {
            return Ok(Client::stateless(authenticated.clone(), None, request, None)?.in_window(&self.window));
        }
        if request.method() == "initialize" {
            self.open_session(request.clone(), authenticated)?;
        }
        Ok(match &self.handshake {
            Some(handshake) => handshake.session.client().authenticated_as(authenticated),
            None => Client::bare(authenticated.clone(), None, Revision::LATEST_HANDSHAKE).in_window(&self.window),
        })
    }

    fn forwarder(&self, caller: &Caller, credential: &Credential) -> Forwarder {
        Forwarder {
            services: self.services.clone(),
            token_file: self.token_file.clone(),
            output: self.output.clone(),
            caller: caller.clone(),
            current_caller: self.caller.clone(),
            credential: credential.clone(),
            closed: self.closed.clone(),
        }
    }
}
