//! The registry's rules, with no I/O: what a file may say, what approval demands, and what policy follows.

mod audience;
mod budget;
mod check;
mod compile;
pub mod diff;
mod file;
pub mod gate;
mod label_order;
pub mod labels;
pub mod laptops;
pub mod launcher;
mod likeness;
pub mod listing;
mod loosening;
pub mod ownership;
pub mod plan;
pub mod posture;
mod profile;
pub mod proof;
mod publisher;
mod rebase;
pub mod removal;
mod resources;
pub mod scan;
mod server;
mod split;
mod team;
mod tightening;
mod tree;
mod webhook;

pub use audience::Audience;
pub use budget::{Budget, Footprint, Weight};
pub use check::cedar::without_shadow_rules;
pub use check::{Checked, Known, ServerSummary, check};
pub use compile::{Compiled, Part, compile};
pub use file::{Document, File, MAX_FILE_BYTES, Pace, manifests, read};
pub use loosening::loosened;
pub use profile::{LaptopsSpec, ProfileSpec};
pub use publisher::{KeyState, Publisher, PublisherKey, Signature};
pub use rebase::rebase;
pub use resources::{Kind, PublisherSpec, Resource, ResourceId, UNKNOWN_CONTACT};
pub use server::{Release, ServerSpec, State};
pub use split::{Split, split};
pub use team::TeamSpec;
pub use webhook::{EventKind, FLAG_WEBHOOK, SecretFile, WebhookFormat, WebhookSpec};

#[cfg(test)]
mod tests;
