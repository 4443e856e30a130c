//! Sends a person to sign in with their browser, and takes the redirect that comes back.

use std::net::SocketAddr;
use std::process::Stdio;

use anyhow::{Context, ensure};
use picket_oauth::Authorization;
use picket_platform::desktop;
use picket_sidecar::credentials::Callback;

use crate::output;

/// Listens for the redirect, on a free loopback port unless `address` is given.
pub async fn listen(address: Option<SocketAddr>) -> anyhow::Result<Callback> {
    let address = address.unwrap_or(([127, 0, 0, 1], 0).into());
    ensure!(address.ip().is_loopback(), "--callback must be a loopback address");
    Callback::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}"))
}

/// Opens a link. It is printed too, since there may be no browser.
pub fn open(url: &str) {
    output::note(format!("Sign in at {url}"));
    _ = tokio::process::Command::from(desktop::link_opener())
        .arg(url)
        .env_remove("PICKET_TOKEN")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
}

/// Sends the person to sign in, and returns the query that their browser comes back with.
pub async fn sign_in(callback: &Callback, authorization: &Authorization) -> anyhow::Result<String> {
    open(authorization.url.as_str());
    callback
        .query(authorization)
        .await
        .context("the sign-in was not finished in time")
}
