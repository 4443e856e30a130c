//! The tokens of a profile's callers, and those that let a sidecar join it.

use picket_domain::model::{CallerTraits, CallerView, Paging};

use super::Editor;
use crate::console::pages::prelude::*;

fn caller_form(request: &PageRequest) -> Markup {
    let submitted = request.submitted(&["caller-token"]);
    let fields = html! {
        (required_input(submitted, "name", "Caller's name", "triage-agent"))
        (optional_input(submitted, "groups", "Groups, for rules", ""))
        button name="action" value="caller-token" { "Give a caller's token" }
    };
    post_form(request, "line", fields)
}

fn join_form(request: &PageRequest) -> Markup {
    let fields = html! {
        (required_input(request.submitted(&["join-token"]), "lifetime", "How long it can be used", "1h"))
        button name="action" value="join-token" { "Give a join token" }
    };
    post_form(request, "line", fields)
}

pub async fn tab(editor: &Editor<'_>) -> Result<Markup> {
    let request = editor.request;
    // Callers are listed in the order of `PROFILE/NAME`.
    let paging = Paging {
        cursor: request.paging().cursor.or(Some(format!("{}/", request.name))),
        ..request.paging()
    };
    let page = request.service().callers(&paging, &request.actor).await?;
    let is_own = |caller: &&CallerView| caller.profile == request.name;
    let next = page
        .next_cursor
        .filter(|_| page.items.last().as_ref().is_some_and(is_own));
    let may_revoke = request.actor.can_for(Permission::Respond, editor.spec.owner.as_ref());
    let row = |caller: &CallerView| {
        [
            text(&caller.name),
            text_list(&caller.groups),
            html! { (text(&caller.created_by)) " at " (time(caller.created_at)) },
            html! { @if may_revoke { (row_action(request, "Revoke", "revoke-caller", &caller.name)) } },
        ]
    };
    let rows = page.items.iter().filter(is_own).map(row);
    Ok(html! {
        (card("Callers' tokens", html! {
            (table("Callers", ["Caller", "Groups", "Given by", "Action"], rows, "No caller has a token of Picket's."))
            (pager(request, next))
            @if request.actor.is_administrator() { (caller_form(request)) }
        }))
        @if request.actor.is_administrator() {
            (card("Let a sidecar join", join_form(request)))
        }
    })
}

pub async fn handle_form(request: &PageRequest) -> Result<Reply> {
    let service = request.service();
    let form = &request.form;
    let profile = &request.name;
    let notice = match request.action() {
        "caller-token" => {
            let actor = request.authorize_action()?;
            let name: String = form.required("name")?;
            let groups: Vec<_> = form.words("groups").map(Into::into).collect();
            let traits = CallerTraits {
                tenant: None,
                groups: (!groups.is_empty()).then_some(groups),
            };
            let given = service.new_caller_token(profile, &name, traits, &actor).await?;
            Notice::new(format!(
                "This is the token of {name}, in place of any other. It is shown only now."
            ))
            .with_copy(given.token.expose())
        }
        "join-token" => {
            let actor = request.authorize_action()?;
            let given = service
                .new_join_token(profile, form.required("lifetime")?, false, &actor)
                .await?;
            Notice::new("This is the join token. It is shown only now.").with_copy(given.token.expose())
        }
        _ => {
            let actor = request.authorize_action()?;
            let name: String = form.required("id")?;
            service.revoke_caller(profile, &name, &actor).await?;
            Notice::new(format!("Revoked the token of {name}."))
        }
    };
    Ok(Reply::done(request.here(), notice))
}
