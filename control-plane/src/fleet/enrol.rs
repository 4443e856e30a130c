//! Enrolment: a sidecar trades a join token, or a service account's token, for a certificate.

use picket_proto::grpc::{EnrolRequest, EnrolResponse};
use tonic::Status;

use super::FleetService;
use crate::grpc;
use crate::service::Enrolment;

pub async fn enrol(fleet: &FleetService, request: EnrolRequest) -> Result<EnrolResponse, Status> {
    let authority = fleet.service.authority();
    let (Enrolment { profile, owner, .. }, hostname) = authenticate(fleet, &request).await?;
    let has_enrolled_before = !request.registry.is_empty();
    if has_enrolled_before && (request.registry != authority.keyring.registry || request.profile != profile.as_str()) {
        let cause = "this state folder belongs to another registry or profile than its token; use a new --state-dir";
        return Err(Status::invalid_argument(cause));
    }
    let lifetime = fleet.service.governance.certificate_lifetime;
    let (sidecar, certificate) = authority
        .certify(&request.certificate_request, profile, owner, lifetime)
        .map_err(grpc::status)?;
    if let Some(owner) = &sidecar.owner {
        let claim = fleet.service.claim_owner_token(&request.secret, &sidecar, owner);
        claim.await.map_err(grpc::status)?;
    }
    fleet.service.enrol(&sidecar, &hostname).await.map_err(grpc::status)?;
    tracing::info!("enrolled sidecar {} in profile {}", sidecar.id, sidecar.profile);
    Ok(EnrolResponse {
        sidecar_id: sidecar.id,
        profile: sidecar.profile.to_string(),
        owner: sidecar.owner.as_ref().map(picket_proto::to_json).unwrap_or_default(),
        certificate,
        anchors: Some(authority.anchors.clone()),
    })
}

/// What the request's token is for, and the name of the sidecar's host or pod.
async fn authenticate(fleet: &FleetService, request: &EnrolRequest) -> Result<(Enrolment, String), Status> {
    if request.service_account_token.is_empty() {
        let enrolment = fleet
            .service
            .check_join_token(&request.secret)
            .await
            .map_err(grpc::status)?;
        if enrolment.for_laptops {
            return Err(Status::unauthenticated("this token is only for `picket join`"));
        }
        return Ok((enrolment, request.hostname.clone()));
    }
    let Some(accounts) = &fleet.accounts else {
        return Err(Status::invalid_argument(
            "this control plane was not started with --service-account-audience",
        ));
    };
    let (profile, pod) = accounts
        .authenticate(&fleet.service, &request.service_account_token, &request.profile)
        .await?;
    Ok((
        Enrolment {
            profile,
            owner: None,
            for_laptops: false,
        },
        pod,
    ))
}
