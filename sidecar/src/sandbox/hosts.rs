//! Relays a sandbox's connections to the hosts that it is granted. It has no other network access.
//!
//! Inside, each granted name resolves to a loopback address of its own, so any TCP client works unchanged.
//! A connection to one comes out on a local socket, and from here goes to that host and no other.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use picket_platform::files;
use picket_platform::net::LocalListener;
use tempfile::TempDir;
use tokio::net::{TcpStream, lookup_host};
use tokio::task::JoinSet;

use crate::limits;
use crate::permissions::HostPermissions;

/// Dropping this closes every connection.
pub struct HostRelays {
    dir: TempDir,
    /// The address of each granted host inside the sandbox.
    pub(super) listeners: Vec<SocketAddr>,
    _tasks: JoinSet<()>,
}

impl HostRelays {
    pub(super) fn open(granted: &BTreeSet<String>, permissions: &HostPermissions) -> anyhow::Result<Self> {
        files::private_dir(&permissions.scratch)?;
        let dir = tempfile::tempdir_in(std::path::absolute(&permissions.scratch)?)?;
        // A socket's path has a limit of about 100 bytes, so the folder is named by a descriptor.
        let open_dir = std::fs::File::open(dir.path())?;
        let short_path = files::descriptor_path(&open_dir);

        let mut names = HostNames::new();
        let mut listeners = Vec::new();
        let mut tasks = JoinSet::new();
        for (index, host) in granted.iter().enumerate() {
            let (name, port) = split_port(host).context("a host has no port")?;
            let address = match picket_mcp::uri::address(name) {
                Some(literal) => literal,
                None => names.assign(name),
            };
            let listener = LocalListener::bind(short_path.join(index.to_string()))?;
            tasks.spawn(relay(
                listener,
                host.as_str().into(),
                permissions.own_addresses.as_slice().into(),
            ));
            listeners.push(SocketAddr::new(address, port));
        }
        std::fs::write(dir.path().join("hosts"), names.hosts_file())?;
        Ok(Self {
            dir,
            listeners,
            _tasks: tasks,
        })
    }

    /// The folder that holds the sockets and the sandbox's `hosts` file.
    pub(super) fn path(&self) -> &Path {
        self.dir.path()
    }
}

/// The names that resolve in a sandbox. The one at index `n` is at 127.0.0.1 plus 256 times `n`.
struct HostNames<'a>(Vec<&'a str>);

impl<'a> HostNames<'a> {
    fn new() -> Self {
        Self(vec!["localhost"])
    }

    fn address(index: usize) -> IpAddr {
        Ipv4Addr::from_bits(Ipv4Addr::LOCALHOST.to_bits() + ((index as u32) << 8)).into()
    }

    /// The address of `name`, which is given one if it is new.
    fn assign(&mut self, name: &'a str) -> IpAddr {
        if let Some(index) = self.0.iter().position(|known| *known == name) {
            return Self::address(index);
        }
        self.0.push(name);
        Self::address(self.0.len() - 1)
    }

    fn hosts_file(&self) -> String {
        self.0
            .iter()
            .enumerate()
            .map(|(index, name)| format!("{} {name}\n", Self::address(index)))
            .collect()
    }
}

fn split_port(host: &str) -> Option<(&str, u16)> {
    let (name, port) = host.rsplit_once(':')?;
    Some((name, port.parse().ok()?))
}

pub(super) fn is_this_machine(address: IpAddr) -> bool {
    UdpSocket::bind((address, 0)).is_ok()
}

/// Whether a connection to `target` could reach one of Picket's own listeners.
pub(super) fn is_own_address(target: &SocketAddr, own_addresses: &[SocketAddr]) -> bool {
    let ip = target.ip().to_canonical();
    let is_same_host = |own: IpAddr| own == ip || (is_this_machine(own) && is_this_machine(ip));
    own_addresses
        .iter()
        .any(|own| own.port() == target.port() && is_same_host(own.ip()))
}

/// Passes each connection that comes out of the sandbox on `listener` to `host`.
async fn relay(listener: LocalListener, host: Arc<str>, own_addresses: Arc<[SocketAddr]>) {
    let mut connections = JoinSet::new();
    loop {
        let mut inner = super::next_connection(|| listener.accept()).await;
        while connections.try_join_next().is_some() {}
        if connections.len() >= limits::SANDBOX_CONNECTIONS {
            continue;
        }
        let host = host.clone();
        let own_addresses = own_addresses.clone();
        connections.spawn(async move {
            let addresses: Vec<_> = lookup_host(&*host)
                .await?
                .filter(|address| !is_own_address(address, &own_addresses))
                .collect();
            let mut outer = TcpStream::connect(&*addresses).await?;
            outer.set_nodelay(true)?;
            tokio::io::copy_bidirectional(&mut inner, &mut outer).await
        });
    }
}
