//! Picket has no local sockets on Windows. Only the control plane and Linux's sandbox use them.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;

pub use tokio::net::{TcpListener as Listener, TcpStream as Stream};

pub const HAS_LOCAL_SOCKETS: bool = false;

fn unsupported<T>() -> io::Result<T> {
    Err(io::Error::new(
        ErrorKind::Unsupported,
        "Picket has no local sockets on Windows",
    ))
}

pub fn set_send_timeout(_: &Stream, _: Duration) -> io::Result<()> {
    Ok(())
}

pub fn socket_folder(_: &str) -> io::Result<String> {
    unsupported()
}

pub fn bind(_: &Path) -> io::Result<Listener> {
    unsupported()
}

pub async fn accept(_: &Listener) -> io::Result<Stream> {
    unsupported()
}

pub async fn connect(_: &Path) -> io::Result<Stream> {
    unsupported()
}

pub fn peer_is_this_process(_: &Stream) -> bool {
    false
}
