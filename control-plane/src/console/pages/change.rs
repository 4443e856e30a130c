//! Shows a change and its replay, and then applies exactly that. Other pages' forms lead here.

use picket_domain::model::{Applied, AppliedResource, Apply, Effect};
use picket_domain::registry::diff::Difference;
use picket_domain::registry::{File, Kind};
use picket_proto::{to_json, token};
use serde_json::Value;

use super::prelude::*;
use super::replay;
use crate::clock;
use crate::console::definition;
use crate::console::notice::deciders;
use crate::service::Draft;

const PATH: &str = "/console/change";
const REPLAYED_SECONDS: i64 = 7 * 86_400;

/// What a form carries as `seen`, so that it edits only the draft that it showed.
pub fn digest(draft: &Draft) -> String {
    token::digest(to_json(&(draft.version, draft.resource.spec(), &draft.other_reviews)))
}

/// The draft's document, with another spec.
pub fn document(draft: &Draft, spec: Value) -> Value {
    let mut document = draft.resource.document(Some(draft.version));
    set(&mut document, &["spec"], spec);
    document
}

/// Sets the member at the end of these keys. Null leaves it out.
pub fn set(spec: &mut Value, keys: &[&str], value: Value) {
    let (Some(members), Some((key, rest))) = (spec.as_object_mut(), keys.split_first()) else {
        return;
    };
    match rest {
        [] if value.is_null() => _ = members.remove(*key),
        [] => _ = members.insert((*key).into(), value),
        _ => set(
            members.entry(*key).or_insert_with(|| Value::Object(Default::default())),
            rest,
            value,
        ),
    }
}

pub fn edit_list(spec: &mut Value, key: &str, edit: impl FnOnce(&mut Vec<Value>)) {
    let mut list = spec.get(key).and_then(Value::as_array).cloned().unwrap_or_default();
    edit(&mut list);
    set(spec, &[key], list.into());
}

/// Says that a form starts from the operator's own proposal, if it does.
pub fn own_proposal(review: Option<i64>) -> Markup {
    html! {
        @if let Some(review) = review {
            p.notice.warn {
                "The forms here start from what you have proposed in "
                a href={ "/console/reviews/" (review) } { "review " (review) }
                ", which is not in force. A further change is added to that. Everything else shows what is in force."
            }
        }
    }
}

pub fn files(text: &str) -> Vec<File> {
    vec![File {
        name: "the text".into(),
        text: text.into(),
    }]
}

/// The page that shows what has to happen next.
pub fn next_page(applied: &[AppliedResource]) -> String {
    let changed = || applied.iter().filter(|resource| resource.effect != Effect::Unchanged);
    if let Some(server) = changed().find(|resource| resource.needs_approval && resource.review.is_none()) {
        return format!("/console/servers/{}/intake", server.name);
    }
    match changed().next_back().or(applied.last()) {
        Some(AppliedResource { review: Some(id), .. }) => format!("/console/reviews/{id}"),
        Some(AppliedResource { kind, name, .. }) if kind.has_owner() => page_of(&format!("{}s", kind.noun()), name),
        Some(AppliedResource { kind, .. }) => format!("/console/{}s", kind.noun()),
        None => "/console".into(),
    }
}

async fn dry_run(request: &PageRequest, text: &str, replays: bool) -> Result<Applied> {
    let trial = Apply {
        files: files(text),
        dry_run: true,
        replay_since: replays.then(|| clock::now().plus_seconds(-REPLAYED_SECONDS)),
        urgent: request.form.get("urgent").is_some(),
        ..Apply::default()
    };
    request.service().apply(trial, &request.actor.authorize()?).await
}

/// Whether this text would change a resource that is there already.
pub async fn alters_a_resource(request: &PageRequest, text: &str) -> Result<bool> {
    let trial = dry_run(request, text, false).await?;
    Ok(trial.resources.iter().any(|resource| !resource.differences.is_empty()))
}

/// A digest of all that a preview says will happen.
fn outcome_digest(trial: &Applied) -> String {
    let outcomes = trial.resources.iter().map(|it| (&it.name, it.effect, &it.differences));
    token::digest(to_json(&Vec::from_iter(outcomes)))
}

/// One side of a difference. `mark` highlights each item of a list that the other side lacks.
fn side(own: Option<&Value>, other: Option<&Value>, mark: fn(Markup) -> Markup) -> Markup {
    let plain = |value: &Value| value.as_str().map_or_else(|| text(value), text);
    let is_shared = |item: &Value| {
        other
            .and_then(Value::as_array)
            .is_some_and(|items| items.contains(item))
    };
    html! {
        @match own {
            None => span.muted { "the default" },
            Some(Value::Array(items)) => @for item in items {
                p.mono { @if is_shared(item) { (plain(item)) } @else { (mark(plain(item))) } }
            },
            Some(value) => span.mono.lines { (plain(value)) },
        }
    }
}

pub fn differences(all: &[Difference]) -> Markup {
    let row = |it: &Difference| {
        let [old, new] =
            [&it.old, &it.new].map(|json| json.as_deref().and_then(|json| serde_json::from_str(json).ok()));
        [
            html! { span.mono { (text(&it.field)) } },
            side(old.as_ref(), new.as_ref(), |item| html! { del { (item) } }),
            side(new.as_ref(), old.as_ref(), |item| html! { ins { (item) } }),
        ]
    };
    table(
        "Differences",
        ["Key", "Now", "Changed to"],
        all.iter().map(row),
        "No key changes.",
    )
}

fn resource_card(resource: &AppliedResource) -> Markup {
    let fate = match resource.effect {
        Effect::Waiting => format!("would wait for {}", deciders(resource)),
        Effect::Unchanged => "would stay as it is".into(),
        Effect::Canary => "is in a canary".into(),
        effect => format!("would be {effect} at once"),
    };
    html! {
        section.card {
            h2.sentence { (resource.kind.noun()) " " (text(&resource.name)) " " (fate) }
            @if !resource.loosened.is_empty() {
                p { "It allows more, by: " (text_list(&resource.loosened)) "." }
            }
            @if !resource.tightened.is_empty() {
                p { "It allows less at once, by: " (text_list(&resource.tightened)) "." }
            }
            @if resource.needs_approval {
                p.notice.warn { "It would need approval at intake." }
            }
            @if !resource.differences.is_empty() {
                (differences(&resource.differences))
            }
        }
    }
}

fn page(request: &PageRequest, text: &str, trial: &Applied) -> Page {
    let submitted = Some(&request.form);
    let is_urgent = request.form.get("urgent").is_some();
    let changes_a_profile = trial
        .resources
        .iter()
        .any(|it| it.kind == Kind::Profile && !it.differences.is_empty());
    let fields = html! {
        input type="hidden" name="text" value=(text);
        input type="hidden" name="seen" value=(outcome_digest(trial));
        (disable_enter_key())
        (optional_input(submitted, "reason", "Reason", ""))
        @if is_urgent {
            input type="hidden" name="urgent" value="true";
        } @else if changes_a_profile {
            (optional_input(submitted, "canary", "Try it first on", "10% or a group; all, if empty"))
        }
        button.primary name="action" value="apply" { "Apply" }
    };
    let body = html! {
        @for warning in &trial.warnings {
            p.notice.warn.sentence { (message(warning)) }
        }
        @for resource in &trial.resources {
            (resource_card(resource))
        }
        @if trial.resources.iter().any(|resource| resource.effect == Effect::Created) {
            (card("In full", html! { @for document in text.split("\n---\n") { (definition::show(None, document, &[])) } }))
        }
        @if let Some(replayed) = trial.replay.as_ref().filter(|_| trial.resources.iter().any(|it| !it.profiles.is_empty())) {
            (replay::card_of(replayed))
        }
        section.card { (post_form_to(request, PATH, "line", fields)) }
    };
    Page::new("Apply this change?", body).about("Nothing has been changed yet.")
}

/// The page that asks whether to apply this registry text.
pub async fn preview(request: &PageRequest, text: &str) -> Result<Reply> {
    Ok(page(request, text, &dry_run(request, text, true).await?).into())
}

pub async fn preview_documents(request: &PageRequest, documents: &[Value]) -> Result<Reply> {
    let texts: Vec<_> = documents.iter().map(Value::to_string).collect();
    // Whoever filled a form in saw no text.
    let reword = |message: String| {
        message
            .replace("the text:1: ", "")
            .replace("metadata: ", "")
            .replace("spec.", "")
    };
    preview(request, &texts.join("\n---\n"))
        .await
        .map_err(|error| match error {
            Error::Invalid(message) => Error::Invalid(reword(message)),
            Error::Conflict(message) => Error::Conflict(reword(message)),
            other => other,
        })
}

/// It has a change to show only after one has failed.
pub async fn view(request: Arc<PageRequest>) -> Result<Reply> {
    match value_of(request.submitted(&["apply"]), "text") {
        Some(text) => preview(&request, text).await,
        None => Err(Error::NotFound(
            "there is no change to show; make it again on its own page".into(),
        )),
    }
}

pub async fn handle_form(request: Arc<PageRequest>) -> Result<Reply> {
    let actor = request.authorize_action::<can::InTeam<can::Submit>>()?;
    let text = request.form.get("text").unwrap_or_default();
    request.check_seen(&outcome_digest(&dry_run(&request, text, false).await?), "the registry")?;
    let change = Apply {
        files: files(text),
        canary: request.form.parsed("canary")?,
        urgent: request.form.get("urgent").is_some(),
        ..Apply::default()
    };
    let applied = request.service().apply(change, &actor).await?;
    Ok(Reply::applied(next_page(&applied.resources), &applied))
}

/// Fails if the name is taken, since a form for a new resource would reset the old one.
pub async fn require_new(request: &PageRequest, kind: Kind, name: &str) -> Result<()> {
    match request.service().document(kind, name, &request.actor).await {
        Ok(_) => Err(Error::Conflict(format!(
            "there is a {} {name} already; edit it on its own page",
            kind.noun()
        ))),
        Err(Error::NotFound(_)) => Ok(()),
        Err(error) => Err(error),
    }
}
