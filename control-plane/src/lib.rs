//! The control plane. It keeps no state of its own: Postgres holds all of it.
//!
//! ```text
//! CLI ──REST──▶ api ──┐            ┌──▶ registry (rules, no I/O)
//!                     ├──▶ store ──┤
//! sidecar ─gRPC─▶ fleet ┘          └──▶ Postgres
//! ```

pub mod api;
mod authority;
mod error;
mod fleet;
mod metrics;
pub mod registry;
mod serve;
mod store;
mod webhook;

pub use serve::{Addresses, Options, serve};
