//! Programs that run whenever their user is signed in. No administrator is needed to install one.

use std::io::{self, ErrorKind};

use crate::sys;
pub use crate::user_service::UserService;

impl UserService {
    /// Starts the service now and at each sign-in, in place of any with the same name. It is started again after a
    /// failure, but not after exit code 0. On Linux and macOS it keeps this process's `PATH`, so that it finds the
    /// same programs. The program must call [`supervise_if_asked`].
    ///
    /// Where the user has no service manager, the error is [`ErrorKind::Unsupported`] and nothing is left behind.
    pub fn install(&self) -> io::Result<()> {
        check_name(&self.name)?;
        if !self.program.is_absolute() {
            return Err(invalid(format!("{} is not an absolute path", self.program.display())));
        }
        let program = self.program.to_str();
        let program = program.ok_or_else(|| invalid(format!("{} is not UTF-8", self.program.display())))?;
        let search_path = std::env::var("PATH").unwrap_or_default();
        let arguments = self.arguments.iter().map(String::as_str);
        for text in arguments.chain([program, &self.description, &search_path]) {
            if text.contains(char::is_control) {
                return Err(invalid(format!(
                    "a service cannot be given the control character in {text:?}"
                )));
            }
        }
        sys::service::install(self, &search_path)
    }
}

/// Stops a service and removes it, if it exists.
pub fn remove(name: &str) -> io::Result<()> {
    check_name(name)?;
    sys::service::remove(name)
}

/// Windows has no manager of a user's services, so there a service's program is also started as its own supervisor.
/// `None` unless this process was started as that.
pub fn supervise_if_asked() -> Option<anyhow::Result<()>> {
    sys::service::supervise_if_asked()
}

fn invalid(message: String) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, message)
}

/// The name becomes a file's name and an argument.
fn check_name(name: &str) -> io::Result<()> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    if is_plain && name.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        return Ok(());
    }
    Err(invalid(format!(
        "{name:?} cannot name a service; use letters, digits, `-`, `_` and `.`"
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn name_is_never_a_path_or_an_option() {
        for name in ["", "../picket", "a/b", "--all", ".", "a b", "a@b"] {
            assert_eq!(check_name(name).unwrap_err().kind(), ErrorKind::InvalidInput, "{name}");
        }
        check_name("dev.picket-sidecar_2").unwrap();
    }
}
