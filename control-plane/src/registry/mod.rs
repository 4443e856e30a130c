//! The registry's rules, with no I/O: what a file may say, and what policy it gives.

mod compile;
pub mod diff;
mod file;
mod resources;
mod rules;
mod tree;

pub(crate) use compile::{Registered, compile};
pub(crate) use file::read;
pub use file::{File, MAX_FILE_BYTES};
pub use resources::{ProfileSpec, PublisherSpec, Resource, Seconds, ServerSpec};
pub(crate) use rules::{Known, check};

#[cfg(test)]
mod tests;
