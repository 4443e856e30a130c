//! Starts and stops the control plane.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};
use axum_server::tls_rustls::RustlsConfig;
use picket_proto::token::Secret;
use picket_telemetry::Telemetry;
use tokio::net::{TcpListener, TcpSocket};
use tokio_util::sync::CancellationToken;

use crate::jobs::siem::Siem;
use crate::jobs::{housekeeping, webhook};
use crate::kubernetes::{self, Cluster};
use crate::metrics::Metrics;
use crate::options::Options;
use crate::service::{Service, Wrapping};
use crate::{console, fleet, rest};

const TLS_RELOAD_INTERVAL: Duration = Duration::from_secs(10);
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);
/// When a replica dies, all its sidecars come at once.
const BACKLOG: u32 = 4096;

#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub struct Addresses {
    pub api_url: String,
    pub grpc_url: String,
}

fn bind(address: SocketAddr, flag: &str) -> anyhow::Result<TcpListener> {
    let advice = || format!("cannot listen on {address}; stop what is using it, or choose another address with {flag}");
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address).with_context(advice)?;
    socket.listen(BACKLOG).with_context(advice)
}

/// Picks up a renewed certificate. If the pair is half written, loading fails and the old one stays.
async fn keep_reloading(tls: RustlsConfig, cert: PathBuf, key: PathBuf) {
    loop {
        tokio::time::sleep(TLS_RELOAD_INTERVAL).await;
        if let Err(error) = tls.reload_from_pem_file(&cert, &key).await {
            tracing::warn!("--tls-cert and --tls-key cannot be read again: {error}");
        }
    }
}

/// The TLS settings of the API and the webhooks. Only an API on loopback may go without.
async fn load_tls(options: &Options) -> anyhow::Result<Option<RustlsConfig>> {
    let tls = match (&options.tls_cert, &options.tls_key) {
        (Some(cert), Some(key)) => {
            let tls = RustlsConfig::from_pem_file(cert, key)
                .await
                .context("cannot load --tls-cert and --tls-key")?;
            tokio::spawn(keep_reloading(tls.clone(), cert.clone(), key.clone()));
            Some(tls)
        }
        _ if options.api.ip().is_loopback() => None,
        _ => {
            bail!(
                "--api {} is routable, so tokens would cross the network: give --tls-cert and --tls-key",
                options.api
            )
        }
    };
    Ok(tls)
}

/// Serves until `stop`. `ready` is called once both listeners are up.
pub async fn serve(
    mut options: Options,
    admin_token: &Secret,
    ready: impl FnOnce(Addresses) -> anyhow::Result<()>,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let tls = load_tls(&options).await?;
    let is_safe = options
        .governance
        .sign_in
        .issuer
        .as_deref()
        .is_none_or(|issuer| picket_mcp::uri::safe_url(issuer).is_some());
    anyhow::ensure!(is_safe, "--oidc-issuer must be an https:// URL, or http:// on loopback");
    let fleet_url = options.governance.fleet_url.as_deref();
    anyhow::ensure!(
        fleet_url.is_none_or(|url| url.starts_with("https://") && picket_mcp::uri::safe_url(url).is_some()),
        "--fleet-url must be https://HOST:PORT"
    );
    let api_listener = bind(options.api, "--api")?;
    let grpc_listener = bind(options.grpc, "--grpc")?;
    options.governance.fleet_port = grpc_listener.local_addr()?.port();
    let admission_listener = options
        .kubernetes
        .admission
        .map(|address| bind(address, "--admission"))
        .transpose()?;
    let siem = options
        .governance
        .siem_endpoint
        .as_deref()
        .map(|url| {
            Siem::new(
                url,
                options.governance.siem_protocol,
                options.siem_authorization.as_deref(),
            )
        })
        .transpose()?;
    let mut telemetry = Telemetry::start("picket-control-plane", &options.telemetry).await?;
    // Each connected sidecar takes a file descriptor.
    _ = picket_platform::process::raise_open_file_limit(usize::MAX);
    let wrapping = Wrapping::read(
        &options.wrapping_key_file.context("give --wrapping-key-file")?,
        options.previous_wrapping_key_file.as_deref(),
    )?;
    let database_wait = Duration::from_secs(options.wait_for_database.map_or(0, |time| time.0.into()));
    let opening = Service::open(&options.database_url, database_wait, wrapping, options.governance);
    let Some(service) = stop.run_until_cancelled(opening).await.transpose()? else {
        return Ok(());
    };
    service.start(&options.admin_name, admin_token).await?;
    if let Some(url) = &options.sidecar_url {
        service.set_sidecar_url_from_flag(url).await?;
    }
    let metrics = Metrics::new(&telemetry, service.clone(), stop.clone());
    let Cluster { accounts, admission } = kubernetes::start(options.kubernetes, &service).await?;
    let fleet = fleet::FleetService::start(&service, accounts, metrics.clone(), stop.clone()).await?;
    let readiness_metrics = metrics.clone();
    telemetry.serve(move || readiness_metrics.readiness());
    ready(Addresses {
        api_url: format!(
            "{}://{}",
            if tls.is_some() { "https" } else { "http" },
            api_listener.local_addr()?
        ),
        grpc_url: format!("https://{}", grpc_listener.local_addr()?),
    })?;

    tokio::spawn(webhook::run(service.clone()));
    if let Some(siem) = siem {
        tokio::spawn(siem.run(service.with_own_pool("forwarding", 1), metrics.clone()));
    }
    tokio::spawn(housekeeping::run(
        service.with_own_pool("housekeeping", 1),
        metrics.clone(),
    ));
    let handle = axum_server::Handle::new();
    let listen = async |listener: TcpListener, routes: axum::Router| {
        let listener = listener.into_std()?;
        let routes = routes.into_make_service();
        match tls.clone() {
            Some(tls) => {
                axum_server::from_tcp_rustls(listener, tls)?
                    .handle(handle.clone())
                    .serve(routes)
                    .await
            }
            None => {
                axum_server::from_tcp(listener)?
                    .handle(handle.clone())
                    .serve(routes)
                    .await
            }
        }
    };
    let is_private = options.local.is_some() && options.api.ip().is_loopback();
    let console = console::router(service.with_own_pool("console", 3), tls.is_some(), options.local);
    let rest = async {
        listen(api_listener, rest::router(service, metrics, is_private).merge(console))
            .await
            .context("the REST API stopped")
    };
    let webhooks = async {
        let Some(listener) = admission_listener else {
            return Ok(());
        };
        listen(listener, admission)
            .await
            .context("the admission webhook stopped")
    };
    let deadline = async {
        stop.cancelled().await;
        handle.graceful_shutdown(Some(SHUTDOWN_GRACE));
        tokio::time::sleep(SHUTDOWN_GRACE).await;
    };
    let result = tokio::select! {
        result = async { tokio::try_join!(rest, webhooks, fleet.serve(grpc_listener)) } => {
            result.map(drop)
        }
        () = deadline => Ok(()),
    };
    telemetry.stop().await;
    result
}
