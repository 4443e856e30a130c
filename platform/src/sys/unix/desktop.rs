//! The desktop conventions of macOS, and of the systems that follow freedesktop.org.

use std::path::{Path, PathBuf};
use std::process::Command;

pub fn link_opener() -> Command {
    Command::new(if cfg!(target_os = "macos") { "open" } else { "xdg-open" })
}

pub fn settings_folder(home: &Path) -> PathBuf {
    if cfg!(target_os = "macos") {
        return home.join("Library/Application Support");
    }
    match std::env::var_os("XDG_CONFIG_HOME") {
        Some(folder) if !folder.is_empty() => folder.into(),
        _ => home.join(".config"),
    }
}

pub fn package_settings_folder(_: &Path, _: &str) -> Option<PathBuf> {
    None
}

/// The script takes the text as arguments, so that none of it is run.
const APPLE_SCRIPT: &str = "on run words_
display notification (item 2 of words_) with title (item 1 of words_)
end run";

/// The command that shows a notification.
pub fn notification(title: &str, body: &str) -> Command {
    if cfg!(target_os = "macos") {
        let mut command = Command::new("/usr/bin/osascript");
        command.args(["-e", APPLE_SCRIPT, "--", title, body]);
        return command;
    }
    // `notify-send` reads backslashes in the body as escapes, and the desktop reads it as markup.
    let body = escape_markup(body).replace('\\', r"\\");
    let mut command = Command::new("notify-send");
    command.args(["--app-name=Picket", "--", title, &body]);
    command
}

/// Makes text safe to put between XML tags.
pub fn escape_markup(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[cfg(all(test, not(target_os = "macos")))]
mod tests {
    use super::*;

    #[test]
    fn notification_is_neither_options_nor_markup() {
        let command = notification("--help", r"<a href='x'>R&D</a> \074");
        let arguments: Vec<_> = command.get_args().skip(1).collect();
        assert_eq!(
            arguments,
            ["--", "--help", r"&lt;a href='x'&gt;R&amp;D&lt;/a&gt; \\074"]
        );
    }
}
