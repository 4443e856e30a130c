//! The shim: carries one client's standard input and output to a sidecar in another process, across its restarts.

mod replay;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::bail;
use parking_lot::Mutex;
use picket_mcp::MAX_MESSAGE_BYTES;
use tokio::io::{AsyncBufReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::control_socket::{self, Connection, Request};
use crate::lines::{self, Line};
use crate::window;
use replay::Replay;

/// Longer than a sidecar takes to stop and another to start.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_INTERVAL: Duration = Duration::from_millis(50);

pub struct Shim<'a> {
    /// The digest of the flags that the sidecar must have. None for a joined machine's.
    pub flags: Option<&'a str>,
    /// The client's project.
    pub folder: Option<PathBuf>,
}

/// Which side ended a connection.
#[derive(PartialEq)]
enum Ended {
    Client,
    Sidecar,
}

async fn send(writer: &mut (impl AsyncWrite + Unpin), line: impl Into<Vec<u8>>) -> std::io::Result<()> {
    let mut line = line.into();
    line.push(b'\n');
    writer.write_all(&line).await?;
    writer.flush().await
}

/// The start of a line that is too long is passed on, so that the sidecar refuses it and records that.
async fn read_client(lines: mpsc::Sender<Vec<u8>>) {
    let mut stdin = BufReader::with_capacity(64 << 10, tokio::io::stdin());
    while let Some(line) = lines::next(&mut stdin, MAX_MESSAGE_BYTES).await {
        let line = match line {
            Line::Whole(line) => line,
            Line::TooLong(start) => {
                lines::skip_rest(&mut stdin).await;
                start
            }
        };
        if lines.send(line).await.is_err() {
            return;
        }
    }
}

impl Shim<'_> {
    /// Returns when the client has gone.
    ///
    /// `find_sidecar` starts a sidecar if none runs, and gives its state folder. It is called before each attempt to connect.
    pub async fn run(&self, mut find_sidecar: impl FnMut() -> anyhow::Result<PathBuf>) -> anyhow::Result<()> {
        let (sender, mut from_client) = mpsc::channel(1);
        tokio::spawn(read_client(sender));
        let replay = Mutex::new(Replay::default());
        while let Some(connection) = self.connect(&mut find_sidecar, &from_client).await? {
            if relay(connection, &mut from_client, &replay).await? == Ended::Client {
                break;
            }
            let errors = replay.lock().fail_open_requests();
            for error in errors {
                send(&mut tokio::io::stdout(), error).await?;
            }
            sleep(RETRY_INTERVAL).await;
        }
        Ok(())
    }

    /// `None` if the client leaves first, with nothing still to send.
    async fn connect(
        &self,
        find_sidecar: &mut impl FnMut() -> anyhow::Result<PathBuf>,
        from_client: &mpsc::Receiver<Vec<u8>>,
    ) -> anyhow::Result<Option<Connection>> {
        let folder = self.folder.as_deref().and_then(window::project_folder);
        let request = Request::Mcp {
            folder: folder.filter(|folder| folder.to_str().is_some()),
        };
        let deadline = Instant::now() + CONNECT_TIMEOUT;
        loop {
            let state_dir = find_sidecar()?;
            if let Some(connection) = control_socket::connect(&state_dir, self.flags, &request).await {
                return Ok(Some(connection));
            }
            if from_client.is_closed() && from_client.is_empty() {
                return Ok(None);
            }
            if Instant::now() > deadline {
                match self.flags {
                    Some(_) => bail!(
                        "{} is in use by another sidecar, with other flags; give each its own --state-dir",
                        state_dir.display()
                    ),
                    None => bail!("this machine's sidecar does not answer; see `picket status`"),
                }
            }
            sleep(RETRY_INTERVAL).await;
        }
    }
}

async fn relay(
    mut connection: Connection,
    from_client: &mut mpsc::Receiver<Vec<u8>>,
    replay: &Mutex<Replay>,
) -> std::io::Result<Ended> {
    // Nothing is buffered yet: the sidecar says nothing until it is asked.
    let (reader, mut writer) = connection.get_mut().split();
    let stopping = CancellationToken::new();
    let client_gone = CancellationToken::new();
    let upward = async {
        let first = replay.lock().to_send_again();
        for line in first {
            send(&mut writer, line).await?;
        }
        // What the client says to a sidecar that is stopping waits for the next.
        while let Some(line) = stopping.run_until_cancelled(from_client.recv()).await {
            let Some(line) = line else {
                client_gone.cancel();
                return writer.shutdown().await;
            };
            replay.lock().note_sent(&line);
            send(&mut writer, line).await?;
        }
        Ok(())
    };
    let downward = async {
        let mut reader = BufReader::with_capacity(64 << 10, reader);
        let mut stdout = tokio::io::stdout();
        loop {
            let mut line = Vec::new();
            _ = reader.read_until(b'\n', &mut line).await;
            // A line with no end was cut short.
            if line.pop() != Some(b'\n') {
                return std::io::Result::Ok(());
            }
            if line.is_empty() {
                stopping.cancel();
                continue;
            }
            let for_client = replay.lock().receive(line);
            for line in for_client {
                send(&mut stdout, line).await?;
            }
        }
    };
    // A failure to send shows itself as the end of what is received.
    let send_then_wait = async {
        _ = upward.await;
        std::future::pending().await
    };
    tokio::select! {
        result = downward => result?,
        () = send_then_wait => {}
    }
    Ok(if client_gone.is_cancelled() {
        Ended::Client
    } else {
        Ended::Sidecar
    })
}
