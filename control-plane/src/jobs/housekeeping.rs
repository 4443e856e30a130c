//! What every replica does on a timer. Each step is safe for all of them to take at once.

use std::time::Duration;

use picket_domain::error::Result;
use picket_domain::timeline::Fault;

use crate::clock;
use crate::metrics::Metrics;
use crate::service::Service;

/// A tick is about a second.
const TICKS_PER_CHECK: u32 = 5;
const TICKS_PER_SWEEP: u32 = 60;

/// The kinds of clock fault that have last been logged and announced.
#[derive(Default)]
struct ClockAlarm {
    logged: Option<&'static str>,
    announced: Option<&'static str>,
}

impl ClockAlarm {
    async fn update(&mut self, service: &Service, metrics: &Metrics) {
        let fault = clock::fault();
        let kind = fault.map(Fault::kind);
        if self.logged != kind {
            self.logged = kind;
            match fault {
                Some(fault) => tracing::error!("{fault}; this replica deletes nothing for its age meanwhile"),
                None => tracing::info!("the clocks agree again"),
            }
        }
        let Some(fault) = fault else {
            self.announced = None;
            return;
        };
        metrics.clock_faults.add(1, &[]);
        if self.announced != kind && service.announce_clock_fault(fault).await.is_ok() {
            self.announced = kind;
        }
    }
}

async fn sweep(service: &Service) -> Result<()> {
    service.agree_on_retention().await?;
    // Audit records expire even if sweeping the fleet fails.
    let swept = service.sweep_fleet().await;
    let expired = service.expire_audit().await;
    service.sweep_grants().await?;
    service.sweep_deliveries().await?;
    service.sweep_totals().await?;
    swept?;
    expired
}

pub async fn run(service: Service, metrics: Metrics) {
    let mut alarm = ClockAlarm::default();
    let mut has_uncounted = false;
    for tick in (0..TICKS_PER_SWEEP).cycle() {
        alarm.update(&service, &metrics).await;
        if let Some(returned) = clock::false_jump()
            && let Err(error) = service.repair_after(returned).await
        {
            tracing::warn!("what a false jump of the clocks has left cannot be put right just now: {error}");
        }
        // A jump in time may prove false, so it must not expire the calls that are waiting.
        if !clock::has_just_jumped() {
            _ = service.expire_approvals().await;
        }
        if tick % TICKS_PER_CHECK == 0 {
            _ = service.end_lost_drills().await;
            _ = service.announce_stragglers().await;
        }
        if has_uncounted || tick % TICKS_PER_CHECK == 0 {
            has_uncounted = service.count_new_records().await.unwrap_or(false);
        }
        if metrics.is_exported && tick % TICKS_PER_CHECK == 0 {
            let gauges = service.gauges().await;
            *metrics.gauges.lock() = gauges.unwrap_or_default();
        }
        if tick == 0
            && let Err(error) = sweep(&service).await
        {
            tracing::warn!("what is old cannot be removed just now: {error}");
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
