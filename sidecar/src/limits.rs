//! The sidecar's bounds. `docs/limits.md` says what happens at each.

use std::fmt::Display;
use std::time::Duration;

use picket_mcp::message::{RpcError, code};

pub const CONNECTIONS: usize = 2048;
/// Connections to the control socket. One more is closed, and its shim tries again.
pub const SHIMS: usize = 256;
/// Callers that the sidecar keeps any state for.
pub const CALLERS: usize = 100_000;
/// Egress's protected values and exemptions, of all callers together.
pub const REMEMBERED_VALUES: usize = 600_000;
pub const OPEN_CALLS_PER_CALLER: usize = 512;
/// The total for open requests and for large results that clients have yet to read.
pub const HELD_BYTES: usize = 112 << 20;
/// What even the smallest request counts as, which bounds their number too.
pub const BYTES_PER_CALL: usize = 32 << 10;
/// A request counts as this many times its size, for the copies made on its way to a server.
pub const REQUEST_COPIES: usize = 3;
/// A larger answer waits for its turn to be read, and a larger notification is dropped.
pub const LARGE_BYTES: usize = 1 << 20;
/// For each kind of handle: sessions, page cursors and tasks.
pub const HANDLES_PER_CALLER: usize = 4096;
pub const SUBSCRIPTIONS_PER_CLIENT: usize = 256;
/// `input_required` rounds in one call, and a server's requests waiting in one call.
pub const ROUNDS: usize = 64;
/// Records a second for what no client asked for: requests with no caller, and a server's own messages.
pub const UNSOLICITED_RECORDS_PER_SECOND: u32 = 100;

pub const LINKS_PER_SERVER: usize = 128;
/// Of one caller's, on one server. Many clients leave without ending their session.
pub const WINDOW_LINKS: usize = 8;
/// Links to all servers together. A command's counts as several.
pub const SESSIONS: usize = 6000;
/// Callers' tokens in memory. Past it, those not in use are dropped, and read or got again when needed.
pub const TOKENS_PER_SERVER: usize = 4096;
/// Sign-ins under way.
pub const SIGN_INS: usize = 4096;
/// JWTs whose signatures have been checked.
pub const VERIFIED_TOKENS: usize = 4096;
/// Pages in one of a server's lists.
pub const PAGES: usize = 1000;
pub const DEFINITIONS_PER_SERVER: usize = 20_000;
pub const DEFINITION_BYTES_PER_SERVER: usize = 16 << 20;
/// A server's messages that wait for one slow client.
pub const QUEUED_BYTES: usize = 8 << 20;
/// One message that a server sends outside any call.
pub const UNSOLICITED_BYTES: usize = 256 << 10;
/// Connections from one sandbox to one host.
pub const SANDBOX_CONNECTIONS: usize = 128;
/// Calls in a row that may fail before their server has to show, by a list, that it still works.
pub const FAILURES_TO_DOUBT: u32 = 5;
/// For how many of the profile's intervals a reading stands while later ones fail.
pub const RECHECKS_MISSED: u32 = 5;

/// For a client to send a request, or to read what it is sent.
pub const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);
/// For an operator to answer, and then for the caller to try again.
pub const APPROVAL_LIFETIME: Duration = Duration::from_secs(900);
pub const APPROVALS_PER_CALLER: usize = 32;
/// The arguments of all calls that wait for an operator. One call's may be [`LARGE_BYTES`].
pub const APPROVAL_BYTES: usize = 16 << 20;
/// Tunnels through `--proxy-listen`. More wait their turn.
pub const TUNNELS: usize = 256;
/// For the control plane to store a write's record, where the profile asks for that.
pub const CENTRAL_AUDIT: Duration = Duration::from_secs(10);
pub const SIGN_IN_LIFETIME: Duration = Duration::from_secs(600);
/// The least time between two failed attempts to get one caller a token.
pub const TOKEN_RETRY: Duration = Duration::from_secs(2);
/// For a client, or the person behind it, to answer a request.
pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(300);
/// For a server to start and list its definitions. A first `npx` run downloads its package.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(60);
/// For a package to be locked, or fetched and installed.
pub const FETCH_TIMEOUT: Duration = Duration::from_secs(900);
/// For a server whose calls have been failing to list its definitions.
pub const DOUBTED_READING_TIMEOUT: Duration = Duration::from_secs(10);
/// A request that has had no answer for this long gets a stream, so that no idle timer on the way ends it.
pub const FIRST_BYTE: Duration = Duration::from_secs(10);
/// How long after its start a server is waited for by a merged list.
pub const LIST_WAIT_REMOTE: Duration = Duration::from_secs(3);
pub const LIST_WAIT_LOCAL: Duration = Duration::from_secs(10);
/// For a server to be ready for a call.
pub const CALL_WAIT: Duration = Duration::from_secs(30);
/// How long a call waits for a new attempt to connect to a server that is down.
pub const RECONNECT_WAIT: Duration = Duration::from_secs(3);
/// How long a merged list waits for a token.
pub const LIST_TOKEN_WAIT: Duration = Duration::from_secs(3);
/// How long a merged list waits for a newer reading of a server that has been read.
pub const LIST_CHECK_WAIT: Duration = Duration::from_millis(600);
/// Among this many servers one is often slow, so a list waits only [`LIST_WAIT_MANY`] and then shows that one's pins.
pub const MANY_SERVERS: usize = 10;
pub const LIST_WAIT_MANY: Duration = Duration::from_millis(700);
/// For a server to take a notification or a response.
pub const SEND_TIMEOUT: Duration = Duration::from_secs(30);
/// For a server to answer a request whose answer nobody needs.
pub const BACKGROUND_REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// For a server to answer `logging/setLevel`.
pub const SET_LOG_LEVEL_TIMEOUT: Duration = Duration::from_secs(3);
/// For a server to answer the request that asks for its OAuth challenge.
pub const AUTH_CHALLENGE_TIMEOUT: Duration = Duration::from_secs(10);
/// For an HTTP connection to open.
pub const SOCKET_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a connection is idle before TCP starts to probe it.
pub const TCP_KEEPALIVE: Duration = Duration::from_secs(30);
/// A stream of announcements that stayed open for longer than this resets the back-off.
pub const STABLE_STREAM_AGE: Duration = Duration::from_secs(10);
/// How long an unused link is kept.
pub const IDLE_LINK: Duration = Duration::from_secs(1800);
pub const HANDLE_LIFETIME: Duration = Duration::from_secs(3600);
pub const TASK_LIFETIME: Duration = Duration::from_secs(24 * 3600);
pub const SESSION_LIFETIME: Duration = Duration::from_secs(24 * 3600);

/// The error for a request that comes when one of these limits has been reached.
pub fn reached(limit: impl Display) -> RpcError {
    RpcError::new(
        code::BUSY,
        format!("Picket has reached its limit of {limit}; try again shortly"),
    )
}

/// Work on a message larger than this would hold up the other callers that its thread serves.
const HEAVY_BYTES: usize = 256 << 10;

/// Runs `work`. If its message is large, the thread's other tasks are first handed to another thread.
pub fn offload_if_large<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes > HEAVY_BYTES {
        tokio::task::block_in_place(work)
    } else {
        work()
    }
}

/// Lets through a number of events each second.
#[derive(Debug, Default)]
pub struct RateLimiter(parking_lot::Mutex<Window>);

/// The events counted in one second of uptime.
#[derive(Debug, Default)]
struct Window {
    second: i64,
    events: u32,
}

impl RateLimiter {
    /// Counts an event, and returns whether it is within the limit.
    pub fn allows(&self, per_second: u32) -> bool {
        let second = crate::clock::uptime() / 1000;
        let mut window = self.0.lock();
        if window.second != second {
            *window = Window { second, events: 0 };
        }
        window.events = window.events.saturating_add(1);
        window.events <= per_second
    }
}
