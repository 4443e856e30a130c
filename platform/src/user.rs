//! The machine's name and its user accounts.

use std::fs::Metadata;
use std::io;
use std::path::Path;

use tokio::process::Command;

use crate::sys;

/// The machine's name, or an empty string if it cannot be read.
pub fn host_name() -> String {
    sys::user::host_name()
}

/// The name of the user who started this process.
pub fn current_name() -> Option<String> {
    sys::user::current_name()
}

/// Whether this process has the superuser's rights.
pub fn is_root() -> bool {
    sys::user::is_root()
}

/// Whether a file belongs to the user whom this process runs as. On Windows it is never known to.
pub fn owns(file: &Metadata) -> bool {
    sys::user::owns(file)
}

/// A user account on this machine.
pub struct User(sys::user::User);

impl User {
    pub fn named(name: &str) -> Option<Self> {
        sys::user::named(name).map(Self)
    }

    /// Gives a folder to this user and the user's group.
    pub fn take_folder(&self, folder: &Path) -> io::Result<()> {
        sys::user::take_folder(&self.0, folder)
    }

    /// Gives a file to this user. Its group stays as it is, and a link is not followed.
    pub fn take_file(&self, file: &Path) -> io::Result<()> {
        sys::user::take_file(&self.0, file)
    }

    /// Makes `command` run as this user.
    pub fn apply_to(&self, command: &mut Command) {
        sys::user::apply_to(&self.0, command);
    }
}
