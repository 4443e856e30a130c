//! OAuth 2.1 and OpenID Connect, as the MCP authorization spec has them. Every request goes through a [`Fetch`], so
//! each program decides for itself where it may connect.

mod client;
mod code;
mod discovery;
mod keys;
mod own;
#[cfg(feature = "web")]
mod web;

use std::time::Duration;

pub use client::{Client, Tokens};
pub use code::{Authorization, challenge};
pub use discovery::{Challenge, Metadata, Resource, canonical};
use futures_util::future::BoxFuture;
use http::{HeaderValue, header};
pub use keys::{Claims, Keys, claimed_issuer};
pub use own::mint;
use url::Url;
#[cfg(feature = "web")]
pub use web::Web;

pub const MAX_DOCUMENT_BYTES: usize = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(10);

pub type Scopes = std::collections::BTreeSet<String>;
pub type Request = http::Request<String>;
pub type Response = http::Response<Vec<u8>>;

/// It can reach a model, so it holds no token and none of the other side's own words.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the authorization server no longer accepts the grant")]
    InvalidGrant,
    #[error("the authorization server does not accept the client's id or credentials")]
    InvalidClient,
    #[error("{0}")]
    Other(String),
}

impl Error {
    pub fn other(text: impl std::fmt::Display) -> Self {
        Self::Other(text.to_string())
    }

    /// From the `error` of a response. Only a code that a standard defines is repeated.
    fn of_code(code: Option<&str>, otherwise: &str) -> Self {
        const CODES: &str = "invalid_request unauthorized_client unsupported_grant_type invalid_scope invalid_target access_denied \
            unsupported_response_type server_error temporarily_unavailable invalid_redirect_uri invalid_client_metadata";
        match code {
            Some("invalid_grant") => Self::InvalidGrant,
            Some("invalid_client") => Self::InvalidClient,
            code => Self::other(format!(
                "the authorization server answered {}",
                CODES.split(' ').find(|it| Some(*it) == code).unwrap_or(otherwise)
            )),
        }
    }
}

pub trait Fetch: Send + Sync {
    /// It follows no redirect, and reads at most [`MAX_DOCUMENT_BYTES`].
    fn send(&self, request: Request) -> BoxFuture<'_, Result<Response, Error>>;
}

/// HTTPS, or HTTP on loopback, with no user in it.
pub fn safe_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| {
        let is_loopback = picket_mcp::uri::is_loopback(url.host_str().unwrap_or_default());
        (url.scheme() == "https" || url.scheme() == "http" && is_loopback) && !url.authority().contains('@')
    })
}

/// Whether this is one scope, as RFC 6749 spells them.
pub fn is_scope(text: &str) -> bool {
    (1..=256).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(&byte))
}

pub fn scopes(text: &str) -> Scopes {
    text.split(' ').filter(|scope| is_scope(scope)).take(256).map(Into::into).collect()
}

pub fn spaced(scopes: &Scopes) -> String {
    scopes.iter().map(String::as_str).collect::<Vec<_>>().join(" ")
}

async fn send(web: &dyn Fetch, request: http::request::Builder, url: &str, body: String) -> Result<Response, Error> {
    let url = safe_url(url).ok_or_else(|| Error::other("an address of the authorization server is not HTTPS"))?;
    let request = request.uri(url.as_str()).header(header::ACCEPT, HeaderValue::from_static("application/json"));
    let sent = tokio::time::timeout(PATIENCE, web.send(request.body(body).map_err(Error::other)?)).await;
    sent.map_err(|_| Error::other(format!("the authorization server did not answer within {} s", PATIENCE.as_secs())))?
}

/// None if there is no such document there.
async fn document<T: serde::de::DeserializeOwned>(web: &dyn Fetch, url: &str) -> Result<Option<T>, Error> {
    let response = send(web, http::Request::builder(), url, String::new()).await?;
    if response.status().is_server_error() {
        return Err(Error::other(format!(
            "a request for OAuth metadata got HTTP status {}",
            response.status().as_u16()
        )));
    }
    Ok(serde_json::from_slice(response.body()).ok().filter(|_| response.status().is_success()))
}
