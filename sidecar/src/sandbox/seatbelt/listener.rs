//! A sandbox's proxy, on a loopback port.

use std::collections::BTreeSet;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::limits;
use crate::permissions::HostPermissions;
use crate::sandbox::next_connection;
use crate::sandbox::proxy::{self, Reach};

/// Dropping this closes every connection.
pub struct Proxy {
    pub address: SocketAddr,
    _task: JoinSet<()>,
}

impl Proxy {
    pub async fn open(granted: &BTreeSet<String>, permissions: &HostPermissions) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let reach = Reach {
            named: granted.clone(),
            own_addresses: permissions.own_addresses.clone(),
        };
        let mut task = JoinSet::new();
        task.spawn(accept(listener, reach.into()));
        Ok(Self { address, _task: task })
    }
}

async fn accept(listener: TcpListener, reach: Arc<Reach>) {
    let mut connections = JoinSet::new();
    loop {
        let (socket, _) = next_connection(|| listener.accept()).await;
        while connections.try_join_next().is_some() {}
        if connections.len() < limits::SANDBOX_CONNECTIONS {
            _ = socket.set_nodelay(true);
            connections.spawn(proxy::serve(socket, reach.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    use tokio::net::TcpStream;

    use super::*;

    #[tokio::test]
    async fn it_leads_only_to_a_granted_host_and_never_to_picket() {
        let [granted, other, own] = [(); 3].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
        let host = |listener: &std::net::TcpListener| listener.local_addr().unwrap().to_string();
        let permissions = HostPermissions {
            own_addresses: vec![own.local_addr().unwrap()],
            ..HostPermissions::default()
        };
        let proxy = Proxy::open(&[host(&granted), host(&own)].into(), &permissions)
            .await
            .unwrap();
        let ask = async |host: &str| {
            let mut socket = BufReader::new(TcpStream::connect(proxy.address).await.unwrap());
            socket
                .write_all(format!("CONNECT {host} HTTP/1.1\r\n\r\n").as_bytes())
                .await
                .unwrap();
            socket.lines().next_line().await.unwrap().unwrap()
        };
        for (listener, is_reached) in [(granted, true), (other, false), (own, false)] {
            let answer = ask(&host(&listener)).await;
            listener.set_nonblocking(true).unwrap();
            assert_eq!(listener.accept().is_ok(), is_reached, "{answer}");
        }
        // A lookup would fail, with 502. It could also carry data out in the name.
        assert_eq!(ask("a..invalid:443").await, "HTTP/1.1 403 Forbidden");
    }
}
