//! Where a person's programs keep their settings, and how a link or a notification is shown to them.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::sys;

/// A command that opens a link in the person's browser, once the link is added as its last argument.
/// `BROWSER` can name the program.
pub fn link_opener() -> Command {
    std::env::var_os("BROWSER").map_or_else(sys::desktop::link_opener, Command::new)
}

/// The folder in which each desktop program has a folder of its own.
pub fn settings_folder(home: &Path) -> PathBuf {
    sys::desktop::settings_folder(home)
}

/// What a program that is installed as this Windows package sees in place of [`settings_folder`].
pub fn package_settings_folder(home: &Path, package: &str) -> Option<PathBuf> {
    sys::desktop::package_settings_folder(home, package)
}

/// Shows a notification on the person's desktop, if there is one. It does not wait, and a failure is ignored.
///
/// Other programs can read the text, so it must hold no secret.
pub fn notify(title: &str, body: &str) {
    let mut command = sys::desktop::notification(title, body);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    _ = std::thread::Builder::new().spawn(move || command.status());
}
