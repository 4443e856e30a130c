//! Starts and stops the control plane.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};
use axum_server::tls_rustls::RustlsConfig;
use picket_proto::token::Secret;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::metrics::Metrics;
use crate::store::Store;
use crate::webhook::Webhook;
use crate::{api, fleet};

const GRACE: Duration = Duration::from_secs(2);

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The Postgres database, as postgres://USER:PASSWORD@HOST/NAME
    #[arg(long, env = "PICKET_DATABASE_URL", hide_env_values = true, value_name = "URL")]
    pub database_url: String,
    /// Where the REST API listens; beyond loopback it needs --tls-cert and --tls-key
    #[arg(long, default_value = "127.0.0.1:7411", value_name = "ADDR")]
    pub api: SocketAddr,
    /// Where sidecars connect; always TLS
    #[arg(long, default_value = "0.0.0.0:7412", value_name = "ADDR")]
    pub grpc: SocketAddr,
    /// The REST API's certificate chain, in PEM
    #[arg(long, requires = "tls_key", value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,
    /// The REST API's private key, in PEM
    #[arg(long, requires = "tls_cert", value_name = "FILE")]
    pub tls_key: Option<PathBuf>,
    /// The name under which the administrator's changes are recorded
    #[arg(long, default_value = "admin", value_name = "NAME")]
    pub admin_name: String,
    /// POST to this address when a call waits for an operator's approval
    #[arg(long, env = "PICKET_WEBHOOK_URL", hide_env_values = true, value_name = "URL")]
    pub webhook_url: Option<String>,
    /// Send metrics to this OTLP collector, over gRPC
    #[arg(long, env = "OTEL_EXPORTER_OTLP_ENDPOINT", value_name = "URL")]
    pub otlp_endpoint: Option<String>,
}

#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub struct Addresses {
    pub api_url: String,
    pub grpc_url: String,
}

async fn bind(address: SocketAddr, flag: &str) -> anyhow::Result<TcpListener> {
    let advice = || format!("cannot listen on {address}; stop what is using it, or choose another address with {flag}");
    TcpListener::bind(address).await.with_context(advice)
}

/// Serves until `stop`. `ready` is called once both listeners are up.
pub async fn serve(
    options: Options,
    admin_token: &Secret,
    ready: impl FnOnce(Addresses) -> anyhow::Result<()>,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let tls = match (&options.tls_cert, &options.tls_key) {
        (Some(cert), Some(key)) => {
            Some(RustlsConfig::from_pem_file(cert, key).await.context("cannot load --tls-cert and --tls-key")?)
        }
        _ if options.api.ip().is_loopback() => None,
        _ => {
            bail!("--api {} is routable, so tokens would cross the network: give --tls-cert and --tls-key", options.api)
        }
    };
    let (api_listener, grpc_listener) = (bind(options.api, "--api").await?, bind(options.grpc, "--grpc").await?);
    let webhook = options.webhook_url.as_deref().map(Webhook::new).transpose()?;
    let store = Store::open(&options.database_url).await?;
    store.set_operator(&options.admin_name, admin_token).await?;
    let metrics = Metrics::new(options.otlp_endpoint.as_deref()).context("--otlp-endpoint cannot be used")?;
    ready(Addresses {
        api_url: format!("{}://{}", if tls.is_some() { "https" } else { "http" }, api_listener.local_addr()?),
        grpc_url: format!("https://{}", grpc_listener.local_addr()?),
    })?;

    if let Some(webhook) = webhook {
        tokio::spawn(webhook.run(store.clone()));
    }
    let handle = axum_server::Handle::new();
    let routes = api::router(store.clone()).into_make_service();
    let rest = async {
        let listener = api_listener.into_std()?;
        match tls {
            Some(tls) => axum_server::from_tcp_rustls(listener, tls)?.handle(handle.clone()).serve(routes).await,
            None => axum_server::from_tcp(listener)?.handle(handle.clone()).serve(routes).await,
        }
        .context("the REST API stopped")
    };
    let deadline = async {
        stop.cancelled().await;
        handle.graceful_shutdown(Some(GRACE));
        tokio::time::sleep(GRACE).await;
    };
    let result = tokio::select! {
        result = async { tokio::try_join!(rest, fleet::serve(grpc_listener, store, metrics.clone(), stop.clone())) } => {
            result.map(drop)
        }
        () = deadline => Ok(()),
    };
    metrics.shutdown().await;
    result
}
