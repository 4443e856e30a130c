//! Where a person's programs keep their settings, and how a link or a notification is shown to them.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use crate::sys;

/// The program that opens a link in the person's browser.
pub const LINK_OPENER: &str = sys::desktop::LINK_OPENER;

/// The folder in which each desktop program has a folder of its own.
pub fn settings_folder(home: &Path) -> PathBuf {
    sys::desktop::settings_folder(home)
}

/// Shows a notification on the person's desktop, if there is one. It does not wait, and a failure is ignored.
///
/// Other programs can read the text, so it must hold no secret.
pub fn notify(title: &str, body: &str) {
    let mut command = sys::desktop::notification(title, body);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    _ = std::thread::Builder::new().spawn(move || command.status());
}
