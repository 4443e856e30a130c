//! Audit records: written to a local spool first, and shipped from there.

mod entry;
mod segment;
mod ship;
mod spool;

pub use entry::Entry;
pub use ship::ship;
pub use spool::Spool;

#[cfg(test)]
mod tests;
