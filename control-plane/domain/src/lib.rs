//! The registry's types and rules. Nothing here does I/O or reads a clock: the time is always an argument.
//!
//! ```text
//! events, export, flow, replay, trail ──▶ model ──▶ registry ──▶ actor ──▶ error
//! ```

pub mod actor;
pub mod error;
pub mod events;
pub mod export;
pub mod flow;
pub mod model;
pub mod registry;
pub mod replay;
pub mod text;
pub mod timeline;
pub mod trail;
