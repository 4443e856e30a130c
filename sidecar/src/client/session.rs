//! A handshake client's session. It identifies nobody: it only keeps what `initialize` declared.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use picket_mcp::json::{Json, quote};
use picket_mcp::message::{self, Message, Shape};
use picket_mcp::revision::LogLevel;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Client;
use super::cancellations::Cancellations;
use super::output::{Answer, Output, Question};
use crate::window::Window;

/// How many messages may wait for the session's own stream.
const STREAM_QUEUE: usize = 16;

pub struct Session {
    pub declared: Client,
    pub calls: Arc<Cancellations>,
    pub ended: CancellationToken,
    pub window: Window,
    /// Takes what is sent outside any call.
    pub outbox: mpsc::Sender<Output>,
    /// The other end of `outbox`. The session's own stream holds the lock while it is open.
    pub inbox: tokio::sync::Mutex<mpsc::Receiver<Output>>,
    /// By URI. Dropping a guard ends its subscription.
    pub subscriptions: Mutex<HashMap<String, DropGuard>>,
    log_level: Mutex<Option<LogLevel>>,
    /// Ends the session's own stream when it is dropped.
    stream: Mutex<Option<DropGuard>>,
    /// By their JSON-RPC id.
    open_questions: Mutex<HashMap<String, oneshot::Sender<Answer>>>,
}

/// Ends its session when it is dropped.
pub struct SessionOwner(pub Arc<Session>);

impl Drop for SessionOwner {
    fn drop(&mut self) {
        self.0.ended.cancel();
    }
}

impl Session {
    pub fn new(declared: Client) -> Arc<Self> {
        let (outbox, inbox) = mpsc::channel(STREAM_QUEUE);
        let ended = CancellationToken::new();
        let folder = declared.window.as_ref().and_then(Window::folder).map(Into::into);
        Arc::new(Self {
            declared,
            calls: Arc::default(),
            window: Window::new(ended.clone(), folder),
            ended,
            outbox,
            inbox: inbox.into(),
            subscriptions: Mutex::default(),
            log_level: Mutex::default(),
            stream: Mutex::default(),
            open_questions: Mutex::default(),
        })
    }

    pub fn client(self: &Arc<Self>) -> Client {
        Client {
            session: Some(self.clone()),
            window: Some(self.window.clone()),
            ..self.declared.clone()
        }
    }

    /// Whether the session's own stream is open.
    pub fn is_listening(&self) -> bool {
        self.inbox.try_lock().is_err()
    }

    /// Ends the session's own stream, if it has one. Returns the token that will end the next.
    pub fn replace_stream(&self) -> CancellationToken {
        let stop = self.ended.child_token();
        *self.stream.lock() = Some(stop.clone().drop_guard());
        stop
    }

    pub fn log_level(&self) -> Option<LogLevel> {
        *self.log_level.lock()
    }

    pub fn set_log_level(&self, level: LogLevel) {
        *self.log_level.lock() = Some(level);
    }

    /// Notes an open question, and returns the request that puts it to the client.
    pub fn ask(&self, question: Question) -> String {
        let request = message::request(&quote(&question.id), &question.method, &question.params);
        let mut open = self.open_questions.lock();
        open.retain(|_, answer| !answer.is_closed());
        open.insert(question.id, question.answer);
        request
    }

    /// Gives a client's response to the handler that asked.
    pub fn deliver_answer(&self, response: &Message) {
        let Some(id) = response.id().and_then(|id| id.as_str()) else {
            return;
        };
        let Some(waiting) = self.open_questions.lock().remove(&*id) else {
            return;
        };
        if let Some(body) = response.body()
            && let Ok(json) = Json::parse(body.raw())
        {
            _ = waiting.send(Answer {
                json,
                is_error: response.shape() == Shape::Error,
            });
        }
    }
}
