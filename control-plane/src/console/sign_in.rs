//! Signing in and out. An operator signs in with the identity provider, a token, or the link that `picket up` prints.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use axum::routing::get;
use cookie::Cookie;
use maud::html;
use picket_domain::error::{Error, Result};
use picket_oauth::Authorization;
use picket_proto::token::{self, Secret};

use super::cookies::{self, CookieSlot};
use super::fields::{Fields, url};
use super::forms::entered_values;
use super::request::{Rejected, SignedIn, is_cross_origin};
use super::session_path::SessionPath;
use super::{Console, layout, reply};
use crate::web;

/// A longer destination would not fit in the pending sign-in's cookie.
const MAX_NEXT_BYTES: usize = 1500;
const SEALING_CONTEXT: &str = "console.sign-in";

/// What the browser keeps, encrypted, while it is at the identity provider: the OAuth `state`, the PKCE verifier and
/// the page to go to afterwards.
#[derive(serde::Serialize, serde::Deserialize)]
struct PendingSignIn(String, Secret, Option<String>);

pub fn router() -> Router<Arc<Console>> {
    Router::new()
        .route("/console/sign-in", get(sign_in).post(sign_in))
        .route("/console/sign-in/provider", get(redirect_to_provider))
        .route("/console/sign-in/callback", get(provider_callback))
}

fn redirect(to: &str, cookies: &[Cookie<'_>]) -> Response {
    let headers = AppendHeaders(cookies.iter().map(|cookie| (header::SET_COOKIE, cookie.to_string())));
    (headers, Redirect::to(to)).into_response()
}

/// The page to show after signing in. It is always in the console, so that no link can redirect to another site.
fn destination(next: Option<&str>) -> &str {
    let is_in_console = |path: &&str| {
        path.starts_with("/console/") && !path.contains("..") && path.bytes().all(|byte| byte.is_ascii_graphic())
    };
    next.filter(is_in_console).unwrap_or("/console")
}

fn sign_in_page(console: &Console, next: Option<&str>, failure: Option<&Error>, submitted: &Fields) -> Response {
    let query = [("next", next.unwrap_or_default())];
    let has_provider = console.service.identity_provider().is_ok();
    let body = html! {
        @if has_provider {
            a.button.primary href=(url("/console/sign-in/provider", &query)) { "Sign in with your identity provider" }
        }
        @if console.local.is_some() {
            p {
                "Open the link that "
                code { "picket up" }
                " printed. It is also "
                code { "console_url" }
                " in "
                code { "up.json" }
                "."
            }
        }
        @if next.is_some() && failure.is_none() {
            div #resume hidden data-next=(destination(next)) {}
        }
        form.stack method="post" action=(url("/console/sign-in", &query)) {
            label {
                "An operator's token"
                input type="password" name="token" required autocomplete="off";
            }
            button.primary[!has_provider] { "Sign in" }
        }
        (entered_values(submitted))
    };
    layout::respond(
        failure.map_or(StatusCode::OK, web::status),
        layout::signed_out("Sign in", &body, failure),
    )
}

/// The answer to a request that had no valid session, or could not be read.
pub fn reject(console: &Console, rejected: &Rejected) -> Response {
    let Rejected { head, error, form } = rejected;
    let (session_path, next) = SessionPath::split(head.uri.path_and_query().map_or("", |path| path.as_str()));
    match error {
        Error::Denied(_) if head.method != Method::POST => redirect(&url("/console/sign-in", &[("next", &next)]), &[]),
        Error::Denied(_) => sign_in_page(console, Some(&next), Some(error), form),
        _ => {
            let body = html! {
                a.button href=(session_path.link(destination(Some(&next)))) { "Load the page again" }
                (entered_values(form))
            };
            layout::respond(
                web::status(error),
                layout::signed_out("Nothing was done", &body, Some(error)),
            )
        }
    }
}

/// Opens a session and redirects to `next`, or shows why signing in failed. `token_id` is the id of the operator's
/// token, or `None` for the link that `picket up` prints.
async fn open_session(
    console: &Console,
    head: &Parts,
    token_id: Result<Option<String>>,
    next: Option<&str>,
) -> Response {
    let session_path = if cookies::is_shared_host(console, head) {
        SessionPath::random()
    } else {
        SessionPath::default()
    };
    let cookie_value = Secret::generate("session");
    let secret = cookies::session_secret(console, &session_path, cookie_value.expose());
    let opened = match token_id {
        Ok(token_id) => console.service.open_session(&secret, token_id.as_deref()).await,
        Err(error) => Err(error),
    };
    if let Err(error) = opened {
        return sign_in_page(console, next, Some(&error), &Fields::default());
    }
    let session = CookieSlot::session(console, head, &session_path).with_value(cookie_value.expose());
    let pending = CookieSlot::pending_sign_in(console, head).removal();
    redirect(&session_path.link(destination(next)), &[session, pending])
}

async fn sign_in(State(console): State<Arc<Console>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let query = Fields::from_query(&head);
    let next = query.get("next");
    let token_id = if let Some(key) = query.get("key") {
        check_link_key(&console, key).map(|()| None)
    } else if head.method == Method::POST {
        check_token_form(&console, &head, body).await.map(Some)
    } else {
        return sign_in_page(&console, next, None, &Fields::default());
    };
    open_session(&console, &head, token_id, next).await
}

fn check_link_key(console: &Console, key: &str) -> Result<()> {
    match &console.local {
        Some(local) if local.key.digest() == token::digest(key) => Ok(()),
        _ => Err(Error::Denied(
            "that link is from an earlier start of `picket up`".into(),
        )),
    }
}

/// Returns the id of the token that was entered.
async fn check_token_form(console: &Console, head: &Parts, body: Body) -> Result<String> {
    if is_cross_origin(head) {
        return Err(Error::Forbidden("that form is from another site".into()));
    }
    let form = Fields::from_body(body, web::MAX_ANONYMOUS_BYTES).await?;
    let actor = console
        .service
        .authorize_sign_in(form.get("token").unwrap_or_default().trim())
        .await?;
    Ok(actor.token.clone())
}

/// The provider redirects only to addresses that are registered with it, so a forged `Host` leads nowhere.
async fn begin_authorization(console: &Console, head: &Parts) -> Result<Authorization> {
    let scheme = if cookies::is_secure(console, head) {
        "https"
    } else {
        "http"
    };
    let callback = format!("{scheme}://{}/console/sign-in/callback", cookies::host(head));
    console.service.begin_sign_in(&callback).await
}

async fn redirect_to_provider(State(console): State<Arc<Console>>, head: Parts) -> Response {
    let query = Fields::from_query(&head);
    let next = query.get("next");
    match provider_redirect(&console, &head, next).await {
        Ok(response) => response,
        Err(error) => sign_in_page(&console, next, Some(&error), &Fields::default()),
    }
}

async fn provider_redirect(console: &Console, head: &Parts, next: Option<&str>) -> Result<Response> {
    let Authorization {
        url, state, verifier, ..
    } = begin_authorization(console, head).await?;
    let next = next.filter(|path| path.len() < MAX_NEXT_BYTES).map(Into::into);
    let pending = console
        .service
        .seal(SEALING_CONTEXT, &PendingSignIn(state, verifier, next))?;
    Ok(redirect(
        url.as_str(),
        &[CookieSlot::pending_sign_in(console, head).with_value(&pending)],
    ))
}

async fn provider_callback(State(console): State<Arc<Console>>, head: Parts) -> Response {
    let cookie = CookieSlot::pending_sign_in(&console, &head).read(&head);
    let Some(PendingSignIn(state, verifier, next)) = console.service.unseal(SEALING_CONTEXT, &cookie) else {
        let error = Error::Denied("this browser did not begin that sign-in; try again".into());
        return sign_in_page(&console, None, Some(&error), &Fields::default());
    };
    let token_id = finish_authorization(&console, &head, state, verifier).await;
    open_session(&console, &head, token_id.map(Some), next.as_deref()).await
}

/// Trades the provider's code for an operator's token, and returns that token's id.
async fn finish_authorization(console: &Console, head: &Parts, state: String, verifier: Secret) -> Result<String> {
    let mut authorization = begin_authorization(console, head).await?;
    authorization.state = state;
    authorization.verifier = verifier;
    let code = authorization.code(head.uri.query().unwrap_or_default());
    let code = code.map_err(|why| Error::Denied(why.to_string()))?;
    let token = console.service.finish_sign_in(authorization, &code).await?;
    Ok(token.about.id)
}

pub async fn sign_out(State(console): State<Arc<Console>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let (session_path, _) = SessionPath::split(head.uri.path());
    let removal = CookieSlot::session(&console, &head, &session_path).removal();
    let request = match SignedIn::authenticate(console.clone(), Request::from_parts(head, body)).await {
        Ok(request) => request,
        // The session has ended already.
        Err(rejected) if matches!(rejected.error, Error::Denied(_)) => return redirect("/console/sign-in", &[]),
        Err(rejected) => return reject(&console, &rejected),
    };
    match close_session(&request).await {
        Ok(()) => redirect("/console/sign-in", &[removal]),
        Err(error) => reply::respond(&request, Err(error), None).await,
    }
}

async fn close_session(request: &SignedIn) -> Result<()> {
    request.check_csrf()?;
    request.service().close_session(&request.session).await
}
