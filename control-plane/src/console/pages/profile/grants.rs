//! The answers that people in a profile have had remembered.

use picket_domain::model::{GrantQuery, GrantView};

use super::Editor;
use crate::console::pages::prelude::*;

pub async fn list(editor: &Editor<'_>) -> Result<Markup> {
    let request = editor.request;
    let query = GrantQuery {
        profile: Some(request.name.clone()),
        caller: None,
        all: false,
    };
    let page = request
        .service()
        .grants(&query, &request.paging(), &request.actor)
        .await?;
    let may_revoke = request.actor.can_for(Permission::Decide, editor.spec.owner.as_ref());
    let row = |grant: &GrantView| {
        [
            truncated(&grant.caller),
            text(&grant.allows),
            time(grant.expires_at),
            html! { @if may_revoke { (row_action(request, "Revoke", "revoke-grant", &grant.id)) } },
        ]
    };
    Ok(html! {
        (table("Grants", ["Caller", "Allows", "Until", "Action"], page.items.iter().map(row), "Nobody has one in force."))
        (pager(request, page.next_cursor))
    })
}

pub async fn revoke(request: &PageRequest) -> Result<Reply> {
    let actor = request.authorize_action::<can::InTeam<can::Decide>>()?;
    request
        .service()
        .revoke_grant(&request.form.required::<String>("id")?, &actor)
        .await?;
    Ok(Reply::with_notice(request, "Revoked the grant."))
}
