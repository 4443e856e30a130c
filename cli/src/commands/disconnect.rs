//! `picket disconnect` and `picket reconnect`.

use std::time::Duration;

use anyhow::ensure;
use picket_control_plane::api::{Reason, Revision};
use picket_control_plane::registry::Seconds;

use crate::api::Api;
use crate::{output, rollout};

#[derive(clap::Args)]
pub struct Options {
    name: String,
    /// Why, for the record; agents are not shown it
    #[arg(long, value_name = "TEXT")]
    reason: String,
    /// Wait for every sidecar that holds a lease, and fail if any has not acknowledged
    #[arg(long)]
    wait: bool,
    /// How long --wait waits
    #[arg(long, default_value = "10s", requires = "wait", value_name = "TIME")]
    timeout: Seconds,
}

pub async fn disconnect(api: &Api, Options { name, reason, wait, timeout }: Options) -> anyhow::Result<()> {
    let Revision { revision } = api.post(&["servers", &name, "disconnect"], &Reason { reason }).await?;
    output::line(format!("Disconnected {name}. `picket reconnect {name}` lifts this."))?;
    if !wait {
        return rollout::settle(api, revision).await;
    }
    let behind = rollout::wait(api, revision, Duration::from_secs(timeout.0.into()), |_| true).await?;
    ensure!(behind == 0, "sidecars that may still reach {name}: {behind}; run this again to go on waiting");
    Ok(output::line(format!("No sidecar can reach {name} now."))?)
}

pub async fn reconnect(api: &Api, name: &str) -> anyhow::Result<()> {
    let Revision { revision } = api.post(&["servers", name, "reconnect"], &()).await?;
    output::line(format!("Reconnected {name}. Its definitions are checked against their pins before any is used."))?;
    rollout::settle(api, revision).await
}
