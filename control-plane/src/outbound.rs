//! The HTTP client for an address that an administrator has given.

use std::time::Duration;

use reqwest::{Client, Url};

/// It follows no redirect, which could carry a secret elsewhere.
pub fn client_for(url: &Url, timeout: Duration) -> reqwest::Result<Client> {
    let mut client = Client::builder()
        .timeout(timeout)
        .redirect(reqwest::redirect::Policy::none());
    if picket_mcp::uri::is_loopback(url.host_str().unwrap_or_default()) {
        client = client.no_proxy();
    }
    if url.scheme() == "http" {
        client = client.tls_certs_only([]);
    }
    client.build()
}
