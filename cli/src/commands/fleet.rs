//! `picket fleet`: lists and revokes sidecars, and lets new ones join.

use picket_control_plane::rest::{NewJoinToken, Nothing};
use picket_domain::model::{SidecarView, Token};
use picket_proto::time::Seconds;

use crate::api::Api;
use crate::output::{self, Format, or_dash};
use crate::reason::{Reason, RequiredReason};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each sidecar, its policy and its lease
    List(Format),
    /// Shut a sidecar out for good: it gets no more policy, and its records are refused
    Revoke {
        id: String,
        #[command(flatten)]
        reason: RequiredReason,
    },
    /// Print a token with which sidecars can enrol
    Token {
        /// The profile that they will have
        #[arg(long, value_name = "NAME")]
        profile: String,
        /// How long it can be used, by any number of sidecars
        #[arg(long, default_value = "1h", value_name = "TIME")]
        lifetime: Seconds,
        /// Make it work for `picket join --token-file`, and for nothing else
        #[arg(long)]
        laptops: bool,
        #[command(flatten)]
        reason: Reason,
        #[command(flatten)]
        format: Format,
    },
}

impl Command {
    pub async fn run(self, api: &Api) -> anyhow::Result<()> {
        match self {
            Self::List(format) => {
                let sidecars: Vec<SidecarView> = api.list(&["sidecars"]).await?;
                let header = ["ID", "PROFILE", "HOST", "VERSION", "STATE", "POLICY", "LEASE UNTIL"];
                format.list(
                    &sidecars,
                    "No sidecar has enrolled; see `picket fleet token`.",
                    header,
                    row,
                )
            }
            Self::Revoke { id, reason } => {
                let sidecar: SidecarView = api
                    .change(&["sidecars", &id, "revoke"], &Nothing {}, &reason.into())
                    .await?;
                let lease = match sidecar.lease_until {
                    Some(until) if sidecar.leased => format!(" If it is cut off, it can serve until {until}."),
                    _ => String::new(),
                };
                Ok(output::line(format!(
                    "Revoked sidecar {id} on {}. Records that it has not sent stay in its spool.{lease}",
                    sidecar.hostname
                ))?)
            }
            Self::Token {
                profile,
                lifetime,
                laptops,
                reason,
                format,
            } => {
                let token: Token = api
                    .change(
                        &["profiles", &profile, "join-tokens"],
                        &NewJoinToken { lifetime, laptops },
                        &reason,
                    )
                    .await?;
                format.one(&token, |token| output::line(token.token.expose()))
            }
        }
    }
}

fn row(sidecar: &SidecarView) -> [String; 7] {
    let state = match &sidecar.refusal {
        Some(refusal) if sidecar.connected => format!("{}: {refusal}", sidecar.state()),
        _ => sidecar.state().to_string(),
    };
    let mut version = or_dash(sidecar.version.as_ref());
    if sidecar.lacks_flow() {
        version = format!("{version:.40} (does not enforce flow)");
    }
    let newer = sidecar.newest_policy.filter(|newest| *newest > sidecar.policy_number);
    [
        sidecar.id.clone(),
        sidecar.profile.clone(),
        match &sidecar.person {
            Some(person) => format!("{} ({person})", sidecar.hostname),
            None => sidecar.hostname.clone(),
        },
        version,
        state,
        format!(
            "{}{}",
            sidecar.policy_number,
            newer.map(|newest| format!(" (newest {newest})")).unwrap_or_default()
        ),
        or_dash(sidecar.lease_until.filter(|_| sidecar.leased)),
    ]
}
