//! Tells a chat channel or a pager that a call waits for approval.

use std::time::Duration;

use anyhow::{Context, ensure};
use reqwest::{Client, Url};
use serde_json::json;

use crate::api::CallApproval;
use crate::store::Store;

const TIMEOUT: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(500);

pub struct Webhook {
    client: Client,
    /// It is a secret, so no message quotes it.
    url: Url,
}

impl Webhook {
    pub fn new(url: &str) -> anyhow::Result<Self> {
        let url = Url::parse(url).context("--webhook-url is not a URL")?;
        let is_loopback = picket_mcp::uri::is_loopback(url.host_str().unwrap_or_default());
        ensure!(
            url.scheme() == "https" || url.scheme() == "http" && is_loopback,
            "--webhook-url must be https://, or http:// on loopback"
        );
        let client = Client::builder().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none());
        Ok(Self { client: if is_loopback { client.no_proxy() } else { client }.build()?, url })
    }

    /// Each is sent at least once, for as long as it waits.
    pub async fn run(self, store: Store) {
        loop {
            let Ok(Some(approval)) = store.claim_announcement(RETRY.as_secs_f64()).await else {
                tokio::time::sleep(POLL).await;
                continue;
            };
            match self.client.post(self.url.clone()).json(&message(&approval)).send().await {
                Ok(response) if response.status().is_success() => _ = store.announced(&approval.id).await,
                Ok(response) => tracing::warn!("the webhook answered {}; it will be tried again", response.status()),
                Err(error) => {
                    tracing::warn!("the webhook cannot be reached ({}); it will be tried again", error.without_url())
                }
            }
        }
    }
}

/// The arguments stay out of it: they can hold secrets.
fn message(approval: &CallApproval) -> serde_json::Value {
    let CallApproval { id, profile, caller, server, tool, reason, expires_at, .. } = approval;
    // Chat services read marks and links in `text`, and a server chooses its tools' names.
    let plain =
        |name: &str| format!("`{:.100}`", name.replace(|c: char| !c.is_alphanumeric() && !"-_.@ ".contains(c), "?"));
    json!({
        "event": "approval.pending",
        "text": format!("Picket: {} waits to call {} on {}. See `picket approval show {id}`.", plain(caller), plain(tool), plain(server)),
        "approval": {"id": id, "profile": profile, "caller": caller, "server": server, "tool": tool, "reason": reason, "expires_at": expires_at},
    })
}
