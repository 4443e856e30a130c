//! The audit trail: storing it, searching it, verifying it, forwarding it and expiring it.

mod forward;
mod intake;
mod losses;
mod refile;
mod retention;
mod search;
mod totals;
mod verify;

pub use forward::{Claim, Outgoing};
pub use totals::Totals;
