//! A user's service on Windows, where real services need an administrator.
//!
//! The user's `Run` key starts the service's own program as a supervisor. That runs the command in the service's file,
//! runs it again when it fails, and stops it when the file is removed.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::Context;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use windows_registry::CURRENT_USER;

use super::{desktop, files, process, tree};
use crate::user_service::UserService;

const RUN_KEY: &str = r"Software\Microsoft\Windows\CurrentVersion\Run";
/// The longest command that Windows runs from that key.
const MAX_RUN_COMMAND: usize = 260;
/// Explorer gives the program a console window, so with this flag it only starts the supervisor and ends.
const START_FLAG: &str = "--start-user-service";
const SUPERVISE_FLAG: &str = "--supervise-user-service";
const RESTART_DELAY: Duration = Duration::from_secs(5);
const STOP_TIMEOUT: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(250);

/// A service's files.
struct Record {
    /// Holds the program's arguments.
    arguments: PathBuf,
    /// Locked while the supervisor runs.
    lock: PathBuf,
    folder: PathBuf,
}

impl Record {
    fn of(name: &str) -> io::Result<Self> {
        let home = std::env::home_dir().ok_or_else(|| io::Error::other("this user has no home folder"))?;
        let folder = desktop::local_folder(&home).join("Picket services");
        Ok(Self {
            arguments: folder.join(format!("{name}.json")),
            lock: folder.join(format!("{name}.lock")),
            folder,
        })
    }

    /// `None` while a supervisor runs.
    fn try_lock(&self) -> io::Result<Option<File>> {
        let file = File::options()
            .create(true)
            .truncate(false)
            .write(true)
            .open(&self.lock)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

/// Windows gives each sign-in the user's current `PATH`.
pub fn install(service: &UserService, _search_path: &str) -> io::Result<()> {
    let run_command = format!("\"{}\" {START_FLAG} {}", service.program.display(), service.name);
    if run_command.encode_utf16().count() > MAX_RUN_COMMAND {
        let message = format!(
            "{} is too long a path for Windows to run at sign-in",
            service.program.display()
        );
        return Err(io::Error::new(ErrorKind::InvalidInput, message));
    }
    remove(&service.name)?;
    let record = Record::of(&service.name)?;
    files::create_private_dir(&record.folder)?;
    fs::write(&record.arguments, serde_json::to_vec(&service.arguments)?)?;
    CURRENT_USER.create(RUN_KEY)?.set_string(&service.name, run_command)?;
    start_supervisor(&service.program, &service.name).inspect_err(|_| _ = remove(&service.name))
}

pub fn remove(name: &str) -> io::Result<()> {
    let run_key = CURRENT_USER.create(RUN_KEY)?;
    if run_key.get_type(name).is_ok() {
        run_key.remove_value(name)?;
    }
    let record = Record::of(name)?;
    match fs::remove_file(&record.arguments) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        result => result?,
    }
    let deadline = Instant::now() + STOP_TIMEOUT;
    while record.try_lock()?.is_none() {
        if Instant::now() > deadline {
            return Err(io::Error::other(format!("the service {name} has not stopped")));
        }
        std::thread::sleep(POLL);
    }
    fs::remove_file(&record.lock)?;
    // It stays if it has another service's files.
    _ = fs::remove_dir(&record.folder);
    Ok(())
}

fn start_supervisor(program: &Path, name: &str) -> io::Result<()> {
    let mut command = Command::new(program);
    command.args([SUPERVISE_FLAG, name]);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // A folder cannot be deleted while a process works in it.
    command.current_dir(std::env::home_dir().unwrap_or_else(std::env::temp_dir));
    process::spawn_detached(&mut command)
}

pub fn supervise_if_asked() -> Option<anyhow::Result<()>> {
    let mut arguments = std::env::args_os().skip(1);
    let flag = arguments.next()?;
    let name = arguments.next()?.into_string().ok()?;
    match flag.to_str()? {
        START_FLAG => Some(start_at_sign_in(&name)),
        SUPERVISE_FLAG => Some(supervise(&name)),
        _ => None,
    }
}

fn start_at_sign_in(name: &str) -> anyhow::Result<()> {
    start_supervisor(&std::env::current_exe()?, name).context("cannot start the service")
}

fn supervise(name: &str) -> anyhow::Result<()> {
    let record = Record::of(name)?;
    let _lock = record.try_lock()?.context("the service is running already")?;
    let arguments: Vec<String> = serde_json::from_slice(&fs::read(&record.arguments)?)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let signing_out = CancellationToken::new();
        process::cancel_on_stop_signal(&signing_out)?;
        let mut command = tokio::process::Command::new(std::env::current_exe()?);
        command.args(arguments);
        tokio::select! {
            () = run_until_success(&mut command, &signing_out) => {}
            () = until_removed(&record.arguments) => {}
        }
        Ok(())
    })
}

/// Dropping this ends the program and all that it has started.
async fn run_until_success(command: &mut tokio::process::Command, signing_out: &CancellationToken) {
    while !signing_out.is_cancelled() {
        if let Ok(mut child) = tree::spawn_group(command)
            && child.inner_mut().wait().await.is_ok_and(|status| status.success())
        {
            return;
        }
        signing_out.run_until_cancelled(sleep(RESTART_DELAY)).await;
    }
}

async fn until_removed(file: &Path) {
    while !matches!(file.try_exists(), Ok(false)) {
        sleep(POLL).await;
    }
}
