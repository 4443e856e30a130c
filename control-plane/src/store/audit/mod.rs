//! The audit trail's tables.

pub mod activity;
pub(super) mod filter;
pub mod forward;
pub mod intake;
pub mod losses;
pub mod refile;
pub mod replay;
pub mod retention;
pub mod search;
pub mod totals;
pub mod verify;

use picket_proto::grpc::Signed;

/// A signed statement, as its two columns hold it.
#[derive(sqlx::FromRow)]
struct SignedRow {
    statement: String,
    signature: Vec<u8>,
}

impl From<SignedRow> for Signed {
    fn from(SignedRow { statement, signature }: SignedRow) -> Self {
        Self { statement, signature }
    }
}

/// The columns of a [`picket_domain::trail::Filed`].
macro_rules! record_columns {
    () => {
        "seq, (extract(epoch FROM at) * 1000)::bigint AS at, hash, body, call_id, decision, server, tool, caller,
         defence, access, scope, approved, whole, identity, shadowed, terms"
    };
}
use record_columns;
