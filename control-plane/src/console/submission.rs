//! Acts on each form once. A second click is led to what came of the first.

use std::sync::Arc;

use picket_domain::error::{Error, Result};
use picket_proto::token;
use serde::{Deserialize, Serialize};

use super::notice::Notice;
use super::reply::Reply;
use super::request::SignedIn;

/// The hidden field that tells one showing of a form from the next.
pub const NONCE_FIELD: &str = "once";
/// The field of a query that names the submission which led to the page.
pub const OUTCOME_FIELD: &str = "done";

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    to: String,
    pub notice: Notice,
}

impl Outcome {
    fn redirect(self, id: &str) -> Reply {
        if self.notice.is_empty() {
            return Reply::Redirect(self.to);
        }
        let separator = if self.to.contains('?') { '&' } else { '?' };
        Reply::Redirect(format!("{}{separator}{OUTCOME_FIELD}={id}", self.to))
    }
}

/// The same for the same form with the same values. A script's form, which has no nonce, is always new.
fn submission_id(request: &SignedIn) -> String {
    match request.form.get(NONCE_FIELD) {
        Some(_) => {
            let digest = token::digest(format!("{} {}", request.session, request.form.to_url(&request.path)));
            format!("{digest:.32}")
        }
        None => token::random_id::<16>(),
    }
}

async fn handle(request: Arc<SignedIn>, action: impl Future<Output = Result<Reply>>) -> Result<Reply> {
    request.check_csrf()?;
    let service = request.service();
    let id = submission_id(&request);
    if let Some(outcome) = service.begin_submission::<Outcome>(&id, &request.session).await? {
        return Ok(outcome.redirect(&id));
    }
    let outcome = match action.await {
        Ok(Reply::Done { to, notice }) => Outcome { to, notice },
        Ok(Reply::Redirect(to)) => Outcome {
            to,
            notice: Notice::default(),
        },
        other => {
            _ = service.end_submission(&id, None::<&Outcome>).await;
            return other;
        }
    };
    // The action is done, so a failure here must not be reported as its own.
    _ = service.end_submission(&id, Some(&outcome)).await;
    Ok(outcome.redirect(&id))
}

/// The action runs to its end even if the browser leaves, as a second click makes it do.
pub async fn handle_once(
    request: Arc<SignedIn>,
    action: impl Future<Output = Result<Reply>> + Send + 'static,
) -> Result<Reply> {
    let handled = tokio::spawn(handle(request, action)).await;
    handled.map_err(|error| Error::Internal(error.to_string()))?
}
