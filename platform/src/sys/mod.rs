//! Each operating system's own code. This is the only place that chooses between systems.
//!
//! A system provides the modules `clock`, `desktop`, `dialog`, `files`, `isolation`, `net`, `process`, `service`,
//! `tree` and `user`, and its `CONFINEMENT`. Linux and macOS share `unix`, which leaves the rest to `variant`.

#[cfg(unix)]
mod unix;
#[cfg(unix)]
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(target_os = "macos", path = "macos/mod.rs")]
mod variant;
#[cfg(windows)]
mod windows;

#[cfg(not(target_os = "linux"))]
#[path = "no_namespaces.rs"]
pub mod isolation;

#[cfg(target_os = "linux")]
pub use self::variant::isolation;
#[cfg(windows)]
pub use self::windows::{CONFINEMENT, clock, desktop, dialog, files, net, process, service, tree, user};
#[cfg(unix)]
pub use self::{
    unix::{clock, desktop, files, net, process, service, tree, user},
    variant::{CONFINEMENT, dialog},
};
