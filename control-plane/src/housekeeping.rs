//! What every replica does on a timer. Each step is safe for all of them to take at once.

use std::time::Duration;

use crate::metrics::Metrics;
use crate::store::Store;

const TICKS_PER_SWEEP: u32 = 60;

pub async fn run(store: Store, metrics: Metrics) {
    for tick in (0..TICKS_PER_SWEEP).cycle() {
        _ = store.expire_approvals().await;
        if tick % 5 == 0 {
            _ = store.end_lost_drills().await;
        }
        if metrics.is_watched && tick % 5 == 0 {
            let vitals = store.vitals().await;
            *metrics.vitals.lock() = vitals.unwrap_or_default();
        }
        if tick == 0
            && let Err(error) = async { store.sweep_fleet().await.and(store.expire_audit().await) }.await
        {
            tracing::warn!("what is old cannot be removed just now: {error}");
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
