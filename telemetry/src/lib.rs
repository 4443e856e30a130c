//! Traces and metrics over OTLP, and a listener for Prometheus and for health checks. Unless one of them is asked for,
//! nothing is measured.

mod destination;
mod exporters;
mod listener;

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;
use destination::Destination;
pub use destination::{Protocol, parse_url};
pub use exporters::channel;
pub use listener::health;
use opentelemetry::KeyValue;
use opentelemetry::metrics::{Meter, MeterProvider};
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
pub use opentelemetry_sdk::propagation::TraceContextPropagator;
pub use opentelemetry_sdk::trace::SdkTracer;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tokio::net::TcpListener;

/// A collector that is down must not hold up a stop.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug, Default, clap::Args)]
#[group(id = "telemetry")]
pub struct Options {
    /// Send traces and metrics to this OTLP collector, over gRPC [default: as the standard OTEL_ variables say]
    #[arg(long, value_name = "URL")]
    pub otlp_endpoint: Option<String>,
    /// Serve /metrics, /healthz and /readyz here, over plain HTTP and to anyone
    #[arg(long, value_name = "ADDR")]
    pub metrics_listen: Option<SocketAddr>,
}

/// A signal's exporter, if it is to have one. The variables may be meant for another program, so a fault in them stops
/// nothing.
fn exporter<E>(
    signal: &str,
    options: &Options,
    build: impl FnOnce(&Destination) -> anyhow::Result<E>,
) -> anyhow::Result<Option<E>> {
    let flag = options.otlp_endpoint.as_deref().filter(|url| !url.is_empty());
    let destination = Destination::of(signal, flag, |name| std::env::var(name).ok());
    match destination.and_then(|destination| destination.as_ref().map(build).transpose()) {
        Err(error) if flag.is_none() => {
            tracing::warn!("no {signal} are sent, since the collector in the OTEL_ variables cannot be used: {error}");
            Ok(None)
        }
        built => built.context("--otlp-endpoint cannot be used"),
    }
}

/// One program's exporters, and its listener.
#[derive(Default)]
pub struct Telemetry {
    meters: Option<SdkMeterProvider>,
    traces: Option<SdkTracerProvider>,
    listener: Option<(TcpListener, prometheus::Registry)>,
}

impl Telemetry {
    pub async fn start(service: &'static str, options: &Options) -> anyhow::Result<Self> {
        let mut this = Self::default();
        let spans = exporter("traces", options, exporters::spans)?;
        let metrics = exporter("metrics", options, exporters::metrics)?;
        if spans.is_none() && metrics.is_none() && options.metrics_listen.is_none() {
            return Ok(this);
        }
        let version = KeyValue::new("service.version", env!("CARGO_PKG_VERSION"));
        let resource = Resource::builder()
            .with_service_name(service)
            .with_attribute(version)
            .build();
        let mut meters = SdkMeterProvider::builder().with_resource(resource.clone());
        if let Some(metrics) = metrics {
            meters = meters.with_periodic_exporter(metrics);
        }
        if let Some(spans) = spans {
            this.traces = Some(
                SdkTracerProvider::builder()
                    .with_resource(resource)
                    .with_batch_exporter(spans)
                    .build(),
            );
        }
        if let Some(address) = options.metrics_listen {
            let listener = TcpListener::bind(address)
                .await
                .with_context(|| format!("cannot listen on --metrics-listen {address}"))?;
            let registry = prometheus::Registry::new();
            meters = meters.with_reader(
                opentelemetry_prometheus::exporter()
                    .with_registry(registry.clone())
                    .build()?,
            );
            this.listener = Some((listener, registry));
        }
        Ok(Self {
            meters: Some(meters.build()),
            ..this
        })
    }

    pub fn meter(&self) -> Option<Meter> {
        self.meters.as_ref().map(|meters| meters.meter("picket"))
    }

    pub fn tracer(&self) -> Option<SdkTracer> {
        self.traces.as_ref().map(|traces| traces.tracer("picket"))
    }

    /// Where `--metrics-listen` listens.
    pub fn address(&self) -> Option<SocketAddr> {
        let (listener, _) = self.listener.as_ref()?;
        listener.local_addr().ok()
    }

    /// Starts the listener in the background. `readiness` gives the reason if the program should be sent no work.
    pub fn serve(&mut self, readiness: impl Fn() -> Result<(), String> + Clone + Send + Sync + 'static) {
        if let Some((listener, registry)) = self.listener.take() {
            tokio::spawn(listener::serve(listener, registry, readiness));
        }
    }

    /// Sends the last spans and readings.
    pub async fn stop(self) {
        let traces = tokio::task::spawn_blocking(move || self.traces.map(|traces| traces.shutdown()));
        let meters = tokio::task::spawn_blocking(move || self.meters.map(|meters| meters.shutdown()));
        _ = tokio::time::timeout(FLUSH_TIMEOUT, async { tokio::join!(traces, meters) }).await;
    }
}
