//! Takes audit records as OTLP logs.

use opentelemetry_proto::tonic::collector::logs::v1::logs_service_server::LogsService;
use opentelemetry_proto::tonic::collector::logs::v1::{ExportLogsServiceRequest, ExportLogsServiceResponse};
use picket_proto::otlp;
use tonic::{Request, Response, Status};

use super::Service;
use crate::authority::Sidecar;

#[tonic::async_trait]
impl LogsService for Service {
    async fn export(
        &self,
        request: Request<ExportLogsServiceRequest>,
    ) -> Result<Response<ExportLogsServiceResponse>, Status> {
        // Records are filed under the certificate's name, so a sidecar can write only its own.
        let sidecar = Sidecar::of(&request)?;
        let batch = otlp::decode(request.into_inner());
        let batch =
            batch.ok_or_else(|| Status::invalid_argument("these logs are not a batch of Picket audit records"))?;
        let stored = self.store.store_audit(&sidecar, &batch).await?;
        self.metrics.audit_records.add(stored.added, &[]);
        let mut response = Response::new(ExportLogsServiceResponse::default());
        response.metadata_mut().insert(otlp::STORED_HEADER, stored.through.into());
        Ok(response)
    }
}
