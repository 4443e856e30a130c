//! The flags for operators' sign-in.

use std::str::FromStr;

use picket_domain::actor::Role;
use picket_proto::time::Seconds;
use picket_proto::token::Secret;

#[derive(Debug, Clone, clap::Args)]
#[group(id = "sign-in")]
#[command(next_help_heading = "Operators' sign-in")]
pub struct Options {
    /// The OpenID provider that operators sign in with
    #[arg(
        long = "oidc-issuer",
        env = "PICKET_OIDC_ISSUER",
        requires = "client_id",
        value_name = "URL"
    )]
    pub issuer: Option<String>,
    /// The client that operators sign in through
    #[arg(
        long = "oidc-client-id",
        env = "PICKET_OIDC_CLIENT_ID",
        requires = "issuer",
        value_name = "ID"
    )]
    pub client_id: Option<String>,
    /// That client's secret, for a provider that has no public clients. It stays in the control plane
    #[arg(
        long = "oidc-client-secret",
        env = "PICKET_OIDC_CLIENT_SECRET",
        hide_env_values = true,
        requires = "issuer",
        value_name = "SECRET"
    )]
    pub client_secret: Option<Secret>,
    /// Give a group's members a role; give it once for each
    #[arg(
        long = "oidc-role",
        env = "PICKET_OIDC_ROLES",
        value_delimiter = ';',
        requires = "issuer",
        value_name = "GROUP=ROLE"
    )]
    pub roles: Vec<GroupRole>,
    /// The claim that lists a person's groups
    #[arg(
        long = "oidc-groups-claim",
        env = "PICKET_OIDC_GROUPS_CLAIM",
        default_value = "groups",
        value_name = "CLAIM"
    )]
    pub groups_claim: String,
    /// The claim by which a person is named in the log
    #[arg(
        long = "oidc-name-claim",
        env = "PICKET_OIDC_NAME_CLAIM",
        default_value = "email",
        value_name = "CLAIM"
    )]
    pub name_claim: String,
    /// The scopes to ask for
    #[arg(
        long = "oidc-scopes",
        env = "PICKET_OIDC_SCOPES",
        value_delimiter = ',',
        default_value = "openid,email,profile",
        value_name = "SCOPE"
    )]
    pub scopes: Vec<String>,
    /// How long a sign-in lasts
    #[arg(
        long = "oidc-lifetime",
        env = "PICKET_OIDC_LIFETIME",
        default_value = "8h",
        value_name = "TIME"
    )]
    pub lifetime: Seconds,
}

#[derive(Debug, Clone, serde::Serialize)]
pub struct GroupRole(pub String, pub Role);

impl FromStr for GroupRole {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (group, role) = text.rsplit_once('=').ok_or("give it as GROUP=ROLE")?;
        Ok(Self(group.trim().into(), role.trim().parse()?))
    }
}
