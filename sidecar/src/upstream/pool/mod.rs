//! All the links to one server: one for each caller or window, unless the server keeps no state.
//!
//! `links` finds, starts and retires them, `definitions` checks what they list, `credentials` has what they
//! connect with, `package` what they run, and `workspace` the folder that each is for.

mod credentials;
mod definitions;
mod links;
mod package;
mod workspace;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use picket_guard::Refusal;
use picket_guard::catalog::Catalog;
use picket_mcp::capabilities::Capabilities;
use picket_mcp::message::Message;
use picket_proto::names::{Caller, ServerName};
use picket_proto::policy::{Defence, Entry, Millis, ServerPolicy, Settings, WORKSPACE_FOLDER};
use tokio::sync::{Semaphore, mpsc, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::channel::{OnUnsolicited, RpcChannel};
use super::connector::Connector;
use super::link::Link;
use super::link_budget::LinkBudget;
use super::report::Reports;
use super::user::Audience;
use crate::credentials::{Keyring, ServerTokens};
use crate::error::UpstreamError;
use crate::limits;
use crate::network::ReadPermit;
use crate::permissions::HostPermissions;

/// The caller that the sidecar connects as before any real one has come. No real name has a space in this position.
pub(super) const SIDECAR_CALLER: &str = "(picket sidecar)";

/// A message that a server sent outside any call.
pub struct UnsolicitedMessage {
    pub server: ServerName,
    pub caller: Caller,
    pub audience: Audience,
    pub channel: Arc<RpcChannel>,
    pub message: Message,
}

/// What every pool of a sidecar has in common.
pub struct PoolContext {
    pub permissions: HostPermissions,
    pub keyring: Arc<Keyring>,
    pub tasks: TaskTracker,
    pub link_budget: LinkBudget,
    pub reports: Reports,
    pub unsolicited: mpsc::Sender<UnsolicitedMessage>,
    /// Signalled whenever what some caller may see could have changed.
    pub changes: watch::Sender<()>,
}

/// The parts of the policy that a server's definitions are checked against.
struct PoolPolicy {
    settings: Arc<Settings>,
    server: Arc<ServerPolicy>,
}

pub struct Pool {
    name: ServerName,
    pub entry: Entry,
    /// Whether an exception lets its command start where Picket's own files cannot be hidden.
    pub may_be_exposed: bool,
    context: Arc<PoolContext>,
    /// Also locked while a link's state is replaced, so that no catalog is built from an older policy.
    policy: Mutex<PoolPolicy>,
    recheck_seconds: watch::Sender<u32>,
    links: Mutex<Vec<Arc<Link>>>,
    closed: CancellationToken,
    close_reason: OnceLock<Refusal>,
    /// The secrets that the server has been given, newest first.
    secrets: Mutex<Arc<[String]>>,
    /// Has one permit, so that large answers are read one at a time.
    large_answers: Arc<Semaphore>,
    /// None for a server that takes no token.
    server_tokens: Option<ServerTokens>,
    /// Built from the pins alone, for callers who have yet to sign in.
    catalog_of_pins: Mutex<Option<Arc<Catalog>>>,
    /// Whether its entry has `${workspaceFolder}`.
    pub needs_folder: bool,
    /// Held while its package is checked or fetched.
    install_turn: Arc<tokio::sync::Mutex<()>>,
    is_fetching: AtomicBool,
}

impl Pool {
    /// Connects at once, so that the first caller finds the pins checked and drift is seen while idle.
    pub fn start(
        context: &Arc<PoolContext>,
        settings: &Arc<Settings>,
        server: &Arc<ServerPolicy>,
        now: Millis,
    ) -> Arc<Self> {
        let closed = CancellationToken::new();
        let server_tokens = ServerTokens::new(settings, server, &context.keyring, &context.permissions, closed.clone());
        let pool = Arc::new(Self {
            name: server.name.clone(),
            entry: server.entry.clone(),
            may_be_exposed: server.may_be_exposed(now) || settings.allows_unconfined(now),
            context: context.clone(),
            policy: Mutex::new(PoolPolicy {
                settings: settings.clone(),
                server: server.clone(),
            }),
            recheck_seconds: watch::Sender::new(settings.recheck_seconds),
            links: Mutex::default(),
            closed,
            close_reason: OnceLock::new(),
            secrets: Mutex::default(),
            large_answers: Arc::new(Semaphore::new(1)),
            server_tokens,
            catalog_of_pins: Mutex::default(),
            needs_folder: server.entry.destination.uses(WORKSPACE_FOLDER),
            install_turn: Arc::default(),
            is_fetching: AtomicBool::new(false),
        });
        pool.start_first_link();
        pool
    }

    fn start_first_link(self: &Arc<Self>) {
        // A server that wants a person's token cannot be read until one comes.
        if self.entry.auth.as_ref().is_none_or(|auth| !auth.flow.is_personal()) {
            let mut links = self.links.lock();
            // With no room for it, the server is first read for a caller.
            links.extend(self.start_link(Capabilities::NONE, Audience::Every, None, self.sidecar_bearer()));
        }
    }

    /// Ends every call, stream and process. Those in flight are refused with `why`.
    pub fn close(&self, why: Refusal) {
        self.close_reason.get_or_init(|| why);
        self.closed.cancel();
        let mut links = self.links.lock();
        for checked in std::mem::take(&mut *links).iter().filter_map(|link| link.current()) {
            checked.connection.channel().close(UpstreamError::connection_closed());
        }
        drop(links);
        self.context
            .reports
            .send_modify(|reports| _ = reports.remove(&self.name));
    }

    /// Runs a task that the sidecar waits for when it stops.
    pub(super) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.context.tasks.spawn(task);
    }

    pub fn read_permit(&self) -> ReadPermit {
        ReadPermit::new(&self.large_answers)
    }

    /// Why the pool was closed; none while it is open.
    pub fn refusal(&self) -> Option<&Refusal> {
        self.close_reason.get()
    }

    pub(super) fn is_closed_by_policy(&self) -> bool {
        self.refusal().is_some_and(|why| why.defence != Defence::Upstream)
    }

    /// What `link` needs for one attempt to connect. The credentials are read afresh.
    pub(super) fn connector<'a>(&'a self, link: &Arc<Link>) -> Result<Connector<'a>, UpstreamError> {
        Ok(Connector {
            server: &self.name,
            destination: &self.entry.destination,
            credentials: self.read_credentials(link)?,
            offered: link.offered,
            permissions: &self.context.permissions,
            may_be_exposed: self.may_be_exposed,
            installed: None,
            workspace: None,
            tasks: &self.context.tasks,
            on_unsolicited: self.unsolicited_handler(link),
        })
    }

    /// Queues a message for the link's owner. It is declined if it may be another's, is too large, or finds no room.
    fn unsolicited_handler(&self, link: &Arc<Link>) -> OnUnsolicited {
        let server = self.name.clone();
        let queue = self.context.unsolicited.clone();
        let audience = link.audience.clone();
        let link = Arc::downgrade(link);
        Arc::new(move |channel: &Arc<RpcChannel>, message: Message| {
            let owner = link.upgrade().and_then(|link| link.owner.get().cloned());
            if let Some(caller) = owner
                && !channel.is_shareable()
                && message.size() <= limits::UNSOLICITED_BYTES
                && let Ok(permit) = queue.try_reserve()
            {
                permit.send(UnsolicitedMessage {
                    server: server.clone(),
                    caller,
                    audience: audience.clone(),
                    channel: channel.clone(),
                    message,
                });
            } else {
                channel.decline(&message, "no client is listening");
            }
        })
    }
}
