//! The table of routes. Adding a route puts it in both the router and the OpenAPI document.

use axum::extract::{Request, State};
use axum::http::Method;
use axum::response::IntoResponse;
use axum::routing::{MethodFilter, on};
use axum::{Json, Router};
use picket_domain::error::Result;
use picket_domain::model::Page;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::openapi::{Document, Route};
use super::problem;
use super::request::ApiRequest;
use crate::service::{Requirement, Service};

/// An async function from a request to its answer.
pub trait Handler<P, Input, Output>: Fn(ApiRequest<P, Input>) -> Self::Reply + Clone + Send + Sync + 'static {
    type Reply: Future<Output = Result<Output>> + Send;
}

impl<P, Input, Output, Reply, F> Handler<P, Input, Output> for F
where
    F: Fn(ApiRequest<P, Input>) -> Reply + Clone + Send + Sync + 'static,
    Reply: Future<Output = Result<Output>> + Send,
{
    type Reply = Reply;
}

pub trait Input: DeserializeOwned + JsonSchema + Send + 'static {}
impl<T: DeserializeOwned + JsonSchema + Send + 'static> Input for T {}
pub trait Output: Serialize + JsonSchema + 'static {}
impl<T: Serialize + JsonSchema + 'static> Output for T {}

#[derive(Default)]
pub struct Table {
    router: Router<Service>,
    document: Document,
}

impl Table {
    pub fn get<P: Requirement, I: Input, O: Output>(
        &mut self,
        path: &'static str,
        summary: &'static str,
        handler: impl Handler<P, I, O>,
    ) {
        self.add(
            Route {
                method: Method::GET,
                path,
                summary,
                is_paged: false,
            },
            handler,
        );
    }

    /// A `GET` whose answer comes in pages.
    pub fn list<P: Requirement, I: Input, T: Output>(
        &mut self,
        path: &'static str,
        summary: &'static str,
        handler: impl Handler<P, I, Page<T>>,
    ) {
        self.add(
            Route {
                method: Method::GET,
                path,
                summary,
                is_paged: true,
            },
            handler,
        );
    }

    pub fn post<P: Requirement, I: Input, O: Output>(
        &mut self,
        path: &'static str,
        summary: &'static str,
        handler: impl Handler<P, I, O>,
    ) {
        self.add(
            Route {
                method: Method::POST,
                path,
                summary,
                is_paged: false,
            },
            handler,
        );
    }

    pub fn add<P: Requirement, I: Input, O: Output>(&mut self, route: Route, handler: impl Handler<P, I, O>) {
        self.document.add::<I, O>(&route, P::PERMISSION, P::IS_FOR_TEAMS);
        let path = route.path;
        let filter = if route.method == Method::GET {
            MethodFilter::GET
        } else {
            MethodFilter::POST
        };
        let serve = move |State(service): State<Service>, request: Request| async move {
            let request = match ApiRequest::read(service, &route, request).await {
                Ok(request) => request,
                Err(error) => return problem::from_error(error),
            };
            match handler(request).await {
                Ok(output) => Json(output).into_response(),
                Err(error) => problem::from_error(error),
            }
        };
        self.router = std::mem::take(&mut self.router).route(path, on(filter, serve));
    }

    pub fn finish(self) -> (Router<Service>, Value) {
        (self.router, self.document.finish())
    }
}
