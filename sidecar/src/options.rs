//! The sidecar's command-line options.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use picket_proto::account::ServiceAccount;
use picket_proto::names::ProfileName;
use picket_proto::time::Seconds;

use crate::laptop::Laptop;

#[derive(Debug, clap::Args)]
#[group(id = "sidecar")]
#[command(group = clap::ArgGroup::new("front").required(true).args(["listen", "stdio"]))]
pub struct Options {
    /// The control plane's gRPC address, as https://HOST:PORT; give one for each replica, or a load balancer's
    #[arg(
        long,
        env = "PICKET_CONTROL_PLANE",
        required = true,
        value_delimiter = ',',
        value_name = "URL"
    )]
    pub control_plane: Vec<String>,
    /// A token from `picket fleet token`; read to enrol, and again if the sidecar's certificate stops working
    #[arg(long, value_name = "FILE")]
    pub join_token_file: Option<PathBuf>,
    /// Where the sidecar keeps its identity, policy and audit spool; one for each sidecar
    #[arg(long, value_name = "DIR")]
    pub state_dir: PathBuf,
    /// Serve Streamable HTTP here; beyond loopback it needs --tls-cert, --tls-key and a profile with tokens
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<SocketAddr>,
    /// Serve one client on standard input and output; several with the same flags share one sidecar
    #[arg(long)]
    pub stdio: bool,
    /// That client's token, from `picket caller token` or the profile's issuer; it is read again for each message
    #[arg(long, conflicts_with = "listen", value_name = "FILE")]
    pub caller_token_file: Option<PathBuf>,
    /// Start the approved commands of local servers; without it, only servers with a URL are used
    #[arg(long)]
    pub allow_commands: bool,
    /// A folder or file that no command may see, besides Picket's own
    #[arg(long, value_name = "DIR")]
    pub hide_dir: Vec<PathBuf>,
    /// An address that no sandbox may reach, besides --listen and --control-plane
    #[arg(long, value_name = "ADDR")]
    pub hide_address: Vec<SocketAddr>,
    /// The folder that holds the credentials and client certificates that server entries name
    #[arg(long, value_name = "DIR")]
    pub secrets_dir: Option<PathBuf>,
    /// A variable of this process that server entries may name as a secret; give it once for each
    #[arg(long, env = "PICKET_ALLOW_ENV", value_delimiter = ',', value_name = "NAME")]
    pub allow_env: Vec<String>,
    /// 32 random bytes or more, with which people's sign-ins are encrypted [default: a key in --state-dir]
    #[arg(long, value_name = "FILE")]
    pub token_key_file: Option<PathBuf>,
    /// Where clients and browsers reach this sidecar, if not at the listener's own address
    #[arg(long, requires = "listen", value_name = "URL")]
    pub public_url: Option<url::Url>,
    /// The listener's certificate chain, in PEM
    #[arg(long, requires_all = ["tls_key", "listen"], value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,
    /// The listener's private key, in PEM
    #[arg(long, requires = "tls_cert", value_name = "FILE")]
    pub tls_key: Option<PathBuf>,
    /// A host name that clients may use, besides localhost and the listener's own address
    #[arg(long, value_name = "NAME")]
    pub allow_host: Vec<String>,
    /// The most disk that audit records may take; when it is full, calls are refused
    #[arg(long, default_value_t = 1024, value_name = "MIB", value_parser = clap::value_parser!(u32).range(1..))]
    pub spool_limit: u32,
    /// Write the MCP address here, as JSON, once the sidecar holds policy
    #[arg(long, value_name = "FILE")]
    pub ready_file: Option<PathBuf>,
    /// On stopping, wait this long for the control plane to take every audit record, even while it cannot be reached
    #[arg(long, value_name = "TIME")]
    pub drain: Option<Seconds>,
    /// Let agents reach the profile's `agentHosts` through an HTTP CONNECT proxy on this loopback address
    #[arg(long, value_name = "ADDR")]
    pub proxy_listen: Option<SocketAddr>,
    /// A group that a canary can be sent to; give it once for each
    #[arg(long = "group", env = "PICKET_GROUPS", value_delimiter = ',', value_name = "NAME")]
    pub groups: Vec<String>,
    /// When a client cannot ask its person for an approval, ask in a window on this machine, in place of an operator
    #[arg(long)]
    pub ask_on_desktop: bool,
    /// Set on a joined machine, whose sidecar serves only shims.
    #[arg(skip)]
    pub laptop: Option<Arc<Laptop>>,
    #[command(flatten)]
    pub telemetry: picket_telemetry::Options,
    #[command(flatten)]
    pub pod: Pod,
}

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "In a Kubernetes pod")]
pub struct Pod {
    /// The pod's service account. Calls are refused while the profile does not bind it; under `auth: none` it is the caller
    #[arg(long, value_name = "NAMESPACE/NAME")]
    pub service_account: Option<ServiceAccount>,
    /// Enrol with this projected token of the service account, in place of a join token
    #[arg(long, requires_all = ["service_account", "ca_digest"], conflicts_with = "join_token_file", value_name = "FILE")]
    pub service_account_token_file: Option<PathBuf>,
    /// The hash of the control plane's CA, from `picket keys show`; the token is shown to no other
    #[arg(long, env = "PICKET_CA_DIGEST", value_name = "HEX")]
    pub ca_digest: Option<String>,
    /// Do not enrol unless this is the profile that binds the service account
    #[arg(long, requires = "service_account_token_file", value_name = "NAME")]
    pub profile: Option<ProfileName>,
}
