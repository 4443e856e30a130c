//! Asks a remote server for its lists in two ways that it ought to refuse. No tool is called.

use std::time::Duration;

use jsonwebtoken::{Algorithm, EncodingKey, Header};
use picket_mcp::capabilities::Capabilities;
use picket_proto::names::ServerName;
use picket_proto::policy::{Destination, Entry, Tls};
use picket_proto::probe::{AddressClass, Probe, Probes, Reaction};
use picket_proto::token::Secret;

use super::inspect::OneOffReader;
use crate::clock;
use crate::credentials::ResolvedCredentials;
use crate::error::UpstreamError;
use crate::permissions::HostPermissions;

/// Nobody can hold a name under `.invalid`.
const FOREIGN_ORIGIN: &str = "https://picket-probe.invalid";
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// A token signed by a key that is then thrown away.
fn throwaway_token() -> Result<String, UpstreamError> {
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).map_err(UpstreamError::other)?;
    let claims = serde_json::json!({
        "iss": FOREIGN_ORIGIN,
        "aud": FOREIGN_ORIGIN,
        "sub": "picket-intake",
        "exp": clock::wall() / 1000 + 60,
    });
    jsonwebtoken::encode(
        &Header::new(Algorithm::ES256),
        &claims,
        &EncodingKey::from_ec_der(&key.serialize_der()),
    )
    .map_err(UpstreamError::other)
}

/// Classifies the server's reaction. `is_refusal` says which errors show that it rejected the request.
fn classify<T>(result: Result<T, UpstreamError>, is_refusal: impl Fn(&UpstreamError) -> bool) -> Probe {
    match result {
        Ok(_) => Probe {
            reaction: Reaction::Accepted,
            detail: "it listed its tools".into(),
        },
        Err(error) if !is_refusal(&error) => Probe {
            reaction: Reaction::Unclear,
            detail: error.to_string(),
        },
        Err(UpstreamError::Status(status)) => Probe {
            reaction: Reaction::Refused,
            detail: format!("HTTP {status}"),
        },
        Err(error) => Probe {
            reaction: Reaction::Refused,
            detail: error.to_string(),
        },
    }
}

/// `None` for a command, which has no listener.
pub async fn probe(
    server: &ServerName,
    entry: &Entry,
    permissions: &HostPermissions,
    token: Option<&Secret>,
) -> Result<Option<Probes>, UpstreamError> {
    let Destination::Remote {
        url,
        tls,
        allow_plaintext,
    } = &entry.destination
    else {
        return Ok(None);
    };
    let reader = OneOffReader {
        server,
        destination: &entry.destination,
        permissions,
        may_be_exposed: false,
        installed: None,
        workspace: None,
        time_limit: PROBE_TIMEOUT,
    };

    // The right credentials, from a foreign origin.
    let mut genuine = ResolvedCredentials::read_with_token(permissions, entry, token)?;
    genuine.headers.insert("origin".into(), FOREIGN_ORIGIN.into());

    // A foreign token, and none of the right credentials.
    let mut foreign = ResolvedCredentials::read(permissions, entry)?;
    foreign.headers = [("authorization".into(), format!("Bearer {}", throwaway_token()?))].into();
    for value in foreign.values.values_mut() {
        *value = "picket-probe".into();
    }
    let has_client_certificate = tls.as_ref().is_some_and(|tls| tls.client_identity.is_some());
    let tls = tls.clone().map(|tls| Tls {
        client_identity: None,
        ..tls
    });
    let anonymous = Destination::Remote {
        url: url.clone(),
        tls,
        allow_plaintext: allow_plaintext.clone(),
    };
    let anonymous_reader = OneOffReader {
        destination: &anonymous,
        ..reader
    };

    let (foreign_token, foreign_origin) = tokio::join!(
        anonymous_reader.read(foreign, Capabilities::NONE),
        reader.read(genuine, Capabilities::NONE)
    );
    Ok(Some(Probes {
        address: permissions
            .addresses
            .iter()
            .map(|address| AddressClass::of(address.ip()))
            .max(),
        foreign_token: classify(foreign_token, |error| match error {
            UpstreamError::Status(status) => matches!(status, 401 | 403 | 404),
            UpstreamError::Unreachable(_) | UpstreamError::Broken(_) | UpstreamError::Other(_) => {
                has_client_certificate
            }
            _ => false,
        }),
        foreign_origin: classify(foreign_origin, |error| {
            matches!(error, UpstreamError::Status(400..=403 | 421))
        }),
    }))
}
