//! What Linux has beyond other Unix systems: `/proc`, a clock that counts sleep, and namespaces.

mod covers;
pub mod dialog;
pub mod isolation;
mod mounts;
mod pins;
mod users;

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use nix::sys::socket::{setsockopt, sockopt};
use nix::time::ClockId;
use tokio::net::TcpStream;

use crate::confinement::Confinement;

pub const CONFINEMENT: Confinement = Confinement::Namespaces;
pub const UPTIME_CLOCK: ClockId = ClockId::CLOCK_BOOTTIME;
/// The folder that lists this process's open files.
pub const DESCRIPTORS: &str = "/proc/self/fd";

pub fn boot_id() -> Option<String> {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()
}

/// A path that works even after the program's file has been replaced or hidden.
pub fn this_program() -> io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

pub fn current_path(file: &File) -> io::Result<PathBuf> {
    crate::sys::files::descriptor_path(file).read_link()
}

pub fn set_send_timeout(socket: &TcpStream, timeout: Duration) -> io::Result<()> {
    setsockopt(socket, sockopt::TcpUserTimeout, &(timeout.as_millis() as u32))?;
    Ok(())
}

/// A name in the abstract namespace, which needs no file system.
pub fn socket_folder(name: &str) -> io::Result<String> {
    Ok(format!("\0{name}"))
}
