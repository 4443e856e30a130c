//! What every replica does in the background.

pub mod housekeeping;
pub mod siem;
mod siem_client;
mod siem_records;
pub mod webhook;
