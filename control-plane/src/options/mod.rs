//! The control plane's flags.

pub mod kubernetes;
pub mod local;
pub mod sign_in;

use std::net::SocketAddr;
use std::path::PathBuf;

use ipnet::IpNet;
use picket_domain::model::Intake;
use picket_proto::time::Seconds;
use picket_proto::token::Secret;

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
    /// 32 random bytes or more, the same on every replica, that encrypt the keys in Postgres [default: DIR/wrapping.key]
    #[arg(long, env = "PICKET_WRAPPING_KEY_FILE", value_name = "FILE")]
    pub wrapping_key_file: Option<PathBuf>,
    /// What --wrapping-key-file held before; the keys are encrypted again under the new one
    #[arg(long, value_name = "FILE")]
    pub previous_wrapping_key_file: Option<PathBuf>,
    /// The `authorization` header for --siem-endpoint
    #[arg(
        long,
        env = "PICKET_SIEM_AUTHORIZATION",
        hide_env_values = true,
        value_name = "VALUE"
    )]
    pub siem_authorization: Option<String>,
    #[command(flatten)]
    pub telemetry: picket_telemetry::Options,
    /// Where agents reach their sidecar, for the registry API and `picket connect` [default: http://127.0.0.1:7410]
    #[arg(long, value_name = "URL")]
    pub sidecar_url: Option<String>,
    /// Keep trying for this long if Postgres cannot be reached at the start
    #[arg(long, value_name = "TIME")]
    pub wait_for_database: Option<Seconds>,
    #[arg(skip)]
    pub local: Option<local::Local>,
    #[command(flatten)]
    pub governance: Governance,
    #[command(flatten)]
    pub kubernetes: kubernetes::Options,
}

#[derive(Debug, Clone, clap::Args)]
pub struct Governance {
    /// Whether approval needs every intake answer and a second person, and loosening needs a review
    #[arg(
        long,
        env = "PICKET_INTAKE",
        default_value = "strict",
        value_name = "strict|advisory"
    )]
    pub intake: Intake,
    /// A private network that proofs and reviews may reach, as 10.0.0.0/8; give it once for each
    #[arg(long, env = "PICKET_ALLOW_PRIVATE", value_delimiter = ',', value_name = "CIDR")]
    pub allow_private: Vec<IpNet>,
    /// How long a dependency scan stays fresh
    #[arg(long, env = "PICKET_SCAN_LIFETIME", default_value = "30d", value_name = "TIME")]
    pub scan_lifetime: Seconds,
    /// How long a sidecar's certificate lasts; it is renewed after a third of that
    #[arg(
        long,
        env = "PICKET_CERTIFICATE_LIFETIME",
        default_value = "30d",
        value_name = "TIME"
    )]
    pub certificate_lifetime: Seconds,
    #[command(flatten)]
    pub retention: Retention,
    /// Forward audit records and operators' actions to this OTLP logs receiver
    #[arg(long, env = "PICKET_SIEM_ENDPOINT", value_name = "URL")]
    pub siem_endpoint: Option<String>,
    /// How --siem-endpoint is spoken to
    #[arg(
        long,
        env = "PICKET_SIEM_PROTOCOL",
        default_value = "grpc",
        value_name = "grpc|http/protobuf",
        hide_possible_values = true
    )]
    pub siem_protocol: picket_telemetry::Protocol,
    #[command(flatten)]
    pub webhooks: Webhooks,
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
    /// A token that `picket reader` may use, besides any with the role `reader`
    #[arg(long, env = "PICKET_READER_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    pub reader_token: Option<String>,
    /// Where joined machines reach --grpc, as https://HOST:PORT [default: the host that they join at, with its port]
    #[arg(long, env = "PICKET_FLEET_URL", value_name = "URL")]
    pub fleet_url: Option<String>,
    /// The port that --grpc has been given.
    #[arg(skip)]
    pub fleet_port: u16,
    #[command(flatten)]
    pub sign_in: sign_in::Options,
}

#[derive(Debug, Clone, clap::Args)]
pub struct Webhooks {
    /// POST every event to this address, as JSON and unsigned
    #[arg(long, env = "PICKET_WEBHOOK_URL", hide_env_values = true, value_name = "URL")]
    pub webhook_url: Option<Secret>,
    /// The folder with the files that Webhook resources name [default: DIR/webhooks]
    #[arg(long, env = "PICKET_WEBHOOK_SECRETS_DIR", value_name = "DIR")]
    pub webhook_secrets_dir: Option<PathBuf>,
}

impl Governance {
    pub fn is_strict(&self) -> bool {
        self.intake == Intake::Strict
    }
}

#[derive(clap::Args)]
struct RetentionFlag {
    /// Audit records are kept at least this long, and removed a week at a time; once given, it is the default for every replica
    #[arg(long, env = "PICKET_AUDIT_RETENTION_DAYS", default_value_t = 400, value_name = "DAYS", value_parser = clap::value_parser!(u16).range(1..=7300))]
    audit_retention_days: u16,
}

/// --audit-retention-days. Its default must not overrule what another replica has been given.
#[derive(Debug, Clone, Copy)]
pub struct Retention {
    pub days: u16,
    pub is_given: bool,
}

impl clap::FromArgMatches for Retention {
    fn from_arg_matches(matches: &clap::ArgMatches) -> Result<Self, clap::Error> {
        let is_given = matches.value_source("audit_retention_days") != Some(clap::parser::ValueSource::DefaultValue);
        Ok(Self {
            days: RetentionFlag::from_arg_matches(matches)?.audit_retention_days,
            is_given,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &clap::ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl clap::Args for Retention {
    fn augment_args(command: clap::Command) -> clap::Command {
        RetentionFlag::augment_args(command)
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        RetentionFlag::augment_args_for_update(command)
    }
}
