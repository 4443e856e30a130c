//! `picket profile` and `picket caller`.

use picket_control_plane::api::{CallerToken, CallerView, Profile, Revision};
use reqwest::Method;

use crate::api::Api;
use crate::output::{self, Format, joined};
use crate::rollout;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each profile, and the defences that it has switched off
    List(Format),
    /// Stop asking for approval because remembered values were lost; this is recorded
    ResetEgress { name: String },
}

impl Command {
    pub async fn run(self, api: &Api) -> anyhow::Result<()> {
        match self {
            Self::List(format) => {
                let profiles: Vec<Profile> = api.get(&["profiles"]).await?;
                let header = ["NAME", "POLICY", "AUTH", "APPROVALS", "SERVERS", "SWITCHED OFF"];
                format.list(&profiles, "There are no profiles; add one with `picket apply`.", header, |profile| {
                    let (spec, number) = (&profile.spec, profile.policy_number.to_string());
                    let (servers, off) = (joined(&spec.servers), joined(spec.settings(0).off));
                    [profile.name.clone(), number, spec.auth.to_string(), spec.approvals.to_string(), servers, off]
                })
            }
            Self::ResetEgress { name } => {
                let Revision { revision } = api.post(&["profiles", &name, "reset-egress"], &()).await?;
                output::line(format!("Values that the sidecars of profile {name} have lost no longer cause prompts."))?;
                rollout::settle(api, revision).await
            }
        }
    }
}

#[derive(clap::Args)]
pub struct Caller {
    name: String,
    #[arg(long, default_value = "default", value_name = "NAME")]
    profile: String,
}

#[derive(clap::Subcommand)]
pub enum CallerCommand {
    /// Show each caller
    List(Format),
    /// Print a new token for a caller; any that it had stops working
    Token {
        #[command(flatten)]
        caller: Caller,
        #[command(flatten)]
        format: Format,
    },
    /// Make a caller's token stop working
    Revoke(Caller),
}

impl CallerCommand {
    pub async fn run(self, api: &Api) -> anyhow::Result<()> {
        let about = |method: Method, it: &Caller| api.request(method, &["profiles", &it.profile, "callers", &it.name]);
        match self {
            Self::List(format) => {
                let callers: Vec<CallerView> = api.get(&["callers"]).await?;
                let header = ["NAME", "PROFILE", "GIVEN BY", "GIVEN AT"];
                format.list(&callers, "There are no callers; add one with `picket caller token NAME`.", header, |it| {
                    [it.name.clone(), it.profile.clone(), it.created_by.clone(), output::time(it.created_at)]
                })
            }
            Self::Token { caller, format } => {
                let given: CallerToken = api.send(about(Method::PUT, &caller)).await?;
                format.one(&given, |given| output::line(given.token.expose()))?;
                rollout::settle(api, given.revision).await
            }
            Self::Revoke(caller) => {
                let Revision { revision } = api.send(about(Method::DELETE, &caller)).await?;
                output::line(format!("Revoked the token of {}.", caller.name))?;
                rollout::settle(api, revision).await
            }
        }
    }
}
