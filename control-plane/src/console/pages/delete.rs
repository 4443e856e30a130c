//! Says whether a resource can be deleted and what goes with it, and then deletes it.

use picket_domain::model::{Applied, Delete};
use picket_domain::registry::{Kind, removal};
use picket_proto::names::TeamName;

use super::prelude::*;

/// A link here, for somebody who could use it.
pub fn link(request: &PageRequest, kind: Kind, name: &str, owner: Option<&TeamName>) -> Markup {
    html! {
        @if request.actor.may_delete(owner) {
            a.button href=(url("/console/delete", &[("kind", kind.as_str()), ("name", name)])) { "Delete…" }
        }
    }
}

async fn delete(request: &PageRequest, dry_run: bool) -> Result<Applied> {
    let actor = request.authorize_action::<can::InTeam<can::Submit>>()?;
    let name: String = request.query.required("name")?;
    request
        .service()
        .delete(request.query.required("kind")?, &name, Delete { dry_run }, &actor)
        .await
}

pub async fn view(request: Arc<PageRequest>) -> Result<Reply> {
    let kind: Kind = request.query.required("kind")?;
    let what = format!("{} {}", kind.noun(), request.query.required::<String>("name")?);
    let fields = html! {
        (disable_enter_key())
        (required_input(request.submitted(&["delete"]), "reason", "Reason", ""))
        button.danger name="action" value="delete" { "Delete it" }
    };
    let body = match delete(&request, true).await {
        Ok(_) => html! {
            section.card.narrow {
                p { (removal::consequence(kind)) " This cannot be undone. The log and the audit trail keep their history." }
                (post_form(&request, "line", fields))
            }
        },
        Err(Error::Conflict(why)) => html! { p.notice.warn.lines.sentence { (message(why)) } },
        Err(error) => return Err(error),
    };
    Ok(Page::new(format!("Delete {what}?"), body).into())
}

pub async fn handle_form(request: Arc<PageRequest>) -> Result<Reply> {
    let deleted = delete(&request, false).await?;
    let kind: Kind = request.query.required("kind")?;
    Ok(Reply::applied(format!("/console/{}s", kind.noun()), &deleted))
}
