//! Picket's defences, one module each, with no I/O: time and randomness are arguments.
//!
//! ```text
//! a server's definitions ──▶ Catalog: namespacing, allowlist, pinning
//! data toward a server   ──▶ Guard::outbound: markers, egress, approvals
//! text toward the model  ──▶ Guard::inbound: redaction, remembering, fencing
//! ```

mod allowlist;
pub mod approvals;
pub mod audit;
pub mod catalog;
pub mod egress;
mod fencing;
mod keys;
mod namespacing;
mod pinning;
mod pipeline;
mod redaction;
mod refusal;
pub mod requests;

pub use keys::Keys;
pub use pipeline::{Carrier, Cleared, Guard, Inbound, Outbound, admit};
pub use refusal::Refusal;
