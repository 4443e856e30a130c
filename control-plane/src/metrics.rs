//! The control plane's own metrics, and whether it should be sent work.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use opentelemetry::metrics::{Counter, UpDownCounter};
use parking_lot::Mutex;
use picket_telemetry::Telemetry;
use tokio_util::sync::CancellationToken;

use crate::service::Service;

/// A replica reads Postgres every second, and is not ready if it gets no answer for this long.
const MAX_DATABASE_SILENCE: Duration = Duration::from_secs(5);

/// Gauges of the whole registry, so every replica reports the same values. [`Service::gauges`] reads them.
const VITALS: [&str; 9] = [
    "picket.webhooks.failing",
    "picket.fleet.connected",
    "picket.fleet.out_of_reach",
    "picket.fleet.behind",
    "picket.fleet.refusing",
    "picket.disconnects",
    "picket.audit.awaited",
    "picket.audit.unforwarded",
    "picket.audit.set_aside",
];

#[derive(Clone)]
pub struct Metrics {
    /// Whether anything collects these metrics.
    pub is_exported: bool,
    pub streams: UpDownCounter<i64>,
    pub stored: Counter<u64>,
    pub forwarded: Counter<u64>,
    pub rejected: Counter<u64>,
    pub clock_faults: Counter<u64>,
    pub gauges: Arc<Mutex<BTreeMap<String, i64>>>,
    /// When Postgres last answered.
    pub last_database_reply: Arc<Mutex<Instant>>,
    service: Service,
    stop: CancellationToken,
}

impl Metrics {
    pub fn new(telemetry: &Telemetry, service: Service, stop: CancellationToken) -> Self {
        let meter = telemetry
            .meter()
            .unwrap_or_else(|| opentelemetry::global::meter("picket"));
        let metrics = Self {
            is_exported: telemetry.meter().is_some(),
            streams: meter.i64_up_down_counter("picket.sidecars.connected").build(),
            stored: meter.u64_counter("picket.audit.records.stored").build(),
            forwarded: meter.u64_counter("picket.audit.records.forwarded").build(),
            rejected: meter.u64_counter("picket.audit.records.rejected").build(),
            clock_faults: meter.u64_counter("picket.clock.faults").build(),
            service,
            gauges: Arc::default(),
            last_database_reply: Arc::new(Instant::now().into()),
            stop,
        };
        // A series must start at zero, or its first increase does not show.
        for counter in [
            &metrics.stored,
            &metrics.forwarded,
            &metrics.rejected,
            &metrics.clock_faults,
        ] {
            counter.add(0, &[]);
        }
        metrics.streams.add(0, &[]);
        for name in VITALS {
            let gauges = metrics.gauges.clone();
            meter
                .i64_observable_gauge(name)
                .with_callback(move |gauge| {
                    if let Some(value) = gauges.lock().get(name) {
                        gauge.observe(*value, &[]);
                    }
                })
                .build();
        }
        let observed = metrics.clone();
        meter
            .i64_observable_gauge("picket.replica.ready")
            .with_callback(move |gauge| gauge.observe(observed.readiness().is_ok().into(), &[]))
            .build();
        metrics
    }

    pub fn readiness(&self) -> Result<(), String> {
        if self.stop.is_cancelled() {
            return Err("this replica is stopping".into());
        }
        if let Some(outage) = self.service.outage() {
            return Err(outage.into());
        }
        if self.last_database_reply.lock().elapsed() > MAX_DATABASE_SILENCE {
            return Err("Postgres does not answer".into());
        }
        Ok(())
    }
}
