//! What macOS does in place of Linux's own features.

pub mod dialog;

use std::fs::File;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::Duration;

use nix::fcntl::{FcntlArg, fcntl};
use nix::time::ClockId;
use sysctl::{Ctl, Sysctl};
use tokio::net::TcpStream;

use crate::confinement::Confinement;

pub const CONFINEMENT: Confinement = Confinement::Seatbelt;
/// On macOS this clock runs on during sleep.
pub const UPTIME_CLOCK: ClockId = ClockId::CLOCK_MONOTONIC;
/// The folder that lists this process's open files.
pub const DESCRIPTORS: &str = "/dev/fd";

pub fn boot_id() -> Option<String> {
    Ctl::new("kern.bootsessionuuid").ok()?.value_string().ok()
}

pub fn this_program() -> io::Result<PathBuf> {
    std::env::current_exe()
}

pub fn current_path(file: &File) -> io::Result<PathBuf> {
    let mut path = PathBuf::new();
    fcntl(file, FcntlArg::F_GETPATH(&mut path))?;
    Ok(path)
}

pub fn set_send_timeout(_: &TcpStream, _: Duration) -> io::Result<()> {
    Ok(())
}

/// A socket's path has a limit of 104 bytes, of which the user's own temporary folder would take half.
pub fn socket_folder(name: &str) -> io::Result<String> {
    let folder = format!("/tmp/{name}");
    std::fs::DirBuilder::new().mode(0o700).create(&folder)?;
    Ok(folder)
}
