//! The host name and user accounts on Windows, where Picket never acts as another user.

use std::fs::Metadata;
use std::io;
use std::path::Path;

use tokio::process::Command;

pub enum User {}

pub fn host_name() -> String {
    winsafe::GetComputerName().unwrap_or_default()
}

pub fn current_name() -> Option<String> {
    std::env::var("USERNAME").ok()
}

pub fn is_root() -> bool {
    false
}

/// A file's metadata does not name its owner.
pub fn owns(_: &Metadata) -> bool {
    false
}

pub fn named(_: &str) -> Option<User> {
    None
}

pub fn take_folder(user: &User, _: &Path) -> io::Result<()> {
    match *user {}
}

pub fn take_file(user: &User, _: &Path) -> io::Result<()> {
    match *user {}
}

pub fn apply_to(user: &User, _: &mut Command) {
    match *user {}
}
