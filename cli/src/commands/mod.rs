//! The commands that work through the REST API.

pub mod apply;
mod approval;
pub mod audit;
mod disconnect;
mod explain;
mod fleet;
pub mod intake;
mod profile;
mod review;
mod server;

use std::path::PathBuf;

use crate::api::Api;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add or update publishers, servers and profiles; this approves nothing
    Apply {
        /// A registry file in YAML or JSON, or - for standard input
        #[arg(short, long = "file", required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// List, review and approve servers
    #[command(subcommand)]
    Server(server::Command),
    /// Decide on definitions that are held because they are new or have changed
    #[command(subcommand)]
    Review(review::Command),
    /// Answer calls that wait for an operator
    #[command(subcommand)]
    Approval(approval::Command),
    /// Say what a tool call would get, without making it
    Explain(explain::Options),
    /// Cut a server off on every sidecar
    Disconnect(disconnect::Options),
    /// Lift a disconnect
    Reconnect { name: String },
    /// List sidecars, and let new ones join
    #[command(subcommand)]
    Fleet(fleet::Command),
    /// Find calls in the audit trail
    #[command(subcommand)]
    Audit(audit::Command),
    /// List profiles
    #[command(subcommand)]
    Profile(profile::Command),
    /// Give and revoke the tokens that agents use
    #[command(subcommand)]
    Caller(profile::CallerCommand),
}

impl Command {
    pub async fn run(self, api: &Api) -> anyhow::Result<()> {
        match self {
            Self::Apply { files } => apply::run(api, &files).await,
            Self::Server(command) => command.run(api).await,
            Self::Review(command) => command.run(api).await,
            Self::Approval(command) => command.run(api).await,
            Self::Explain(options) => explain::run(api, options).await,
            Self::Disconnect(options) => disconnect::disconnect(api, options).await,
            Self::Reconnect { name } => disconnect::reconnect(api, &name).await,
            Self::Fleet(command) => command.run(api).await,
            Self::Audit(command) => command.run(api).await,
            Self::Profile(command) => command.run(api).await,
            Self::Caller(command) => command.run(api).await,
        }
    }
}
