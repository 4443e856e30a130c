//! The audit trail in Postgres.

mod filter;
mod forward;
mod intake;
mod retention;
mod search;
mod verify;

pub use forward::Outgoing;

/// The columns of a [`crate::trail::Filed`].
macro_rules! filed {
    () => {
        "seq, (extract(epoch FROM at) * 1000)::bigint AS at, hash, body, call_id, decision, server, tool, caller, defence,
         access, scope, approved, whole, identity, shadowed, terms"
    };
}
use filed;
