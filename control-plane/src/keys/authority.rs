//! A keyring, ready for use: the private CA that names sidecars, and the key that signs statements.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use picket_domain::error::{Error, Result};
use picket_proto::grpc::{SERVER_NAME, Signed};
use picket_proto::laptop::Owner;
use picket_proto::names::ProfileName;
use picket_proto::signing::{PublicKey, SigningKey};
use picket_proto::time::{Seconds, Time};
use picket_proto::token;
use rcgen::{
    CertificateSigningRequestParams, DnType, ExtendedKeyUsagePurpose, Issuer, KeyPair, PublicKeyData,
    SubjectPublicKeyInfo,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::time_provider::TimeProvider;
use rustls::{RootCertStore, ServerConfig};
use x509_parser::extensions::GeneralName;

use super::certificate_error;
use super::keyring::{Generation, Keyring, named};
use super::token_keys::TokenKeys;
use crate::clock;

/// Just after a jump of the clocks, only a certificate with less than so many seconds left is renewed.
const URGENT_RENEWAL_SECONDS: u32 = 1800;
/// Allowed between replicas, which agree on the time far better than this.
const SKEW_SECONDS: u32 = 60;
/// A joined machine's certificate has this as its other name, followed by its owner's JSON in base64.
const OWNER_URI: &str = "urn:picket:owner:";

#[derive(Debug, Clone)]
pub struct Sidecar {
    pub id: String,
    pub profile: ProfileName,
    /// Set for a machine that a person has joined.
    pub owner: Option<Owner>,
}

/// What a client certificate says.
pub struct Certified {
    pub sidecar: Sidecar,
    issuer: String,
    pub expires_at: Time,
    /// A SubjectPublicKeyInfo.
    key: Vec<u8>,
}

pub struct Authority {
    pub id: String,
    pub keyring: Keyring,
    /// The CA that signs sidecars' certificates.
    issuer: Issuer<'static, KeyPair>,
    /// The digest of the CA in the replicas' chains.
    pub ca_digest: String,
    pub signer: SigningKey,
    /// The signing keys that sidecars trust now.
    pub keys: Vec<PublicKey>,
    /// `keys`, and then the retired ones, newest first.
    pub every_key: Vec<PublicKey>,
    pub anchors: Signed,
    pub token_keys: TokenKeys,
    pub tls: Arc<ServerConfig>,
}

fn der(generation: &Generation) -> anyhow::Result<CertificateDer<'static>> {
    Ok(CertificateDer::from_pem_slice(generation.ca_certificate.as_bytes())?)
}

fn issuer(generation: &Generation) -> anyhow::Result<Issuer<'static, KeyPair>> {
    Ok(Issuer::from_ca_cert_der(
        &der(generation)?,
        KeyPair::from_pem(generation.ca_key.expose())?,
    )?)
}

/// The clock that sidecars' certificates are checked against.
#[derive(Debug)]
struct RegistryTime;

impl TimeProvider for RegistryTime {
    fn current_time(&self) -> Option<UnixTime> {
        Some(UnixTime::since_unix_epoch(Duration::from_millis(
            clock::now().millis().unsigned_abs(),
        )))
    }
}

/// The chain includes the CA, because an enrolling sidecar knows only its hash.
fn server_tls(keyring: &Keyring) -> anyhow::Result<ServerConfig> {
    let key = KeyPair::generate()?;
    let mut params = named(SERVER_NAME);
    params.subject_alt_names = vec![rcgen::SanType::DnsName(SERVER_NAME.try_into()?)];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let chain = vec![
        params.signed_by(&key, &issuer(&keyring.current)?)?.into(),
        der(&keyring.current)?,
    ];
    let mut roots = RootCertStore::empty();
    for generation in keyring.trusted() {
        roots.add(der(generation)?)?;
    }
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
        .allow_unauthenticated()
        .build()?;
    let mut config = ServerConfig::builder_with_details(provider, Arc::new(RegistryTime))
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_client_cert_verifier(clients)
        .with_single_cert(chain, key.into())?;
    config.alpn_protocols = vec![b"h2".into()];
    // With no session to resume, every connection shows its certificate afresh.
    config.send_tls13_tickets = 0;
    Ok(config)
}

fn read_owner(name: &GeneralName<'_>) -> Option<Owner> {
    let GeneralName::URI(uri) = name else { return None };
    let json = BASE64_URL_SAFE_NO_PAD.decode(uri.strip_prefix(OWNER_URI)?).ok()?;
    serde_json::from_slice(&json).ok()
}

fn read_certificate<T>(request: &tonic::Request<T>) -> Option<Certified> {
    let chain = request.peer_certs()?;
    let (_, certificate) = x509_parser::parse_x509_certificate(chain.first()?).ok()?;
    let id = certificate
        .subject()
        .iter_common_name()
        .next()?
        .as_str()
        .ok()?
        .to_owned();
    let profile = certificate
        .subject()
        .iter_organizational_unit()
        .next()?
        .as_str()
        .ok()?
        .parse()
        .ok()?;
    let owner = match certificate.subject_alternative_name().ok()? {
        Some(names) => Some(read_owner(names.value.general_names.first()?)?),
        None => None,
    };
    Some(Certified {
        sidecar: Sidecar { id, profile, owner },
        issuer: certificate
            .issuer()
            .iter_common_name()
            .next()?
            .as_str()
            .ok()?
            .to_owned(),
        expires_at: Time::from_millis(certificate.validity().not_after.timestamp() * 1000),
        key: certificate.public_key().raw.into(),
    })
}

impl Authority {
    pub fn new(id: String, keyring: Keyring) -> Result<Self> {
        Self::build(id, keyring)
            .map_err(|error| Error::Internal(format!("the registry's keys cannot be used: {error:#}")))
    }

    fn build(id: String, keyring: Keyring) -> anyhow::Result<Self> {
        let keys = keyring.keys()?;
        Ok(Self {
            id,
            issuer: issuer(keyring.newest())?,
            ca_digest: token::digest(der(&keyring.current)?),
            signer: keyring.current.signer()?,
            every_key: keys.iter().chain(keyring.retired.iter().rev()).cloned().collect(),
            keys,
            anchors: keyring.anchors()?,
            token_keys: TokenKeys::new(&keyring.newest().seed),
            tls: server_tls(&keyring)?.into(),
            keyring,
        })
    }

    /// Reads the request's client certificate, and checks it again: TLS did so when the connection was made, which may
    /// be long ago.
    pub fn certified<T>(&self, request: &tonic::Request<T>) -> Result<Certified> {
        let certified = read_certificate(request)
            .ok_or_else(|| Error::Denied("this call needs a sidecar's client certificate; enrol first".into()))?;
        self.check(&certified)?;
        Ok(certified)
    }

    /// Fails if the certificate has expired, or its CA is no longer trusted.
    pub fn check(&self, certified: &Certified) -> Result<()> {
        let is_trusted = self
            .keyring
            .trusted()
            .any(|generation| generation.name == certified.issuer);
        if !is_trusted || certified.expires_at <= clock::now() {
            return Err(Error::Denied(
                "this sidecar's certificate has expired, or its CA has been dropped".into(),
            ));
        }
        Ok(())
    }

    /// Takes only the key from the request, and names the sidecar after it, so no sidecar can take another's id.
    pub fn certify(
        &self,
        request: &str,
        profile: ProfileName,
        owner: Option<Owner>,
        lifetime: Seconds,
    ) -> Result<(Sidecar, String)> {
        let request = CertificateSigningRequestParams::from_pem(request)
            .map_err(|error| Error::Invalid(format!("the certificate request cannot be read: {error}")))?;
        let sidecar = Sidecar {
            id: format!("sc-{:.24}", token::digest(request.public_key.der_bytes())),
            profile,
            owner,
        };
        let certificate = self.issue(&sidecar, &request.public_key, lifetime)?;
        Ok((sidecar, certificate))
    }

    /// A new certificate, if a third of this one's life has passed, it would last too long, or there is a newer CA.
    pub fn renew(&self, certified: &Certified, lifetime: Seconds) -> Result<Option<String>> {
        let now = clock::latest();
        let mut least_left = lifetime.0 * 2 / 3;
        // If the jump proves false, a certificate that is made now outlasts its lifetime.
        if clock::has_just_jumped() {
            least_left = least_left.min(URGENT_RENEWAL_SECONDS);
        }
        let good_ends = now.plus_seconds(least_left)..=now.plus_seconds(lifetime.0 + SKEW_SECONDS);
        if certified.issuer == self.keyring.newest().name && good_ends.contains(&certified.expires_at) {
            return Ok(None);
        }
        let key = SubjectPublicKeyInfo::from_der(&certified.key).map_err(certificate_error)?;
        Ok(Some(self.issue(&certified.sidecar, &key, lifetime)?))
    }

    /// The certificate has no start, since a sidecar's clock must not matter.
    /// Its end must hold if the registry's time proves slow.
    fn issue(&self, sidecar: &Sidecar, key: &impl PublicKeyData, lifetime: Seconds) -> Result<String> {
        let end = clock::latest().plus_seconds(lifetime.0 + 1);
        let mut params = named(&sidecar.id);
        params
            .distinguished_name
            .push(DnType::OrganizationalUnitName, sidecar.profile.as_str());
        if let Some(owner) = &sidecar.owner {
            let uri = OWNER_URI.to_owned() + &BASE64_URL_SAFE_NO_PAD.encode(picket_proto::to_json(owner));
            params.subject_alt_names = vec![rcgen::SanType::URI(uri.try_into().map_err(certificate_error)?)];
        }
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        params.not_after = rcgen::date_time_ymd(1970, 1, 1) + Duration::from_millis(end.millis().unsigned_abs());
        Ok(params.signed_by(key, &self.issuer).map_err(certificate_error)?.pem())
    }
}
