//! The description of how to stop a process tree.

use std::time::Duration;

/// A request that a process stop.
#[derive(Debug, Clone, Copy)]
pub enum Signal {
    /// The usual request, which is SIGTERM on Unix.
    Terminate,
    /// What Ctrl-C sends, which is SIGINT on Unix.
    Interrupt,
}

/// How a process tree is stopped: it is sent `signal`, and whatever is left after `grace` is killed.
/// Windows has no signals, so there it only gets the grace.
#[derive(Debug, Clone, Copy)]
pub struct Shutdown {
    pub signal: Signal,
    pub grace: Duration,
}
