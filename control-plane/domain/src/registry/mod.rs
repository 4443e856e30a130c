//! The registry's rules, with no I/O: what a file may say, what approval demands, and what policy follows.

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
pub mod plan;
pub mod posture;
mod profile;
pub mod proof;
mod publisher;
mod resources;
pub mod scan;
mod server;
mod split;
mod tightening;
mod tree;

pub use budget::{Budget, Footprint, Weight};
pub use check::{Checked, Known, ServerSummary, check};
pub use compile::{Compiled, Part, compile};
pub use file::{Document, File, MAX_FILE_BYTES, manifests, read};
pub use loosening::loosened;
pub use profile::{LaptopsSpec, ProfileSpec};
pub use publisher::{KeyState, Publisher, PublisherKey, Signature};
pub use resources::{Kind, PublisherSpec, Resource, UNKNOWN_CONTACT};
pub use server::{Release, ServerSpec, State};
pub use split::{Split, split};

#[cfg(test)]
mod tests;
