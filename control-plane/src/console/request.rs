//! A request from somebody who is signed in.

use std::ops::Deref;
use std::sync::Arc;

use axum::extract::{FromRequestParts, RawPathParams, Request};
use axum::http::request::Parts;
use picket_domain::error::{Error, Result};
use picket_domain::model::Paging;
use picket_proto::token;

use super::fields::Fields;
use super::notice::Notice;
use super::session_path::SessionPath;
use super::submission::{OUTCOME_FIELD, Outcome};
use super::{Console, cookies};
use crate::service::{Authorized, Requirement, Service, can};
use crate::web::MAX_ANONYMOUS_BYTES;

/// Enough for a registry file at its limit, with every byte escaped.
const MAX_FORM_BYTES: usize = 13 << 20;
/// The number of rows on one page of a list.
pub const PAGE_SIZE: u32 = 25;

/// A request from anybody who is signed in, even with no operator's role.
pub struct SignedIn {
    pub console: Arc<Console>,
    pub actor: Authorized<can::Ask>,
    /// The `{name}` in the route's path; empty if it has none.
    pub name: String,
    pub session_path: SessionPath,
    /// The request's path, in its plain `/console` form.
    pub path: String,
    pub query: Fields,
    pub form: Fields,
    /// The secret that identifies the session.
    pub session: String,
    /// What came of the form that led here, if that has yet to be shown.
    pub notice: Option<Notice>,
    is_cross_origin: bool,
}

/// A request from an operator, who may view the registry.
pub struct PageRequest {
    signed_in: Arc<SignedIn>,
    pub actor: Authorized<can::View>,
}

impl Deref for PageRequest {
    type Target = SignedIn;

    fn deref(&self) -> &SignedIn {
        &self.signed_in
    }
}

/// The kind of request that a page takes, which says who may see it.
pub trait Admitted: Send + Sync + 'static {
    fn admit(signed_in: Arc<SignedIn>) -> Result<Arc<Self>>;
}

impl Admitted for SignedIn {
    fn admit(signed_in: Arc<SignedIn>) -> Result<Arc<Self>> {
        Ok(signed_in)
    }
}

impl Admitted for PageRequest {
    fn admit(signed_in: Arc<SignedIn>) -> Result<Arc<Self>> {
        let actor = signed_in.actor.authorize()?;
        Ok(Arc::new(Self { signed_in, actor }))
    }
}

/// A request that had no valid session, or could not be read.
pub struct Rejected {
    pub head: Parts,
    pub error: Error,
    /// What was entered, so that it can be shown back.
    pub form: Fields,
}

/// Another port of the same host is the same site, so `SameSite` cookies alone would let its forms through.
pub fn is_cross_origin(head: &Parts) -> bool {
    head.headers
        .get("sec-fetch-site")
        .is_some_and(|site| site != "same-origin")
}

impl SignedIn {
    /// Checks the session, and reads the query and the form.
    pub async fn authenticate(console: Arc<Console>, request: Request) -> Result<Self, Box<Rejected>> {
        let (mut head, body) = request.into_parts();
        let session = cookies::session_of(&console, &head);
        let actor = console.service.authorize_session(&session).await;
        let max_bytes = if actor.is_ok() {
            MAX_FORM_BYTES
        } else {
            MAX_ANONYMOUS_BYTES
        };
        let form = Fields::from_body(body, max_bytes).await;
        let name = name_param(&mut head).await.unwrap_or_default();
        let (session_path, path) = SessionPath::split(head.uri.path());
        let actor = async {
            let actor = actor?;
            console
                .service
                .log_break_glass(&actor, head.method.as_str(), &path)
                .await?;
            Ok(actor)
        };
        let actor = match actor.await {
            Ok(actor) => actor,
            Err(error) => {
                return Err(Box::new(Rejected {
                    head,
                    error,
                    form: form.unwrap_or_default(),
                }));
            }
        };
        let form = match form {
            Ok(form) => form,
            Err(error) => {
                return Err(Box::new(Rejected {
                    head,
                    error,
                    form: Fields::default(),
                }));
            }
        };
        let query = Fields::from_query(&head);
        let outcome: Option<Outcome> = match query.get(OUTCOME_FIELD) {
            Some(id) => console.service.take_outcome(id, &session).await.unwrap_or_default(),
            None => None,
        };
        Ok(Self {
            console,
            actor,
            name,
            session_path,
            path,
            query: query.without(&[OUTCOME_FIELD]),
            form,
            session,
            notice: outcome.map(|outcome| outcome.notice),
            is_cross_origin: is_cross_origin(&head),
        })
    }

    pub fn service(&self) -> &Service {
        &self.console.service
    }

    pub fn csrf_token(&self) -> String {
        token::digest(format!("form {}", self.session))
    }

    /// Fails unless the form came from one of this session's own pages.
    pub fn check_csrf(&self) -> Result<()> {
        // Comparing digests keeps the comparison's timing from giving the token away.
        let has_token = self.form.get("csrf").map(token::digest) == Some(token::digest(self.csrf_token()));
        if self.is_cross_origin || !has_token {
            return Err(Error::Forbidden(
                "that form is not from this sign-in, so nothing was done".into(),
            ));
        }
        Ok(())
    }

    /// Checks that the actor has the permission `P`, and attaches the form's reason.
    pub fn authorize_action<P: Requirement>(&self) -> Result<Authorized<P>> {
        self.actor
            .authorize::<P>()?
            .because(self.form.get("reason").map(Into::into))
    }

    /// Fails unless the form's `seen` is the present digest of `what`, so that a stale page changes nothing.
    pub fn check_seen(&self, digest: &str, what: &str) -> Result<()> {
        if self.form.get("seen") == Some(digest) {
            return Ok(());
        }
        Err(Error::Conflict(format!(
            "{what} has changed since this page was shown, so nothing was done; look at it again"
        )))
    }

    /// The value of the button that submitted the form.
    pub fn action(&self) -> &str {
        self.form.get("action").unwrap_or_default()
    }

    /// The form, for filling it in again, if one of these actions submitted it. Another site's form fills nothing in.
    pub fn submitted(&self, actions: &[&str]) -> Option<&Fields> {
        if actions.contains(&self.action()) && self.check_csrf().is_ok() {
            Some(&self.form)
        } else {
            None
        }
    }

    pub fn paging(&self) -> Paging {
        Paging {
            cursor: self.query.get("cursor").map(Into::into),
            limit: PAGE_SIZE,
        }
    }

    /// A link to this page as it is.
    pub fn here(&self) -> String {
        self.query.to_url(&self.path)
    }

    /// A link to this page with one field of the query changed. It drops the cursor.
    pub fn link_with(&self, name: &str, value: impl ToString) -> String {
        self.query.without(&["cursor"]).with(name, value).to_url(&self.path)
    }
}

async fn name_param(head: &mut Parts) -> Option<String> {
    let params = RawPathParams::from_request_parts(head, &()).await.ok()?;
    let (_, value) = params.iter().find(|(key, _)| *key == "name")?;
    Some(value.to_owned())
}
