//! The list of profiles, and the form that makes one.

use picket_domain::model::{Paging, Profile};
use picket_domain::registry::Kind;
use picket_proto::policy::Defence;
use serde_json::json;

use super::change;
use super::prelude::*;

fn row(profile: &Profile, has_canary: bool) -> [Markup; 6] {
    let settings = profile.spec.settings(0);
    let weakened = Defence::SWITCHED
        .into_iter()
        .filter(|defence| !settings.is_on(*defence));
    [
        html! {
            strong { (links("profiles", [&profile.name])) }
            @if has_canary { " " (badge("canary")) }
        },
        text_or_dash(profile.spec.owner.as_ref()),
        links("servers", &profile.spec.servers),
        text(number(profile.footprint.tools)),
        text(profile.spec.approvals),
        text_list(weakened),
    ]
}

fn new_form(request: &PageRequest) -> Markup {
    let submitted = request.submitted(&["new"]);
    let fields = html! {
        (required_input(submitted, "name", "Name", "support-agents"))
        (optional_input(submitted, "owner", "Team that owns it", "Yours, if empty"))
        button name="action" value="new" { "Preview" }
    };
    post_form(request, "line", fields)
}

pub async fn view(request: Arc<PageRequest>) -> Result<Reply> {
    let service = request.service();
    let page = service.profiles(&request.paging(), &request.actor).await?;
    let same_names = Paging {
        limit: Paging::MAX,
        ..request.paging()
    };
    let canaries = service.canaries(&same_names, &request.actor).await?.items;
    let has_canary = |profile: &Profile| canaries.iter().any(|canary| canary.profile == profile.name.as_str());
    let rows = page.items.iter().map(|profile| row(profile, has_canary(profile)));
    let headings = ["Profile", "Owner", "Servers", "Tools#", "Approvals", "Not enforced"];
    let body = html! {
        section.card {
            (table("Profiles", headings, rows, "No profiles yet."))
            (pager(&request, page.next_cursor))
        }
        @if request.actor.can_somewhere(Permission::Submit) {
            (card("A new profile", new_form(&request)))
        }
    };
    Ok(Page::new("Profiles", body)
        .about("What each kind of agent may use, and what guards it.")
        .into())
}

pub async fn handle_form(request: Arc<PageRequest>) -> Result<Reply> {
    let name: String = request.form.required("name")?;
    change::require_new(&request, Kind::Profile, &name).await?;
    let spec = json!({"owner": request.form.parsed::<String>("owner")?});
    change::preview_documents(&request, &[Kind::Profile.document(&name, &spec)]).await
}
