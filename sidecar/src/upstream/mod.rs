//! Connections to servers.
//!
//! ```text
//! Pool (one for each server) ──▶ Link (one for each caller) ──▶ Connection ──▶ RpcChannel ──▶ HTTP, SSE or stdio
//! ```
//!
//! A link's `supervisor` has a `Connector` make the connection, and a `checker` read its `listing`.
//! Each request on a connection is an `Exchange`. `breaker` says how far a failure reaches.

mod announcements;
mod breaker;
mod channel;
mod checker;
mod connection;
mod connector;
mod exchange;
mod http;
mod inspect;
mod link;
mod link_budget;
mod listing;
mod pool;
mod probe;
mod report;
mod routing;
mod sse;
mod stdio;
mod supervisor;
mod unreadable;
mod user;

pub use connection::{Connection, Request};
pub use exchange::Exchange;
pub use inspect::{Inspection, InspectionOptions, inspect};
pub use link::{CheckedConnection, LinkHandle};
pub use link_budget::LinkBudget;
pub use pool::{Pool, PoolContext, UnsolicitedMessage};
pub use probe::probe;
pub use report::Reports;
pub use user::LinkUser;
