//! `picket login` and `picket logout`: as an operator, or to a server for one's agents.

mod operator;
mod server;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, ensure};
use picket_oauth::Authorization;
use picket_sidecar::tokens::Callback;

use crate::home::Home;
use crate::output;

#[derive(clap::Args)]
pub struct Options {
    /// The server that your agents are to use as you [default: the control plane, as an operator]
    server: Option<String>,
    /// The sidecar's address [default: that of `picket up`]
    #[arg(long, env = "PICKET_SIDECAR_URL", value_name = "URL")]
    sidecar_url: Option<String>,
    /// A file with the token that the sidecar knows you by, or - for standard input [default: that of `picket up`]
    #[arg(long, requires = "server", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Which of your agents this is for, if not the one that your token was given to
    #[arg(long, requires = "server", value_name = "NAME")]
    agent: Option<String>,
    /// The loopback address that the browser comes back to from your identity provider [default: a free port]
    #[arg(long, value_name = "ADDR")]
    callback: Option<SocketAddr>,
}

pub async fn login(home: &Home, options: Options) -> anyhow::Result<()> {
    match &options.server {
        Some(name) => server::Account::find(home, name, &options).await?.login().await,
        None => operator::login(home, options.callback).await,
    }
}

pub async fn logout(home: &Home, options: Options) -> anyhow::Result<()> {
    match &options.server {
        Some(name) => server::Account::find(home, name, &options).await?.logout().await,
        None => operator::logout(home).await,
    }
}

pub async fn callback(address: Option<SocketAddr>) -> anyhow::Result<Callback> {
    let address = address.unwrap_or(([127, 0, 0, 1], 0).into());
    ensure!(address.ip().is_loopback(), "--callback must be a loopback address");
    Callback::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}

/// The link is printed too, since a browser may not be at hand.
fn open(url: &str) {
    output::note(format!("Sign in at {url}"));
    let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let mut browser = tokio::process::Command::new(std::env::var_os("BROWSER").unwrap_or(usual.into()));
    _ = browser
        .arg(url)
        .env_remove("PICKET_TOKEN")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
}

/// Sends the person to sign in, and returns the query that their browser comes back with.
pub async fn visit(callback: &Callback, authorization: &Authorization) -> anyhow::Result<String> {
    open(authorization.url.as_str());
    callback.query(authorization).await.context("the sign-in was not finished in time")
}
