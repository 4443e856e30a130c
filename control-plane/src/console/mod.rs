//! The web console: pages rendered on the server, from the same service methods and permissions as the API's.
//!
//! A form posts to its own page, so an action that fails shows that page again, with the cause and what was entered.
//! A new page is one file in `pages` and one line in `routes`, and maybe one in `navigation`.

mod chart;
mod components;
mod cookies;
mod definition;
mod fields;
mod forms;
pub mod lab;
mod layout;
mod navigation;
mod notice;
mod pages;
mod period;
mod reply;
mod report_cache;
mod request;
mod routes;
mod session_path;
mod sign_in;
mod submission;

use std::sync::Arc;

use axum::http::{HeaderValue, header};
use axum::response::{Redirect, Response};
use axum::routing::get;
use axum::{Router, middleware};
use picket_domain::registry::posture::Posture;

use self::pages::blast_radius::BlastRadius;
use self::report_cache::ReportCache;
use crate::options::local::Local;
use crate::service::Service;

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// What every request to the console shares.
struct Console {
    service: Service,
    has_tls: bool,
    /// Set only under `picket up`.
    local: Option<Local>,
    postures: ReportCache<Posture>,
    blast_radii: ReportCache<BlastRadius>,
}

pub(crate) fn router(service: Service, has_tls: bool, local: Option<Local>) -> Router {
    let mut router = sign_in::router()
        .route("/", get(Redirect::to("/console")))
        .route("/console/", get(Redirect::to("/console")));
    for (path, route) in routes::all() {
        for prefix in session_path::ROUTE_PREFIXES {
            router = router.route(&format!("{prefix}{path}"), route.clone());
        }
    }
    let console = Console {
        service,
        has_tls,
        local,
        postures: ReportCache::default(),
        blast_radii: ReportCache::default(),
    };
    router
        .layer(middleware::map_response(add_security_headers))
        .with_state(Arc::new(console))
}

async fn add_security_headers(mut response: Response) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_FRAME_OPTIONS, "DENY"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in headers {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
