//! Runs an ecosystem's own tool, with this machine's settings for registries, proxies and certificates.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use picket_guard::Keys;
use picket_guard::redaction::Redactor;
use picket_platform::process::{Shutdown, Signal, Tree, find_program};
use picket_proto::lock::BadLock;
use picket_proto::names::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use crate::error::UpstreamError;
use crate::permissions::HostPermissions;
use crate::sandbox::{self, LocalCommand};

const MAX_OUTPUT_BYTES: u64 = 4 << 20;
/// How many lines of a tool's complaint are shown.
const SHOWN_LINES: usize = 6;
const SHUTDOWN: Shutdown = Shutdown {
    signal: Signal::Terminate,
    grace: Duration::from_secs(1),
};

#[derive(Debug, Clone, thiserror::Error)]
#[error("{reason}{}{detail}", if detail.is_empty() { "" } else { ": " })]
pub struct FetchError {
    /// It can reach the model, so it holds no text from a package or a registry.
    pub reason: String,
    /// For a reviewer, or the log.
    pub detail: String,
}

impl FetchError {
    pub(super) fn new(reason: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            detail: String::new(),
        }
    }
}

impl From<io::Error> for FetchError {
    fn from(error: io::Error) -> Self {
        Self {
            reason: format!("its package cannot be stored ({})", error.kind()),
            detail: error.to_string(),
        }
    }
}

impl From<anyhow::Error> for FetchError {
    fn from(error: anyhow::Error) -> Self {
        Self::new(format!("its package cannot be stored ({error:#})"))
    }
}

impl From<BadLock> for FetchError {
    fn from(error: BadLock) -> Self {
        Self {
            reason: "its package cannot be locked".into(),
            detail: error.to_string(),
        }
    }
}

impl From<UpstreamError> for FetchError {
    fn from(error: UpstreamError) -> Self {
        Self::new(error.to_string())
    }
}

pub struct Tool {
    path: PathBuf,
    /// What it prints when a download has another digest than its lock gives.
    mismatch: Option<&'static str>,
}

impl Tool {
    /// `needed` is what to tell a person to install.
    pub fn find(name: &str, needed: &str) -> Result<Self, FetchError> {
        match find_program(name.as_ref(), std::env::var_os("PATH").as_deref()) {
            Some(path) => Ok(Self::at(std::path::absolute(path)?)),
            None => Err(FetchError::new(format!(
                "its package needs `{name}`, which is not on PATH; install {needed}"
            ))),
        }
    }

    pub fn at(path: PathBuf) -> Self {
        Self { path, mismatch: None }
    }

    pub fn with_mismatch(self, words: &'static str) -> Self {
        Self {
            mismatch: Some(words),
            ..self
        }
    }

    fn failure(&self, complaint: &str) -> FetchError {
        let name = self.path.file_stem().unwrap_or_default().display();
        let reason = if self.mismatch.is_some_and(|words| complaint.contains(words)) {
            "a file of its package does not have the pinned digest, so it was not started".into()
        } else {
            format!("`{name}` could not fetch its package")
        };
        let redactor = Redactor {
            keys: &Keys::new(&[0; 16]),
            extras: None,
            credentials: &[],
        };
        let lines = complaint
            .lines()
            .map(|line| line.trim_start_matches("npm error").trim());
        let lines = lines.filter(|line| !line.is_empty());
        let shown: Vec<_> = lines
            .take(SHOWN_LINES)
            .map(|line| picket_guard::audit::label(&redactor, line))
            .collect();
        FetchError {
            reason,
            detail: shown.join(" "),
        }
    }

    /// Waits for the tool to end, and returns its standard output.
    async fn finish(
        &self,
        mut tree: Tree,
        stdout: impl AsyncRead + Unpin,
        stderr: impl AsyncRead + Unpin,
    ) -> Result<String, FetchError> {
        let ended = async {
            let status = tree.child.wait().await;
            // Whatever it has left running would keep its output open.
            tree.stop().await;
            status
        };
        let (status, output, complaint) = tokio::try_join!(ended, read_start(stdout), read_start(stderr))?;
        if status.success() {
            Ok(output)
        } else {
            Err(self.failure(&complaint))
        }
    }
}

/// Reads a stream to its end, and returns its start.
async fn read_start(mut stream: impl AsyncRead + Unpin) -> io::Result<String> {
    let mut bytes = Vec::new();
    (&mut stream).take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes).await?;
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// What a package's own code is held to while it is installed.
#[derive(Clone, Copy)]
pub struct Scripts<'a> {
    pub server: &'a ServerName,
    pub permissions: &'a HostPermissions,
    pub may_be_exposed: bool,
}

/// Runs tools in one folder.
pub struct Tools<'a> {
    pub folder: &'a Path,
    /// None unless the entry allows install scripts.
    pub scripts: Option<Scripts<'a>>,
}

fn is_tool_setting(variable: &str) -> bool {
    let name = variable.to_ascii_uppercase();
    name.starts_with("NPM_CONFIG_") || name.starts_with("UV_") || name.ends_with("_PROXY")
}

impl Tools<'_> {
    /// For a step that runs none of a package's code. It gets this process's environment, which a registry's settings
    /// can refer to.
    pub async fn run(&self, tool: &Tool, arguments: &[&str]) -> Result<String, FetchError> {
        let mut command = Command::new(&tool.path);
        command
            .args(arguments)
            .current_dir(self.folder)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let cannot_run =
            |why: &dyn std::fmt::Display| FetchError::new(format!("cannot run {}: {why}", tool.path.display()));
        let mut tree = Tree::spawn(&mut command, SHUTDOWN).map_err(|error| cannot_run(&error))?;
        match (tree.child.take_stdout(), tree.child.take_stderr()) {
            (Some(stdout), Some(stderr)) => tool.finish(tree, stdout, stderr).await,
            _ => Err(cannot_run(&"it has no output")),
        }
    }

    /// For a step that can run a package's code. It is started as a server with no sandbox is, so that it sees neither
    /// Picket's own files nor this process's secrets.
    pub async fn run_scripts(
        &self,
        tool: &Tool,
        arguments: &[&str],
        scripts: Scripts<'_>,
    ) -> Result<String, FetchError> {
        let mut words = vec![tool.path.display().to_string()];
        words.extend(arguments.iter().map(ToString::to_string));
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .filter(|(name, _)| is_tool_setting(name));
        let command = LocalCommand {
            words,
            env: variables.collect(),
            cwd: Some(self.folder.into()),
            sandbox: None,
            package_folder: Some(self.folder.into()),
        };
        let starting = sandbox::start(scripts.server, &command, scripts.permissions, scripts.may_be_exposed);
        let started = Box::pin(starting).await?;
        drop(started.stdin);
        tool.finish(started.tree, started.stdout, started.stderr).await
    }
}
