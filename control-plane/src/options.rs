use std::net::SocketAddr;
use std::path::PathBuf;

use ipnet::IpNet;

use crate::api::Intake;
use crate::registry::Seconds;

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
    /// POST to this address when a call or a review waits, and as sunsets come
    #[arg(long, env = "PICKET_WEBHOOK_URL", hide_env_values = true, value_name = "URL")]
    pub webhook_url: Option<String>,
    /// Send metrics to this OTLP collector, over gRPC
    #[arg(long, env = "OTEL_EXPORTER_OTLP_ENDPOINT", value_name = "URL")]
    pub otlp_endpoint: Option<String>,
    /// Where agents reach their sidecar, for the registry API and `picket connect` [default: http://127.0.0.1:7410]
    #[arg(long, value_name = "URL")]
    pub sidecar_url: Option<String>,
    #[command(flatten)]
    pub governance: Governance,
}

#[derive(Debug, Clone, clap::Args)]
pub struct Governance {
    /// Whether approval needs every intake answer and a second person, and loosening needs a review
    #[arg(long, env = "PICKET_INTAKE", default_value = "strict", value_name = "strict|advisory")]
    pub intake: Intake,
    /// A private network that proofs and reviews may reach, as 10.0.0.0/8; give it once for each
    #[arg(long, env = "PICKET_ALLOW_PRIVATE", value_delimiter = ',', value_name = "CIDR")]
    pub allow_private: Vec<IpNet>,
    /// How long a dependency scan stays fresh
    #[arg(long, env = "PICKET_SCAN_LIFETIME", default_value = "30d", value_name = "TIME")]
    pub scan_lifetime: Seconds,
    /// Let anyone who can reach the API list approved servers at /v0.1, as IDEs do
    #[arg(long)]
    pub open_catalog: bool,
    /// Look publishers' domains up here, in place of the system's resolver
    #[arg(long, env = "PICKET_DNS_SERVER", value_name = "ADDR")]
    pub dns_server: Option<SocketAddr>,
    /// PEM certificates to trust for publishers' well-known files, besides the system's
    #[arg(long, env = "PICKET_PROOF_CA", value_name = "FILE")]
    pub proof_ca: Option<PathBuf>,
    /// The port at which well-known files are fetched
    #[arg(long, env = "PICKET_PROOF_PORT", default_value_t = 443, value_name = "PORT")]
    pub proof_port: u16,
    #[command(flatten)]
    pub sign_in: crate::sign_in::Options,
}

impl Governance {
    pub fn is_strict(&self) -> bool {
        self.intake == Intake::Strict
    }
}
