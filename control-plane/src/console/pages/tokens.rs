//! Operators' tokens, for an administrator.

use picket_domain::actor::{Role, describe_roles};
use picket_domain::model::{NewOperatorToken, OperatorToken};

use super::prelude::*;
use crate::clock;

const ROLES: [Role; 8] = [
    Role::Requester,
    Role::Viewer,
    Role::Submitter,
    Role::Reviewer,
    Role::Responder,
    Role::Administrator,
    Role::BreakGlass,
    Role::Reader,
];

fn row(request: &PageRequest, token: &OperatorToken) -> [Markup; 5] {
    let has_expired = token.expires_at.is_some_and(|end| end <= clock::now());
    [
        html! { strong { (text(&token.operator)) } small.mono { (text(&token.id)) } },
        text(describe_roles(&token.roles, &token.team_roles)),
        text(&token.created_by),
        time(token.expires_at),
        match (token.revoked_at, token.expires_at) {
            (Some(_), _) => badge("revoked"),
            _ if has_expired => badge("ended"),
            (None, None) => html! { span.muted { "The control plane was started with it" } },
            (None, Some(_)) => row_action(request, "Revoke", "revoke", &token.id),
        },
    ]
}

fn new_form(request: &PageRequest) -> Markup {
    let submitted = request.submitted(&["give"]);
    let fields = html! {
        div.fields {
            (required_input(submitted, "operator", "Whose", "rita"))
            (required_input(submitted, "lifetime", "How long it lasts", "30d"))
            (optional_input(submitted, "team", "Only for this team", "The whole registry, if empty"))
        }
        fieldset {
            legend { "Roles" }
            div.row.roomy { @for role in ROLES { (checkbox(submitted, "role", role.as_str(), role.as_str())) } }
        }
        div { button.primary name="action" value="give" { "Give the token" } }
    };
    post_form(request, "stack", fields)
}

pub async fn view(request: Arc<PageRequest>) -> Result<Reply> {
    let page = request
        .service()
        .operator_tokens(&request.paging(), &request.actor.authorize()?)
        .await?;
    let rows = page.items.iter().map(|token| row(&request, token));
    let body = html! {
        (card("Give a token", new_form(&request)))
        section.card {
            (table("Tokens", ["Operator", "Roles", "Given by", "Until", "Action"], rows, "None."))
            (pager(&request, page.next_cursor))
        }
    };
    Ok(Page::new("Operators' tokens", body)
        .about("Callers' tokens and join tokens are on each profile's page.")
        .into())
}

pub async fn handle_form(request: Arc<PageRequest>) -> Result<Reply> {
    let actor = request.authorize_action::<can::Administer>()?;
    let form = &request.form;
    if request.action() == "revoke" {
        request
            .service()
            .revoke_operator_tokens(&form.required::<String>("id")?, &actor)
            .await?;
        return Ok(Reply::with_notice(&request, "Revoked the token."));
    }
    let wanted = NewOperatorToken {
        operator: form.required("operator")?,
        roles: form
            .all("role")
            .map(str::parse)
            .collect::<Result<_, _>>()
            .map_err(Error::Invalid)?,
        lifetime: form.required("lifetime")?,
        teams: form.parsed("team")?.into_iter().collect(),
    };
    let given = request.service().new_operator_token(wanted, &actor).await?;
    let sentence = format!("This is the token of {}. It is shown only now.", given.about.operator);
    Ok(Reply::done(
        request.here(),
        Notice::new(sentence).with_copy(given.token.expose()),
    ))
}
