//! Local sockets as Unix domain sockets.

use std::io;
use std::path::Path;

pub use tokio::net::{UnixListener as Listener, UnixStream as Stream};

pub use crate::sys::variant::{set_send_timeout, socket_folder};

pub const HAS_LOCAL_SOCKETS: bool = true;

pub fn bind(path: &Path) -> io::Result<Listener> {
    Listener::bind(path)
}

pub async fn accept(listener: &Listener) -> io::Result<Stream> {
    let (stream, _address) = listener.accept().await?;
    Ok(stream)
}

pub async fn connect(path: &Path) -> io::Result<Stream> {
    Stream::connect(path).await
}

pub fn peer_is_this_process(stream: &Stream) -> bool {
    stream
        .peer_cred()
        .is_ok_and(|peer| peer.pid() == Some(std::process::id().cast_signed()))
}
