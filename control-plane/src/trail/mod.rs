//! How the audit trail is filed, sealed and checked. No I/O.
//!
//! A chain is cut into spans. Each has a signed seal that names its first and last hash and the span before it, so
//! whoever can write to Postgres, but lacks the key, cannot change a record and mend the hashes to match.

mod check;
mod columns;
mod seal;

pub use check::Check;
pub use columns::{Columns, Filed, mentions, term, word_terms};
pub use seal::{Checkpoint, Horizon, Mark, Owner, Seal, week_of};
