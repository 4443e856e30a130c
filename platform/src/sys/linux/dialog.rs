//! A question in a window of zenity's.

use std::process::{Command, Output};

/// A user's service can start before the desktop, which then gives these to systemd.
const SESSION_VARIABLES: [&str; 3] = ["DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY"];

/// It reads the text from its input, and prints the choice that is pressed.
pub fn command(no: &str, choices: &[&str]) -> Command {
    let mut command = Command::new("zenity");
    command
        .args(["--text-info", "--title=Picket", "--width=720", "--height=480"])
        .arg("--cancel-label=Close")
        .arg(format!("--ok-label={no}"))
        .args(choices.iter().map(|choice| format!("--extra-button={choice}")));
    let session = Command::new("systemctl").args(["--user", "show-environment"]).output();
    let session = session.map(|output| output.stdout).unwrap_or_default();
    let session = String::from_utf8_lossy(&session);
    let variables = session.lines().filter_map(|line| line.split_once('='));
    command.envs(variables.filter(|(name, _)| SESSION_VARIABLES.contains(name)));
    command
}

/// zenity ends with code 1 both for most buttons and for want of a display.
pub fn was_shown(output: &Output) -> bool {
    matches!(output.status.code(), Some(0 | 1)) && !String::from_utf8_lossy(&output.stderr).contains("open display")
}
