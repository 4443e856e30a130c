//! Local sockets, which connect processes on one machine, and the socket options that differ between systems.

use std::io::{self, IoSlice};
use std::path::Path;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use crate::sys;

/// Where this is false, the functions for local sockets fail.
pub const HAS_LOCAL_SOCKETS: bool = sys::net::HAS_LOCAL_SOCKETS;

/// Has the kernel drop the connection if the peer takes no data for this long. A system without that option ignores it.
pub fn set_send_timeout(socket: &TcpStream, timeout: Duration) -> io::Result<()> {
    sys::net::set_send_timeout(socket, timeout)
}

/// A new folder in which local sockets can be bound. `name` must be unique. On Linux it needs no file system.
pub fn socket_folder(name: &str) -> io::Result<String> {
    sys::net::socket_folder(name)
}

/// A local socket that accepts connections.
pub struct LocalListener(sys::net::Listener);

impl LocalListener {
    pub fn bind(path: impl AsRef<Path>) -> io::Result<Self> {
        sys::net::bind(path.as_ref()).map(Self)
    }

    pub async fn accept(&self) -> io::Result<LocalStream> {
        sys::net::accept(&self.0).await.map(LocalStream)
    }
}

/// A connection over a local socket.
pub struct LocalStream(sys::net::Stream);

impl LocalStream {
    pub async fn connect(path: impl AsRef<Path>) -> io::Result<Self> {
        sys::net::connect(path.as_ref()).await.map(Self)
    }

    /// Whether the other end belongs to this process too.
    pub fn peer_is_this_process(&self) -> bool {
        sys::net::peer_is_this_process(&self.0)
    }
}

impl AsyncRead for LocalStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

impl AsyncWrite for LocalStream {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.0.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}
