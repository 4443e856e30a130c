//! Forwards audit records as OTLP logs. Each goes at least once, in its chain's order, with an id to drop repeats by.

use std::time::Duration;

use anyhow::{Context, anyhow};
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::logs::v1::logs_service_client::LogsServiceClient;
use opentelemetry_proto::tonic::common::v1::AnyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::logs::v1::{LogRecord, SeverityNumber};
use picket_proto::otlp::{self, attribute};
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::Channel;

use crate::metrics::Metrics;
use crate::store::{Outgoing, Store};
use crate::trail::Filed;

const IDLE: Duration = Duration::from_millis(500);
const RETRY: Duration = Duration::from_secs(2);

pub struct Siem {
    client: LogsServiceClient<Channel>,
    authorization: Option<AsciiMetadataValue>,
}

impl Siem {
    pub fn new(url: &str, authorization: Option<&str>) -> anyhow::Result<Self> {
        let channel = picket_telemetry::channel(url).context("--siem-endpoint cannot be used")?;
        let is_safe = picket_oauth::safe_url(url).is_some();
        anyhow::ensure!(is_safe, "--siem-endpoint must be https://, or http:// on loopback");
        let authorization = authorization.map(|it| it.trim().parse()).transpose();
        Ok(Self {
            client: LogsServiceClient::new(channel),
            authorization: authorization.context("--siem-authorization cannot be a header")?,
        })
    }

    pub async fn run(mut self, store: Store, metrics: Metrics) {
        let mut last_error = None;
        loop {
            let result = self.forward(&store, &metrics).await.map_err(|error| error.root_cause().to_string());
            if let Some(error) = result.as_ref().err().filter(|error| last_error.as_ref() != Some(*error)) {
                tracing::warn!("audit records are waiting for the SIEM: {error}");
            }
            match result {
                Ok(true) => {}
                Ok(false) => tokio::time::sleep(IDLE).await,
                Err(_) => tokio::time::sleep(RETRY).await,
            }
            last_error = result.err();
        }
    }

    /// Returns whether more may be waiting.
    async fn forward(&mut self, store: &Store, metrics: &Metrics) -> anyhow::Result<bool> {
        let Some((records, claim)) = store.claim_unforwarded().await? else { return Ok(false) };
        let count = records.len() as u64;
        let mut request = tonic::Request::new(logs(records));
        self.authorization.iter().for_each(|value| _ = request.metadata_mut().insert("authorization", value.clone()));
        let answer = self
            .client
            .export(request)
            .await
            .map_err(|status| anyhow!("{:.200}", picket_mcp::json::visible(status.message())))?;
        // OTLP forbids sending these again.
        if let Some(it) = answer.into_inner().partial_success.filter(|it| it.rejected_log_records > 0) {
            tracing::error!("the SIEM rejected {} audit records: {:?}", it.rejected_log_records, it.error_message);
            metrics.rejected.add(it.rejected_log_records.unsigned_abs(), &[]);
        }
        claim.done().await?;
        metrics.forwarded.add(count, &[]);
        Ok(true)
    }
}

fn logs(records: Vec<Outgoing>) -> ExportLogsServiceRequest {
    let text = |key: &str, text: String| attribute(key, Value::StringValue(text));
    let record = |Outgoing { sidecar, profile, name, record: Filed { seq, at, hash, body, columns }, .. }: Outgoing| {
        let severity = if columns.defence.is_some() { SeverityNumber::Warn } else { SeverityNumber::Info };
        let event_name = if columns.decision.is_some() { "picket.decision" } else { "picket.outcome" };
        let attributes = [
            ("log.record.uid", Some(format!("{sidecar}/{name}/{seq}"))),
            ("picket.sidecar", Some(sidecar)),
            ("picket.profile", Some(profile)),
            ("picket.hash", Some(hex::encode(hash))),
            ("picket.audit.id", columns.call_id),
            ("picket.decision", columns.decision),
            ("picket.defence", columns.defence),
            ("picket.caller", columns.caller),
            ("picket.server", columns.server),
            ("gen_ai.tool.name", columns.tool),
        ];
        LogRecord {
            time_unix_nano: at.unsigned_abs().saturating_mul(1_000_000),
            severity_number: severity.into(),
            event_name: event_name.into(),
            body: Some(AnyValue { value: Some(Value::StringValue(body)) }),
            attributes: attributes.into_iter().filter_map(|(key, value)| Some(text(key, value?))).collect(),
            ..LogRecord::default()
        }
    };
    otlp::request(vec![text("service.name", "picket-audit".into())], records.into_iter().map(record).collect())
}
