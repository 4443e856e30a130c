//! What all Unix systems have in common.

pub mod clock;
pub mod desktop;
pub mod files;
pub mod net;
pub mod process;
mod tool;
pub mod tree;
pub mod user;

// Tests check the text of macOS's file on every system.
#[cfg(any(target_os = "macos", test))]
#[cfg_attr(not(target_os = "macos"), expect(dead_code, reason = "only its text is tested"))]
pub mod launchd;
#[cfg(not(target_os = "macos"))]
pub mod systemd;

#[cfg(target_os = "macos")]
pub use launchd as service;
#[cfg(not(target_os = "macos"))]
pub use systemd as service;
