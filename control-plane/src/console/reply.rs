//! What a page's handler returns, and how that becomes an HTTP response.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use picket_domain::error::{Error, Result};
use picket_domain::model::Applied;

use super::forms::entered_values;
use super::layout::{self, Page};
use super::notice::Notice;
use super::request::SignedIn;
use crate::web;

pub enum Reply {
    Page(Page),
    /// To a plain `/console` link.
    Redirect(String),
    /// A redirect after an action, to a page that says what came of it.
    Done {
        to: String,
        notice: Notice,
    },
    /// A download.
    File {
        name: String,
        text: String,
    },
}

impl Reply {
    /// Redirects to the same page, which then shows this sentence.
    pub fn with_notice(request: &SignedIn, sentence: impl ToString) -> Self {
        Self::done(request.here(), Notice::new(sentence))
    }

    pub fn done(to: impl ToString, notice: Notice) -> Self {
        Self::Done {
            to: to.to_string(),
            notice,
        }
    }

    /// Redirects to a page that says what became of each resource.
    pub fn applied(to: impl ToString, applied: &Applied) -> Self {
        Self::done(to, Notice::default().of_applied(applied))
    }
}

impl From<Page> for Reply {
    fn from(page: Page) -> Self {
        Self::Page(page)
    }
}

/// `failure` is why the submitted form failed, if it did. It is shown at the top of the page.
pub async fn respond(request: &SignedIn, reply: Result<Reply>, failure: Option<Error>) -> Response {
    let (page, failure) = match reply {
        Ok(Reply::Redirect(path) | Reply::Done { to: path, .. }) => {
            return Redirect::to(&request.session_path.link(&path)).into_response();
        }
        Ok(Reply::File { name, text }) => {
            let headers = [(header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}\""))];
            // Without a byte order mark, Excel reads CSV in the system's own encoding.
            let text = if name.ends_with(".csv") {
                format!("\u{feff}{text}")
            } else {
                text
            };
            return (headers, text).into_response();
        }
        Ok(Reply::Page(page)) => (page, failure),
        Err(error) => (
            Page::new("This cannot be shown", entered_values(&request.form)),
            failure.or(Some(error)),
        ),
    };
    let status = failure.as_ref().map_or(StatusCode::OK, web::status);
    let waiting = match request.actor.authorize() {
        Ok(viewer) => request.service().waiting(&viewer).await.unwrap_or_default(),
        Err(_) => Default::default(),
    };
    let html = layout::signed_in(request, &page, waiting, failure.as_ref());
    layout::respond(status, request.session_path.rewrite_links(html))
}
