//! `picket operator`: gives and revokes operators' tokens.

use std::collections::BTreeSet;

use picket_control_plane::clock;
use picket_control_plane::rest::Nothing;
use picket_domain::actor::{Role, describe_roles};
use picket_domain::model::{GivenToken, NewOperatorToken, OperatorToken, Settings};
use picket_proto::names::TeamName;
use picket_proto::time::Seconds;

use crate::api::Api;
use crate::output::{self, Format, field, joined, or_dash};
use crate::reason::Reason;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a new token for a person, who sets it as PICKET_TOKEN
    Token {
        name: String,
        /// requester, viewer, submitter, reviewer, responder, administrator or break-glass; give it once for each
        #[arg(long = "role", required = true, value_delimiter = ',', value_name = "ROLE")]
        roles: Vec<Role>,
        /// Limit the roles to what this team owns; give it once for each
        #[arg(long = "team", value_delimiter = ',', value_name = "TEAM")]
        teams: Vec<TeamName>,
        /// How long it works
        #[arg(long, default_value = "30d", value_name = "TIME")]
        lifetime: Seconds,
        #[command(flatten)]
        reason: Reason,
        #[command(flatten)]
        format: Format,
    },
    /// Show each token's id, roles and end
    List(Format),
    /// Revoke a token by its id, or all of a person's by their name
    Revoke {
        #[arg(value_name = "ID|NAME")]
        which: String,
        #[command(flatten)]
        reason: Reason,
    },
    /// Show whose token this is, and how the registry is set
    Whoami(Format),
}

fn row(token: &OperatorToken) -> [String; 6] {
    let state = match (token.revoked_at, token.expires_at) {
        (Some(_), _) => "revoked",
        (_, Some(end)) if end <= clock::now() => "expired",
        _ => "live",
    };
    [
        token.id.clone(),
        token.operator.clone(),
        describe_roles(&token.roles, &token.team_roles),
        state.into(),
        or_dash(token.expires_at),
        token.created_by.clone(),
    ]
}

impl Command {
    pub async fn run(self, api: &Api) -> anyhow::Result<()> {
        match self {
            Self::Token {
                name: operator,
                roles,
                teams,
                lifetime,
                reason,
                format,
            } => {
                let request = NewOperatorToken {
                    operator,
                    roles: BTreeSet::from_iter(roles),
                    teams: BTreeSet::from_iter(teams),
                    lifetime,
                };
                let given: GivenToken = api.change(&["operator-tokens"], &request, &reason).await?;
                format.one(&given, |given| output::line(given.token.expose()))
            }
            Self::List(format) => {
                let header = ["ID", "OPERATOR", "ROLES", "STATE", "EXPIRES", "GIVEN BY"];
                format.list(
                    &api.list(&["operator-tokens"]).await?,
                    "There are no tokens.",
                    header,
                    row,
                )
            }
            Self::Revoke { which, reason } => {
                let revoked: Vec<OperatorToken> = api
                    .change(&["operator-tokens", &which, "revoke"], &Nothing {}, &reason)
                    .await?;
                for token in &revoked {
                    output::line(format!("Revoked token {} of {}.", token.id, token.operator))?;
                }
                Ok(())
            }
            Self::Whoami(format) => format.one(&api.get(&["settings"]).await?, |settings: &Settings| {
                field("Operator", &settings.operator)?;
                field("Roles", describe_roles(&settings.roles, &settings.team_roles))?;
                field("Intake", settings.intake)?;
                field("Private nets", joined(&settings.allow_private))?;
                field("Scans last", settings.scan_lifetime)?;
                field("Sidecar", &settings.sidecar_url)
            }),
        }
    }
}
