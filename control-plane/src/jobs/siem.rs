//! Forwards audit records and operators' actions as OTLP logs. Each goes at least once, with an id to drop repeats by.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use anyhow::bail;
use backon::{ExponentialBuilder, Retryable};
use opentelemetry_proto::tonic::logs::v1::LogRecord;
use picket_proto::otlp;
use picket_telemetry::Protocol;

use super::siem_client::{Failure, Fault, SiemClient};
use super::siem_records::{log_record, placeholder, text_attribute, uid};
use crate::clock;
use crate::metrics::Metrics;
use crate::service::{Claim, Outgoing, Service};

const IDLE_DELAY: Duration = Duration::from_millis(500);
/// A batch that has failed so many times may hold a record that always will.
const MAX_PLAIN_RETRIES: u32 = 2;
const MAX_BACKOFF: Duration = Duration::from_secs(8);
/// The longest wait that a receiver can ask for.
const MAX_THROTTLE: Duration = Duration::from_secs(300);

pub struct Siem {
    client: SiemClient,
    /// Rounds in a row that have failed.
    failures: AtomicU32,
}

/// The receiver's own delay, if it has given one.
fn delay_after(error: &anyhow::Error, backoff: Option<Duration>) -> Option<Duration> {
    match error.downcast_ref::<Failure>().map(|failure| &failure.fault) {
        Some(Fault::Throttled(asked)) => Some(*asked.min(&MAX_THROTTLE)).max(backoff),
        _ => backoff,
    }
}

impl Siem {
    pub fn new(url: &str, protocol: Protocol, authorization: Option<&str>) -> anyhow::Result<Self> {
        Ok(Self {
            client: SiemClient::new(url, protocol, authorization)?,
            failures: AtomicU32::new(0),
        })
    }

    pub async fn run(self, service: Service, metrics: Metrics) {
        let retries = ExponentialBuilder::new()
            .with_jitter()
            .with_max_delay(MAX_BACKOFF)
            .without_max_times();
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
            let has_more = forward
                .retry(retries)
                .adjust(delay_after)
                .notify(log_if_new)
                .await
                .unwrap_or(false);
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
        let failures = if sent.is_ok() {
            0
        } else {
            self.failures.load(Relaxed).saturating_add(1)
        };
        self.failures.store(failures, Relaxed);
        claim.commit().await?;
        sent?;
        Ok(true)
    }

    /// Whether to send the same batch again after a pause.
    fn should_wait(&self, failure: &Failure, batch: &[Outgoing]) -> bool {
        match failure.fault {
            Fault::Throttled(_) => true,
            Fault::Passing => {
                self.failures.load(Relaxed) < MAX_PLAIN_RETRIES && !batch.iter().any(Outgoing::is_set_aside)
            }
            Fault::BadData | Fault::Lasting => false,
        }
    }

    /// Any other batch that the SIEM refuses while it is up is halved, until the record at fault is alone.
    async fn send_all(&self, records: &[Outgoing], claim: &mut Claim, metrics: &Metrics) -> anyhow::Result<()> {
        let mut batches = vec![records];
        while let Some(batch) = batches.pop() {
            let failure = match self
                .export(batch.iter().map(log_record).collect(), claim, metrics)
                .await?
            {
                Ok(()) => {
                    claim.mark_forwarded(batch).await?;
                    metrics.forwarded.add(batch.len() as u64, &[]);
                    continue;
                }
                Err(failure) if self.should_wait(&failure, batch) => bail!(failure),
                Err(failure) => failure,
            };
            // An empty request shows whether the SIEM is down, or refuses this batch.
            let probe = self.export(Vec::new(), claim, metrics).await?;
            // Some receivers take no empty request.
            if probe.is_err_and(|failure| failure.fault != Fault::BadData) {
                bail!(failure);
            }
            match batch {
                [record] => self.set_aside(record, &failure, claim, metrics).await?,
                _ => {
                    let (first, second) = batch.split_at(batch.len() / 2);
                    batches.extend([second, first]);
                }
            }
        }
        Ok(())
    }

    /// Sets a refused record aside, once the SIEM has taken a placeholder for it.
    async fn set_aside(
        &self,
        record: &Outgoing,
        why: &Failure,
        claim: &mut Claim,
        metrics: &Metrics,
    ) -> anyhow::Result<()> {
        if record.is_set_aside() {
            return Ok(claim.set_aside(record).await?);
        }
        self.export(vec![placeholder(record)], claim, metrics).await??;
        tracing::error!(
            "the SIEM will not take audit record {}, which is set aside: {why}",
            uid(record)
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
    ) -> anyhow::Result<Result<(), Failure>> {
        claim.keep_alive().await?;
        let request = otlp::request(vec![text_attribute("service.name", "picket-audit")], logs);
        let answer = match self.client.export(request).await {
            Ok(answer) => answer,
            Err(failure) => return Ok(Err(failure)),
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
