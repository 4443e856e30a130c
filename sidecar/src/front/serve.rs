//! Serves clients on the chosen transport, and announces when the sidecar is ready.

use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use picket_platform::files;
use picket_proto::policy::Auth;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::listener::Listener;
use super::stdio::{self, Pipes, TokenFile};
use crate::call::Services;
use crate::options::Options;
use crate::window;

/// How long clients wait for the control plane's first answer before they are refused.
const FIRST_POLICY_TIMEOUT: Duration = Duration::from_secs(10);

/// The contents of `--ready-file`.
#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub struct Ready {
    pub mcp_url: Option<String>,
}

/// The client on this process's own standard input and output.
pub struct OwnClient {
    pub token_file: Arc<TokenFile>,
    /// Is cancelled when the client closes its side.
    pub input_closed: CancellationToken,
}

pub(super) async fn wait_until_settled(settled: &CancellationToken) {
    _ = timeout(FIRST_POLICY_TIMEOUT, settled.cancelled()).await;
}

/// With neither a listener nor a client of its own, the sidecar has only shims to serve.
pub async fn serve(
    options: &Options,
    listener: Option<Listener>,
    own_client: Option<OwnClient>,
    services: &Arc<Services>,
    settled: &CancellationToken,
) -> anyhow::Result<()> {
    wait_until_settled(settled).await;
    let mcp_url = listener.as_ref().map(Listener::url);
    let is_routable = listener.as_ref().is_some_and(Listener::is_routable);
    let announce = async {
        let auth = services.policy.wait_for_lease().await.settings().auth;
        if auth == Auth::None && is_routable {
            bail!("this profile has `auth: none`, which is for loopback only; use tokens, or --listen on 127.0.0.1");
        }
        tracing::info!("serving MCP at {}", mcp_url.as_deref().unwrap_or("standard input"));
        if let Some(path) = &options.ready_file {
            files::save(path, &Ready { mcp_url })?;
        }
        std::future::pending().await
    };
    let front = async {
        match (listener, own_client) {
            (Some(listener), _) => listener.serve(services.clone()).await,
            (None, Some(client)) => {
                let pipes = Pipes {
                    input: tokio::io::stdin(),
                    output: tokio::io::stdout(),
                    folder: window::project_folder(".".as_ref()),
                    input_closed: client.input_closed,
                    announce_stop: CancellationToken::new(),
                };
                stdio::serve(services.clone(), client.token_file, pipes).await;
            }
            (None, None) => std::future::pending().await,
        }
    };
    tokio::select! {
        biased;
        result = announce => result,
        () = front => Ok(()),
    }
}
