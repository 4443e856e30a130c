//! This process's signals, limits and descriptors on Unix, and how it runs other programs.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::resource::{Resource, getrlimit, rlim_t, setrlimit};
use nix::unistd::{AccessFlags, access, close};
use process_wrap::std::{CommandWrap, ProcessSession};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::sys::variant::{DESCRIPTORS, this_program};

/// The descriptor of standard error, which is the last of the three standard streams.
const STDERR: RawFd = 2;

pub const SYSTEM_VARIABLES: &[&str] = &["HOME", "LOGNAME", "SHELL", "TMPDIR", "USER"];

pub fn cancel_on_stop_signal(stop: &CancellationToken) -> io::Result<()> {
    for kind in [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()] {
        let mut signal = signal(kind)?;
        let stop = stop.clone();
        tokio::spawn(async move {
            signal.recv().await;
            stop.cancel();
        });
    }
    Ok(())
}

pub fn raise_open_file_limit(wanted: usize) -> io::Result<usize> {
    let (soft_limit, hard_limit) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let raised = (wanted as rlim_t).clamp(soft_limit, hard_limit);
    let limit = match setrlimit(Resource::RLIMIT_NOFILE, raised, hard_limit) {
        Ok(()) => raised,
        Err(_) => soft_limit,
    };
    Ok(limit as usize)
}

pub fn close_inherited_files() -> io::Result<()> {
    for descriptor in open_descriptors()? {
        if descriptor > STDERR {
            // One of them was the listing's own, which is closed already.
            _ = close(descriptor);
        }
    }
    Ok(())
}

fn open_descriptors() -> io::Result<Vec<RawFd>> {
    let names = std::fs::read_dir(DESCRIPTORS)?.flatten().map(|entry| entry.file_name());
    Ok(names.filter_map(|name| name.to_str()?.parse().ok()).collect())
}

pub fn share_with_children(file: &File) -> io::Result<()> {
    fcntl(file, FcntlArg::F_SETFD(FdFlag::empty()))?;
    Ok(())
}

pub fn descriptor_number(file: &File) -> String {
    file.as_raw_fd().to_string()
}

pub fn helper(flag: &str) -> io::Result<Command> {
    let mut command = Command::new(this_program()?);
    command.arg(flag).env_clear();
    Ok(command)
}

pub fn set_program_name(command: &mut Command, name: &OsStr) {
    command.arg0(name);
}

pub fn exec(command: &mut Command) -> io::Error {
    command.exec()
}

pub fn spawn_detached(command: &mut Command) -> io::Result<()> {
    // The wrapper must own the command, so the command is lent to it and then given back.
    let mut wrapper = CommandWrap::from(std::mem::replace(command, Command::new("")));
    let child = wrapper.wrap(ProcessSession).spawn();
    *command = wrapper.into_command();
    let mut child = child?;
    // If it ends first, it must not stay in the table of processes.
    std::thread::spawn(move || child.inner_mut().wait());
    Ok(())
}

pub fn find_program(program: &OsStr, search_path: Option<&OsStr>) -> Option<PathBuf> {
    if program.as_encoded_bytes().contains(&b'/') {
        return std::path::absolute(program).ok().filter(|file| is_executable(file));
    }
    std::env::split_paths(search_path?)
        .map(|folder| folder.join(program))
        .find(|file| is_executable(file))
}

fn is_executable(file: &Path) -> bool {
    file.is_file() && access(file, AccessFlags::X_OK).is_ok()
}
