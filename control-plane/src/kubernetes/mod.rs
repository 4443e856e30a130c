//! Picket in a cluster.
//!
//! ```text
//! API server ──pods──▶ admission ──▶ inject (no I/O)
//!            ──objects──▶ reconcile ──▶ store      and back: status (no I/O)
//!            ◀──TokenReview── accounts ◀── an enrolling sidecar
//! ```

mod accounts;
mod admission;
pub mod crds;
pub mod inject;
pub mod prepare;
mod reconcile;
mod status;
mod trust;

use std::net::SocketAddr;
use std::path::PathBuf;

pub(crate) use accounts::Accounts;
use anyhow::Context;
use kube::Client;

use crate::store::Store;

#[derive(Debug, clap::Args)]
#[group(id = "kubernetes")]
#[command(next_help_heading = "Kubernetes")]
pub struct Options {
    /// Enrol sidecars whose service account's token has this audience
    #[arg(long, value_name = "AUDIENCE")]
    pub service_account_audience: Option<String>,
    /// Apply the cluster's Publishers, McpServers and Profiles
    #[arg(long)]
    pub reconcile: bool,
    /// Where the admission webhooks listen
    #[arg(long, requires = "tls_cert", value_name = "ADDR")]
    pub admission: Option<SocketAddr>,
    /// How sidecars are injected, in YAML or JSON
    #[arg(long, requires = "admission", value_name = "FILE")]
    pub injector_config: Option<PathBuf>,
    /// Keep --admission-ca in the mutating and validating webhook configurations of this name
    #[arg(long, requires = "admission_ca", value_name = "NAME")]
    pub admission_configuration: Option<String>,
    /// The CA of --tls-cert, in PEM
    #[arg(long, requires = "admission_configuration", value_name = "FILE")]
    pub admission_ca: Option<PathBuf>,
}

pub(crate) struct Cluster {
    pub accounts: Option<Accounts>,
    pub admission: axum::Router,
}

async fn client() -> anyhow::Result<Client> {
    Client::try_default().await.context("cannot find a Kubernetes cluster; run this in a pod, or set KUBECONFIG")
}

/// Starts whatever the options ask for.
pub(crate) async fn start(options: Options, store: &Store) -> anyhow::Result<Cluster> {
    let config = options.injector_config.as_deref().map(inject::Config::read).transpose()?.unwrap_or_default();
    if options.reconcile {
        tokio::spawn(reconcile::run(client().await?, store.apart("reconciling", 1)));
    }
    if let Some((name, file)) = options.admission_configuration.zip(options.admission_ca) {
        let ca = std::fs::read(&file).with_context(|| format!("cannot read --admission-ca {}", file.display()))?;
        tokio::spawn(trust::keep(client().await?, name, ca));
    }
    let accounts = match options.service_account_audience {
        Some(audience) => Some(Accounts::new(client().await?, audience)),
        None => None,
    };
    Ok(Cluster { accounts, admission: admission::router(store.apart("admission", 1), config) })
}

/// The API server's own words, without the rest of its answer.
fn cause(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow::anyhow!(status.message),
        other => other.into(),
    }
}
