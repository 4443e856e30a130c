//! The control plane's own metrics, sent over OTLP when an endpoint is set.

use opentelemetry::metrics::{Counter, MeterProvider, UpDownCounter};
use opentelemetry_otlp::{MetricExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;

#[derive(Clone)]
pub struct Metrics {
    provider: SdkMeterProvider,
    pub streams: UpDownCounter<i64>,
    pub audit_records: Counter<u64>,
}

impl Metrics {
    pub fn new(endpoint: Option<&str>) -> anyhow::Result<Self> {
        let resource = Resource::builder().with_service_name("picket-control-plane").build();
        let mut provider = SdkMeterProvider::builder().with_resource(resource);
        if let Some(endpoint) = endpoint {
            let exporter = MetricExporter::builder().with_tonic().with_endpoint(endpoint).build()?;
            provider = provider.with_periodic_exporter(exporter);
        }
        let provider = provider.build();
        let meter = provider.meter("picket");
        Ok(Self {
            streams: meter.i64_up_down_counter("picket.sidecars.connected").build(),
            audit_records: meter.u64_counter("picket.audit.records.stored").build(),
            provider,
        })
    }

    /// Sends the last readings.
    pub async fn shutdown(self) {
        _ = tokio::task::spawn_blocking(move || self.provider.shutdown()).await;
    }
}
