//! `picket disconnect` and `picket reconnect`.

use std::time::{Duration, Instant};

use anyhow::ensure;
use picket_control_plane::api::{Disconnected, Nothing, WhichTool};
use picket_control_plane::registry::Seconds;

use crate::api::{Api, Because, Why};
use crate::{output, rollout};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).args(["name", "publisher", "caller"]))]
pub struct Subject {
    /// A server
    name: Option<String>,
    /// Only this tool of it, by the server's own name for it
    #[arg(long, conflicts_with_all = ["publisher", "caller"], value_name = "NAME")]
    tool: Option<String>,
    /// Every server of this publisher, and any that it adds
    #[arg(long, value_name = "NAME")]
    publisher: Option<String>,
    /// A caller, in every profile; a person's name covers all their agents
    #[arg(long, value_name = "NAME")]
    caller: Option<String>,
}

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    because: Because,
    /// Wait for every sidecar that holds a lease, and fail if any has not acknowledged
    #[arg(long)]
    wait: bool,
    /// How long --wait waits
    #[arg(long, default_value = "10s", requires = "wait", value_name = "TIME")]
    timeout: Seconds,
}

impl Subject {
    /// Takes the step, and returns what to call the subject.
    async fn send(self, api: &Api, step: &str, why: &Why) -> anyhow::Result<(String, Disconnected)> {
        let (what, done): (_, Disconnected) = match self {
            Self { publisher: Some(name), .. } => {
                (format!("publisher {name}"), api.change(&["publishers", &name, step], &Nothing {}, why).await?)
            }
            Self { caller: Some(name), .. } => {
                (format!("caller {name}"), api.change(&["callers", &name, step], &Nothing {}, why).await?)
            }
            Self { name, tool, .. } => {
                let name = name.unwrap_or_default();
                let what = tool.as_ref().map_or(name.clone(), |tool| format!("tool {tool} of {name}"));
                (what, api.change(&["servers", &name, step], &WhichTool { tool }, why).await?)
            }
        };
        done.warnings.iter().for_each(output::note);
        Ok((what, done))
    }
}

pub async fn disconnect(api: &Api, Options { subject, because, wait, timeout }: Options) -> anyhow::Result<()> {
    let (started, is_caller, is_publisher) = (Instant::now(), subject.caller.is_some(), subject.publisher.is_some());
    let (what, Disconnected { revision, disconnects, .. }) = subject.send(api, "disconnect", &because.into()).await?;
    let servers =
        is_publisher.then(|| format!(": {}", output::joined(disconnects.iter().filter_map(|it| it.target.server()))));
    output::line(format!("Disconnected {what}{}. `picket reconnect` lifts this.", servers.unwrap_or_default()))?;
    if !wait {
        return rollout::settle(api, revision).await;
    }
    let end = rollout::wait(api, revision, Duration::from_secs(timeout.0.into()), |it| it.behind, usize::MAX).await?;
    let verb = if is_caller { "serve" } else { "reach" };
    ensure!(end.behind == 0, "sidecars that may still {verb} {what}: {}; run this again to go on waiting", end.behind);
    let took = started.elapsed().as_millis();
    Ok(output::line(format!("No sidecar can {verb} {what} now (sidecars: {}; {took} ms).", end.sidecars))?)
}

pub async fn reconnect(api: &Api, subject: Subject, why: &Why) -> anyhow::Result<()> {
    let pins =
        if subject.caller.is_some() { "" } else { " Definitions are checked against their pins before any is used." };
    let (what, Disconnected { revision, .. }) = subject.send(api, "reconnect", why).await?;
    output::line(format!("Reconnected {what}.{pins}"))?;
    rollout::settle(api, revision).await
}
