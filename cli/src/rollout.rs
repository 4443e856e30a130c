//! Follows a change out to the sidecars.

use std::time::Duration;

use picket_control_plane::api::SidecarView;
use tokio::time::{Instant, sleep};

use crate::api::Api;
use crate::output::{self, note};

pub const PATIENCE: Duration = Duration::from_secs(5);

/// Waits for the connected sidecars to apply a revision, and names any sidecar that has not.
pub async fn settle(api: &Api, revision: i64) -> anyhow::Result<()> {
    wait(api, revision, PATIENCE, |sidecar| sidecar.connected).await.map(drop)
}

/// Waits while a sidecar that is `awaited` lags, and returns how many lag in the end. One whose lease
/// is over serves nothing, so it never counts.
pub async fn wait(
    api: &Api,
    revision: i64,
    patience: Duration,
    awaited: fn(&SidecarView) -> bool,
) -> anyhow::Result<usize> {
    let (started, mut shown) = (Instant::now(), 0);
    loop {
        let behind: Vec<SidecarView> = api.search(&["sidecars"], &[("behind", revision)], usize::MAX).await?;
        let (left, waited) = (behind.iter().filter(|sidecar| awaited(sidecar)).count(), started.elapsed());
        if left == 0 || waited >= patience {
            behind.iter().map(describe).for_each(note);
            return Ok(behind.len());
        }
        if waited > Duration::from_millis(500) && std::mem::replace(&mut shown, left) != left {
            note(format!("Sidecars still to acknowledge: {left}"));
        }
        sleep((waited / 4).clamp(Duration::from_millis(10), Duration::from_millis(250))).await;
    }
}

fn describe(sidecar: &SidecarView) -> String {
    let why = match &sidecar.refusal {
        Some(refusal) => format!("it refused the change: {refusal}"),
        None if sidecar.connected => "it has not acknowledged the change".into(),
        None => "it is not connected".into(),
    };
    let (id, host, until) = (&sidecar.id, &sidecar.hostname, output::or_dash(sidecar.lease_until));
    format!("Sidecar {id} on {host} lags: {why}. It can serve its old policy until its lease runs out at {until}.")
}
