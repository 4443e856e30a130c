//! Installs itself as a user's service. The tests run it under Wine.
//!
//! ```text
//! user_service install FILE   the service adds a line to FILE each time it starts
//! user_service remove
//! ```
//!
//! The service fails at its first start. At a later one it runs until FILE is deleted, and then ends with code 0.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{bail, ensure};
use picket_platform::files;
use picket_platform::service::{self, UserService};

const NAME: &str = "picket-example";

fn main() -> anyhow::Result<()> {
    if let Some(outcome) = service::supervise_if_asked() {
        return outcome;
    }
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["install", file] => install(file),
        ["remove"] => Ok(service::remove(NAME)?),
        ["run", file] => run(file.as_ref()),
        _ => bail!("give `install FILE` or `remove`"),
    }
}

fn install(file: &str) -> anyhow::Result<()> {
    let service = UserService {
        name: NAME.into(),
        description: "An example of Picket's".into(),
        program: std::env::current_exe()?,
        arguments: vec!["run".into(), std::path::absolute(file)?.display().to_string()],
    };
    Ok(service.install()?)
}

fn run(file: &Path) -> anyhow::Result<()> {
    let is_first = !file.exists();
    writeln!(
        files::private_options().append(true).create(true).open(file)?,
        "started"
    )?;
    ensure!(!is_first, "the first start fails");
    while file.exists() {
        std::thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}
