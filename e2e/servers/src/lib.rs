//! Three small MCP servers for trying Picket, built on the official Rust SDK. All their data is made up.

mod actions;
mod cmdb;
mod reputation;

use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ServerHandler, ServiceExt};

/// The registry file for the examples. `PICKET` and `DATA` stand for the program and its data folder.
pub const REGISTRY: &str = include_str!("../registry.yaml");

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum Name {
    /// Assets and their owners, in cmdb.sqlite
    Cmdb,
    /// Changes incidents and posts messages, by writing to outbox.jsonl
    Actions,
    /// A third party's IP lookups; everything that it is sent goes to reputation.jsonl
    Reputation,
}

#[derive(Debug, clap::Args)]
pub struct Options {
    name: Name,
    /// The folder for its files
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// Serve Streamable HTTP here, in place of standard input and output
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
}

pub async fn serve(Options { name, data, listen }: Options) -> anyhow::Result<()> {
    std::fs::create_dir_all(&data).with_context(|| format!("cannot create {}", data.display()))?;
    match name {
        Name::Cmdb => run(cmdb::Cmdb::open(&data)?, listen).await,
        Name::Actions => run(actions::Actions { outbox: data.join("outbox.jsonl") }, listen).await,
        Name::Reputation => run(reputation::Reputation { log: data.join("reputation.jsonl") }, listen).await,
    }
}

async fn run(server: impl ServerHandler + Clone, listen: Option<SocketAddr>) -> anyhow::Result<()> {
    let Some(address) = listen else {
        server.serve(rmcp::transport::stdio()).await?.waiting().await?;
        return Ok(());
    };
    let listener =
        tokio::net::TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    println!("http://{}/mcp", listener.local_addr()?);
    let sessions = Arc::new(LocalSessionManager::default());
    let service =
        StreamableHttpService::new(move || Ok(server.clone()), sessions, StreamableHttpServerConfig::default());
    Ok(axum::serve(listener, axum::Router::new().nest_service("/mcp", service)).await?)
}

/// Adds a line to a file, with the time. An error is text for the model.
fn append(path: &Path, tool: &str, arguments: &impl serde::Serialize) -> Result<(), String> {
    let line = serde_json::json!({ "time": jiff::Timestamp::now(), "tool": tool, "arguments": arguments });
    let file = std::fs::File::options().create(true).append(true).open(path);
    file.and_then(|mut file| file.write_all(format!("{line}\n").as_bytes())).map_err(|error| error.to_string())
}
