//! A JSON-RPC channel to one server, over any transport. `routing` handles the messages that arrive on it.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use picket_mcp::message::{Message, Reply, RpcError, Shape, code};
use picket_mcp::revision::Revision;
use picket_proto::names::ServerName;
use tokio::sync::{Semaphore, broadcast, mpsc, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::connector::Connector;
use super::http::HttpTransport;
use super::roots::OpenRootsRequest;
use super::routing::Waiter;
use super::sse::SseTransport;
use crate::credentials::Bearer;
use crate::error::UpstreamError;
use crate::limits;

const MAX_SENDS_IN_BACKGROUND: usize = 256;

pub(super) enum Transport {
    Http(HttpTransport),
    Sse(SseTransport),
    /// Messages go out through this queue to a writer task.
    Stdio(mpsc::Sender<String>),
}

/// Handles a message that a server sends outside any call. It must not block.
pub(super) type OnUnsolicited = Arc<dyn Fn(&Arc<RpcChannel>, Message) + Send + Sync>;

/// How many changes of each kind the server has announced.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Announced {
    pub definitions: u64,
    /// How many of `definitions` Picket has counted itself, in case it missed one.
    pub precautions: u64,
    pub resources: u64,
}

impl Announced {
    /// Whether the server itself has announced no change to its definitions since `earlier`.
    pub fn adds_only_precautions_to(self, earlier: Self) -> bool {
        self.definitions - self.precautions == earlier.definitions - earlier.precautions
    }
}

/// Something that happens once, with the first reason that was given for it.
#[derive(Default)]
struct Ending {
    reason: OnceLock<UpstreamError>,
    signal: CancellationToken,
}

impl Ending {
    fn set(&self, reason: UpstreamError) {
        self.reason.get_or_init(|| reason);
        self.signal.cancel();
    }

    async fn wait(&self) -> UpstreamError {
        self.signal.cancelled().await;
        self.reason.get().cloned().unwrap_or(UpstreamError::Exited)
    }
}

pub struct RpcChannel {
    pub(super) server: ServerName,
    /// The secrets that the server was given, which must not come back.
    secrets: Arc<[String]>,
    bearer: Option<Arc<Bearer>>,
    pub(super) transport: Transport,
    pub(super) revision: OnceLock<Revision>,
    pub(super) next_id: AtomicU64,
    /// The open requests that take messages from the shared stream, by id.
    pub(super) waiters: Mutex<BTreeMap<u64, Waiter>>,
    pub(super) announced: watch::Sender<Announced>,
    retired: Ending,
    closed: Ending,
    /// `notifications/resources/updated`, from a handshake server.
    pub updates: broadcast::Sender<Arc<Message>>,
    /// How many clients' subscriptions share the server's subscription to each URI.
    pub subscribers: Mutex<HashMap<String, usize>>,
    pub(super) roots_request: OpenRootsRequest,
    background_sends: Arc<Semaphore>,
    on_unsolicited: OnUnsolicited,
}

impl RpcChannel {
    pub(super) fn new(connector: &Connector<'_>, transport: Transport) -> Arc<Self> {
        Arc::new(Self {
            server: connector.server.clone(),
            secrets: connector.credentials.secrets.as_slice().into(),
            bearer: connector.credentials.bearer.clone(),
            transport,
            revision: OnceLock::new(),
            next_id: AtomicU64::new(1),
            waiters: Mutex::default(),
            announced: watch::Sender::default(),
            retired: Ending::default(),
            closed: Ending::default(),
            updates: broadcast::Sender::new(64),
            subscribers: Mutex::default(),
            roots_request: OpenRootsRequest::default(),
            background_sends: Arc::new(Semaphore::new(MAX_SENDS_IN_BACKGROUND)),
            on_unsolicited: connector.on_unsolicited.clone(),
        })
    }

    /// The secrets and tokens that the server has been given on this channel.
    pub(super) fn secrets(&self) -> Arc<[String]> {
        match &self.bearer {
            Some(bearer) => [&*self.secrets, &*bearer.recent_tokens()].concat().into(),
            None => self.secrets.clone(),
        }
    }

    /// Nothing is sent on a closed channel, and everything that waits on it gets the first `reason` given.
    pub(super) fn close(&self, reason: UpstreamError) {
        self.retire(reason.clone());
        self.closed.set(reason);
    }

    /// A retired channel is given no new call. Those under way go on.
    pub(super) fn retire(&self, reason: UpstreamError) {
        self.retired.set(reason);
    }

    /// None while the channel is open.
    pub(super) fn close_reason(&self) -> Option<&UpstreamError> {
        self.closed.reason.get()
    }

    pub(super) fn is_retired(&self) -> bool {
        self.retired.reason.get().is_some()
    }

    pub async fn until_closed(&self) -> UpstreamError {
        self.closed.wait().await
    }

    pub async fn until_retired(&self) -> UpstreamError {
        self.retired.wait().await
    }

    /// Sends a notification or a response.
    pub async fn send(&self, message: String) -> Result<(), UpstreamError> {
        let gives_roots = self.roots_request.is_answered_by(&message);
        let sending = async {
            match &self.transport {
                Transport::Http(http) => http.send(message, self.revision.get().copied(), None).await,
                Transport::Sse(sse) => sse.send(message).await,
                Transport::Stdio(queue) => queue.send(message).await.map_err(|_| UpstreamError::Exited),
            }
        };
        let sent = tokio::select! {
            biased;
            error = self.until_closed() => Err(error),
            sent = timeout(limits::SEND_TIMEOUT, sending) => {
                sent.unwrap_or(Err(UpstreamError::timed_out(limits::SEND_TIMEOUT)))
            }
        };
        if gives_roots {
            self.roots_request.close_soon();
        }
        sent
    }

    /// Sends without waiting, if the server is keeping up.
    pub fn send_later(self: &Arc<Self>, message: String) {
        if let Ok(permit) = self.background_sends.clone().try_acquire_owned() {
            let channel = self.clone();
            tokio::spawn(async move {
                _ = channel.send(message).await;
                drop(permit);
            });
        }
    }

    /// Answers a server's request with an error. Anything else is dropped.
    pub fn decline(self: &Arc<Self>, message: &Message, why: &str) {
        if message.shape() == Shape::Request {
            self.send_later(Reply::from(RpcError::new(code::REFUSED, why)).into_message(message.raw_id()));
        }
    }

    /// Counts a change to the definitions, so that they are read again before the next call.
    pub(super) fn announce_definitions(&self) {
        self.announced.send_modify(|announced| announced.definitions += 1);
    }

    /// The same for a change that may have been missed. If the server limits its rate, calls do not wait for this.
    pub(super) fn suspect_definitions(&self) {
        self.announced.send_modify(|announced| {
            announced.definitions += 1;
            announced.precautions += 1;
        });
    }

    pub(super) fn is_stateless(&self) -> bool {
        self.revision.get().is_some_and(|revision| revision.is_stateless())
    }

    pub(super) fn handle_unsolicited(self: &Arc<Self>, message: Message) {
        self.roots_request.note(&message);
        (self.on_unsolicited)(self, message);
    }

    /// Whether the server keeps nothing between requests, so that callers can share the channel.
    pub(super) fn is_shareable(&self) -> bool {
        matches!(&self.transport, Transport::Http(http) if !http.is_private())
    }
}
