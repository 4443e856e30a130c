//! A real OpenTelemetry collector, Rotel, and all that it has passed on.

use std::sync::Arc;

use opentelemetry_proto::tonic::collector::logs::v1::logs_service_server::{LogsService, LogsServiceServer};
use opentelemetry_proto::tonic::collector::metrics::v1::metrics_service_server::{
    MetricsService, MetricsServiceServer,
};
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{TraceService, TraceServiceServer};
use opentelemetry_proto::tonic::collector::{logs, metrics, trace};
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use opentelemetry_proto::tonic::{logs::v1::LogRecord, metrics::v1::Metric, trace::v1::Span};
use parking_lot::Mutex;
use tempfile::TempDir;
use tonic::codec::CompressionEncoding::Gzip;
use tonic::{Request, Response, Status};

use crate::process::Running;
use crate::{RUNTIME, free_address, peers};

#[derive(Default)]
pub struct Kept {
    pub logs: Mutex<Vec<LogRecord>>,
    pub metrics: Mutex<Vec<Metric>>,
    pub spans: Mutex<Vec<Span>>,
}

macro_rules! keep {
    ($service:ident, $signal:ident, $request:ident, $response:ident, $resources:ident, $scopes:ident, $items:ident, $kept:ident) => {
        #[tonic::async_trait]
        impl $service for Kept {
            async fn export(
                &self,
                request: Request<$signal::v1::$request>,
            ) -> Result<Response<$signal::v1::$response>, Status> {
                self.$kept.lock().extend(
                    request
                        .into_inner()
                        .$resources
                        .into_iter()
                        .flat_map(|it| it.$scopes)
                        .flat_map(|it| it.$items),
                );
                Ok(Response::new(Default::default()))
            }
        }
    };
}

keep!(
    LogsService,
    logs,
    ExportLogsServiceRequest,
    ExportLogsServiceResponse,
    resource_logs,
    scope_logs,
    log_records,
    logs
);
keep!(
    TraceService,
    trace,
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
    resource_spans,
    scope_spans,
    spans,
    spans
);
keep!(
    MetricsService,
    metrics,
    ExportMetricsServiceRequest,
    ExportMetricsServiceResponse,
    resource_metrics,
    scope_metrics,
    metrics,
    metrics
);

pub fn attribute<'a>(attributes: &'a [KeyValue], key: &str) -> Option<&'a str> {
    let value = attributes
        .iter()
        .find(|it| it.key == key)?
        .value
        .as_ref()?
        .value
        .as_ref()?;
    if let any_value::Value::StringValue(text) = value {
        Some(text)
    } else {
        None
    }
}

pub struct Collector {
    pub url: String,
    pub http_url: String,
    pub kept: Arc<Kept>,
    _process: Running,
    _dir: TempDir,
}

impl Collector {
    pub fn start() -> Self {
        let (kept, dir, address) = (Arc::<Kept>::default(), TempDir::new().unwrap(), free_address());
        let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let http_address = free_address();
        let sink = format!("http://{}", listener.local_addr().unwrap());
        let services = tonic::transport::Server::builder()
            .add_service(LogsServiceServer::from_arc(kept.clone()).accept_compressed(Gzip))
            .add_service(TraceServiceServer::from_arc(kept.clone()).accept_compressed(Gzip))
            .add_service(MetricsServiceServer::from_arc(kept.clone()).accept_compressed(Gzip));
        RUNTIME.spawn(async {
            services
                .serve_with_incoming(tonic::transport::server::TcpIncoming::from(listener))
                .await
        });
        let (mut command, path) = (peers::collector(), |name: &str| dir.path().join(name));
        command.args([
            "start",
            "--otlp-grpc-endpoint",
            &address,
            "--otlp-http-endpoint",
            &http_address,
            "--exporter",
            "otlp",
        ]);
        command
            .args(["--otlp-exporter-endpoint", &sink, "--pid-file"])
            .arg(path("pid"));
        let mut process = Running::start(&mut command, path("collector.log"));
        process.wait_for("the collector listens", |_| std::net::TcpStream::connect(&address).ok());
        Self {
            url: format!("http://{address}"),
            http_url: format!("http://{http_address}"),
            kept,
            _process: process,
            _dir: dir,
        }
    }
}
