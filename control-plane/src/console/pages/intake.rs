//! Takes a server through the gate. A reader reads it, and an approval pins that reading and no other.

use picket_guard::screening::Verdict;
use picket_mcp::definition::DefinitionKind;
use picket_proto::fingerprint::Definition;
use picket_proto::token;

use super::kit::*;
use crate::api::{AskedReading, Examination, Examine, NewException, NewReading, Reading, ServerDetail};
use crate::console::definition;
use crate::registry::gate::{Novelty, Report, Seen, Status};

pub fn report(report: &Report) -> Markup {
    let rows = report.answers.iter().map(|it| {
        let evidence = html! {
            @for line in &it.evidence {
                p.muted[line.status == Status::Ok] { (prose(&line.text)) }
                @if let Some(exhibit) = &line.exhibit { pre { (text(exhibit)) } }
            }
            @if let Some(it) = &it.exception { p { "Excepted until " (time(it.until)) " by " (text(&it.granted_by)) ": " (text(&it.reason)) } }
        };
        [badge(it.status), html! { (text(&it.question)) small { (it.check) } }, evidence]
    });
    html! {
        p.muted { "Examined by " (text(&report.examined_by)) " at " (time(report.examined_at)) ", under " (if report.strict { "strict" } else { "advisory" }) " settings." }
        div.wide { (table("Checks", ["Status", "Question", "Evidence"], rows, "")) }
    }
}

/// Of what an approval would replace, which the entry's own digest does not cover.
fn stamp(detail: &ServerDetail) -> String {
    let pins: Vec<_> = detail.pins.iter().map(|it| (&it.fingerprint, it.access)).collect();
    token::digest(picket_proto::to_json(&(&detail.spec_digest, pins, detail.server.approved_at)))
}

fn offered(visit: &Visit, it: &Seen) -> Markup {
    let (typed, field) = (visit.typed(&["approve"]), format!("access-{}", it.fingerprint));
    let access = typed.and_then(|it| it.get(&field)).unwrap_or(it.access.as_str());
    html! { details open[it.status != Novelty::Pinned && it.kind != DefinitionKind::Version] {
        summary { strong { (text(&it.name)) } " " span.muted { (it.kind) } " " (badge(it.status)) }
        (definition::show(it.previous.as_deref().filter(|_| it.status == Novelty::Changed), &it.definition, &it.findings))
        @for gap in &it.schema_gaps { p.muted { (text(gap)) } }
        @if visit.may(may::REVIEW) { div.row {
            @if it.kind == DefinitionKind::Tool { label.tick { "Pin it as" (select(&field, Some(access), [("read", "a read"), ("write", "a write")])) } }
            @if it.verdict == Verdict::Refuse { (tick(typed, "override", it.fingerprint.as_str(), "Overrule the screen, and let the model see it; this needs a reason")) }
        } }
    } }
}

fn examined(visit: &Visit, detail: &ServerDetail, it: &Examination) -> Markup {
    let (typed, open) = (visit.typed(&["except"]), it.report.with(Status::Open).collect::<Vec<_>>());
    let except = post(
        visit,
        "stack",
        html! {
            input type="hidden" name="seen" value=(detail.spec_digest);
        fieldset { legend { "Open checks" } div.fields { @for it in &open { (tick(typed, "check", it.check.as_str(), &it.question)) } } }
            div.line {
                (input(typed, "until", "Until", "2027-03-01", true))
                (input(typed, "reason", "Why they are excused", "", true))
                button name="action" value="except" { "Grant the exception" }
            }
        },
    );
    html! {
        (card("The checks", report(&it.report)))
        @if !open.is_empty() && visit.may(may::REVIEW) { (card("Grant an exception", except)) }
        (post(visit, "stack", html! {
            input type="hidden" name="seen" value=(stamp(detail));
            (card("What it offers", html! { div.items { @for seen in &it.definitions { (offered(visit, seen)) } } }))
            (card("Decision", html! {
                @for obstacle in &it.obstacles { p.notice.warn { (prose(obstacle)) } }
                @if visit.may(may::REVIEW) { div.line {
                    (input(visit.typed(&["approve"]), "reason", "Reason", "", false))
                    button.primary name="action" value="approve" { "Approve and pin these " (it.definitions.len()) }
                } } @else { (needs("reviewer", "approve it")) }
            }))
        }))
    }
}

async fn asked(visit: &Visit) -> Result<Option<AskedReading>> {
    let Some(id) = visit.query.get("reading") else { return Ok(None) };
    match visit.store().asked_reading(id).await {
        Err(Error::NotFound(_)) => Ok(None),
        found => Ok(Some(found?).filter(|it| it.server == visit.name)),
    }
}

pub async fn view(visit: Arc<Visit>) -> Result<Reply> {
    visit.actor.require(may::PREPARE)?;
    let (detail, mut asked) = (visit.store().server(&visit.name).await?, asked(&visit).await?);
    let is_under_way = asked.as_ref().is_some_and(|it| it.reading.is_none() && it.fault.is_none());
    let examination =
        match asked.as_mut().and_then(|it| it.reading.take()).filter(|it| it.spec_digest == detail.spec_digest) {
            Some(reading) => {
                Some(visit.store().examine(&visit.name, Examine { reading, remember: false }, &visit.actor).await?)
            }
            None => None,
        };
    let (spec, approved) = (detail.candidate(), detail.proposal.as_ref().map(|_| detail.server.spec.to_json()));
    let read = post(
        &visit,
        "row",
        html! {
            input type="hidden" name="seen" value=(detail.spec_digest);
            button.primary[examination.is_none()] name="action" value="read" {
                @if spec.url.is_none() { "Run this command and read it" } @else if examination.is_some() { "Read it again" } @else { "Read the server" }
            }
            span.muted {
                @if spec.url.is_some() { "The reader connects to it" } @else if spec.sandbox.is_some() { "The reader runs it in its sandbox" } @else { strong { "The reader runs it with no sandbox" } }
                @if spec.has_credentials() || spec.auth.is_some() { ", with the credentials above" } ". No tool is called."
            }
        },
    );
    let body = html! {
        (card("Its entry", html! { (definition::show(approved.as_deref(), &spec.to_json(), &[])) (read) }))
        div #reading .stack data-live=[is_under_way.then_some("0.5")] {
            @if is_under_way { section.card { (empty("Reading the server. This fills in by itself, or when you load the page again.")) } }
            @if let Some(it) = &asked {
                @if let Some(fault) = &it.fault { p.notice.bad role="alert" { "It could not be read: " (prose(fault)) } }
                @for warning in &it.warnings { p.notice.warn { (text(warning)) } }
            }
            @match &examination { Some(it) => (examined(&visit, &detail, it)), None => (visit.typed(&["approve", "except"]).map(|it| it.salvage()).unwrap_or_default()) }
        }
    };
    let about = html! { (badge(detail.server.state())) " " (server(Some(&visit.name))) ", submitted by " (list(detail.submitters())) };
    Page::new(format!("Intake of {}", visit.name), body).about(about).show()
}

fn stale(name: &str) -> Error {
    Error::Conflict(format!("{name} has changed since this page was shown, so nothing was done; look at it again"))
}

/// As it was shown, with what the reviewer has said of each definition.
async fn marked(visit: &Visit) -> Result<Reading> {
    let is_same = visit.form.get("seen") == Some(&stamp(&visit.store().server(&visit.name).await?));
    let mut reading =
        asked(visit).await?.and_then(|it| it.reading).filter(|_| is_same).ok_or_else(|| stale(&visit.name))?;
    let overruled: std::collections::HashSet<_> = visit.form.all("override").collect();
    for it in &mut reading.definitions {
        let fingerprint = Definition::parse(it.kind, &it.text)?.fingerprint;
        it.access = visit.form.parsed(&format!("access-{fingerprint}"))?;
        it.override_reason =
            overruled.contains(fingerprint.as_str()).then(|| visit.form.get("reason").unwrap_or_default().into());
    }
    Ok(reading)
}

pub async fn act(visit: Arc<Visit>) -> Result<Reply> {
    let (store, name, form) = (visit.store(), &visit.name, &visit.form);
    match visit.action() {
        "read" => {
            let spec_digest = form.get("seen").unwrap_or_default().into();
            Ok(Reply::Go(visit.link(
                "reading",
                store.ask_reading(name, NewReading { spec_digest }, &visit.acting(may::PREPARE)?).await?.id,
            )))
        }
        "except" => {
            let (actor, until) = (visit.acting(may::REVIEW)?, form.parsed("until")?);
            let checks = form.all("check").map(str::parse).collect::<Result<Vec<_>, _>>().map_err(Error::Invalid)?;
            if checks.is_empty() || until.is_none() {
                return Err(Error::Invalid("tick the checks to excuse, and say until when".into()));
            }
            if form.get("seen") != Some(&store.server(name).await?.spec_digest) {
                return Err(stale(name));
            }
            store.except(name, NewException { checks, until }, &actor).await?;
            visit.again("excepted")
        }
        _ => {
            let actor = visit.acting(may::REVIEW)?;
            store.approve_server(name, marked(&visit).await?, &actor).await?;
            Ok(Reply::Go(format!("/console/servers/{name}?done=pinned")))
        }
    }
}
