//! A question in a window of the desktop's own.
//!
//! The text goes to the window's program on one pipe, and the answer comes back on another. There is no port or link by
//! which a browser or another user could read or answer it. An unconfined program of the same user still could.

use std::io;
use std::process::Stdio;

use tokio::io::AsyncWriteExt;

use crate::sys;

/// Shows plain text, a button that says no, and a button for each of `choices`. Enter presses the one that says no.
///
/// Returns the choice that was pressed, or None for a no. Fails if no window can be shown. Dropping the future closes
/// the window.
pub async fn ask(text: &str, no: &'static str, choices: &[&'static str]) -> io::Result<Option<&'static str>> {
    let buttons = choices.to_vec();
    let command = tokio::task::spawn_blocking(move || sys::dialog::command(no, &buttons)).await?;
    let program = command.get_program().display().to_string();
    let mut child = tokio::process::Command::from(command)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .map_err(|error| io::Error::new(error.kind(), format!("cannot run {program}: {error}")))?;
    let input = child.stdin.take();
    let write = async move { input.ok_or(io::ErrorKind::BrokenPipe)?.write_all(text.as_bytes()).await };
    let (written, output): (io::Result<()>, _) = tokio::join!(write, child.wait_with_output());
    let output = output?;
    if !sys::dialog::was_shown(&output) {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(io::Error::other(format!("{program} failed: {}", said.trim())));
    }
    // A yes counts only for the whole text.
    let pressed = written.map_or(&[][..], |()| output.stdout.trim_ascii());
    Ok(choices.iter().copied().find(|choice| choice.as_bytes() == pressed))
}
