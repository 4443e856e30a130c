//! Every page of the console, and how a request reaches its handler.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{Method, header};
use axum::response::{Redirect, Response};
use axum::routing::{MethodRouter, get};
use picket_domain::error::{Error, Result};

use super::pages::{
    activity, approvals, audit, blast_radius, catalog, change, delete, direct, disconnect, drills, fleet, incident,
    incidents, intake, laptops, overview, posture, profile, profiles, publisher, publishers, requests, review,
    review_decision, reviews, server, servers, submit, teams, tokens, webhooks,
};
use super::reply::{Reply, respond};
use super::request::{Admitted, SignedIn};
use super::{Console, lab, sign_in, submission};

/// The routes, by their paths within the console.
pub fn all() -> Vec<(&'static str, MethodRouter<Arc<Console>>)> {
    vec![
        ("/sign-out", get(Redirect::to("/console")).post(sign_in::sign_out)),
        ("", page(overview::view)),
        ("/posture", page(posture::view)),
        ("/catalog", form(catalog::view, catalog::handle_form)),
        ("/requests", form(requests::view, requests::handle_form)),
        ("/profiles", form(profiles::view, profiles::handle_form)),
        ("/profiles/{name}", form(profile::view, profile::handle_form)),
        ("/change", form(change::view, change::handle_form)),
        ("/delete", form(delete::view, delete::handle_form)),
        ("/publishers", page(publishers::view)),
        ("/publishers/{name}", form(publisher::view, publisher::handle_form)),
        ("/servers", page(servers::view)),
        ("/submit", form(submit::view, submit::handle_form)),
        ("/servers/{name}", form(server::view, server::handle_form)),
        ("/servers/{name}/intake", form(intake::view, intake::handle_form)),
        ("/reviews", page(reviews::view)),
        ("/reviews/{name}", form(review::view, review_decision::handle_form)),
        ("/approvals", form(approvals::view, approvals::handle_form)),
        ("/fleet", form(fleet::view, fleet::handle_form)),
        ("/laptops", form(laptops::view, laptops::handle_form)),
        ("/direct", page(direct::view)),
        ("/incident", form(incidents::view, incidents::handle_form)),
        ("/disconnects/{name}", form(disconnect::view, disconnect::handle_form)),
        ("/activity", page(activity::view)),
        ("/drills", form(drills::view, drills::handle_form)),
        ("/incident/{name}", form(incident::view, incident::handle_form)),
        ("/incident/{name}/radius", page(blast_radius::view)),
        ("/audit", page(audit::view)),
        ("/audit/{name}", page(audit::view_record)),
        ("/teams", form(teams::view, teams::handle_form)),
        ("/tokens", form(tokens::view, tokens::handle_form)),
        ("/webhooks", form(webhooks::view, webhooks::handle_form)),
        ("/lab", form(lab::tour::view, lab::tour::handle_form)),
        ("/lab/cases", form(lab::cases::view, lab::cases::handle_form)),
        ("/lab/screen", form(lab::screen::view, lab::screen::handle_form)),
        ("/{*rest}", page(not_found::<SignedIn>)),
        ("/console.css", asset("text/css", include_str!("assets/console.css"))),
        (
            "/console.js",
            asset("text/javascript", include_str!("assets/console.js")),
        ),
        ("/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg"))),
    ]
}

/// An async function from a request to its reply.
trait Handler<R>: Fn(Arc<R>) -> Self::Future + Copy + Send + Sync + 'static {
    type Future: Future<Output = Result<Reply>> + Send + 'static;
}

impl<R, F, Fut> Handler<R> for F
where
    F: Fn(Arc<R>) -> Fut + Copy + Send + Sync + 'static,
    Fut: Future<Output = Result<Reply>> + Send + 'static,
{
    type Future = Fut;
}

fn asset(content_type: &'static str, text: &'static str) -> MethodRouter<Arc<Console>> {
    get(([(header::CONTENT_TYPE, content_type)], text))
}

/// A page with no form.
fn page<R: Admitted>(view: impl Handler<R>) -> MethodRouter<Arc<Console>> {
    form(view, not_found)
}

/// A page whose forms post back to it.
fn form<R: Admitted>(view: impl Handler<R>, handle_form: impl Handler<R>) -> MethodRouter<Arc<Console>> {
    let handler =
        move |State(console): State<Arc<Console>>, request: Request| serve(console, request, view, handle_form);
    get(handler).post(handler)
}

async fn serve<R: Admitted>(
    console: Arc<Console>,
    request: Request,
    view: impl Handler<R>,
    handle_form: impl Handler<R>,
) -> Response {
    let is_post = request.method() == Method::POST;
    let signed_in = match SignedIn::authenticate(console.clone(), request).await {
        Ok(signed_in) => Arc::new(signed_in),
        Err(rejected) => return sign_in::reject(&console, &rejected),
    };
    let request = match R::admit(signed_in.clone()) {
        Ok(request) => request,
        // The catalog is the first page for somebody with no operator's role.
        Err(_) if signed_in.path == "/console" => {
            return respond(&signed_in, Ok(Reply::Redirect("/console/catalog".into())), None).await;
        }
        Err(refusal) => return respond(&signed_in, Err(refusal), None).await,
    };
    if !is_post {
        return respond(&signed_in, view(request).await, None).await;
    }
    match submission::handle_once(signed_in.clone(), handle_form(request.clone())).await {
        Ok(reply) => respond(&signed_in, Ok(reply), None).await,
        Err(failure) => respond(&signed_in, view(request).await, Some(failure)).await,
    }
}

async fn not_found<R>(_: Arc<R>) -> Result<Reply> {
    Err(Error::NotFound("there is no such page".into()))
}
