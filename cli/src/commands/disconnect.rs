//! `picket disconnect` and `picket reconnect`.

use std::time::Duration;

use anyhow::ensure;
use picket_control_plane::api::{Nothing, Revision};
use picket_control_plane::registry::Seconds;

use crate::api::{Api, Because, Why};
use crate::{output, rollout};

#[derive(clap::Args)]
pub struct Options {
    name: String,
    #[command(flatten)]
    because: Because,
    /// Wait for every sidecar that holds a lease, and fail if any has not acknowledged
    #[arg(long)]
    wait: bool,
    /// How long --wait waits
    #[arg(long, default_value = "10s", requires = "wait", value_name = "TIME")]
    timeout: Seconds,
}

pub async fn disconnect(api: &Api, Options { name, because, wait, timeout }: Options) -> anyhow::Result<()> {
    let Revision { revision } = api.change(&["servers", &name, "disconnect"], &Nothing {}, &because.into()).await?;
    output::line(format!("Disconnected {name}. `picket reconnect {name}` lifts this."))?;
    if !wait {
        return rollout::settle(api, revision).await;
    }
    let behind = rollout::wait(api, revision, Duration::from_secs(timeout.0.into()), |_| true).await?;
    ensure!(behind == 0, "sidecars that may still reach {name}: {behind}; run this again to go on waiting");
    Ok(output::line(format!("No sidecar can reach {name} now."))?)
}

pub async fn reconnect(api: &Api, name: &str, why: &Why) -> anyhow::Result<()> {
    let Revision { revision } = api.change(&["servers", name, "reconnect"], &Nothing {}, why).await?;
    output::line(format!("Reconnected {name}. Its definitions are checked against their pins before any is used."))?;
    rollout::settle(api, revision).await
}
