//! The gRPC side: enrolment, the policy stream and the audit intake.

mod intake;
mod stream;
mod watcher;

use std::time::Duration;

use anyhow::Context;
use opentelemetry_proto::tonic::collector::logs::v1::logs_service_server::LogsServiceServer;
use picket_proto::grpc::fleet_server::{Fleet, FleetServer};
use picket_proto::grpc::{EnrolRequest, EnrolResponse, MAX_MESSAGE_BYTES, SidecarMessage, Update};
use picket_proto::token;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status, Streaming};

use crate::authority::Sidecar;
use crate::metrics::Metrics;
use crate::store::Store;

const MAX_ENROLMENT_BYTES: usize = 16 << 10;

#[derive(Clone)]
struct Service {
    store: Store,
    newest: watcher::Newest,
    metrics: Metrics,
    stop: CancellationToken,
}

pub async fn serve(
    listener: TcpListener,
    store: Store,
    metrics: Metrics,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let tls = store.authority.server_tls()?;
    let service = Service { newest: watcher::start(store.clone()), store, metrics, stop: stop.clone() };
    let (fleet, logs) = (FleetServer::new(service.clone()), LogsServiceServer::new(service));
    let enrol = fleet.clone().max_decoding_message_size(MAX_ENROLMENT_BYTES);
    // A request is decoded before its handler runs, so strangers are kept from the large limits here.
    let routes = tonic::service::Routes::new(fleet.max_decoding_message_size(MAX_MESSAGE_BYTES))
        .add_service(tonic::service::interceptor::InterceptedService::new(logs, certified))
        .into_axum_router()
        .route_service("/picket.v1.Fleet/Enrol", enrol);
    tonic::transport::Server::builder()
        .tls_config(tls)?
        .http2_keepalive_interval(Some(Duration::from_secs(10)))
        .http2_keepalive_timeout(Some(Duration::from_secs(10)))
        .add_routes(routes.into())
        .serve_with_incoming_shutdown(TcpIncoming::from(listener).with_nodelay(Some(true)), stop.cancelled())
        .await
        .context("the gRPC listener stopped")
}

fn certified(request: Request<()>) -> Result<Request<()>, Status> {
    Sidecar::of(&request)?;
    Ok(request)
}

#[tonic::async_trait]
impl Fleet for Service {
    type SyncStream = ReceiverStream<Result<Update, Status>>;

    async fn enrol(&self, request: Request<EnrolRequest>) -> Result<Response<EnrolResponse>, Status> {
        let (request, authority) = (request.into_inner(), &self.store.authority);
        let profile = self.store.join_token_profile(&request.secret).await?;
        let sidecar = Sidecar { id: format!("sc-{}", token::random_id::<8>()), profile };
        let certificate = authority.certify(&request.certificate_request, &sidecar)?;
        self.store.meet(&sidecar, &request.hostname, None, None).await?;
        tracing::info!("enrolled sidecar {} in profile {}", sidecar.id, sidecar.profile);
        Ok(Response::new(EnrolResponse {
            sidecar_id: sidecar.id,
            profile: sidecar.profile.to_string(),
            certificate,
            ca_certificate: authority.ca_certificate.clone(),
            signing_key: authority.public_key.0.clone(),
        }))
    }

    async fn sync(&self, request: Request<Streaming<SidecarMessage>>) -> Result<Response<Self::SyncStream>, Status> {
        let (sidecar, (updates, outgoing)) = (Sidecar::of(&request)?, mpsc::channel(1));
        tokio::spawn(stream::run(self.clone(), sidecar, request.into_inner(), updates));
        Ok(Response::new(ReceiverStream::new(outgoing)))
    }
}
