//! Files, clocks, processes and signals, and all else that differs between operating systems.
//!
//! The public modules have the same API on every system. They call `sys`, which holds each system's own code. To add a
//! system, add its files to `sys` and choose them in `sys/mod.rs`.

pub mod clock;
mod confinement;
pub mod desktop;
pub mod dialog;
pub mod files;
mod hidden;
pub mod isolation;
pub mod net;
pub mod process;
pub mod service;
mod shutdown;
mod sys;
pub mod user;
mod user_service;
