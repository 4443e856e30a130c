//! Takes a server through the intake gate. A reader reads it, and an approval pins exactly that reading.

use std::collections::HashSet;

use picket_domain::model::{AskedReading, Examination, Examine, NewException, NewReading, Reading, ServerDetail};
use picket_proto::fingerprint::Definition;

use super::examination::{self, ACTIONS};
use super::prelude::*;
use crate::console::definition;
use crate::service::Authorized;

/// The reading that the query names, if it exists and is of this server.
async fn asked_reading(request: &PageRequest) -> Result<Option<AskedReading>> {
    let Some(id) = request.query.get("reading") else {
        return Ok(None);
    };
    match request.service().asked_reading(id, &request.actor).await {
        Err(Error::NotFound(_)) => Ok(None),
        found => Ok(Some(found?).filter(|asked| asked.server == request.name)),
    }
}

/// The button that has a reader read the server, and what that will do.
fn read_form(request: &PageRequest, detail: &ServerDetail, examination: Option<&Examination>) -> Markup {
    let spec = detail.candidate();
    let fields = html! {
        input type="hidden" name="seen" value=(detail.spec_digest);
        button.primary[examination.is_none()] name="action" value="read" {
            @if spec.url.is_none() {
                "Run this command and read it"
            } @else if examination.is_some() {
                "Read it again"
            } @else {
                "Read the server"
            }
        }
        span.muted {
            @if spec.url.is_some() {
                "The reader connects to it"
            } @else if spec.sandbox.is_some() {
                "The reader runs it in its sandbox"
            } @else {
                strong { "The reader runs it with no sandbox" }
            }
            @if spec.has_credentials() || spec.auth.is_some() { ", with the credentials above" }
            ". No tool is called."
        }
    };
    post_form(request, "row", fields)
}

pub async fn view(request: Arc<PageRequest>) -> Result<Reply> {
    let actor = request.actor.authorize::<can::InTeam<can::Prepare>>()?;
    let detail = request.service().server(&request.name, &request.actor).await?;
    let mut asked = asked_reading(&request).await?;
    let is_under_way = asked
        .as_ref()
        .is_some_and(|asked| asked.reading.is_none() && asked.fault.is_none());
    let reading = asked.as_mut().and_then(|asked| asked.reading.take());
    let examination = match reading {
        Some(reading) if reading.spec_digest == detail.spec_digest => {
            let examine = Examine {
                reading,
                remember: false,
            };
            Some(request.service().examine(&request.name, examine, &actor).await?)
        }
        _ => None,
    };
    let rejected = request.service().rejections(&request.name, &request.actor).await?;
    let spec = detail.candidate();
    let approved = detail.proposal.as_ref().map(|_| detail.server.spec.to_json());
    let read = read_form(&request, &detail, examination.as_ref());
    let body = html! {
        (card("Its entry", html! {
            (definition::show(approved.as_deref(), &spec.to_json(), &[]))
            (read)
        }))
        div #reading .stack data-live=[is_under_way.then_some("0.5")] {
            @if is_under_way {
                section.card {
                    (empty_state("Reading the server. This fills in by itself, or when you load the page again."))
                }
            }
            @if let Some(asked) = &asked {
                @if let Some(fault) = &asked.fault {
                    p.notice.bad role="alert" { "It could not be read: " (message(fault)) }
                }
                @for warning in &asked.warnings {
                    p.notice.warn { (text(warning)) }
                }
            }
            @match &examination {
                Some(examination) => (examination::show(&request, &detail, examination, &rejected)),
                None => (request.submitted(ACTIONS).map(entered_values).unwrap_or_default()),
            }
        }
    };
    let about = html! {
        (badge(detail.server.state)) " " (server_link(Some(&request.name))) ", submitted by "
        (text_list(detail.submitters()))
    };
    Ok(Page::new(format!("Intake of {}", request.name), body)
        .about(about)
        .into())
}

fn stale(name: &str) -> Error {
    Error::Conflict(format!(
        "server {name} has changed since this page was shown, so nothing was done; look at it again"
    ))
}

/// Adds what the reviewer has chosen for each definition.
fn with_choices(form: &Fields, mut reading: Reading) -> Result<Reading> {
    let overruled: HashSet<_> = form.all("override").collect();
    let overturned: HashSet<_> = form.all("overturn").collect();
    let reason = form.get("reason").unwrap_or_default();
    for definition in &mut reading.definitions {
        let fingerprint = Definition::parse(definition.kind, &definition.text)?.fingerprint;
        definition.overturn = overturned.contains(fingerprint.as_str());
        definition.access = form.parsed(&format!("access-{fingerprint}"))?;
        definition.override_reason = if overruled.contains(fingerprint.as_str()) {
            Some(reason.into())
        } else {
            None
        };
    }
    Ok(reading)
}

pub async fn handle_form(request: Arc<PageRequest>) -> Result<Reply> {
    if request.action() == "read" {
        return ask_for_reading(&request).await;
    }
    let actor = request.authorize_action::<can::InTeam<can::Review>>()?;
    check_unchanged(&request).await?;
    if request.action() == "approve" {
        return approve(&request, &actor).await;
    }
    grant_exception(&request, actor).await?;
    // With no redirect, the rest of the form stays as it was filled in.
    view(request).await
}

async fn ask_for_reading(request: &PageRequest) -> Result<Reply> {
    let actor = request.authorize_action::<can::InTeam<can::Prepare>>()?;
    let spec_digest = request.form.get("seen").unwrap_or_default().into();
    let asked = request
        .service()
        .ask_reading(&request.name, NewReading { spec_digest }, &actor)
        .await?;
    Ok(Reply::Redirect(request.link_with("reading", asked.id)))
}

async fn check_unchanged(request: &PageRequest) -> Result<()> {
    let rejected = request.service().rejections(&request.name, &request.actor).await?;
    let detail = request.service().server(&request.name, &request.actor).await?;
    if request.form.get("seen") != Some(&examination::state_digest(&detail, &rejected)) {
        return Err(stale(&request.name));
    }
    Ok(())
}

async fn approve(request: &PageRequest, actor: &Authorized<can::InTeam<can::Review>>) -> Result<Reply> {
    let name = &request.name;
    let asked = asked_reading(request).await?;
    let reading = asked.and_then(|asked| asked.reading).ok_or_else(|| stale(name))?;
    let reading = with_choices(&request.form, reading)?;
    request.service().approve_server(name, reading, actor).await?;
    let notice = Notice::new("Approved. Its definitions are pinned as you saw them.");
    Ok(Reply::done(page_of("servers", name), notice))
}

async fn grant_exception(request: &PageRequest, actor: Authorized<can::InTeam<can::Review>>) -> Result<()> {
    let form = &request.form;
    let until = form.parsed("until")?;
    let checks = form
        .all("check")
        .map(str::parse)
        .collect::<Result<Vec<_>, _>>()
        .map_err(Error::Invalid)?;
    if checks.is_empty() || until.is_none() {
        return Err(Error::Invalid("tick the checks to excuse, and say until when".into()));
    }
    let actor = actor.because(form.parsed("excuse")?)?;
    request
        .service()
        .except(&request.name, NewException { checks, until }, &actor)
        .await?;
    Ok(())
}
