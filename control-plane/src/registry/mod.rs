//! The registry's rules, with no I/O: what a file may say, and what policy it gives.

mod budget;
mod check;
mod compile;
pub mod diff;
mod file;
mod profile;
mod resources;
mod server;
mod tree;

pub use budget::{Budget, Footprint};
pub(crate) use check::{Checked, Known, check};
pub(crate) use compile::{Registered, compile};
pub(crate) use file::read;
pub use file::{File, MAX_FILE_BYTES};
pub use profile::ProfileSpec;
pub use resources::{PublisherSpec, Resource, Seconds};
pub use server::ServerSpec;

#[cfg(test)]
mod tests;
