//! Starts and stops the control plane.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, bail};
use axum_server::tls_rustls::RustlsConfig;
use picket_proto::token::Secret;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::actor::Actor;
use crate::metrics::Metrics;
use crate::store::Store;
use crate::webhook::Webhook;
use crate::{Options, api, fleet};

const GRACE: Duration = Duration::from_secs(2);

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
    let is_safe =
        options.governance.sign_in.issuer.as_deref().is_none_or(|issuer| picket_oauth::safe_url(issuer).is_some());
    anyhow::ensure!(is_safe, "--oidc-issuer must be an https:// URL, or http:// on loopback");
    let (api_listener, grpc_listener) = (bind(options.api, "--api").await?, bind(options.grpc, "--grpc").await?);
    let webhook = options.webhook_url.as_deref().map(Webhook::new).transpose()?;
    let store = Store::open(&options.database_url, options.governance).await?;
    store.start(&options.admin_name, admin_token).await?;
    if let Some(url) = &options.sidecar_url {
        store.set_sidecar_url(url, Actor::system("--sidecar-url")).await?;
    }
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
