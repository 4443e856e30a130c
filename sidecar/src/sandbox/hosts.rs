//! Relays a sandbox's connections to the hosts that it is granted. It has no other network access.
//!
//! Inside, each granted name resolves to a loopback address of its own, so any TCP client works unchanged.
//! A connection to one comes out on a local socket, and from here goes to that host and no other.
//! A grant of `*` adds one more name, which leads to the `proxy`.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use picket_platform::files;
use picket_platform::net::LocalListener;
use picket_proto::policy::ANY_HOST;
use tempfile::TempDir;
use tokio::task::JoinSet;

use super::proxy::{self, Reach};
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
        let reach = Arc::new(Reach {
            named: granted.clone(),
            own_addresses: permissions.own_addresses.clone(),
        });
        for (index, host) in granted.iter().enumerate() {
            let inside = if host == ANY_HOST { proxy::ADDRESS } else { host };
            let (name, port) = split_port(inside).context("a host has no port")?;
            let address = match picket_mcp::uri::address(name) {
                Some(literal) => literal,
                None => names.assign(name),
            };
            let listener = LocalListener::bind(short_path.join(index.to_string()))?;
            tasks.spawn(relay(listener, host.as_str().into(), reach.clone()));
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

/// Passes each connection that comes out of the sandbox on `listener` to `host`.
async fn relay(listener: LocalListener, host: Arc<str>, reach: Arc<Reach>) {
    let mut connections = JoinSet::new();
    loop {
        let mut inner = super::next_connection(|| listener.accept()).await;
        while connections.try_join_next().is_some() {}
        if connections.len() >= limits::SANDBOX_CONNECTIONS {
            continue;
        }
        let host = host.clone();
        let reach = reach.clone();
        connections.spawn(async move {
            if &*host == ANY_HOST {
                proxy::serve(inner, reach).await;
            } else if let Ok(mut outer) = reach.connect(&host).await {
                _ = tokio::io::copy_bidirectional(&mut inner, &mut outer).await;
            }
        });
    }
}
