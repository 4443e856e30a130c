//! The web console: pages made on the server, from the same operations and roles as the API's.
//!
//! A form posts to its own page, so an action that fails shows that page again, with the cause and what was typed.

mod chart;
mod definition;
mod frame;
pub mod lab;
mod pages;
mod parts;
mod recent;
mod sign_in;
mod visit;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get};
use axum::{Router, middleware};
use maud::html;

use self::frame::Page;
use self::pages::{
    approvals, audit, fleet, incident, intake, overview, radius, review, reviews, server, servers, submit,
};
use self::recent::Recent;
use self::visit::Visit;
use crate::error::{Error, Result};
use crate::store::Store;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

struct Console {
    store: Store,
    has_tls: bool,
    local: Option<lab::Local>,
    figures: Recent<overview::Figures>,
    radii: Recent<radius::Radius>,
}

enum Reply {
    Page(Page),
    Go(String),
    File { name: String, text: String },
}

trait Handler: Fn(Arc<Visit>) -> Self::Work + Copy + Send + Sync + 'static {
    type Work: Future<Output = Result<Reply>> + Send;
}

impl<F: Fn(Arc<Visit>) -> Work + Copy + Send + Sync + 'static, Work: Future<Output = Result<Reply>> + Send> Handler
    for F
{
    type Work = Work;
}

pub(crate) fn router(store: Store, has_tls: bool, local: Option<lab::Local>) -> Router {
    let asset = |kind: &'static str, text: &'static str| get(([(header::CONTENT_TYPE, kind)], text));
    Router::new()
        .route("/", get(Redirect::to("/console")))
        .route("/console/", get(Redirect::to("/console")))
        .route("/console", page(overview::view))
        .route("/console/servers", page(servers::view))
        .route("/console/submit", form(submit::view, submit::act))
        .route("/console/servers/{name}", form(server::view, server::act))
        .route("/console/servers/{name}/intake", form(intake::view, intake::act))
        .route("/console/reviews", page(reviews::view))
        .route("/console/reviews/{name}", form(review::view, review::act))
        .route("/console/approvals", form(approvals::view, approvals::act))
        .route("/console/fleet", page(fleet::view))
        .route("/console/incident", page(incident::start))
        .route("/console/incident/{name}", form(incident::view, incident::act))
        .route("/console/incident/{name}/radius", page(radius::view))
        .route("/console/audit", page(audit::view))
        .route("/console/audit/{name}", page(audit::record))
        .route("/console/lab", form(lab::tour::view, lab::tour::act))
        .route("/console/lab/cases", form(lab::cases::view, lab::cases::act))
        .route("/console/lab/screen", form(lab::screen::view, lab::screen::act))
        .route("/console/{*rest}", page(nowhere))
        .merge(sign_in::router())
        .route("/console/console.css", asset("text/css", include_str!("assets/console.css")))
        .route("/console/console.js", asset("text/javascript", include_str!("assets/console.js")))
        .route("/console/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
        .layer(middleware::map_response(async |response: Response| guarded(response)))
        .with_state(Arc::new(Console { store, has_tls, local, figures: Recent::default(), radii: Recent::default() }))
}

fn guarded(mut response: Response) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_FRAME_OPTIONS, "DENY"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

async fn nowhere(_: Arc<Visit>) -> Result<Reply> {
    Err(Error::NotFound("there is no such page".into()))
}

fn page(view: impl Handler) -> MethodRouter<Arc<Console>> {
    form(view, nowhere)
}

fn form(view: impl Handler, act: impl Handler) -> MethodRouter<Arc<Console>> {
    let serve = async move |State(console): State<Arc<Console>>, request: Request| {
        let is_post = request.method() == Method::POST;
        let visit = match Visit::admit(console, request).await {
            Ok(visit) => Arc::new(visit),
            Err(turned_away) => return *turned_away,
        };
        let acting = async {
            visit.check_form()?;
            act(visit.clone()).await
        };
        let (reply, failure) = match is_post {
            false => (view(visit.clone()).await, None),
            true => match acting.await {
                Ok(reply) => (Ok(reply), None),
                Err(failure) => (view(visit.clone()).await, Some(failure)),
            },
        };
        respond(&visit, reply, failure).await
    };
    get(serve).post(serve)
}

async fn respond(visit: &Visit, reply: Result<Reply>, failure: Option<Error>) -> Response {
    let (page, failure) = match reply {
        Ok(Reply::Go(path)) => return Redirect::to(&path).into_response(),
        Ok(Reply::File { name, text }) => {
            let headers = [(header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}\""))];
            return (headers, text).into_response();
        }
        Ok(Reply::Page(page)) => (page, failure),
        Err(error) => (Page::new("This cannot be shown", html! { (visit.form.salvage()) }), failure.or(Some(error))),
    };
    let status = failure.as_ref().map_or(StatusCode::OK, Error::status);
    let waiting = visit.store().waiting().await.unwrap_or_default();
    frame::respond(status, frame::signed_in(visit, &page, waiting, failure.as_ref()))
}
