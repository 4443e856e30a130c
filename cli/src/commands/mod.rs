//! The commands for operators. Nearly all of them work through the REST API.

pub mod apply;
mod approval;
pub mod audit;
mod audit_verify;
mod caller;
mod canary;
mod credential_report;
mod delete;
mod deprecation;
pub mod digest;
mod disconnect;
mod explain;
mod export;
mod fleet;
mod grant;
mod incident;
mod incident_report;
pub mod intake;
mod intake_report;
mod keys;
mod log;
mod operator;
mod person;
mod posture;
mod profile;
mod profile_flow;
pub mod publisher;
mod replay;
mod request;
mod review;
mod server;
mod server_view;
mod team;
mod webhook;

use crate::api::Api;
use crate::reason::Reason;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add or update the resources in registry files; this approves nothing
    Apply(apply::Options),
    /// Delete a resource that nothing depends on; the log and the audit trail keep its history
    Delete(delete::Options),
    /// Compare, promote and roll back a profile's change that only some sidecars have
    #[command(subcommand)]
    Canary(canary::Command),
    /// List the approved servers that you can ask for
    Catalog(request::Catalog),
    /// Ask for a server, and answer those who have
    #[command(subcommand)]
    Request(request::Command),
    /// Show teams, and what each owns
    #[command(subcommand)]
    Team(team::Command),
    /// Show how each webhook is doing, and test one
    #[command(subcommand)]
    Webhook(webhook::Command),
    /// Write the registry back as files
    Export(export::Options),
    /// List, review, approve and deprecate servers
    #[command(subcommand)]
    Server(server::Command),
    /// Decide on definitions that have changed, and on settings that would allow more
    #[command(subcommand)]
    Review(review::Command),
    /// Show what is on its way out, and who still calls it
    #[command(subcommand)]
    Deprecation(deprecation::Command),
    /// Answer calls that wait for an operator
    #[command(subcommand)]
    Approval(approval::Command),
    /// List and revoke the answers that people have had remembered
    #[command(subcommand)]
    Grant(grant::Command),
    /// Say what a tool call would get, without making it
    Explain(explain::Options),
    /// Cut a server, a tool, a publisher, a caller or a profile off on every sidecar
    Disconnect(disconnect::Options),
    /// Lift a disconnect
    Reconnect {
        #[command(flatten)]
        subject: disconnect::Subject,
        #[command(flatten)]
        reason: Reason,
    },
    /// Say what a server has touched, list what is off, and run drills
    #[command(subcommand)]
    Incident(incident::Command),
    /// Rotate the CA and the signing key
    #[command(subcommand)]
    Keys(keys::Command),
    /// List and revoke sidecars, and let new ones join
    #[command(subcommand)]
    Fleet(fleet::Command),
    /// List the people who have joined machines, and revoke one
    #[command(subcommand)]
    Person(person::Command),
    /// Search, count and verify the audit trail
    #[command(subcommand)]
    Audit(Box<audit::Command>),
    /// Show who changed what in the registry, when and why
    Log(log::Options),
    /// Score the 24 controls from what the registry and the audit trail hold
    Posture(posture::Options),
    /// Show unused scopes and static secrets
    #[command(subcommand)]
    Report(credential_report::Command),
    /// List profiles, show where their data can go, and suggest how to ask less
    #[command(subcommand)]
    Profile(profile::Command),
    /// Give and revoke the tokens that agents use
    #[command(subcommand)]
    Caller(caller::Command),
    /// Give and revoke the tokens that people use, each with its roles
    #[command(subcommand)]
    Operator(operator::Command),
}

impl Command {
    pub async fn run(self, api: &Api) -> anyhow::Result<()> {
        match self {
            Self::Apply(options) => apply::run(api, options).await,
            Self::Delete(options) => delete::run(api, options).await,
            Self::Canary(command) => command.run(api).await,
            Self::Catalog(options) => request::catalog(api, options).await,
            Self::Request(command) => command.run(api).await,
            Self::Team(command) => command.run(api).await,
            Self::Webhook(command) => command.run(api).await,
            Self::Export(options) => export::run(api, options).await,
            Self::Server(command) => command.run(api).await,
            Self::Review(command) => command.run(api).await,
            Self::Deprecation(command) => command.run(api).await,
            Self::Approval(command) => command.run(api).await,
            Self::Grant(command) => command.run(api).await,
            Self::Explain(options) => explain::run(api, options).await,
            Self::Disconnect(options) => disconnect::disconnect(api, options).await,
            Self::Reconnect { subject, reason } => disconnect::reconnect(api, subject, &reason).await,
            Self::Incident(command) => command.run(api).await,
            Self::Keys(command) => command.run(api).await,
            Self::Fleet(command) => command.run(api).await,
            Self::Person(command) => command.run(api).await,
            Self::Audit(command) => command.run(api).await,
            Self::Log(options) => log::run(api, options).await,
            Self::Posture(options) => posture::run(api, options).await,
            Self::Report(command) => command.run(api).await,
            Self::Profile(command) => command.run(api).await,
            Self::Caller(command) => command.run(api).await,
            Self::Operator(command) => command.run(api).await,
        }
    }
}
