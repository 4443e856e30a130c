//! A sidecar's identity: its id, certificate and key, and the anchors that it trusts.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use picket_platform::files;
use picket_proto::grpc::{SERVER_NAME, Update};
use picket_proto::laptop::Owner;
use picket_proto::names::ProfileName;
use picket_proto::signing::{self, Anchors};
use picket_proto::token::Secret;
use serde::{Deserialize, Serialize};
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};

use crate::state::{self, StateDir, checksum};

pub const FILE: &str = "identity.json";
pub const TIMEOUT: Duration = Duration::from_secs(10);
const PING_INTERVAL: Duration = Duration::from_secs(20);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Identity {
    pub sidecar_id: String,
    pub profile: ProfileName,
    pub anchors: Anchors,
    pub certificate: String,
    pub key: Secret,
    /// Goes up with each renewal, so that an older copy of the file can be recognised.
    #[serde(default)]
    pub generation: u64,
    /// Set on a joined machine. The certificate names them too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<Owner>,
}

pub fn endpoint(url: &str) -> anyhow::Result<Endpoint> {
    let endpoint = Endpoint::from_shared(url.to_owned())
        .ok()
        .filter(|endpoint| endpoint.uri().scheme_str() == Some("https"));
    let endpoint =
        endpoint.with_context(|| format!("--control-plane {url} is not an address like https://HOST:7412"))?;
    Ok(endpoint
        .connect_timeout(TIMEOUT)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(TIMEOUT))
}

pub fn tls() -> ClientTlsConfig {
    ClientTlsConfig::new().domain_name(SERVER_NAME).timeout(TIMEOUT)
}

fn stored_in(dir: &Path) -> Option<Identity> {
    let read = |path: &Path| checksum::read_document::<Identity>(&files::read(path).ok()??);
    let path = dir.join(FILE);
    read(&path).or_else(|| read(&state::spare_of(&path)))
}

/// The id of the registry that a state directory belongs to.
pub fn registry_of(dir: &Path) -> Option<String> {
    Some(stored_in(dir)?.anchors.registry)
}

/// The id of the sidecar that a state directory belongs to.
pub fn sidecar_of(dir: &Path) -> Option<String> {
    Some(stored_in(dir)?.sidecar_id)
}

impl Identity {
    /// None if the sidecar has to enrol.
    pub fn load(state_dir: &StateDir) -> anyhow::Result<Option<Self>> {
        let read = checksum::read_document::<Self>;
        let Some(bytes) = state_dir.best_copy(FILE, |bytes| Some(read(bytes)?.generation))? else {
            if state_dir.is_used() {
                state_dir.report(format!(
                    "{FILE} and its copy are missing or damaged, so this sidecar enrols under a new id"
                ));
            }
            return Ok(None);
        };
        let identity = read(&bytes);
        // A file of the first format is saved again with a checksum.
        if let Some(identity) = &identity
            && !state_dir.is_checked()
        {
            identity.save(&state_dir.path(FILE))?;
        }
        Ok(identity)
    }

    pub fn save(&self, path: &Path) -> anyhow::Result<()> {
        state::write_with_spare(path, &checksum::document(self))
    }

    /// A mutual-TLS channel that connects when it is used.
    pub fn channel(&self, endpoint: &Endpoint) -> anyhow::Result<Channel> {
        let identity = tonic::transport::Identity::from_pem(&self.certificate, self.key.expose());
        let tls = tls()
            .ca_certificates(self.anchors.authorities.iter().map(Certificate::from_pem))
            .identity(identity);
        Ok(endpoint
            .clone()
            .tls_config(tls)
            .context("the sidecar's stored identity is damaged")?
            .connect_lazy())
    }

    /// This identity with the anchors and certificate that an update brings, if it brings either.
    pub fn renewed(&self, update: &Update) -> anyhow::Result<Option<Self>> {
        if update.anchors.is_none() && update.certificate.is_empty() {
            return Ok(None);
        }
        let mut renewed = self.clone();
        if let Some(signed) = &update.anchors {
            renewed.anchors = signing::open(&self.anchors.keys, signed)?;
            ensure!(
                renewed.anchors.serial > self.anchors.serial,
                "the anchors are no newer than those held"
            );
        }
        if !update.certificate.is_empty() {
            renewed.certificate = update.certificate.clone();
        }
        Ok(Some(renewed))
    }
}
