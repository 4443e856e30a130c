//! This process's console events and handles on Windows, and how it runs other programs.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::windows::io::AsRawHandle;
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use filedescriptor::{FileDescriptor, StdioDescriptor};
use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close, ctrl_logoff, ctrl_shutdown};
use tokio_util::sync::CancellationToken;

/// The program gets a console with no window, which its own children then share.
pub const CREATE_NO_WINDOW: u32 = 0x0800_0000;
const CREATE_NEW_PROCESS_GROUP: u32 = 0x0000_0200;
const CREATE_BREAKAWAY_FROM_JOB: u32 = 0x0100_0000;

/// The kinds of file that can be started, in the order in which `cmd.exe` tries them.
const EXTENSIONS: [&str; 4] = ["com", "exe", "bat", "cmd"];

pub const SYSTEM_VARIABLES: &[&str] = &[
    "APPDATA",
    "ComSpec",
    "HOME",
    "HOMEDRIVE",
    "HOMEPATH",
    "LOCALAPPDATA",
    "PATHEXT",
    "PROCESSOR_ARCHITECTURE",
    "ProgramData",
    "ProgramFiles",
    "ProgramFiles(x86)",
    "SystemDrive",
    "SystemRoot",
    "TEMP",
    "TMP",
    "USERNAME",
    "USERPROFILE",
    "windir",
];

pub fn cancel_on_stop_signal(stop: &CancellationToken) -> io::Result<()> {
    let mut interrupt = ctrl_c()?;
    let mut break_key = ctrl_break()?;
    let mut close = ctrl_close()?;
    let mut sign_out = ctrl_logoff()?;
    let mut shutdown = ctrl_shutdown()?;
    let stop = stop.clone();
    // While these listen, a second event does not end the process either.
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = break_key.recv() => {}
                _ = close.recv() => {}
                _ = sign_out.recv() => {}
                _ = shutdown.recv() => {}
            }
            stop.cancel();
        }
    });
    Ok(())
}

/// A process may have millions of handles.
pub fn raise_open_file_limit(wanted: usize) -> io::Result<usize> {
    Ok(wanted)
}

pub fn close_inherited_files() -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}

pub fn share_with_children(_: &File) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}

pub fn descriptor_number(file: &File) -> String {
    file.as_raw_handle().addr().to_string()
}

pub fn helper(flag: &str) -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(flag).env_clear();
    // Without it, sockets do not work.
    command.envs(std::env::var_os("SystemRoot").map(|folder| ("SystemRoot", folder)));
    Ok(command)
}

pub fn set_program_name(_: &mut Command, _: &OsStr) {}

/// A process cannot be replaced, so this one waits for the command and ends as it did.
pub fn exec(command: &mut Command) -> io::Error {
    match command.status() {
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(error) => error,
    }
}

pub fn spawn_detached(command: &mut Command) -> io::Result<()> {
    keep_output_from_children().map_err(io::Error::other)?;
    let flags = CREATE_NO_WINDOW | CREATE_NEW_PROCESS_GROUP;
    match command.creation_flags(flags | CREATE_BREAKAWAY_FROM_JOB).spawn() {
        // This process's job lets nothing leave it.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => command.creation_flags(flags).spawn().map(drop),
        spawned => spawned.map(drop),
    }
}

/// A child inherits this process's output even if it is given another, and whoever reads that would never see its end.
/// So each handle is replaced with a copy that is not inherited.
fn keep_output_from_children() -> filedescriptor::Result<()> {
    let stdout = io::stdout().lock();
    let stderr = io::stderr().lock();
    let is_shared = stdout.as_raw_handle() == stderr.as_raw_handle();
    let old_stdout = FileDescriptor::redirect_stdio(&stdout, StdioDescriptor::Stdout)?;
    let old_stderr = FileDescriptor::redirect_stdio(&stderr, StdioDescriptor::Stderr)?;
    drop(old_stdout);
    if is_shared {
        std::mem::forget(old_stderr);
    }
    Ok(())
}

/// Unlike `cmd.exe`, this does not look for a bare name in the working folder.
pub fn find_program(program: &OsStr, search_path: Option<&OsStr>) -> Option<PathBuf> {
    if Path::new(program).components().count() > 1 {
        return with_extension(std::path::absolute(program).ok()?);
    }
    std::env::split_paths(search_path?)
        .filter(|folder| folder.is_absolute())
        .find_map(|folder| with_extension(folder.join(program)))
}

/// Beside `npx.cmd` lies a shell script named `npx`, which Windows cannot start.
fn with_extension(file: PathBuf) -> Option<PathBuf> {
    let given = file.extension().unwrap_or_default();
    if EXTENSIONS.iter().any(|extension| given.eq_ignore_ascii_case(extension)) {
        return file.is_file().then_some(file);
    }
    let mut candidates = EXTENSIONS.iter().map(|extension| file.with_added_extension(extension));
    candidates.find(|candidate| candidate.is_file())
}
