//! The control plane. It keeps no state of its own: Postgres holds all of it.
//!
//! ```text
//! CLI ──────REST──▶ rest ───────┐
//! browser ──HTML──▶ console ────┤
//! sidecar ──gRPC──▶ fleet ──────┼──▶ service ──▶ store ──▶ Postgres
//! cluster ────────▶ kubernetes ─┤
//! timers ─────────▶ jobs ───────┘
//! ```
//!
//! The service checks who may do what, and owns each transaction. The store holds the SQL. The rules are in
//! `picket_domain`, which does no I/O.

pub mod clock;
pub mod console;
mod domains;
mod fleet;
mod grpc;
mod jobs;
mod keys;
pub mod kubernetes;
mod metrics;
pub mod options;
mod outbound;
pub mod rest;
mod serve;
mod service;
mod store;
mod web;
mod webhooks;

pub use options::{Governance, Options};
pub use serve::{Addresses, serve};
pub use store::database::{database_version, host_urls};
