//! Checks a caller's JWT against its issuer's published keys.

use std::time::Duration;

use anyhow::{Context, ensure};
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation};
use parking_lot::Mutex;
use picket_guard::Refusal;
use picket_proto::names::{Caller, Identity};
use picket_proto::policy::{Defence, Millis, Oidc};
use serde_json::Value;
use tokio::time::{Instant, timeout};
use url::Url;

use crate::Reach;
use crate::upstream::Sockets;

/// So that tokens with unknown key ids cannot make this sidecar flood the provider.
const FETCH_GAP: Duration = Duration::from_secs(5);
/// After this, a key that the provider has withdrawn stops working.
const KEYS_FRESH: Duration = Duration::from_secs(600);
const MAX_DOCUMENT_BYTES: usize = 1 << 20;

struct Keys {
    issuer: String,
    fetched: Instant,
    all: Vec<(Option<String>, DecodingKey)>,
}

#[derive(Default)]
pub struct Issuer {
    keys: Mutex<Option<Keys>>,
    /// The last attempt's issuer and time. Holding it is the right to fetch.
    fetching: tokio::sync::Mutex<Option<(String, Instant)>>,
}

pub struct Verified {
    pub identity: Identity,
    pub expires_at: Millis,
    /// Kept apart from the other checks, because it has a switch.
    pub audience: Result<(), Refusal>,
}

async fn fetch(url: &str) -> anyhow::Result<Value> {
    let url = Url::parse(url)?;
    ensure!(
        url.scheme() == "https" || picket_mcp::uri::is_loopback(url.host_str().unwrap_or_default()),
        "{url} is not HTTPS"
    );
    let sockets = Sockets::new(url.origin().ascii_serialization().parse()?, None, &Reach::default())?;
    let request =
        http::Request::get(&url[url::Position::BeforePath..url::Position::AfterQuery]).body(Default::default())?;
    let mut response = sockets.send(request).await?;
    ensure!(response.head.status.is_success(), "{url} answered {}", response.head.status);
    Ok(serde_json::from_slice(&response.read_all(MAX_DOCUMENT_BYTES, None).await?.context("its answer is too large")?)?)
}

async fn fetch_keys(issuer: &str) -> anyhow::Result<Keys> {
    let metadata = fetch(&format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'))).await?;
    ensure!(metadata.get("issuer").is_some_and(|named| named == issuer), "its metadata names another issuer");
    let set = fetch(metadata.get("jwks_uri").and_then(Value::as_str).context("its metadata has no jwks_uri")?).await?;
    let jwks = set
        .get("keys")
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .filter_map(|key| serde_json::from_value(key.clone()).ok());
    let signing = jwks.filter(|jwk: &Jwk| jwk.common.public_key_use != Some(PublicKeyUse::Encryption));
    let all = signing.filter_map(|jwk| Some((jwk.common.key_id.clone(), DecodingKey::from_jwk(&jwk).ok()?)));
    // A published key is no secret, so it must never serve as an HMAC's.
    let all = all.filter(|(_, key)| key.family() != AlgorithmFamily::Hmac).collect();
    Ok(Keys { issuer: issuer.to_owned(), fetched: Instant::now(), all })
}

impl Issuer {
    /// The key, and whether it is fresh.
    fn cached(&self, issuer: &str, id: Option<&String>) -> Option<(DecodingKey, bool)> {
        let keys = self.keys.lock();
        let keys = keys.as_ref().filter(|keys| keys.issuer == issuer)?;
        let (_, key) = keys.all.iter().find(|(own, _)| id.is_none() || own.as_ref() == id)?;
        Some((key.clone(), keys.fetched.elapsed() < KEYS_FRESH))
    }

    async fn refresh(&self, issuer: &str) {
        let mut last = self.fetching.lock().await;
        if last.as_ref().is_none_or(|(tried, at)| tried != issuer || at.elapsed() > FETCH_GAP) {
            match timeout(FETCH_GAP, fetch_keys(issuer)).await.unwrap_or_else(|late| Err(late.into())) {
                Ok(keys) => *self.keys.lock() = Some(keys),
                Err(error) => tracing::warn!("cannot fetch the keys of {issuer}: {error:#}"),
            }
            *last = Some((issuer.to_owned(), Instant::now()));
        }
    }

    /// While the provider is down, the keys last seen go on working.
    async fn key(self: &std::sync::Arc<Self>, issuer: &str, id: Option<&String>) -> Option<DecodingKey> {
        match self.cached(issuer, id) {
            Some((key, is_fresh)) => {
                if !is_fresh && self.fetching.try_lock().is_ok() {
                    let (this, issuer) = (self.clone(), issuer.to_owned());
                    tokio::spawn(async move { this.refresh(&issuer).await });
                }
                Some(key)
            }
            None => {
                self.refresh(issuer).await;
                self.cached(issuer, id).map(|(key, _)| key)
            }
        }
    }

    pub async fn verify(self: &std::sync::Arc<Self>, oidc: &Oidc, token: &str) -> Result<Verified, &'static str> {
        let header = jsonwebtoken::decode_header(token).map_err(|_| "this token is not a signed JWT")?;
        let key = self.key(&oidc.issuer, header.kid.as_ref()).await;
        let key = key.ok_or("the profile's issuer has not published this token's key, or cannot be reached")?;
        let mut validation = Validation::new_for_family(key.family());
        validation.set_issuer(&[&oidc.issuer]);
        validation.set_required_spec_claims(&["exp", "iss", "sub"]);
        (validation.validate_aud, validation.validate_nbf, validation.leeway) = (false, true, 30);
        let claims = jsonwebtoken::decode::<Value>(token, &key, &validation).map_err(|error| match error.kind() {
            jsonwebtoken::errors::ErrorKind::ExpiredSignature => "this token has expired",
            _ => "this token is not one that the profile's issuer signed for use now",
        })?;
        verified(oidc, &claims.claims).ok_or("this token names no subject")
    }
}

fn verified(oidc: &Oidc, claims: &Value) -> Option<Verified> {
    let text = |name: &str| claims.get(name).and_then(Value::as_str);
    let all = |name: &str| {
        claims.get(name).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str).chain(text(name))
    };
    let (subject, tenant) = (text("sub")?, text(oidc.tenant_claim.as_deref().unwrap_or("tenant")));
    let agent = text("azp").or(text("client_id")).filter(|agent| *agent != subject);
    // No subject can then spell another's name with its agent or tenant.
    let part = |text: &str| text.replace('%', "%25").replace(' ', "%20");
    let name =
        [Some(part(subject)), agent.map(|it| format!("via {}", part(it))), tenant.map(|it| format!("of {}", part(it)))];
    let is_ours = all("aud").any(|audience| audience == oidc.audience);
    Some(Verified {
        identity: Identity {
            name: Caller::new(&name.into_iter().flatten().collect::<Vec<_>>().join(" ")),
            tenant: tenant.map(str::to_owned),
            groups: all(oidc.groups_claim.as_deref().unwrap_or("groups")).map(str::to_owned).collect(),
        },
        expires_at: (claims.get("exp")?.as_f64()? * 1000.0) as Millis,
        audience: is_ours
            .then_some(())
            .ok_or_else(|| Refusal::new(Defence::Audience, "this token was issued for another service")),
    })
}
