//! Serves the control socket: shims' clients, and the requests of `picket status` and `picket leave`.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::serve::wait_until_settled;
use super::stdio::{self, Pipes, TokenFile};
use crate::call::Services;
use crate::control_socket::{Connection, ControlSocket, Request};
use crate::laptop::Laptop;
use crate::limits;

const ACCEPT_RETRY: Duration = Duration::from_millis(50);

pub struct ShimServer {
    pub services: Arc<Services>,
    pub token_file: Arc<TokenFile>,
    pub laptop: Option<Arc<Laptop>>,
    /// Gives a status as JSON. It may read files.
    pub status: Box<dyn Fn() -> String + Send + Sync>,
    pub settled: CancellationToken,
    /// Stops the sidecar.
    pub stop: CancellationToken,
    /// Cancelled once the sidecar takes no more requests, so that shims keep theirs for the next.
    pub closing: CancellationToken,
}

impl ShimServer {
    /// Accepts connections until `closing`. Those that are open go on until the process ends.
    pub async fn serve(self, socket: ControlSocket) {
        let server = Arc::new(self);
        let slots = Arc::new(Semaphore::new(limits::SHIMS));
        while let Some(accepted) = server.closing.run_until_cancelled(socket.accept()).await {
            let (Ok(handshake), Ok(slot)) = (accepted, slots.clone().try_acquire_owned()) else {
                sleep(ACCEPT_RETRY).await;
                continue;
            };
            let server = server.clone();
            tokio::spawn(async move {
                if let Some((request, connection)) = handshake.await {
                    server.handle(request, connection).await;
                }
                drop(slot);
            });
        }
    }

    async fn handle(&self, request: Request, mut connection: Connection) {
        match request {
            Request::Mcp { folder } => {
                if let Some(laptop) = &self.laptop {
                    laptop.note_client(folder.as_deref());
                }
                wait_until_settled(&self.settled).await;
                let (input, output) = tokio::io::split(connection);
                let pipes = Pipes {
                    input,
                    output,
                    folder,
                    input_closed: CancellationToken::new(),
                    announce_stop: self.closing.clone(),
                };
                stdio::serve(self.services.clone(), self.token_file.clone(), pipes).await;
            }
            Request::Status => {
                if let Some(laptop) = &self.laptop {
                    laptop.note_client(None);
                }
                let status = tokio::task::block_in_place(&self.status);
                _ = connection.write_all(status.as_bytes()).await;
            }
            Request::Stop { is_leaving } => {
                if let Some(laptop) = self.laptop.as_ref().filter(|_| is_leaving) {
                    laptop.mark_leaving();
                }
                self.stop.cancel();
            }
        }
    }
}
