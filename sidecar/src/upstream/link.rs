//! A link: a connection to a server that a `supervisor` keeps open, and whose definitions it keeps checked.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use picket_guard::catalog::Catalog;
use picket_mcp::capabilities::Capabilities;
use picket_proto::names::Caller;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::channel::Announced;
use super::connection::Connection;
use super::listing::Listing;
use super::user::{Audience, LinkUser};
use crate::backoff::Backoff;
use crate::credentials::Bearer;
use crate::error::UpstreamError;
use crate::{clock, limits};

/// A call may bring a failed server's next attempt forward, but only this often.
const MIN_RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub(super) const MAX_RETRY_DELAY: Duration = Duration::from_secs(30);

/// A connection whose definitions have been checked.
pub struct CheckedConnection {
    pub connection: Arc<Connection>,
    /// Links that list the same share one.
    pub catalog: Arc<Catalog>,
    pub(super) listing: Arc<Listing>,
    /// The announcements that had been made when the definitions were read.
    pub announced: Announced,
}

impl CheckedConnection {
    /// How many changes to its definitions the server has announced by now.
    fn changes_announced(&self) -> u64 {
        self.connection.channel().announced.borrow().definitions
    }

    fn is_open(&self) -> bool {
        !self.connection.channel().is_retired()
    }

    pub(super) fn is_shareable(&self) -> bool {
        self.connection.channel().is_shareable()
    }
}

#[derive(Clone)]
pub(super) enum State {
    Starting {
        since: Instant,
    },
    Up(Arc<CheckedConnection>),
    Down {
        error: UpstreamError,
        attempted_at: Instant,
    },
}

/// What a link is wanted for. A call waits longer than a list, and waits for a failed server to be tried again.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Call,
    List {
        /// How long after its start the server is waited for.
        startup_wait: Duration,
    },
}

impl Purpose {
    pub fn token_wait(self) -> Duration {
        match self {
            Self::Call => limits::CALL_WAIT,
            Self::List { .. } => limits::LIST_TOKEN_WAIT,
        }
    }
}

pub(super) struct Link {
    pub offered: Capabilities,
    pub audience: Audience,
    /// What `${workspaceFolder}` stands for. Without it, a server that needs one is only read.
    pub folder: Option<String>,
    /// The first caller to use it. Nobody else may, unless the server keeps no state.
    pub owner: OnceLock<Caller>,
    /// Its owner's token, for a server that takes one.
    pub bearer: Option<Arc<Bearer>>,
    pub state: watch::Sender<State>,
    /// By [`clock::uptime`].
    pub used_at: AtomicI64,
    pub stop: CancellationToken,
    /// Wakes the supervisor from its back-off.
    retry_now: Notify,
    /// Ends the pause before the next reading, for a call that waits on it.
    pub check_now: Notify,
    /// Whether its readings are being put off, since the server keeps announcing changes.
    pub is_throttled: AtomicBool,
}

/// A link in use. Holding it keeps the link from being closed as idle.
#[derive(Clone)]
pub struct LinkHandle {
    pub(super) link: Arc<Link>,
    pub checked: Arc<CheckedConnection>,
}

impl LinkHandle {
    /// The project that its server works on, if its entry has one.
    pub fn folder(&self) -> Option<&str> {
        self.link.folder.as_deref()
    }
}

impl Link {
    /// A link that only its pool and its supervisor hold is idle.
    pub const IDLE_HOLDERS: usize = 2;

    pub fn new(
        offered: Capabilities,
        audience: Audience,
        folder: Option<String>,
        bearer: Option<Arc<Bearer>>,
        stop: CancellationToken,
    ) -> Self {
        let owner = match bearer.as_ref().and_then(|bearer| bearer.caller()) {
            Some(caller) => OnceLock::from(caller),
            None => OnceLock::new(),
        };
        Self {
            offered,
            audience,
            folder,
            owner,
            bearer,
            state: watch::Sender::new(State::Starting { since: Instant::now() }),
            used_at: clock::uptime().into(),
            stop,
            retry_now: Notify::new(),
            check_now: Notify::new(),
            is_throttled: AtomicBool::new(false),
        }
    }

    /// Its connection, if it is up.
    pub fn current(&self) -> Option<Arc<CheckedConnection>> {
        match &*self.state.borrow() {
            State::Up(checked) => Some(checked.clone()),
            _ => None,
        }
    }

    /// Whether `user` may use it while it has the connection `checked`.
    pub fn serves(&self, user: LinkUser<'_>, checked: Option<&CheckedConnection>) -> bool {
        let is_own = self.owner.get() == Some(user.caller()) && self.audience.includes(user.window);
        is_own || checked.is_some_and(CheckedConnection::is_shareable)
    }

    /// Waits out the back-off, or until a request wants the server.
    pub async fn wait_to_retry(&self, backoff: &mut Backoff) {
        tokio::select! {
            () = backoff.wait() => {}
            () = self.retry_now.notified() => {}
        }
    }

    pub fn is_starting(&self) -> bool {
        matches!(&*self.state.borrow(), State::Starting { .. })
    }

    /// Whether it is down, or has been starting for longer than `wait`.
    pub fn is_failing(&self, wait: Duration) -> bool {
        match &*self.state.borrow() {
            State::Up(_) => false,
            State::Starting { since } => since.elapsed() > wait,
            State::Down { .. } => true,
        }
    }

    /// Waits until every change announced so far has been checked. A list that cannot wait gets the last reading,
    /// since it shows only pins.
    pub async fn wait_until_checked(&self, purpose: Purpose) -> Result<Arc<CheckedConnection>, UpstreamError> {
        self.used_at.store(clock::uptime(), Relaxed);
        let before = self.state.borrow().clone();
        let deadline = match &before {
            State::Up(checked) if checked.announced.definitions == checked.changes_announced() && checked.is_open() => {
                return Ok(checked.clone());
            }
            State::Up(checked) => match purpose {
                Purpose::Call => {
                    self.check_now.notify_one();
                    Instant::now() + limits::CALL_WAIT
                }
                Purpose::List { .. } if self.is_throttled.load(Relaxed) => return Ok(checked.clone()),
                Purpose::List { .. } => Instant::now() + limits::LIST_CHECK_WAIT,
            },
            State::Starting { since } => match purpose {
                Purpose::Call => Instant::now() + limits::CALL_WAIT,
                Purpose::List { startup_wait } => *since + startup_wait,
            },
            State::Down { error, attempted_at } if attempted_at.elapsed() < MIN_RETRY_INTERVAL => {
                return Err(error.clone());
            }
            State::Down { error, .. } => {
                self.retry_now.notify_waiters();
                match purpose {
                    Purpose::Call => Instant::now() + limits::RECONNECT_WAIT,
                    Purpose::List { .. } => return Err(error.clone()),
                }
            }
        };

        let changes_to_check = match &before {
            State::Up(checked) => checked.changes_announced(),
            _ => 0,
        };
        let mut states = self.state.subscribe();
        let settling = states.wait_for(|now| has_settled(&before, now, changes_to_check));
        let settled = timeout_at(deadline, settling).await.ok().and_then(Result::ok);
        match settled.as_deref().unwrap_or(&before) {
            State::Up(checked) if settled.is_some() || matches!(purpose, Purpose::List { .. }) => Ok(checked.clone()),
            State::Down { error, .. } => Err(error.clone()),
            _ => Err(UpstreamError::other(
                "its definitions have not been checked yet; try again shortly",
            )),
        }
    }
}

/// Whether a wait that began in the state `before` is over: the definitions are checked, or there is a new failure.
fn has_settled(before: &State, now: &State, changes_to_check: u64) -> bool {
    match (before, now) {
        (_, State::Starting { .. }) => false,
        (_, State::Up(new)) if !new.is_open() => false,
        (State::Up(old), State::Up(new)) if Arc::ptr_eq(&old.connection, &new.connection) => {
            new.announced.definitions >= changes_to_check
        }
        (_, State::Up(_)) => true,
        (State::Down { attempted_at: old, .. }, State::Down { attempted_at: new, .. }) => old != new,
        (_, State::Down { .. }) => true,
    }
}
