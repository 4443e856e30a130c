//! Exchanges a join token, or a service account's token, for the sidecar's identity.

use std::sync::Arc;

use anyhow::anyhow;
use picket_platform::user::host_name;
use picket_proto::grpc::EnrolRequest;
use picket_proto::grpc::fleet_client::FleetClient;
use picket_proto::signing;
use picket_proto::token::{self, JoinToken, Secret};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms, aws_lc_rs};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tonic::Code;
use tonic::transport::Endpoint;

use super::identity::{Identity, TIMEOUT, tls};
use crate::grpc_status::cause;
use crate::options::Pod;

const WRONG_CA: &str =
    "the join token or --ca-digest is from another control plane, or from before its keys were rotated";

/// What a sidecar enrols with, and the CA of the only control plane that it may be sent to.
pub struct EnrolmentToken {
    ca_digest: String,
    request: EnrolRequest,
}

impl From<&JoinToken> for EnrolmentToken {
    fn from(token: &JoinToken) -> Self {
        let request = EnrolRequest {
            secret: token.secret.expose().into(),
            ..EnrolRequest::default()
        };
        Self {
            ca_digest: token.ca_digest.clone(),
            request,
        }
    }
}

impl EnrolmentToken {
    pub fn of_pod(token: &Secret, pod: &Pod) -> Self {
        let profile = pod.profile.as_ref().map(ToString::to_string).unwrap_or_default();
        let request = EnrolRequest {
            service_account_token: token.expose().into(),
            profile,
            ..EnrolRequest::default()
        };
        Self {
            ca_digest: pod.ca_digest.as_deref().unwrap_or_default().trim().into(),
            request,
        }
    }
}

pub enum EnrolError {
    /// Trying again may help.
    Unreachable(String),
    Refused(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for EnrolError {
    fn from(error: E) -> Self {
        Self::Refused(error.into().context("cannot enrol"))
    }
}

/// A sidecar that has a `previous` identity keeps its key, and with it its id and its records.
pub async fn enrol(
    endpoint: &Endpoint,
    token: EnrolmentToken,
    key: &rcgen::KeyPair,
    previous: Option<&Identity>,
) -> Result<Identity, EnrolError> {
    let request = EnrolRequest {
        certificate_request: rcgen::CertificateParams::default().serialize_request(key)?.pem()?,
        hostname: host_name(),
        registry: previous
            .map(|identity| identity.anchors.registry.clone())
            .unwrap_or_default(),
        profile: previous.map_or(token.request.profile, |identity| identity.profile.to_string()),
        ..token.request
    };
    let algorithms = aws_lc_rs::default_provider().signature_verification_algorithms;
    let verifier = Arc::new(PinnedCa {
        digest: token.ca_digest,
        algorithms,
    });
    let channel = endpoint
        .clone()
        .timeout(TIMEOUT)
        .tls_config_with_verifier(tls(), verifier)?
        .connect_lazy();
    let response = FleetClient::new(channel)
        .enrol(request)
        .await
        .map_err(|status| classify(&status))?
        .into_inner();
    Ok(Identity {
        sidecar_id: response.sidecar_id,
        profile: response.profile.parse()?,
        // They need no signature: they came over a connection that was checked against the CA's hash.
        anchors: signing::unchecked(&response.anchors.unwrap_or_default())?,
        certificate: response.certificate,
        generation: 0,
        owner: match &*response.owner {
            "" => None,
            json => Some(serde_json::from_str(json)?),
        },
        key: key.serialize_pem().as_str().into(),
    })
}

fn classify(status: &tonic::Status) -> EnrolError {
    let cause = cause(status);
    if cause.contains(WRONG_CA) {
        return anyhow!(WRONG_CA).into();
    }
    match status.code() {
        Code::Unauthenticated | Code::InvalidArgument | Code::PermissionDenied => anyhow!(cause).into(),
        _ => EnrolError::Unreachable(cause),
    }
}

/// Finds the CA that the token names in the server's chain, and leaves the checking to rustls.
#[derive(Debug)]
struct PinnedCa {
    digest: String,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for PinnedCa {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let ca = chain
            .iter()
            .find(|cert| token::digest(cert) == self.digest)
            .ok_or(Error::General(WRONG_CA.into()))?;
        let mut roots = RootCertStore::empty();
        roots.add(ca.clone())?;
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), aws_lc_rs::default_provider().into());
        let verifier = verifier.build().map_err(|error| Error::General(error.to_string()))?;
        verifier.verify_server_cert(leaf, &[], name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, cert, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, cert, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
