//! What the black-box tests and the benchmark stand on: the real binaries, a scripted MCP server that
//! keeps everything it is sent, and a client of either era. None of it shares code with the sidecar.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    reason = "a harness fails its test by panicking"
)]

mod browser;
mod cable;
mod client;
mod clock;
mod cluster;
mod domain;
mod fixture;
mod laptop;
mod operator;
pub mod peers;
mod picket;
mod piped;
mod pod;
mod postgres;
pub mod process;
mod provider;
mod ran;
pub mod records;
mod registry;
mod stand_in;
mod systemd;

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

pub use browser::Browser;
pub use cable::Cable;
pub use client::{Client, Reply, Stream};
pub use clock::Clock;
pub use cluster::Cluster;
pub use domain::Domain;
pub use fixture::{Answer, Call, Fixture, Pki, Received, claims, text};
pub use laptop::Laptop;
pub use operator::{Hook, Operator};
pub use picket::{Picket, Replica, Sidecar, program};
pub use piped::Piped;
pub use pod::{Pod, Release};
pub use postgres::Postgres;
pub use provider::{CLIENT_SECRET, Provider, browse, browse_until, signing_in};
pub use ran::Ran;
pub use registry::{Registry, resource};
pub use serde_json::{Value, json};
pub use stand_in::StandIn;
use tokio::runtime::Runtime;

/// How long anything is waited for before a test fails. No test passes by being quick.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Runs the fixtures and the clients' sockets, so that tests can be plain functions.
pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub const STATELESS: &str = "2026-07-28";
pub const HANDSHAKE: &str = "2025-11-25";
pub const ERAS: [&str; 2] = [STATELESS, HANDSHAKE];

/// Polls until `check` has something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep((started.elapsed() / 8).clamp(Duration::from_millis(10), Duration::from_millis(250)));
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// A loopback address that nothing listens on. It is below the ports that the kernel gives out, so no other test gets it.
pub fn free_address() -> String {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    loop {
        let offset = (std::process::id() * 97 + TAKEN.fetch_add(1, Ordering::Relaxed)) % 10_000;
        let address = format!("127.0.0.1:{}", 20_000 + offset);
        if std::net::TcpListener::bind(&address).is_ok() {
            return address;
        }
    }
}

/// `base` with the members of `more` set in it.
pub fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

/// Asserts that some text holds each of some parts.
#[macro_export]
macro_rules! assert_has {
    ($text:expr, $($part:expr),+ $(,)?) => {{
        let text = $text.to_string();
        $(assert!(text.contains(&$part[..]), "{:?} is not in: {text:.3000}", $part);)+
    }};
}

#[macro_export]
macro_rules! assert_lacks {
    ($text:expr, $($part:expr),+ $(,)?) => {{
        let text = $text.to_string();
        $(assert!(!text.contains(&$part[..]), "{:?} is in: {text:.3000}", $part);)+
    }};
}

/// Numbers and keys that serde_json cannot hold are checked in the raw text instead.
pub fn parse(text: &str) -> Value {
    serde_json::from_str(&text.replace("1e400", "0").replace("serde_json::private", ""))
        .unwrap_or_else(|error| panic!("{error}: {text:.500}"))
}
