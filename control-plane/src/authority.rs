//! The private CA that names sidecars, and the key that signs policy.

use anyhow::Context;
use picket_proto::grpc::SERVER_NAME;
use picket_proto::names::ProfileName;
use picket_proto::signing::{PublicKey, SigningKey};
use picket_proto::token;
use rcgen::{
    BasicConstraints, CertificateParams, CertificateSigningRequestParams, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tonic::transport::{Certificate, Identity, ServerTlsConfig};

use crate::error::{Error, Result};
use crate::token_keys::TokenKeys;

#[derive(sqlx::FromRow)]
pub struct StoredKeys {
    pub ca_certificate: String,
    pub ca_key: String,
    pub signing_seed: Vec<u8>,
}

impl StoredKeys {
    pub fn generate() -> Result<Self, rcgen::Error> {
        let key = KeyPair::generate()?;
        let mut params = named(&format!("Picket CA {}", token::random_id::<4>()));
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        Ok(Self {
            ca_certificate: params.self_signed(&key)?.pem(),
            ca_key: key.serialize_pem(),
            signing_seed: SigningKey::new_seed().into(),
        })
    }
}

fn named(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

/// Who a client certificate says its holder is.
#[derive(Debug, Clone)]
pub struct Sidecar {
    pub id: String,
    pub profile: ProfileName,
}

impl Sidecar {
    /// TLS has already checked that the certificate is from this CA.
    pub fn of<T>(request: &tonic::Request<T>) -> Result<Self> {
        let read = || {
            let chain = request.peer_certs()?;
            let (_, certificate) = x509_parser::parse_x509_certificate(chain.first()?).ok()?;
            let id = certificate.subject().iter_common_name().next()?.as_str().ok()?.to_owned();
            let profile = certificate.subject().iter_organizational_unit().next()?.as_str().ok()?.parse().ok()?;
            Some(Self { id, profile })
        };
        read().ok_or_else(|| Error::Denied("this call needs a sidecar's client certificate; enrol first".into()))
    }
}

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    pub ca_certificate: String,
    pub ca_digest: String,
    pub signer: SigningKey,
    pub public_key: PublicKey,
    pub token_keys: TokenKeys,
}

impl Authority {
    pub fn new(keys: StoredKeys) -> anyhow::Result<Self> {
        let signer = SigningKey::from_seed(&keys.signing_seed)?;
        let der = CertificateDer::from_pem_slice(keys.ca_certificate.as_bytes()).context("the stored CA is damaged")?;
        Ok(Self {
            issuer: Issuer::from_ca_cert_der(&der, KeyPair::from_pem(&keys.ca_key)?)?,
            ca_digest: token::digest(&der),
            ca_certificate: keys.ca_certificate,
            public_key: signer.public(),
            signer,
            token_keys: TokenKeys::new(&keys.signing_seed),
        })
    }

    /// The chain includes the CA, because an enrolling sidecar knows only its hash.
    pub fn server_tls(&self) -> Result<ServerTlsConfig, rcgen::Error> {
        let key = KeyPair::generate()?;
        let mut params = named(SERVER_NAME);
        params.subject_alt_names = vec![rcgen::SanType::DnsName(SERVER_NAME.try_into()?)];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let chain = params.signed_by(&key, &self.issuer)?.pem() + &self.ca_certificate;
        Ok(ServerTlsConfig::new()
            .identity(Identity::from_pem(chain, key.serialize_pem()))
            .client_ca_root(Certificate::from_pem(&self.ca_certificate))
            .client_auth_optional(true)
            .timeout(std::time::Duration::from_secs(10)))
    }

    /// Takes only the key from the request: what the certificate says is for the CA to decide.
    pub fn certify(&self, request: &str, sidecar: &Sidecar) -> Result<String> {
        let mut request = CertificateSigningRequestParams::from_pem(request)
            .map_err(|error| Error::Invalid(format!("the certificate request cannot be read: {error}")))?;
        request.params = named(&sidecar.id);
        request.params.distinguished_name.push(DnType::OrganizationalUnitName, sidecar.profile.as_str());
        request.params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        Ok(request.signed_by(&self.issuer).map_err(|error| Error::Internal(error.to_string()))?.pem())
    }
}
