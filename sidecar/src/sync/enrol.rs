//! Trades a join token for the sidecar's identity.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use picket_proto::grpc::fleet_client::FleetClient;
use picket_proto::grpc::{EnrolRequest, SERVER_NAME};
use picket_proto::names::ProfileName;
use picket_proto::signing::PublicKey;
use picket_proto::token::{self, JoinToken, Secret};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms, aws_lc_rs};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use serde::{Deserialize, Serialize};
use tonic::Code;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};

use crate::backoff::Backoff;

const TIMEOUT: Duration = Duration::from_secs(10);
const WRONG_CA: &str = "the join token is from another control plane";

#[derive(Debug, Serialize, Deserialize)]
pub struct Identity {
    pub sidecar_id: String,
    pub profile: ProfileName,
    pub signing_key: PublicKey,
    certificate: String,
    key: Secret,
    ca_certificate: String,
}

pub fn hostname() -> String {
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn endpoint(url: &str) -> anyhow::Result<Endpoint> {
    let endpoint = Endpoint::from_shared(url.to_owned()).ok().filter(|it| it.uri().scheme_str() == Some("https"));
    let endpoint =
        endpoint.with_context(|| format!("--control-plane {url} is not an address like https://HOST:7412"))?;
    Ok(endpoint.connect_timeout(TIMEOUT).http2_keep_alive_interval(TIMEOUT).keep_alive_timeout(TIMEOUT))
}

fn tls() -> ClientTlsConfig {
    ClientTlsConfig::new().domain_name(SERVER_NAME).timeout(TIMEOUT)
}

impl Identity {
    /// A mutual-TLS channel that connects when it is used, and again whenever it has to.
    pub fn channel(&self, endpoint: Endpoint) -> anyhow::Result<Channel> {
        let identity = tonic::transport::Identity::from_pem(&self.certificate, self.key.expose());
        let tls = tls().ca_certificate(Certificate::from_pem(&self.ca_certificate)).identity(identity);
        Ok(endpoint.tls_config(tls).context("the sidecar's stored identity is damaged")?.connect_lazy())
    }
}

/// The innermost cause, which is the one that says what happened.
pub fn cause(status: &tonic::Status) -> String {
    let causes = std::iter::successors(std::error::Error::source(status), |error| error.source());
    causes.last().map_or_else(|| status.message().to_owned(), ToString::to_string)
}

/// Retries while the control plane cannot be reached, telling `waiting`; gives up if it says no.
pub async fn enrol(endpoint: Endpoint, token: &JoinToken, waiting: impl Fn(String)) -> anyhow::Result<Identity> {
    let key = rcgen::KeyPair::generate()?;
    let request = EnrolRequest {
        secret: token.secret.expose().to_owned(),
        certificate_request: rcgen::CertificateParams::default().serialize_request(&key)?.pem()?,
        hostname: hostname(),
    };
    let algorithms = aws_lc_rs::default_provider().signature_verification_algorithms;
    let verifier = Arc::new(PinnedCa { digest: token.ca_digest.clone(), algorithms });
    let channel = endpoint.timeout(TIMEOUT).tls_config_with_verifier(tls(), verifier)?.connect_lazy();
    let (mut client, mut backoff) = (FleetClient::new(channel), Backoff::up_to(5));
    let response = loop {
        match client.enrol(request.clone()).await {
            Ok(response) => break response.into_inner(),
            Err(status) if cause(&status).contains(WRONG_CA) => bail!("cannot enrol: {WRONG_CA}"),
            Err(status) if matches!(status.code(), Code::Unauthenticated | Code::InvalidArgument) => {
                bail!("cannot enrol: {}", status.message())
            }
            Err(status) => waiting(cause(&status)),
        }
        backoff.wait().await;
    };
    Ok(Identity {
        sidecar_id: response.sidecar_id,
        profile: response.profile.parse().map_err(|error| anyhow!("the control plane's answer is wrong: {error}"))?,
        signing_key: PublicKey(response.signing_key),
        certificate: response.certificate,
        key: key.serialize_pem().as_str().into(),
        ca_certificate: response.ca_certificate,
    })
}

/// Finds the CA that the join token names in the server's chain, and leaves the checking to rustls.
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
        let ca = chain.iter().find(|it| token::digest(it) == self.digest).ok_or(Error::General(WRONG_CA.into()))?;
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
