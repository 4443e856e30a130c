//! A server that runs as a child process.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use picket_guard::Keys;
use picket_guard::redaction::Redactor;
use picket_mcp::MAX_MESSAGE_BYTES;
use picket_mcp::json::{JsonError, one_line};
use picket_proto::policy::Sandbox;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::mpsc;

use super::Fault;
use super::connection::Dial;
use super::wire::{Transport, Wire};
use crate::limits::Rate;
use crate::lines::{self, Line};
use crate::process::{Ending, Tree};

/// All that a server inherits. The rest of this process's environment may hold credentials.
const INHERITED: [&str; 15] = [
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
const LOG_LINES_PER_SECOND: u32 = 50;
const LOG_LINE_BYTES: usize = 4096;
/// After a server exits, for what it wrote last to be read.
const LAST_WORDS: Duration = Duration::from_millis(200);

/// Logs a line that is not a message.
pub fn log(wire: &Wire, line: &[u8]) {
    static RATE: LazyLock<Rate> = LazyLock::new(Rate::default);
    if !line.trim_ascii().is_empty() && RATE.allows(LOG_LINES_PER_SECOND) {
        let line = String::from_utf8_lossy(line.get(..LOG_LINE_BYTES).unwrap_or(line));
        let redactor = Redactor { keys: &Keys::new(&[0; 16]), extras: None, credentials: &wire.credentials() };
        tracing::info!("{} says: {}", wire.server, picket_guard::audit::label(&redactor, line.trim_end()));
    }
}

pub fn open(
    dial: &Dial<'_>,
    words: &[String],
    env: &BTreeMap<String, String>,
    sandbox: Option<&Sandbox>,
) -> Result<Arc<Wire>, Fault> {
    let (program, arguments) = words.split_first().ok_or_else(|| Fault::other("its command is empty"))?;
    let env = env.clone().into_iter().chain(dial.credentials.env.clone()).collect();
    let (mut command, hosts) = match sandbox {
        Some(sandbox) => {
            crate::sandbox::command(words, env, sandbox, dial.reach).map(|(command, hosts)| (command, Some(hosts)))?
        }
        None => {
            let mut command = Command::new(program);
            let inherited = INHERITED.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
            command.args(arguments).env_clear().envs(inherited).envs(env);
            (command, None)
        }
    };
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut tree = Tree::spawn(&mut command, Ending { signal: "TERM", grace_seconds: 1 }).map_err(|error| {
        Fault::other(format!("cannot start {program} ({error}); install it, or correct the command"))
    })?;
    let child = &mut tree.child;
    let (Some(stdin), Some(stdout), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return Err(Fault::Exited);
    };

    let (queue, outgoing) = mpsc::channel(64);
    let wire = Wire::new(dial, Transport::Duplex(queue));
    let opened = wire.clone();
    tokio::spawn(read_log(wire.clone(), stderr));
    // The owner of `tasks` can wait until every process is gone.
    dial.tasks.spawn(async move {
        let gone = async {
            tokio::select! {
                _ = tree.child.wait() => {}
                () = write(stdin, outgoing) => {}
            }
            tokio::time::sleep(LAST_WORDS).await;
        };
        let fault = tokio::select! {
            biased;
            fault = wire.until_closed() => fault,
            fault = read(&wire, stdout) => fault,
            () = gone => Fault::Exited,
        };
        wire.close(fault);
        drop(hosts);
        tree.stop().await;
    });
    Ok(opened)
}

async fn write(mut stdin: ChildStdin, mut outgoing: mpsc::Receiver<String>) {
    while let Some(message) = outgoing.recv().await {
        if stdin.write_all((one_line(message) + "\n").as_bytes()).await.is_err() {
            return;
        }
    }
}

async fn read(wire: &Arc<Wire>, stdout: ChildStdout) -> Fault {
    let mut stdout = BufReader::with_capacity(32 << 10, stdout);
    loop {
        match lines::next(&mut stdout, MAX_MESSAGE_BYTES).await {
            Some(Line::Whole(line)) => wire.receive(line),
            Some(Line::TooLong(start)) => {
                drop(start);
                wire.fail(None, &Fault::unreadable(JsonError::TooLarge));
                lines::skip_rest(&mut stdout).await;
            }
            None => return Fault::Exited,
        }
        tokio::task::consume_budget().await;
    }
}

async fn read_log(wire: Arc<Wire>, stderr: ChildStderr) {
    let mut stderr = BufReader::new(stderr);
    while let Some(line) = lines::next(&mut stderr, LOG_LINE_BYTES).await {
        match line {
            Line::Whole(line) => log(&wire, &line),
            Line::TooLong(start) => {
                log(&wire, &start);
                lines::skip_rest(&mut stderr).await;
            }
        }
        tokio::task::consume_budget().await;
    }
}
