//! Runs the system's own tools.

use std::io;
use std::process::{Command, Stdio};

/// Runs a tool to its end. If it fails, the error has what it said.
pub fn run(command: &mut Command) -> io::Result<()> {
    let name = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).output();
    let output = output.map_err(|error| io::Error::new(error.kind(), format!("cannot run {name}: {error}")))?;
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    Err(io::Error::other(format!("{name} failed: {}", said.trim())))
}
