//! This process's signals and limits, and child processes that cannot outlive it.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;

use process_wrap::tokio::ChildWrapper;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio_util::sync::CancellationToken;

pub use crate::shutdown::{Shutdown, Signal};
use crate::sys;

/// The variables, besides `PATH`, that programs on this system expect. They name folders and the user, and no secret.
pub const SYSTEM_VARIABLES: &[&str] = sys::process::SYSTEM_VARIABLES;

/// A token that is cancelled when this process is asked to stop. On Unix that is by SIGTERM, SIGINT or SIGHUP.
/// On Windows it is by Ctrl-C, Ctrl-Break, closing its console, or signing out.
pub fn stop_signal() -> io::Result<CancellationToken> {
    let stop = CancellationToken::new();
    sys::process::cancel_on_stop_signal(&stop)?;
    Ok(stop)
}

/// Lets this process open `wanted` files, or as many as the system allows. Returns how many it may open.
pub fn raise_open_file_limit(wanted: usize) -> io::Result<usize> {
    sys::process::raise_open_file_limit(wanted)
}

/// Closes every open file but standard input, output and error. Call it before this process has opened any of its own.
pub fn close_inherited_files() -> io::Result<()> {
    sys::process::close_inherited_files()
}

/// Keeps `file` open in the programs that this process starts.
pub fn share_with_children(file: &File) -> io::Result<()> {
    sys::process::share_with_children(file)
}

/// The number by which a program that inherits `file` knows it, for use as an argument.
pub fn descriptor_number(file: &File) -> String {
    sys::process::descriptor_number(file)
}

/// A command that runs this program again, with one argument and an empty environment.
pub fn helper(flag: &str) -> io::Result<std::process::Command> {
    sys::process::helper(flag)
}

/// Sets the name that a command's program sees as its own.
pub fn set_program_name(command: &mut std::process::Command, name: &OsStr) {
    sys::process::set_program_name(command, name);
}

/// Replaces this process with `command`. It returns only if that fails.
pub fn exec(command: &mut std::process::Command) -> io::Error {
    sys::process::exec(command)
}

/// Starts a program that outlives this process, its process group and its job, and has no terminal or console window.
///
/// On Windows it stays in a job that forbids leaving. Set the command's standard streams first, or it keeps this process's open.
pub fn spawn_detached(command: &mut std::process::Command) -> io::Result<()> {
    sys::process::spawn_detached(command)
}

/// The executable file that `program` names, given this value of `PATH`. On Windows `npx` names `npx.cmd`, which
/// a `Command` can start only by the path that this gives.
pub fn find_program(program: &OsStr, search_path: Option<&OsStr>) -> Option<PathBuf> {
    sys::process::find_program(program, search_path)
}

/// A child process and everything that it starts. They are all stopped when this is dropped, or this process is killed.
pub struct Tree {
    pub child: Child,
    watchdog: sys::tree::Watchdog,
}

impl Tree {
    pub fn spawn(command: &mut Command, shutdown: Shutdown) -> io::Result<Self> {
        let mut child = sys::tree::spawn_group(command)?;
        let group_id = child.id().ok_or_else(|| io::Error::other("it ended at once"))?;
        match sys::tree::Watchdog::spawn(group_id, shutdown) {
            Ok(watchdog) => Ok(Self {
                child: Child(child),
                watchdog,
            }),
            Err(error) => {
                child.start_kill()?;
                Err(error)
            }
        }
    }

    /// Stops the tree and waits until it is gone.
    pub async fn stop(mut self) {
        self.watchdog.stop_group(&mut *self.child.0).await;
    }
}

/// The first process of a [`Tree`].
pub struct Child(Box<dyn ChildWrapper>);

impl Child {
    /// `None` once it has been seen to end.
    pub fn id(&self) -> Option<u32> {
        self.0.id()
    }

    /// Waits for this process alone. The rest of its tree may run on.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.0.inner_mut().wait().await
    }

    /// The exit status of this process alone, if it has ended.
    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.0.inner_mut().try_wait()
    }

    pub fn take_stdin(&mut self) -> Option<ChildStdin> {
        self.0.stdin().take()
    }

    pub fn take_stdout(&mut self) -> Option<ChildStdout> {
        self.0.stdout().take()
    }

    pub fn take_stderr(&mut self) -> Option<ChildStderr> {
        self.0.stderr().take()
    }
}
