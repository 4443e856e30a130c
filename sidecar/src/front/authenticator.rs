//! Checks a request's `Host`, `Origin` and token, before any of its body is read.

use std::net::SocketAddr;
use std::sync::Arc;

use http::HeaderMap;
use http::header::{AUTHORIZATION, HOST, ORIGIN};
use http::uri::Authority;
use picket_guard::{Refusal, run_check};
use picket_mcp::uri::{self, is_loopback};
use picket_proto::finding::Findings;
use picket_proto::names::Caller;
use picket_proto::policy::{Auth, Defence, Millis, Policy};
use picket_proto::token;

use super::oidc::{JwtVerifier, VerifiedJwt};
use crate::caller::{AuthenticatedCaller, CallerToken};
use crate::clock;
use crate::options::Options;

pub struct Authenticator {
    pub address: SocketAddr,
    pub is_tls: bool,
    /// The names that clients may use, besides loopback and the listener's address.
    pub allowed_hosts: Vec<String>,
    /// The origin of `--public-url`.
    pub public_origin: Option<String>,
    pub verifier: JwtVerifier,
    /// The caller that every client counts as under `auth: none`.
    pub default_caller: AuthenticatedCaller,
}

/// A stream may outlast the JWT that opened it by this long, so that a call in flight gets its result.
const STREAM_GRACE: Millis = 600_000;

/// What a request was authenticated with.
#[derive(Clone)]
pub enum Credential {
    /// The profile has `auth: none`.
    Anonymous,
    /// The client is a shim on a joined machine. Whether its owner may still call is checked with the lease.
    Owner,
    /// The digest of one of Picket's tokens.
    Token(String),
    Jwt(Arc<VerifiedJwt>),
}

impl Credential {
    /// Whether a stream that it opened may go on under this policy.
    pub fn is_valid(&self, policy: &Policy) -> bool {
        match self {
            Self::Anonymous => policy.settings.auth == Auth::None,
            Self::Owner => true,
            Self::Token(digest) => policy.settings.auth == Auth::Token && policy.callers.contains_key(digest),
            Self::Jwt(jwt) => {
                policy.settings.oidc == jwt.settings.oidc
                    && clock::time() < jwt.token.expires_at.saturating_add(STREAM_GRACE)
            }
        }
    }
}

/// A header's text, if it was sent exactly once.
pub fn single_header(headers: &HeaderMap, name: impl http::header::AsHeaderName) -> Option<&str> {
    let mut values = headers.get_all(name).into_iter();
    let first = values.next()?;
    if values.next().is_some() {
        return None;
    }
    first.to_str().ok()
}

fn refuse(why: &str) -> Refusal {
    Refusal::new(Defence::Authentication, why)
}

/// The caller that every client counts as under `auth: none`.
pub fn default_caller(options: &Options) -> AuthenticatedCaller {
    match &options.pod.service_account {
        Some(account) => AuthenticatedCaller::named(Caller::new(&account.to_string())),
        None => AuthenticatedCaller::local(),
    }
}

/// Finds the caller that a token belongs to, under a profile that takes tokens. Every transport uses this.
pub async fn check_token(
    verifier: &JwtVerifier,
    sent: &str,
    path: &str,
    policy: &Policy,
) -> Result<(AuthenticatedCaller, Credential), Refusal> {
    if policy.settings.auth == Auth::Token {
        let digest = token::digest(sent);
        let identity = policy
            .callers
            .get(&digest)
            .ok_or_else(|| refuse("this token is not one of the profile's callers'"))?;
        let token = Some(
            CallerToken {
                text: sent.into(),
                issuer: None,
                expires_at: Millis::MAX,
            }
            .into(),
        );
        let authenticated = AuthenticatedCaller {
            identity: identity.clone(),
            token,
            findings: Findings::new(),
        };
        return Ok((authenticated, Credential::Token(digest)));
    }
    let oidc = policy
        .settings
        .oidc
        .as_ref()
        .ok_or_else(|| refuse("the profile names no issuer"))?;
    let verified = match verifier.cached(&policy.settings, sent) {
        Some(verified) => verified,
        None => Box::pin(verifier.verify(&policy.settings, oidc, sent))
            .await
            .map_err(refuse)?,
    };
    let mut findings = Findings::new();
    run_check(&policy.settings, Defence::Audience, &mut findings, || {
        let is_ours = verified
            .audiences
            .iter()
            .any(|audience| super::resource::is_valid_audience(oidc, audience, path));
        if is_ours {
            Ok(())
        } else {
            Err(Refusal::new(
                Defence::Audience,
                "this token was issued for another service",
            ))
        }
    })?;
    let authenticated = AuthenticatedCaller {
        identity: verified.identity.clone(),
        token: Some(verified.token.clone()),
        findings,
    };
    Ok((authenticated, Credential::Jwt(verified)))
}

impl Authenticator {
    pub fn scheme(&self) -> &'static str {
        if self.is_tls { "https" } else { "http" }
    }

    /// Whether other machines can reach the listener.
    pub fn is_routable(&self) -> bool {
        !self.address.ip().is_loopback()
    }

    /// This stops DNS rebinding: a page that points its own name at this address still sends that name.
    fn is_allowed_host(&self, authority: &Authority) -> bool {
        let host = authority.host();
        let is_allowed = is_loopback(host)
            || (self.is_routable() && uri::address(host).is_some())
            || self
                .allowed_hosts
                .iter()
                .any(|allowed| allowed.eq_ignore_ascii_case(host));
        is_allowed && !authority.as_str().contains('@')
    }

    /// Whether `origin` is a page that this sidecar serves at `host`.
    fn is_same_origin(&self, origin: &str, host: &Authority) -> bool {
        let authority = origin
            .strip_prefix(self.scheme())
            .and_then(|rest| rest.strip_prefix("://"));
        let Some(origin) = authority.and_then(|text| text.parse::<Authority>().ok()) else {
            return false;
        };
        let are_both_loopback = is_loopback(origin.host()) && is_loopback(host.host());
        origin == *host || (are_both_loopback && origin.port() == host.port())
    }

    pub fn check_host_and_origin(&self, headers: &HeaderMap, policy: Option<&Policy>) -> Result<(), &'static str> {
        let host = single_header(headers, HOST).and_then(|text| text.parse::<Authority>().ok());
        let Some(host) = host.filter(|host| self.is_allowed_host(host)) else {
            return Err("this `Host` is not the sidecar's; add it with --allow-host if it should be");
        };
        if !headers.contains_key(ORIGIN) {
            return Ok(());
        }
        if let Some(origin) = single_header(headers, ORIGIN) {
            let is_listed = policy.is_some_and(|policy| policy.settings.origins.iter().any(|listed| listed == origin));
            if is_listed || self.is_same_origin(origin, &host) {
                return Ok(());
            }
        }
        Err("this `Origin` is not among the profile's `origins`")
    }

    pub async fn authenticate(
        &self,
        headers: &HeaderMap,
        path: &str,
        policy: &Policy,
    ) -> Result<(AuthenticatedCaller, Credential), Refusal> {
        match policy.settings.auth {
            Auth::None if !self.is_routable() => Ok((self.default_caller.clone(), Credential::Anonymous)),
            Auth::None => Err(refuse("the profile has `auth: none`, which is for loopback only")),
            Auth::Token | Auth::Oidc => {
                let sent = single_header(headers, AUTHORIZATION).and_then(token::bearer);
                let sent = sent
                    .ok_or_else(|| refuse("this sidecar needs a caller's token, as `Authorization: Bearer TOKEN`"))?;
                check_token(&self.verifier, sent, path, policy).await
            }
        }
    }

    /// The sidecar's origin as this client sees it. The request's `Host` must have been checked.
    pub fn origin(&self, headers: &HeaderMap) -> String {
        let host = single_header(headers, HOST).unwrap_or_default();
        if let Some(public) = &self.public_origin {
            let is_public_host = public
                .split_once("://")
                .is_some_and(|(_, public_host)| public_host == host);
            if is_public_host || self.is_routable() {
                return public.clone();
            }
        }
        format!("{}://{host}", self.scheme())
    }
}
