//! Starts a server's command through the launcher.

use std::ffi::OsString;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use picket_platform::isolation::{CONFINEMENT, Confinement, Hidden};
use picket_platform::process::{self, Shutdown, Signal, Tree};
use picket_proto::names::ServerName;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};

use super::launcher::{self, Argument, LaunchError, LaunchSpec};
use super::watch::Snapshot;
use super::{HiddenFileWatch, LocalCommand, bubblewrap, direct, proxy, seatbelt};
use crate::error::UpstreamError;
use crate::own_files::{self, OwnFiles};
use crate::permissions::HostPermissions;

/// With the system's own, all that a server with no sandbox inherits. The rest of this process's environment may hold
/// credentials.
const INHERITED_VARIABLES: [&str; 10] = [
    "PATH",
    "LANG",
    "LC_ALL",
    "TZ",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "UV_NATIVE_TLS",
];

const NO_CONFINEMENT: &str = "this system cannot confine a command";

const SHUTDOWN: Shutdown = Shutdown {
    signal: Signal::Terminate,
    grace: Duration::from_secs(1),
};

pub struct StartedCommand {
    pub tree: Tree,
    pub stdin: ChildStdin,
    pub stdout: BufReader<ChildStdout>,
    pub stderr: ChildStderr,
    /// None where the system cannot hide files.
    pub watch: Option<HiddenFileWatch>,
    /// A sandbox can reach its hosts, and has its home folder, for as long as these are kept.
    pub relays: Option<Box<dyn Send>>,
}

impl LaunchError {
    fn ended_at_once() -> Self {
        Self::Other("its command ended at once".into())
    }
}

impl From<std::io::Error> for LaunchError {
    fn from(error: std::io::Error) -> Self {
        Self::Other(format!("its command cannot be started: {error}"))
    }
}

impl From<LaunchError> for UpstreamError {
    fn from(error: LaunchError) -> Self {
        match error {
            LaunchError::CannotHide(why) | LaunchError::Other(why) => Self::Other(why),
        }
    }
}

/// `may_be_exposed` says that an exception lets it start where Picket's own files cannot be hidden. Only on a system
/// that has no sandbox at all does that also let it start outside its `sandbox`.
pub async fn start(
    server: &ServerName,
    command: &LocalCommand,
    permissions: &HostPermissions,
    may_be_exposed: bool,
) -> Result<StartedCommand, UpstreamError> {
    match CONFINEMENT {
        Confinement::Namespaces => start_in_namespaces(server, command, permissions, may_be_exposed).await,
        Confinement::Seatbelt => start_under_seatbelt(server, command, permissions, may_be_exposed).await,
        Confinement::Unavailable => start_unconfined(server, command, may_be_exposed),
    }
}

/// Refuses a command from which Picket's own files cannot be hidden, unless it has an exception.
fn allow_exposure(server: &ServerName, cause: &str, may_be_exposed: bool) -> Result<(), UpstreamError> {
    if may_be_exposed {
        tracing::warn!("{server} can read Picket's own files, as its exception allows: {cause}");
        return Ok(());
    }
    let remedy = match CONFINEMENT {
        Confinement::Namespaces => "Allow user namespaces, or have",
        Confinement::Seatbelt | Confinement::Unavailable => "Have",
    };
    Err(UpstreamError::other(format!(
        "it was not started, because Picket's own keys cannot be hidden from it ({cause}). {remedy} a reviewer \
         record an exception: `picket server except {server} hiding --until DATE --reason TEXT`, or \
         `unconfined: {{until: DATE, reason: TEXT}}` in the profile"
    )))
}

fn start_unconfined(
    server: &ServerName,
    command: &LocalCommand,
    may_be_exposed: bool,
) -> Result<StartedCommand, UpstreamError> {
    allow_exposure(server, NO_CONFINEMENT, may_be_exposed)?;
    if command.sandbox.is_some() {
        tracing::warn!("{server} runs outside its sandbox, as its exception allows: {NO_CONFINEMENT}");
    }
    Ok(spawn(&mut direct::command(command, &unsandboxed_variables(command))?)?)
}

async fn start_under_seatbelt(
    server: &ServerName,
    command: &LocalCommand,
    permissions: &HostPermissions,
    may_be_exposed: bool,
) -> Result<StartedCommand, UpstreamError> {
    let snapshot = Snapshot::of(&permissions.own_files);
    let hidden = files_to_hide(&snapshot, command, &permissions.scratch);
    let (spec, relays) = match &command.sandbox {
        Some(sandbox) => {
            let (spec, kept) = seatbelt::sandboxed(command, sandbox, permissions, &hidden).await?;
            (spec, Some(Box::new(kept) as Box<dyn Send>))
        }
        None => {
            let profile = seatbelt::hiding_profile(&hidden, permissions);
            if let Err(cause) = seatbelt::try_profile(&profile).await {
                allow_exposure(server, &format!("{cause:#}"), may_be_exposed)?;
                return Ok(launch(&unsandboxed_spec(command)?, None).await?);
            }
            (seatbelt::wrap(&profile, unsandboxed_spec(command)?), None)
        }
    };
    let started = launch(&spec, None).await?;
    let watch = Some(HiddenFileWatch::fixed(hidden.paths, &permissions.own_files, snapshot));
    Ok(StartedCommand {
        watch,
        relays,
        ..started
    })
}

async fn start_in_namespaces(
    server: &ServerName,
    command: &LocalCommand,
    permissions: &HostPermissions,
    may_be_exposed: bool,
) -> Result<StartedCommand, UpstreamError> {
    let snapshot = Snapshot::of(&permissions.own_files);
    let sandbox = command.sandbox.as_ref();
    let mut hidden = files_to_hide(&snapshot, command, &permissions.scratch);
    let (mut spec, relays) = match sandbox {
        Some(sandbox) => {
            let (spec, relays) = bubblewrap::launch_spec(command, sandbox, permissions, &hidden.paths).await?;
            hidden.spared.insert(relays.path().into());
            (spec, Some(Box::new(relays) as Box<dyn Send>))
        }
        None => (unsandboxed_spec(command)?, None),
    };
    spec.hidden = Some(hidden);
    let to_watch = FilesToWatch {
        own_files: &permissions.own_files,
        snapshot,
    };
    let started = match launch(&spec, Some(to_watch)).await {
        Err(LaunchError::CannotHide(cause)) => {
            // A sandbox hides them by itself, or does not start.
            if sandbox.is_none() {
                allow_exposure(server, &cause, may_be_exposed)?;
            }
            spec.hidden = None;
            launch(&spec, None).await?
        }
        result => result?,
    };
    Ok(StartedCommand { relays, ..started })
}

/// Whether a server with a `sandbox` can start in it here.
pub async fn check_sandbox() -> anyhow::Result<()> {
    match CONFINEMENT {
        Confinement::Namespaces => bubblewrap::check().await,
        Confinement::Seatbelt => seatbelt::check_sandbox().await,
        Confinement::Unavailable => anyhow::bail!(NO_CONFINEMENT),
    }
}

/// Whether this system can hide Picket's own files from a command. It leaves nothing behind.
pub async fn check_hiding() -> anyhow::Result<()> {
    match CONFINEMENT {
        Confinement::Namespaces => check_namespaces().await,
        Confinement::Seatbelt => seatbelt::check_hiding().await,
        Confinement::Unavailable => anyhow::bail!(NO_CONFINEMENT),
    }
}

async fn check_namespaces() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let hidden = Hidden {
        paths: [folder.path().into()].into(),
        scratch: folder.path().into(),
        ..Hidden::default()
    };
    let spec = LaunchSpec {
        hidden: Some(hidden),
        program: None,
        cwd: None,
        arguments: Vec::new(),
        env: Vec::new(),
    };
    launch(&spec, None)
        .await
        .map_err(UpstreamError::from)?
        .tree
        .stop()
        .await;
    Ok(())
}

fn files_to_hide(snapshot: &Snapshot, command: &LocalCommand, scratch: &Path) -> Hidden {
    let mut paths = snapshot.paths();
    paths.extend(own_files::key_folders(&paths, &command.mentions()));
    let mut spared = own_files::example_folders(&paths);
    spared.extend(command.package_folder.clone());
    let needed = std::env::home_dir().into_iter().chain([std::env::temp_dir()]).collect();
    Hidden {
        spared,
        paths,
        needed,
        scratch: scratch.into(),
    }
}

fn unsandboxed_variables(command: &LocalCommand) -> Vec<(OsString, OsString)> {
    let mut variables: Vec<(OsString, OsString)> = Vec::new();
    for name in INHERITED_VARIABLES.iter().chain(process::SYSTEM_VARIABLES) {
        if let Some(value) = std::env::var_os(name) {
            variables.push((name.into(), value));
        }
    }
    let from_entry = command.env.iter().filter(|(_, value)| !proxy::names_address(value));
    variables.extend(from_entry.map(|(name, value)| (name.into(), value.into())));
    variables
}

fn unsandboxed_spec(command: &LocalCommand) -> Result<LaunchSpec, UpstreamError> {
    let (program, arguments) = command.program_and_arguments()?;
    Ok(LaunchSpec {
        hidden: None,
        program: Some(program.into()),
        cwd: command.cwd.clone(),
        arguments: arguments
            .iter()
            .map(|argument| Argument::Text(argument.into()))
            .collect(),
        env: unsandboxed_variables(command),
    })
}

/// The files to keep hidden while a command runs, and their state when it started.
struct FilesToWatch<'a> {
    own_files: &'a OwnFiles,
    snapshot: Snapshot,
}

fn spawn(command: &mut Command) -> Result<StartedCommand, LaunchError> {
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut tree = Tree::spawn(command, SHUTDOWN)?;
    let child = &mut tree.child;
    let (Some(stdin), Some(stdout), Some(stderr)) = (child.take_stdin(), child.take_stdout(), child.take_stderr())
    else {
        return Err(LaunchError::ended_at_once());
    };
    Ok(StartedCommand {
        tree,
        stdin,
        stdout: BufReader::with_capacity(32 << 10, stdout),
        stderr,
        watch: None,
        relays: None,
    })
}

async fn launch(spec: &LaunchSpec, to_watch: Option<FilesToWatch<'_>>) -> Result<StartedCommand, LaunchError> {
    let mut started = spawn(&mut Command::from(process::helper(launcher::FLAG)?))?;
    let id = started.tree.child.id().ok_or_else(LaunchError::ended_at_once)?;
    started
        .step(&serde_json::to_string(spec).map_err(std::io::Error::other)?)
        .await?;
    if let Some(FilesToWatch { own_files, snapshot }) = to_watch {
        started.watch = Some(HiddenFileWatch::open(id, own_files, snapshot)?);
    }
    started.step("").await?;
    Ok(started)
}

impl StartedCommand {
    /// Sends the launcher a line, and reads its answer.
    async fn step(&mut self, line: &str) -> Result<(), LaunchError> {
        self.stdin.write_all(format!("{line}\n").as_bytes()).await?;
        let mut answer = String::new();
        self.stdout.read_line(&mut answer).await?;
        // A filter of system calls can kill it for asking for a namespace.
        serde_json::from_str(&answer).unwrap_or_else(|_| Err(LaunchError::CannotHide("the helper was ended".into())))
    }
}
