//! `picket explain`.

use picket_control_plane::api::{CallerTraits, Question};
use picket_guard::explain::Explanation;
use picket_proto::names::Caller;

use crate::api::Api;
use crate::output::{self, Format, field, joined, or_dash};

#[derive(clap::Args)]
pub struct Options {
    server: String,
    /// The server's own name for the tool
    tool: String,
    /// The call's arguments, as a JSON object
    arguments: Option<String>,
    /// One that the profile knows has its own tenant and groups, unless they are given
    #[arg(long, default_value = "agent", value_name = "NAME")]
    caller: String,
    #[command(flatten)]
    traits: CallerTraits,
    #[arg(long, default_value = "default", value_name = "NAME")]
    profile: String,
    #[command(flatten)]
    format: Format,
}

pub async fn run(
    api: &Api,
    Options { server, tool, arguments, caller, traits, profile, format }: Options,
) -> anyhow::Result<()> {
    let groups = traits.groups.map(FromIterator::from_iter);
    let question = Question { caller: Caller::new(&caller), tenant: traits.tenant, groups, server, tool, arguments };
    format.one(&api.post(&["profiles", &profile, "explain"], &question).await?, |it: &Explanation| {
        field(
            "Caller",
            format!("{caller} (tenant: {}; groups: {})", or_dash(it.caller.tenant.as_ref()), joined(&it.caller.groups)),
        )?;
        field("Decision", it.decision)?;
        field("Defence", or_dash(it.defence))?;
        field("Reason", or_dash(it.reason.as_ref()))?;
        field("Permitted by", joined(it.rules.iter().map(|rule| format!("rule {rule}"))))?;
        it.findings.iter().try_for_each(|finding| field("Finding", finding))?;
        output::note("Egress and quotas depend on the caller's earlier calls, and are left out.");
        Ok(())
    })
}
