//! The people who have joined machines of their own.

use picket_domain::model::PersonView;

use super::prelude::*;

fn row(request: &PageRequest, person: &PersonView) -> [Markup; 5] {
    let name = person.name.as_str();
    [
        html! { a href=(url("/console/activity", &[("kind", "user"), ("name", name)])) { strong { (text(name)) } } },
        html! { a href=(url("/console/fleet", &[("text", name)])) { (text_list(&person.machines)) } },
        links("profiles", &person.profiles),
        time(person.seen_at),
        html! {
            @if person.is_revoked {
                (badge("revoked"))
            } @else if request.actor.can(Permission::Respond) {
                (row_action(request, "Revoke", "revoke", name))
            }
        },
    ]
}

pub async fn view(request: Arc<PageRequest>) -> Result<Reply> {
    let page = request.service().people(&request.paging(), &request.actor).await?;
    let rows = page.items.iter().map(|person| row(&request, person));
    let headings = ["Person", "Machines", "Profiles", "Last seen", "Action"];
    let body = html! {
        section.card {
            (table("People", headings, rows, "Nobody has run `picket join` yet."))
            (pager(&request, page.next_cursor))
        }
    };
    Ok(Page::new("Laptops", body)
        .about("Revoking a person ends the access of all their machines.")
        .into())
}

pub async fn handle_form(request: Arc<PageRequest>) -> Result<Reply> {
    let actor = request.authorize_action()?;
    let name: String = request.form.required("id")?;
    let revoked = request.service().revoke_person(&name, &actor).await?;
    let away = revoked
        .machines
        .iter()
        .filter(|machine| machine.leased && !machine.connected);
    let warnings = away.filter_map(|it| {
        Some(format!(
            "{} is out of reach, and can serve until {}.",
            it.hostname, it.lease_until?
        ))
    });
    Ok(Reply::done(
        request.here(),
        Notice::new(format!("Revoked {name}.")).warning(warnings),
    ))
}
