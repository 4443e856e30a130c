//! `picket delete`.

use picket_domain::model::{Applied, Delete};
use picket_domain::registry::removal;

use super::apply;
use crate::api::Api;
use crate::output::{self, Format};
use crate::reason::Reason;

#[derive(Clone, Copy, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Noun {
    Server,
    Profile,
    Publisher,
    Team,
    Webhook,
}

#[derive(clap::Args)]
pub struct Options {
    kind: Noun,
    name: String,
    /// Say whether it could be deleted; change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    reason: Reason,
    #[command(flatten)]
    format: Format,
}

pub async fn run(api: &Api, options: Options) -> anyhow::Result<()> {
    let Options { kind, name, format, .. } = &options;
    let path = [&format!("{kind}s"), name, "delete"];
    let trial: Applied = api.post(&path, &Delete { dry_run: true }).await?;
    let consequence = trial
        .resources
        .first()
        .map_or("", |resource| removal::consequence(resource.kind));
    if options.dry_run {
        for resource in &trial.resources {
            format.one(resource, |_| {
                output::line(format!("{} {name} would be deleted. {}", resource.kind, consequence))
            })?;
        }
        output::note("This was a dry run. Nothing was changed.");
        return Ok(());
    }
    output::confirm(&format!("Delete {kind} {name}? {consequence}"), options.yes)?;
    let applied = api.change(&path, &Delete::default(), &options.reason).await?;
    apply::report_and_wait(api, &applied, *format).await
}
