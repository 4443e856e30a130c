//! Reads a request to the API. The token and its permission are checked before any body is read.

use axum::body::Body;
use axum::extract::{FromRequestParts, RawPathParams, Request};
use axum::http::request::Parts;
use axum::http::{Method, header};
use picket_domain::error::{Error, Result};
use picket_domain::model::Paging;
use picket_proto::token;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use url::form_urlencoded;

use super::openapi::Route;
use crate::service::{Authorized, Requirement, Service};
use crate::web::{MAX_ANONYMOUS_BYTES, from_query, unreadable};

const MAX_BODY_BYTES: usize = 64 << 20;

/// A request whose actor has the permission `P`.
pub struct ApiRequest<P, Input> {
    pub service: Service,
    pub actor: Authorized<P>,
    pub params: PathParams,
    pub paging: Paging,
    /// The query of a `GET`, or the body of a `POST`.
    pub input: Input,
}

/// The values of the `{placeholders}` in a route's path.
pub struct PathParams(RawPathParams);

impl PathParams {
    /// Empty if the path has no such placeholder.
    pub fn get(&self, name: &str) -> &str {
        self.0
            .iter()
            .find(|(key, _)| *key == name)
            .map_or("", |(_, value)| value)
    }
}

impl<P: Requirement, Input: DeserializeOwned> ApiRequest<P, Input> {
    pub async fn read(service: Service, route: &Route, request: Request) -> Result<Self> {
        let (mut head, body) = request.into_parts();
        let actor = authorize::<P>(&service, &head).await?;
        let params = PathParams(
            RawPathParams::from_request_parts(&mut head, &())
                .await
                .map_err(unreadable)?,
        );
        let (paging, query) = split_paging(route, head.uri.query().unwrap_or_default())?;
        if route.method == Method::GET {
            return Ok(Self {
                service,
                actor,
                params,
                paging,
                input: from_query(&query)?,
            });
        }
        // A `dry_run` there would otherwise be ignored.
        if !query.is_empty() {
            return Err(Error::Invalid(
                "a POST takes no query; put its fields in the body".into(),
            ));
        }
        let limit = if P::PERMISSION.is_some() {
            MAX_BODY_BYTES
        } else {
            MAX_ANONYMOUS_BYTES
        };
        let mut body = read_object(body, limit).await?;
        let reason = serde_json::from_value(body.remove("reason").unwrap_or_default()).map_err(unreadable)?;
        let actor = actor.because(reason)?;
        let input = serde_path_to_error::deserialize(Value::Object(body)).map_err(unreadable)?;
        Ok(Self {
            service,
            actor,
            params,
            paging,
            input,
        })
    }
}

async fn authorize<P: Requirement>(service: &Service, head: &Parts) -> Result<Authorized<P>> {
    if let Some(anyone) = service.authorize_anonymous() {
        return Ok(anyone);
    }
    let header = head
        .headers
        .get(header::AUTHORIZATION)
        .and_then(|header| header.to_str().ok());
    let Some(token) = header.and_then(token::bearer) else {
        return Err(Error::Denied(
            "this API needs an operator's token, as `Authorization: Bearer TOKEN`".into(),
        ));
    };
    service
        .authorize_request(token, head.method.as_str(), head.uri.path())
        .await
}

/// Takes `cursor` and `limit` out of a paged route's query. Returns them, and the rest of the query.
fn split_paging(route: &Route, query: &str) -> Result<(Paging, String)> {
    let mut paging = String::new();
    let mut rest = String::new();
    for (key, value) in form_urlencoded::parse(query.as_bytes()) {
        let is_paging = route.is_paged && matches!(&*key, "cursor" | "limit");
        let target = if is_paging { &mut paging } else { &mut rest };
        form_urlencoded::Serializer::new(target).append_pair(&key, &value);
    }
    let paging: Paging = from_query(&paging)?;
    if !(1..=Paging::MAX).contains(&paging.limit) {
        return Err(Error::Invalid(format!("the limit must be from 1 to {}", Paging::MAX)));
    }
    Ok((paging, rest))
}

/// Reads a JSON object. An empty body counts as `{}`.
async fn read_object(body: Body, limit: usize) -> Result<Map<String, Value>> {
    let Ok(bytes) = axum::body::to_bytes(body, limit).await else {
        return Err(Error::Invalid(format!(
            "the body was cut short, or is over the limit of {} KiB",
            limit >> 10
        )));
    };
    if bytes.is_empty() {
        return Ok(Map::new());
    }
    serde_json::from_slice(&bytes).map_err(unreadable)
}
