//! `picket delete`.

use picket_domain::model::{Applied, Delete};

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

impl Noun {
    fn consequence(self) -> &'static str {
        match self {
            Self::Server => "Its approval, pins, reviews and evidence go too, and the grants that name it are revoked.",
            Self::Profile => "Its callers' tokens and grants go too, and its sidecars are revoked.",
            Self::Publisher => "Its proof goes too.",
            Self::Team => "Its members lose their roles in it.",
            Self::Webhook => "The events that wait for it are dropped.",
        }
    }
}

pub async fn run(api: &Api, options: Options) -> anyhow::Result<()> {
    let Options { kind, name, format, .. } = &options;
    let path = [&format!("{kind}s"), name, "delete"];
    let trial: Applied = api.post(&path, &Delete { dry_run: true }).await?;
    if options.dry_run {
        for resource in &trial.resources {
            format.one(resource, |_| {
                output::line(format!(
                    "{} {name} would be deleted. {}",
                    resource.kind,
                    kind.consequence()
                ))
            })?;
        }
        output::note("This was a dry run. Nothing was changed.");
        return Ok(());
    }
    output::confirm(&format!("Delete {kind} {name}? {}", kind.consequence()), options.yes)?;
    let applied = api.change(&path, &Delete::default(), &options.reason).await?;
    apply::report_and_wait(api, &applied, *format).await
}
