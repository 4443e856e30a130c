//! Forwards audit records and operators' actions as OTLP logs. Each goes at least once, with an id to drop repeats by.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use backon::{ConstantBuilder, Retryable};
use opentelemetry_proto::tonic::collector::logs::v1::logs_service_client::LogsServiceClient;
use opentelemetry_proto::tonic::logs::v1::LogRecord;
use picket_proto::otlp;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::Channel;
use tonic::{Code, Status};

use super::siem_records::{log_record, placeholder, text_attribute, uid};
use crate::clock;
use crate::metrics::Metrics;
use crate::service::{Claim, Outgoing, Service};

const IDLE_DELAY: Duration = Duration::from_millis(500);
const RETRY_DELAY: Duration = Duration::from_secs(2);

pub struct Siem {
    client: LogsServiceClient<Channel>,
    authorization: Option<AsciiMetadataValue>,
}

impl Siem {
    pub fn new(url: &str, authorization: Option<&str>) -> anyhow::Result<Self> {
        let channel = picket_telemetry::channel(url).context("--siem-endpoint cannot be used")?;
        let is_safe = picket_mcp::uri::safe_url(url).is_some();
        anyhow::ensure!(is_safe, "--siem-endpoint must be https://, or http:// on loopback");
        let authorization = authorization.map(|header| header.trim().parse()).transpose();
        Ok(Self {
            client: LogsServiceClient::new(channel),
            authorization: authorization.context("--siem-authorization cannot be a header")?,
        })
    }

    pub async fn run(self, service: Service, metrics: Metrics) {
        let retries = ConstantBuilder::new().with_delay(RETRY_DELAY).without_max_times();
        loop {
            let mut last_error = None;
            let log_if_new = |error: &anyhow::Error, _| {
                let cause = error.root_cause().to_string();
                if last_error.as_ref() != Some(&cause) {
                    tracing::warn!("audit records are waiting for the SIEM: {cause}");
                    last_error = Some(cause);
                }
            };
            let forward = || self.forward(&service, &metrics);
            let has_more = forward.retry(retries).notify(log_if_new).await.unwrap_or(false);
            if !has_more {
                tokio::time::sleep(IDLE_DELAY).await;
            }
        }
    }

    /// Returns whether more may be waiting.
    async fn forward(&self, service: &Service, metrics: &Metrics) -> anyhow::Result<bool> {
        let Some((records, mut claim)) = service.claim_unforwarded().await? else {
            return Ok(false);
        };
        let sent = self.send_all(&records, &mut claim, metrics).await;
        claim.commit().await?;
        sent?;
        Ok(true)
    }

    /// A batch that the SIEM refuses while it is up is halved, until the record at fault is alone.
    async fn send_all(&self, records: &[Outgoing], claim: &mut Claim, metrics: &Metrics) -> anyhow::Result<()> {
        let mut batches = vec![records];
        while let Some(batch) = batches.pop() {
            let status = match self
                .export(batch.iter().map(log_record).collect(), claim, metrics)
                .await?
            {
                Ok(()) => {
                    claim.mark_forwarded(batch).await?;
                    metrics.forwarded.add(batch.len() as u64, &[]);
                    continue;
                }
                Err(status) => status,
            };
            // An empty request shows whether the SIEM is down, or refuses this batch.
            let probe = self.export(Vec::new(), claim, metrics).await?;
            // Some receivers take no empty request.
            if probe.is_err_and(|status| status.code() != Code::InvalidArgument) {
                bail!(cause(&status));
            }
            match batch {
                [record] => self.retry_or_set_aside(record, claim, metrics).await?,
                _ => {
                    let (first, second) = batch.split_at(batch.len() / 2);
                    batches.extend([second, first]);
                }
            }
        }
        Ok(())
    }

    /// Gives a refused record another try. If that fails, and the SIEM takes a placeholder for it, it is set aside.
    async fn retry_or_set_aside(&self, record: &Outgoing, claim: &mut Claim, metrics: &Metrics) -> anyhow::Result<()> {
        if record.is_set_aside() {
            return Ok(claim.set_aside(record).await?);
        }
        tokio::time::sleep(IDLE_DELAY).await;
        let Err(status) = self.export(vec![log_record(record)], claim, metrics).await? else {
            metrics.forwarded.add(1, &[]);
            return Ok(claim.mark_forwarded(std::slice::from_ref(record)).await?);
        };
        self.export(vec![placeholder(record)], claim, metrics)
            .await?
            .map_err(|status| anyhow!(cause(&status)))?;
        tracing::error!(
            "the SIEM will not take audit record {}, which is set aside: {}",
            uid(record),
            cause(&status)
        );
        metrics.rejected.add(1, &[]);
        claim.set_aside(record).await?;
        Ok(claim.announce_rejection(clock::now()).await?)
    }

    /// The inner result is the SIEM's answer.
    async fn export(
        &self,
        logs: Vec<LogRecord>,
        claim: &mut Claim,
        metrics: &Metrics,
    ) -> anyhow::Result<Result<(), Status>> {
        claim.keep_alive().await?;
        let mut request = tonic::Request::new(otlp::request(
            vec![text_attribute("service.name", "picket-audit")],
            logs,
        ));
        if let Some(value) = &self.authorization {
            request.metadata_mut().insert("authorization", value.clone());
        }
        let answer = match self.client.clone().export(request).await {
            Ok(answer) => answer.into_inner(),
            Err(status) => return Ok(Err(status)),
        };
        // OTLP forbids sending these again.
        if let Some(partial) = answer
            .partial_success
            .filter(|partial| partial.rejected_log_records > 0)
        {
            tracing::error!(
                "the SIEM rejected {} audit records: {:?}",
                partial.rejected_log_records,
                partial.error_message
            );
            metrics.rejected.add(partial.rejected_log_records.unsigned_abs(), &[]);
            claim.announce_rejection(clock::now()).await?;
        }
        Ok(Ok(()))
    }
}

fn cause(status: &Status) -> String {
    format!("{:.200}", picket_mcp::json::visible(status.message()))
}
