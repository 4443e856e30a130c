//! Starts a server's command through the launcher.

use std::ffi::OsString;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use picket_platform::isolation::Hidden;
use picket_platform::process::{self, Shutdown, Signal, Tree};
use picket_proto::names::ServerName;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};

use super::hosts::HostRelays;
use super::launcher::{self, Argument, LaunchError, LaunchSpec};
use super::watch::Snapshot;
use super::{HiddenFileWatch, LocalCommand, bubblewrap};
use crate::error::UpstreamError;
use crate::own_files::{self, OwnFiles};
use crate::permissions::HostPermissions;

/// All that a server with no sandbox inherits. The rest of this process's environment may hold credentials.
const INHERITED_VARIABLES: [&str; 15] = [
    "HOME",
    "LOGNAME",
    "PATH",
    "SHELL",
    "USER",
    "TMPDIR",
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
    /// A sandbox can reach its hosts for as long as these are kept.
    pub relays: Option<HostRelays>,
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

/// `may_be_exposed` says that an exception lets it start where Picket's own files cannot be hidden.
pub async fn start(
    server: &ServerName,
    command: &LocalCommand,
    permissions: &HostPermissions,
    may_be_exposed: bool,
) -> Result<StartedCommand, UpstreamError> {
    let snapshot = Snapshot::of(&permissions.own_files);
    let sandbox = command.sandbox.as_ref();
    let mut hidden = files_to_hide(&snapshot, &command.mentions(), &permissions.scratch);
    hidden.spared.extend(command.package_folder.clone());
    let (mut spec, relays) = match sandbox {
        Some(sandbox) => {
            let (spec, relays) = bubblewrap::launch_spec(command, sandbox, permissions, &hidden.paths).await?;
            hidden.spared.insert(relays.path().into());
            (spec, Some(relays))
        }
        None => (unsandboxed_spec(command)?, None),
    };
    spec.hidden = Some(hidden);
    let to_watch = FilesToWatch {
        own_files: &permissions.own_files,
        snapshot,
    };
    let started = match launch(&spec, Some(to_watch)).await {
        // A sandbox hides them by itself, or does not start.
        Err(LaunchError::CannotHide(cause)) if may_be_exposed || sandbox.is_some() => {
            if sandbox.is_none() {
                tracing::warn!("{server} can read Picket's own files, as its exception allows: {cause}");
            }
            spec.hidden = None;
            launch(&spec, None).await?
        }
        Err(LaunchError::CannotHide(cause)) => {
            return Err(UpstreamError::other(format!(
                "it was not started, because Picket's own keys cannot be hidden from it ({cause}). Allow user \
                 namespaces, or have a reviewer record an exception: \
                 `picket server except {server} hiding --until DATE --reason TEXT`"
            )));
        }
        result => result?,
    };
    Ok(StartedCommand { relays, ..started })
}

/// Whether this system can hide Picket's own files from a command. It leaves nothing behind.
pub async fn check_hiding() -> anyhow::Result<()> {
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

/// `mentions` is the text of the entry in which a path that the command needs could appear.
fn files_to_hide(snapshot: &Snapshot, mentions: &[&str], scratch: &Path) -> Hidden {
    let mut paths = snapshot.paths();
    paths.extend(own_files::key_folders(&paths, mentions));
    let needed = std::env::home_dir().into_iter().chain([std::env::temp_dir()]).collect();
    Hidden {
        spared: own_files::example_folders(&paths),
        paths,
        needed,
        scratch: scratch.into(),
    }
}

fn unsandboxed_spec(command: &LocalCommand) -> Result<LaunchSpec, UpstreamError> {
    let (program, arguments) = command.program_and_arguments()?;
    let mut variables: Vec<(OsString, OsString)> = Vec::new();
    for name in INHERITED_VARIABLES {
        if let Some(value) = std::env::var_os(name) {
            variables.push((name.into(), value));
        }
    }
    variables.extend(command.env.iter().map(|(name, value)| (name.into(), value.into())));
    Ok(LaunchSpec {
        hidden: None,
        program: Some(program.into()),
        cwd: command.cwd.clone(),
        arguments: arguments
            .iter()
            .map(|argument| Argument::Text(argument.into()))
            .collect(),
        env: variables,
    })
}

/// The files to keep hidden while a command runs, and their state when it started.
struct FilesToWatch<'a> {
    own_files: &'a OwnFiles,
    snapshot: Snapshot,
}

async fn launch(spec: &LaunchSpec, to_watch: Option<FilesToWatch<'_>>) -> Result<StartedCommand, LaunchError> {
    let mut command = Command::from(process::helper(launcher::FLAG)?);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut tree = Tree::spawn(&mut command, SHUTDOWN)?;
    let child = &mut tree.child;
    let (Some(id), Some(stdin), Some(stdout), Some(stderr)) =
        (child.id(), child.take_stdin(), child.take_stdout(), child.take_stderr())
    else {
        return Err(LaunchError::Other("its command ended at once".into()));
    };
    let stdout = BufReader::with_capacity(32 << 10, stdout);
    let mut started = StartedCommand {
        tree,
        stdin,
        stdout,
        stderr,
        watch: None,
        relays: None,
    };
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
