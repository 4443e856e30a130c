//! An HTTP CONNECT proxy on loopback, which leads only to the hosts that one sandbox is granted.

use std::collections::BTreeSet;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream, lookup_host};
use tokio::task::JoinSet;

use crate::limits;
use crate::permissions::HostPermissions;
use crate::sandbox::{hosts, next_connection};

const MAX_HEAD_BYTES: u64 = 8 << 10;

/// Dropping this closes every connection.
pub struct Proxy {
    pub port: u16,
    _task: JoinSet<()>,
}

struct Destinations {
    granted: BTreeSet<String>,
    own_addresses: Vec<SocketAddr>,
}

impl Proxy {
    pub async fn open(granted: &BTreeSet<String>, permissions: &HostPermissions) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let port = listener.local_addr()?.port();
        let destinations = Destinations {
            granted: granted.clone(),
            own_addresses: permissions.own_addresses.clone(),
        };
        let mut task = JoinSet::new();
        task.spawn(serve(listener, destinations.into()));
        Ok(Self { port, _task: task })
    }

    pub fn variables(&self) -> Vec<(String, String)> {
        let url = format!("http://127.0.0.1:{}", self.port);
        ["HTTPS_PROXY", "https_proxy"]
            .map(|name| (name.into(), url.clone()))
            .into()
    }
}

async fn serve(listener: TcpListener, destinations: Arc<Destinations>) {
    let mut connections = JoinSet::new();
    loop {
        let (socket, _) = next_connection(|| listener.accept()).await;
        while connections.try_join_next().is_some() {}
        if connections.len() < limits::SANDBOX_CONNECTIONS {
            connections.spawn(tunnel(socket, destinations.clone()));
        }
    }
}

async fn tunnel(socket: TcpStream, destinations: Arc<Destinations>) -> io::Result<()> {
    let mut inner = BufReader::new(socket);
    let mut lines = (&mut inner).take(MAX_HEAD_BYTES).lines();
    let request = lines.next_line().await?.unwrap_or_default();
    while lines.next_line().await?.is_some_and(|line| !line.is_empty()) {}
    let host = request.strip_prefix("CONNECT ").and_then(|rest| rest.split(' ').next());
    let Some(host) = host.filter(|host| destinations.granted.contains(*host)) else {
        return inner.write_all(b"HTTP/1.1 403 Forbidden\r\n\r\n").await;
    };
    let found = lookup_host(host).await?;
    let addresses =
        Vec::from_iter(found.filter(|address| !hosts::is_own_address(address, &destinations.own_addresses)));
    let mut outer = TcpStream::connect(&*addresses).await?;
    inner.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    tokio::io::copy_bidirectional(&mut inner, &mut outer).await.map(drop)
}
