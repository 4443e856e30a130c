//! Each operating system's own code. This is the only place that chooses between systems.
//!
//! A system provides the modules `clock`, `desktop`, `files`, `isolation`, `net`, `process`, `service`, `tree` and `user`.
//! Unix systems share `unix`, which leaves what differs among them to `variant`.

mod tool;
#[cfg(unix)]
mod unix;
#[cfg(unix)]
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "other_unix.rs")]
mod variant;

#[cfg(unix)]
pub use self::{
    unix::{clock, desktop, files, net, process, service, tree, user},
    variant::isolation,
};
