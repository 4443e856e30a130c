//! The contract between the control plane and its sidecars.
//!
//! ```text
//! control plane ── Signed(Manifest), Signed(Lease), Signed(Reconnect) ──▶ sidecar
//!               ◀── acknowledgements, reports, audit records (OTLP) ──
//! ```

pub mod account;
pub mod audit;
mod deprecation;
mod disconnect;
mod entry;
pub mod finding;
pub mod fingerprint;
pub mod flow;
pub mod grpc;
pub mod identity;
mod json;
pub mod labels;
pub mod laptop;
mod lease;
pub mod lock;
pub mod names;
pub mod otlp;
mod package;
pub mod policy;
pub mod probe;
pub mod sealing;
mod settings;
pub mod signing;
pub mod spool;
mod text;
pub mod time;
pub mod token;
pub mod varying;
pub mod verbatim;
pub mod words;

pub use json::{text_at, to_json};
pub use text::truncate;
