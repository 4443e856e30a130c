//! A server's command as it is, for a system that can confine nothing.

use std::ffi::OsString;

use picket_platform::process;
use tokio::process::Command;

use super::LocalCommand;
use crate::error::UpstreamError;

/// Of two variables with one name, in any case, the later counts.
pub fn command(local: &LocalCommand, variables: &[(OsString, OsString)]) -> Result<Command, UpstreamError> {
    let (program, arguments) = local.program_and_arguments()?;
    let search_path = variables.iter().rfind(|(name, _)| name.eq_ignore_ascii_case("PATH"));
    let search_path = search_path.map(|(_, value)| value.as_os_str());
    let file = process::find_program(program.as_os_str(), search_path).ok_or_else(|| {
        UpstreamError::other(format!(
            "cannot find {}; install it, or correct the command",
            program.display()
        ))
    })?;
    let mut command = Command::new(file);
    command.args(arguments).env_clear().envs(variables.iter().cloned());
    if let Some(cwd) = &local.cwd {
        if !cwd.is_dir() {
            return Err(UpstreamError::other(format!(
                "its `cwd`, {}, is not a folder",
                cwd.display()
            )));
        }
        command.current_dir(cwd);
    }
    Ok(command)
}
