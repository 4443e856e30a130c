//! One profile. Each tab edits only its own keys, and leads to a preview of the change.

mod canary;
mod flow;
mod grants;
mod guards;
mod paths;
mod servers;
mod tokens;

use picket_domain::registry::{Kind, ProfileSpec, Resource};
use picket_proto::policy::Target;
use serde_json::Value;

use super::prelude::*;
use super::{change, delete, history, incident};
use crate::service::Draft;

const TABS: [(&str, &str); 6] = [
    ("", "Servers and tools"),
    ("guards", "Guards"),
    ("rules", "Rules"),
    ("flow", "Flow"),
    ("tokens", "Tokens"),
    ("history", "History"),
];

/// The profile as this operator would go on editing it.
struct Editor<'a> {
    request: &'a PageRequest,
    draft: Draft,
    spec: ProfileSpec,
}

impl<'a> Editor<'a> {
    async fn load(request: &'a PageRequest) -> Result<Self> {
        let draft = request
            .service()
            .draft(Kind::Profile, &request.name, &request.actor)
            .await?;
        let Resource::Profile(_, spec) = draft.resource.clone() else {
            return Err(Error::Internal("that is no profile".into()));
        };
        Ok(Self {
            request,
            draft,
            spec: *spec,
        })
    }

    /// What was entered in the form of this action, if it has failed and the profile is as it was.
    fn submitted(&self, action: &str) -> Option<&'a Fields> {
        let submitted = self.request.submitted(&[action]);
        submitted.filter(|form| form.get("seen") == Some(&change::digest(&self.draft)))
    }

    /// A form that leads to a preview. Somebody who cannot submit sees its fields disabled.
    fn form(&self, action: &str, button: &str, fields: Markup) -> Markup {
        if !self.request.actor.can_somewhere(Permission::Submit) {
            return html! { fieldset.stack disabled { (fields) } };
        }
        let body = html! {
            input type="hidden" name="seen" value=(change::digest(&self.draft));
            (fields)
            div.row {
                button.primary name="action" value=(action) data-busy="Replaying…" { (button) }
                @if self.draft.has_canary {
                    (checkbox(self.submitted(action), "urgent", "true", "It is urgent, and ends the canary"))
                }
            }
        };
        post_form(self.request, "stack", body)
    }

    /// The profile's document, once `edit` has changed its spec.
    fn edited(&self, edit: impl FnOnce(&mut Value) -> Result<()>) -> Result<Value> {
        let mut spec = self.draft.resource.spec();
        edit(&mut spec)?;
        Ok(change::document(&self.draft, spec))
    }
}

fn rules_tab(editor: &Editor<'_>) -> Markup {
    let rules = value_of(editor.submitted("rules"), "rules").or(editor.spec.rules.as_deref());
    let about = "With no rules, every call is permitted. With any, a call needs one `permit` and no `forbid`. \
                 Put `@shadow` before a rule to record what it would do.";
    let fields = html! {
        p.muted { (message(about)) }
        (text_area("rules", "Cedar policies", 16, rules.unwrap_or_default()))
    };
    html! { section.card { (editor.form("rules", "Preview the change", fields)) } }
}

fn edit_rules(form: &Fields, spec: &mut Value) -> Result<()> {
    // A browser sends each line break as CRLF.
    let rules = form.get("rules").map(|rules| rules.replace("\r\n", "\n"));
    change::set(spec, &["rules"], rules.into());
    Ok(())
}

fn controls(editor: &Editor<'_>, is_off: bool) -> Markup {
    let request = editor.request;
    let name = request.name.as_str();
    html! {
        a.button href=(url("/console/audit", &[("profile", name)])) { "Calls" }
        a.button href=(url("/console/fleet", &[("text", name)])) { "Sidecars" }
        @if request.actor.can_somewhere(Permission::Submit) {
            a.button href=(url("/console/submit", &[("edit", name), ("kind", "Profile")])) { "Edit as text" }
        }
        (delete::link(request, Kind::Profile, name, editor.spec.owner.as_ref()))
        @if !is_off && request.actor.can_somewhere(Permission::Respond) {
            a.button href=(url("/console/incident", &[("kind", "profile"), ("name", name)])) { "Disconnect…" }
        }
    }
}

pub async fn view(request: Arc<PageRequest>) -> Result<Reply> {
    let service = request.service();
    let editor = Editor::load(&request).await?;
    let profile = service.profile(&request.name, &request.actor).await?;
    let target = Target::Profile {
        profile: profile.name.clone(),
    };
    let disconnect = service.disconnect_of(&target, &request.actor).await?;
    let tab = match request.query.get("tab") {
        Some("guards") => guards::tab(&editor, profile.footprint),
        Some("rules") => rules_tab(&editor),
        Some("flow") => flow::tab(&editor).await?,
        Some("tokens") => tokens::tab(&editor).await?,
        Some("history") => history::tab(&request, Kind::Profile).await?,
        _ => servers::tab(&editor).await?,
    };
    let body = html! {
        @if let Some(disconnect) = &disconnect {
            p.notice.bad {
                (incident::cause(disconnect)) " "
                a href=(page_of("disconnects", &disconnect.id)) { "Open the disconnect" }
            }
        }
        (change::own_proposal(editor.draft.review))
        @if !editor.draft.other_reviews.is_empty() {
            p.notice.warn { "Other people's changes to it wait in review " (links("reviews", &editor.draft.other_reviews)) "." }
        }
        @if editor.draft.has_canary {
            (canary::card_of(&editor).await?)
        }
        (link_tabs(&request, "tab", &TABS))
        (tab)
    };
    let about = html! {
        (counted(profile.footprint.servers as u64, "server")) " and " (counted(profile.footprint.tools as u64, "tool")) ", "
        @match &profile.spec.owner {
            Some(team) => { "of team " (team) },
            None => "of no team",
        }
    };
    Ok(Page::new(format!("Profile {}", request.name), body)
        .about(about)
        .controls(controls(&editor, disconnect.is_some()))
        .into())
}

pub async fn handle_form(request: Arc<PageRequest>) -> Result<Reply> {
    match request.action() {
        "promote" | "roll-back" => return canary::handle_form(&request).await,
        "revoke-grant" => return grants::revoke(&request).await,
        "caller-token" | "join-token" | "revoke-caller" => return tokens::handle_form(&request).await,
        _ => request.actor.authorize::<can::InTeam<can::Submit>>()?,
    };
    let editor = Editor::load(&request).await?;
    request.check_seen(&change::digest(&editor.draft), &format!("profile {}", request.name))?;
    let form = &request.form;
    let documents = match request.action() {
        "servers" => vec![editor.edited(|spec| servers::edit(form, &editor.spec, spec))?],
        "guards" => vec![editor.edited(|spec| guards::edit(form, spec))?],
        "rules" => vec![editor.edited(|spec| edit_rules(form, spec))?],
        "destinations" => vec![editor.edited(|spec| flow::edit(form, spec))?],
        "suggestions" => flow::with_suggestions(&editor).await?,
        _ => return Err(Error::Invalid("the form says nothing to do".into())),
    };
    change::preview_documents(&request, &documents).await
}
