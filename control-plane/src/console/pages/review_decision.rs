//! Takes what a review's page posts: a decision on one or several, a withdrawal or a rollback.

use picket_domain::model::{Applied, Review, ReviewDecision};

use super::labels;
use super::prelude::*;
use crate::console::request::PAGE_SIZE;

pub async fn handle_form(request: Arc<PageRequest>) -> Result<Reply> {
    let service = request.service();
    let notice = match request.action() {
        "approve" => decide_all(&request, true).await?,
        "reject" => decide_all(&request, false).await?,
        "withdraw" => {
            service
                .withdraw_proposal(&request.name, &request.authorize_action()?)
                .await?;
            Notice::new("Withdrawn.")
        }
        "roll-back" => {
            let applied = service.roll_back(&request.name, &request.authorize_action()?).await?;
            Notice::new("The approval is undone.").of_applied(&applied)
        }
        _ => return Err(Error::Invalid("the form says nothing to do".into())),
    };
    Ok(Reply::done(request.link_with("replay", ""), notice))
}

/// The review, if it is still as it was shown.
async fn unchanged(request: &PageRequest, id: &str, seen: &str) -> Result<Review> {
    let detail = request.service().review(id, &request.actor).await?;
    if detail.seen != seen {
        return Err(Error::Conflict(format!(
            "review {id} has changed since it was shown to you; look at it again"
        )));
    }
    Ok(detail.review)
}

/// Returns what became of any corrected labels. They are saved first, so that no call is made under the wrong ones.
async fn decide(request: &PageRequest, review: &Review, seen: &str, approve: bool) -> Result<Applied> {
    let form = &request.form;
    let id = review.id.to_string();
    let decision = ReviewDecision {
        approve,
        keep_old: form.has_value("keep", &id),
        overrides: form.has_value("override", &id),
        access: form.parsed(&format!("access-{id}"))?,
        varies: form
            .all(&format!("varies-{id}"))
            .filter(|_| approve)
            .map(Into::into)
            .collect(),
        // Approving one proposal carries the others over, which changes their text and not what they ask for.
        seen: review.proposed_by.is_none().then(|| seen.into()),
    };
    let labelled = if approve {
        labels::save(request, review).await?
    } else {
        Applied::default()
    };
    request
        .service()
        .decide_review(&id, decision, &request.authorize_action()?)
        .await?;
    Ok(labelled)
}

/// Decides each review separately, so that one that fails holds up no other.
async fn decide_all(request: &PageRequest, approve: bool) -> Result<Notice> {
    request
        .authorize_action::<can::InTeam<can::Review>>()?
        .require_reason()?;
    let shown = request.form.all("seen").filter_map(|value| value.split_once(' '));
    let mut reviews = Vec::new();
    for (id, seen) in shown.take(PAGE_SIZE as usize) {
        reviews.push((id, seen, unchanged(request, id, seen).await));
    }
    let count = reviews.len();
    let mut notice = Notice::new(if approve { "Approved." } else { "Rejected." });
    let mut failures = Vec::new();
    for (id, seen, review) in reviews {
        match async { decide(request, &review?, seen, approve).await }.await {
            Ok(labelled) => notice = notice.of_applied(&labelled),
            Err(error) => failures.push(format!("Review {id:.20} was not decided: {error}")),
        }
    }
    match failures.len() {
        _ if count == 0 => Err(Error::Invalid("the form names no review".into())),
        0 => Ok(notice),
        failed if failed == count => Err(Error::Conflict(failures.join("\n"))),
        _ => Err(Error::Conflict(format!("{}\nThe rest were.", failures.join("\n")))),
    }
}
