//! The SQL, and nothing else.
//!
//! Each function is one statement or a few. It takes a connection and plain values or domain types, and returns rows or
//! domain types. It knows no actor, applies no rule, words no error, and neither begins nor commits.

pub mod announcements;
pub mod apply;
pub mod approvals;
pub mod audit;
pub mod canaries;
pub mod clock;
pub mod clock_repair;
mod connection;
pub mod credentials;
pub mod database;
pub mod deletion;
pub mod deprecations;
pub mod disconnects;
pub mod drills;
mod error;
pub mod evidence;
pub mod explain;
pub mod fleet;
pub mod grants;
pub mod incident;
pub mod intake;
mod json;
pub mod keys;
pub mod laptops;
pub mod log;
pub mod managed;
pub mod notifications;
pub mod operators;
pub mod parts;
pub mod pins;
pub mod policies;
pub mod posture;
pub mod proofs;
pub mod publishers;
pub mod readings;
pub mod registry;
pub mod replicas;
pub mod reports;
pub mod requests;
pub mod resources;
pub mod review_queue;
pub mod reviews;
pub mod rows;
pub mod servers;
pub mod sessions;
pub mod settings;
pub mod submissions;
pub mod summaries;
pub mod teams;
pub mod tokens;
pub mod webhooks;

pub use connection::{Connection, Executor, Pool, Transaction, acquire, begin, begin_audit_snapshot, begin_on};
pub use error::{Error, Result};
use json::{document, documents};
use picket_proto::time::{Millis, Time};

/// A time as text that Postgres casts to `timestamptz` with no loss.
fn timestamp(time: Millis) -> String {
    Time::from_millis(time).exact()
}
