//! The loopback socket on which a sidecar serves its own user's shims, `picket status` and `picket leave`.
//!
//! A file in the state folder has its address and two secrets, which are new for each run. The client sends one, and
//! the sidecar answers with the other. So a program that takes over a dead sidecar's port is told nothing of use.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use picket_platform::files;
use picket_proto::token::{self, Secret};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use crate::lines::{self, Line};

const FILE: &str = "socket.json";
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_SECRET_BYTES: usize = 256;
const MAX_REQUEST_BYTES: usize = 64 << 10;

pub type Connection = BufReader<TcpStream>;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Request {
    /// MCP follows, as on standard input and output. An empty line from the sidecar says that it is stopping.
    Mcp {
        folder: Option<PathBuf>,
    },
    /// The answer is a line of JSON.
    Status,
    Stop {
        is_leaving: bool,
    },
}

#[derive(Serialize, Deserialize)]
struct Endpoint {
    address: SocketAddr,
    client_secret: Secret,
    sidecar_secret: Secret,
    /// A digest of a `--stdio` sidecar's flags. Only another with the same flags may share it.
    flags: Option<String>,
}

pub struct ControlSocket {
    listener: TcpListener,
    endpoint: Endpoint,
    file: PathBuf,
}

async fn read_line(connection: &mut Connection, limit: usize) -> Option<Vec<u8>> {
    match lines::next(connection, limit).await? {
        Line::Whole(line) => Some(line),
        Line::TooLong(_) => None,
    }
}

async fn send_line(connection: &mut Connection, line: &str) -> Option<()> {
    connection.write_all(format!("{line}\n").as_bytes()).await.ok()
}

async fn expect_secret(connection: &mut Connection, secret: &Secret) -> Option<()> {
    let line = read_line(connection, MAX_SECRET_BYTES).await?;
    (token::digest(line) == secret.digest()).then_some(())
}

impl ControlSocket {
    /// The state folder must be locked.
    pub async fn bind(state_dir: &Path, flags: Option<String>) -> anyhow::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let endpoint = Endpoint {
            address: listener.local_addr()?,
            client_secret: Secret::generate("socket"),
            sidecar_secret: Secret::generate("socket"),
            flags,
        };
        let file = state_dir.join(FILE);
        files::save(&file, &endpoint)?;
        Ok(Self {
            listener,
            endpoint,
            file,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.endpoint.address
    }

    /// The next connection, as a future of its request. That gives `None` unless the client has the secret.
    pub async fn accept(&self) -> std::io::Result<impl Future<Output = Option<(Request, Connection)>> + use<>> {
        let (stream, _) = self.listener.accept().await?;
        _ = stream.set_nodelay(true);
        let client_secret = self.endpoint.client_secret.clone();
        let sidecar_secret = self.endpoint.sidecar_secret.clone();
        let handshake = async move {
            let mut connection = BufReader::new(stream);
            expect_secret(&mut connection, &client_secret).await?;
            send_line(&mut connection, sidecar_secret.expose()).await?;
            let request = read_line(&mut connection, MAX_REQUEST_BYTES).await?;
            Some((serde_json::from_slice(&request).ok()?, connection))
        };
        Ok(async { timeout(HANDSHAKE_TIMEOUT, handshake).await.ok()? })
    }
}

impl Drop for ControlSocket {
    fn drop(&mut self) {
        _ = std::fs::remove_file(&self.file);
    }
}

/// `None` unless a sidecar with these flags serves from this state folder.
pub async fn connect(state_dir: &Path, flags: Option<&str>, request: &Request) -> Option<Connection> {
    let endpoint: Endpoint = files::load(&state_dir.join(FILE)).ok()??;
    if endpoint.flags.as_deref() != flags {
        return None;
    }
    let handshake = async {
        let stream = TcpStream::connect(endpoint.address).await.ok()?;
        _ = stream.set_nodelay(true);
        let mut connection = BufReader::with_capacity(64 << 10, stream);
        send_line(&mut connection, endpoint.client_secret.expose()).await?;
        expect_secret(&mut connection, &endpoint.sidecar_secret).await?;
        send_line(&mut connection, &serde_json::to_string(request).ok()?).await?;
        Some(connection)
    };
    timeout(HANDSHAKE_TIMEOUT, handshake).await.ok()?
}
