//! A joined machine's sidecar: runs it, starts and stops it, and asks how it stands.

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use picket_platform::service::{self, UserService};
use picket_platform::{files, process};
use picket_proto::token;
use picket_sidecar::control_socket::{self, Request};
use picket_sidecar::{Laptop, Status};
use tokio::io::AsyncReadExt;
use tokio::time::{Instant, sleep, timeout};

use super::machine::{self, Machine, NOT_JOINED};
use crate::clients::inventory;
use crate::home::Home;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const STATUS_TIMEOUT: Duration = Duration::from_secs(10);
const STOP_TIMEOUT: Duration = Duration::from_secs(20);
/// At a start, a longer log takes the place of the one before it.
const MAX_LOG_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
pub struct Options {
    /// This process has the machine's variables and log already
    #[arg(long, hide = true)]
    prepared: bool,
}

/// This program, by its name on `PATH` if it has one, since an upgrade may move the file that the name leads to.
pub fn own_program() -> anyhow::Result<PathBuf> {
    let program = std::env::current_exe()?;
    let on_path = process::find_program(OsStr::new("picket"), std::env::var_os("PATH").as_deref());
    let is_same = |found: &PathBuf| found.is_absolute() && found.canonicalize().ok() == program.canonicalize().ok();
    Ok(on_path.filter(is_same).unwrap_or(program))
}

/// The arguments that run `subcommand` with this folder.
pub fn arguments(home: &Home, subcommand: &str) -> Vec<String> {
    vec![subcommand.into(), "--dir".into(), home.path().display().to_string()]
}

fn service_name(home: &Home) -> String {
    if Home::default_path().as_deref() == Some(home.path()) {
        return "picket".into();
    }
    format!(
        "picket-{:.8}",
        token::digest(home.path().as_os_str().as_encoded_bytes())
    )
}

fn sidecar_command(home: &Home, machine: &Machine) -> anyhow::Result<Command> {
    let log_file = machine::log_file(home);
    if log_file.metadata().is_ok_and(|log| log.len() > MAX_LOG_BYTES) {
        _ = std::fs::rename(&log_file, log_file.with_added_extension("old"));
    }
    let log = files::private_options().create(true).append(true).open(&log_file);
    let mut command = Command::new(own_program()?);
    command
        .args(arguments(home, "service"))
        .arg("--prepared")
        .envs(&machine.variables)
        .current_dir(
            std::env::home_dir()
                .filter(|home| home.is_dir())
                .unwrap_or_else(std::env::temp_dir),
        )
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(log.with_context(|| format!("cannot write {}", log_file.display()))?);
    Ok(command)
}

/// `picket service`.
pub fn run(home: &Home, options: Options) -> anyhow::Result<()> {
    let machine = Machine::load(home)?.context(NOT_JOINED)?;
    if !options.prepared {
        return Err(process::exec(&mut sidecar_command(home, &machine)?).into());
    }
    let mut flags: Vec<OsString> = ["--stdio", "--allow-commands", "--ask-on-desktop"]
        .map(Into::into)
        .into();
    flags.extend(["--control-plane".into(), machine.fleet_url.clone().into()]);
    for (flag, path) in [
        ("--state-dir", machine.state_dir(home)),
        ("--join-token-file", machine::token_file(home)),
        ("--secrets-dir", machine::secrets_dir(home)),
        ("--hide-dir", home.path().into()),
    ] {
        flags.extend([flag.into(), path.into()]);
    }
    picket_sidecar::main(picket_sidecar::Options {
        stdio: false,
        laptop: Some(Arc::new(Laptop::new(inventory::find))),
        ..super::parse_flags(flags)?
    })
}

fn is_running(state_dir: &Path) -> anyhow::Result<bool> {
    Ok(picket_sidecar::try_lock(state_dir)?.is_none())
}

/// Starts the sidecar outside any service manager, unless it runs already.
pub fn start(home: &Home, machine: &Machine) -> anyhow::Result<()> {
    if !is_running(&machine.state_dir(home))? {
        process::spawn_detached(&mut sidecar_command(home, machine)?).context("cannot start the sidecar")?;
    }
    Ok(())
}

/// Starts the sidecar now and at each sign-in. Returns false where the user has no service manager.
pub fn install(home: &Home) -> anyhow::Result<bool> {
    let service = UserService {
        name: service_name(home),
        description: "Picket's sidecar".into(),
        program: own_program()?,
        arguments: arguments(home, "service"),
    };
    match service.install() {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(false),
        Err(error) => Err(error).context("cannot install the user service"),
    }
}

pub fn uninstall(home: &Home) -> anyhow::Result<()> {
    service::remove(&service_name(home)).context("cannot remove the user service")
}

/// Stops the sidecar that runs now, if any. A shim may start another at once.
pub async fn stop(state_dir: &Path, is_leaving: bool) -> anyhow::Result<()> {
    wait_for_answer_or_end(state_dir).await?;
    if let Some(mut connection) = control_socket::connect(state_dir, None, &Request::Stop { is_leaving }).await {
        _ = timeout(STATUS_TIMEOUT, connection.read_u8()).await;
    }
    // A stopping sidecar has closed its socket, so any that answers from now on is a new one.
    wait_for_answer_or_end(state_dir).await
}

/// Waits while a sidecar holds its lock and does not answer, as when it starts or stops.
pub async fn wait_for_answer_or_end(state_dir: &Path) -> anyhow::Result<()> {
    let deadline = Instant::now() + STOP_TIMEOUT;
    while is_running(state_dir)? && status(state_dir).await.is_none() {
        ensure!(Instant::now() < deadline, "the sidecar neither answers nor stops");
        sleep(POLL_INTERVAL).await;
    }
    Ok(())
}

/// `None` if no sidecar answers.
pub async fn status(state_dir: &Path) -> Option<Status> {
    let mut connection = control_socket::connect(state_dir, None, &Request::Status).await?;
    let mut json = Vec::new();
    timeout(STATUS_TIMEOUT, connection.read_to_end(&mut json))
        .await
        .ok()?
        .ok()?;
    serde_json::from_slice(&json).ok()
}

/// Polls until the status is as wanted or the time is up, and returns the last.
pub async fn wait_for(state_dir: &Path, time: Duration, is_wanted: impl Fn(&Status) -> bool) -> Option<Status> {
    let deadline = Instant::now() + time;
    loop {
        let latest = status(state_dir).await;
        if latest.as_ref().is_some_and(&is_wanted) || Instant::now() > deadline {
            return latest;
        }
        sleep(POLL_INTERVAL).await;
    }
}

/// The last line of the sidecar's log, which says why one that has ended did.
pub fn last_words(home: &Home) -> String {
    let file = machine::log_file(home);
    let log = std::fs::read_to_string(&file).unwrap_or_default();
    let last = log.lines().last().unwrap_or("it has logged nothing");
    format!("{last} (from {})", file.display())
}
