//! Starts a local server where it cannot see Picket's own files and, if it has a `sandbox`, where only what
//! that grants exists.
//!
//! On Linux:
//!
//! ```text
//! `start` ──▶ this program (`launcher`), which hides Picket's own files and then becomes
//!                ├─▶ the server, or
//!                └─▶ sh ──▶ bwrap ──▶ this program (`inside`) ──▶ the server
//!                                          │ one Unix socket for each granted host
//!                             `hosts` ◀────┘
//! ```
//!
//! On macOS the launcher becomes `sandbox-exec`, with a profile from `seatbelt`. Windows can confine nothing, so there
//! a server needs an exception, and is started by `direct`.

mod bubblewrap;
mod direct;
mod folders;
mod grants;
mod hosts;
mod inside;
mod launcher;
mod local_command;
mod proxy;
mod seatbelt;
mod start;
mod watch;

use std::time::Duration;

use picket_platform::{isolation, service};

pub use folders::{EmptyProject, real_path, workspace_folder};
pub use local_command::{LocalCommand, with_home};
pub use start::{StartedCommand, check_hiding, check_sandbox, start};
pub use watch::HiddenFileWatch;

const ACCEPT_RETRY: Duration = Duration::from_millis(50);

/// `None` unless this process was started as one of the helpers here.
pub(crate) fn run_helper_if_asked() -> Option<anyhow::Result<()>> {
    match std::env::args_os().nth(1)?.to_str()? {
        inside::FLAG => Some(inside::main()),
        launcher::FLAG => Some(launcher::main()),
        watch::FLAG => Some(watch::main()),
        isolation::MAP_FLAG => Some(isolation::map_parent_ids()),
        _ => service::supervise_if_asked(),
    }
}

/// Tries until `accept` gives a connection. It can fail for a while, when file descriptors run short.
async fn next_connection<T, F: Future<Output = std::io::Result<T>>>(accept: impl Fn() -> F) -> T {
    loop {
        match accept().await {
            Ok(connection) => return connection,
            Err(_) => tokio::time::sleep(ACCEPT_RETRY).await,
        }
    }
}
