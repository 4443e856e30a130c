//! Waits for a change to reach the sidecars.

use std::time::Duration;

use anyhow::Context;
use backon::{ConstantBuilder, Retryable};
use picket_domain::model::{Rollout, RolloutQuery, SidecarQuery, SidecarView};
use tokio::time::{Instant, sleep};

use crate::api::Api;
use crate::output::{self, note};

/// How long a command waits for the sidecars, unless it is told otherwise.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(500);
/// Counting costs more in a larger fleet and must not slow the rollout, so polls are rare while many sidecars lag.
const POLL_PER_SIDECAR: Duration = Duration::from_micros(40);
const FASTEST_POLL: Duration = Duration::from_millis(10);
const SLOWEST_POLL: Duration = Duration::from_millis(250);

/// Which sidecars to wait for. One whose lease is over serves nothing, so it never counts.
#[derive(Clone, Copy)]
pub enum WaitFor {
    /// Those that are connected, for [`DEFAULT_TIMEOUT`]. Only the first few that lag are named.
    Connected,
    /// All that hold a lease. All that lag are named.
    Leased { timeout: Duration },
}

impl WaitFor {
    fn timeout(self) -> Duration {
        match self {
            Self::Connected => DEFAULT_TIMEOUT,
            Self::Leased { timeout } => timeout,
        }
    }

    fn pending(self, rollout: &Rollout) -> u32 {
        match self {
            Self::Connected => rollout.connected_behind,
            Self::Leased { .. } => rollout.behind,
        }
    }

    fn max_named(self) -> usize {
        match self {
            Self::Connected => 10,
            Self::Leased { .. } => usize::MAX,
        }
    }
}

/// Waits for the connected sidecars to apply a revision, and names any sidecar that has not.
pub async fn wait_for_connected(api: &Api, revision: i64) -> anyhow::Result<()> {
    let change = RolloutQuery {
        revision,
        remote: false,
    };
    wait(api, change, WaitFor::Connected).await?;
    Ok(())
}

/// Waits for sidecars to apply a revision. Returns the last count, and the lagging sidecars that it has named.
pub async fn wait(api: &Api, query: RolloutQuery, wait_for: WaitFor) -> anyhow::Result<(Rollout, Vec<SidecarView>)> {
    let started = Instant::now();
    let timeout = wait_for.timeout();
    let mut shown_at = Duration::ZERO;
    let mut shown_behind = 0;
    loop {
        // A replica of the control plane may stop meanwhile, so a failure is retried until the time is up.
        let rollout = (|| api.query::<Rollout>(&["rollout"], &query))
            .retry(ConstantBuilder::new().with_delay(SLOWEST_POLL).without_max_times())
            .when(|_| started.elapsed() < timeout)
            .await
            .context("the change is made, but which sidecars have it is not known")?;
        let waited = started.elapsed();
        if wait_for.pending(&rollout) == 0 || waited >= timeout {
            let lagging = name_lagging(api, query, &rollout, wait_for.max_named()).await?;
            return Ok((rollout, lagging));
        }
        if waited > shown_at + PROGRESS_INTERVAL && rollout.behind != shown_behind {
            note(format!(
                "Acknowledged by {} of {} sidecars.",
                rollout.sidecars - rollout.behind,
                rollout.sidecars
            ));
            shown_at = waited;
            shown_behind = rollout.behind;
        }
        let pause = (waited / 8).max(POLL_PER_SIDECAR * rollout.behind);
        sleep(pause.clamp(FASTEST_POLL, SLOWEST_POLL)).await;
    }
}

/// Prints and returns up to `limit` of the sidecars that lack a revision.
async fn name_lagging(
    api: &Api,
    change: RolloutQuery,
    rollout: &Rollout,
    limit: usize,
) -> anyhow::Result<Vec<SidecarView>> {
    let behind = rollout.behind as usize;
    if behind == 0 {
        return Ok(Vec::new());
    }
    let query = SidecarQuery {
        behind: Some(change.revision),
        remote: change.remote,
        ..SidecarQuery::default()
    };
    let lagging = api.search(&["sidecars"], &query, limit).await?;
    for sidecar in &lagging {
        note(describe(sidecar));
    }
    if behind > limit {
        note(format!("And {} more; see `picket fleet list`.", behind - limit));
    }
    Ok(lagging)
}

/// Says why a sidecar lags, and how long it can.
pub fn describe(sidecar: &SidecarView) -> String {
    let why = match &sidecar.refusal {
        _ if sidecar.revoked_at.is_some() => "it has been revoked, so it is told nothing".into(),
        _ if sidecar.copy_until.is_some() => "a copy of it has been shut out, and is told nothing".into(),
        Some(refusal) => format!("it refused the change: {refusal}"),
        None if sidecar.connected => "it has not acknowledged the change".into(),
        None => "it is not connected".into(),
    };
    let id = &sidecar.id;
    let host = &sidecar.hostname;
    if let (Some(person), Some(remote_until), Some(until)) =
        (&sidecar.person, sidecar.remote_until, sidecar.lease_until)
        && remote_until < until
    {
        return format!(
            "Sidecar {id} on {host}, which is {person}'s, lags: {why}. Its lease ends at {remote_until}. \
             Its offline allowance lets its local servers go on until {until}."
        );
    }
    let until = output::or_dash(sidecar.copy_until.or(sidecar.lease_until));
    format!("Sidecar {id} on {host} lags: {why}. It can serve its old policy until its lease runs out at {until}.")
}
