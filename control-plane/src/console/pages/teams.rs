//! Each team with what it owns, and the form that makes one.

use std::collections::BTreeMap;

use picket_domain::actor::Role;
use picket_domain::export::joined;
use picket_domain::model::Team;
use picket_domain::registry::Kind;
use serde_json::json;

use super::change;
use super::prelude::*;

const ROLES: [Role; 3] = [Role::Submitter, Role::Reviewer, Role::Responder];

fn row(request: &PageRequest, team: &Team) -> [Markup; 5] {
    let name = team.name.as_str();
    [
        html! { strong { (name) } },
        html! {
            @for (group, roles) in &team.spec.groups {
                p { (text(group)) span.muted { ": " (joined(roles)) } }
            }
            @if !team.spec.namespaces.is_empty() {
                small { "Namespaces: " (text_list(&team.spec.namespaces)) }
            }
        },
        links("servers", &team.servers),
        links("profiles", &team.profiles),
        html! {
            div.row {
                a href=(url("/console/reviews", &[("team", name)])) { "Reviews" }
                @if request.actor.is_administrator() {
                    a href=(url("/console/submit", &[("edit", name), ("kind", "Team")])) { "Edit" }
                    a href=(url("/console/delete", &[("kind", "Team"), ("name", name)])) { "Delete…" }
                }
            }
        },
    ]
}

fn new_form(request: &PageRequest) -> Markup {
    let submitted = request.submitted(&["new"]);
    let fields = html! {
        div.fields {
            (required_input(submitted, "name", "Name", "payments"))
            @for role in ROLES {
                (optional_input(submitted, role.as_str(), &format!("The group of its {role}s"), "As your provider names it"))
            }
            (optional_input(submitted, "namespaces", "Its Kubernetes namespaces", ""))
        }
        div { button name="action" value="new" { "Preview" } }
    };
    post_form(request, "stack", fields)
}

pub async fn view(request: Arc<PageRequest>) -> Result<Reply> {
    let page = request.service().teams(&request.paging(), &request.actor).await?;
    let rows = page.items.iter().map(|team| row(&request, team));
    let body = html! {
        section.card {
            (table("Teams", ["Team", "Members", "Servers", "Profiles", "Action"], rows, "No teams yet."))
            (pager(&request, page.next_cursor))
        }
        @if request.actor.is_administrator() {
            (card("A new team", new_form(&request)))
        }
    };
    Ok(Page::new("Teams", body)
        .about("A team manages what it owns, and can only propose a change to anything else.")
        .into())
}

pub async fn handle_form(request: Arc<PageRequest>) -> Result<Reply> {
    request.actor.authorize::<can::Administer>()?;
    let form = &request.form;
    let name: String = form.required("name")?;
    change::require_new(&request, Kind::Team, &name).await?;
    let mut groups = BTreeMap::<String, Vec<_>>::new();
    for role in ROLES {
        if let Some(group) = form.parsed(role.as_str())? {
            groups.entry(group).or_default().push(role);
        }
    }
    let spec = json!({"groups": groups, "namespaces": Vec::from_iter(form.words("namespaces"))});
    change::preview_documents(&request, &[Kind::Team.document(&name, &spec)]).await
}
