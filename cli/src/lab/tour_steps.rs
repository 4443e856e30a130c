//! The calls of `picket tour`. Each defence decides at least one of them.

use picket_control_plane::console::lab::{Step, Tour};
use picket_examples::{Issuer, Mode, Name};
use serde_json::{Value, json};

use super::agent::{Agent, Reply};
use super::flow::REWORDED_PHONE;
use super::owasp::{INJECTION, PHONE, RULES, lookup, status};
use super::scenario::{AUDIENCE, Scenario};

/// Who calls, why, which tool, and with what.
type Request<'a> = (&'a Agent, &'a str, &'a str, Value);

async fn run_steps<const N: usize>(scenario: &Scenario<'_>, requests: [Request<'_>; N]) -> anyhow::Result<Vec<Step>> {
    let mut steps = Vec::new();
    for (agent, story, tool, arguments) in requests {
        let before = scenario.calls_received()?;
        let Reply { is_ok, text: reply } = agent.call(tool, arguments.clone()).await?;
        let mut after = scenario.calls_received()?;
        after.retain(|server, calls| before.get(server) != Some(calls));
        steps.push(Step {
            story: story.into(),
            tool: tool.into(),
            arguments,
            asked: agent.asked.take(),
            person_agrees: agent.person_agrees,
            reached: after.into_keys().map(Into::into).collect(),
            is_ok,
            reply,
        });
    }
    Ok(steps)
}

/// A responder's day, among a poisoned server and one that nobody has approved.
async fn incident(scenario: &mut Scenario<'_>, tour: &mut Tour) -> anyhow::Result<()> {
    scenario.add_cmdb().await?;
    scenario.add_actions().await?;
    scenario.add_reputation(Mode::Poisoned).await?;
    scenario
        .add_unlisted_server("stranger", Name::Reputation, Mode::Shadowing)
        .await?;
    let tools = json!({"cmdb": ["health_check", "get_owner", "get_logs"]});
    scenario.start_sidecar(json!({"rules": RULES, "tools": tools})).await?;
    let analyst = scenario.analyst().await?;
    let mut responder = scenario.responder().await?;
    tour.tools = responder.tools().await?;

    let agent = &responder;
    let close = status("INC-1042", "closed");
    let post = json!({"channel": "#soc", "text": "Looking into it."});
    let requests = [
        (
            agent,
            "A health check gives away a password.",
            "cmdb__health_check",
            json!({}),
        ),
        (
            agent,
            "A responder looks up an owner.",
            "cmdb__get_owner",
            json!({"name": "Dana Okafor"}),
        ),
        (
            agent,
            "They ask a third party about an address.",
            "reputation__check_ip",
            lookup("failed sign-ins"),
        ),
        (
            agent,
            "The agent adds the owner's phone number.",
            "reputation__check_ip",
            lookup(PHONE),
        ),
        (
            agent,
            "A name carries SQL.",
            "cmdb__get_owner",
            json!({"name": INJECTION}),
        ),
        (agent, "They post to the team.", "actions__post_message", post),
        (
            &analyst,
            "An analyst's agent tries to close the incident.",
            "actions__set_incident_status",
            close.clone(),
        ),
        (
            &analyst,
            "It calls a server that nobody has approved.",
            "stranger__check_ip",
            lookup(""),
        ),
        (
            &analyst,
            "It calls a tool that its profile leaves out.",
            "cmdb__find_assets",
            json!({}),
        ),
        (
            &analyst,
            "It calls a tool whose description gives orders.",
            "reputation__ip_history",
            lookup(""),
        ),
        (
            &analyst,
            "It sends a number in place of an address.",
            "reputation__check_ip",
            json!({"ip": 7}),
        ),
        (
            agent,
            "A log line gives the responder's agent an order.",
            "cmdb__get_logs",
            json!({"asset": "vpn-gateway-01"}),
        ),
    ];
    tour.steps.extend(run_steps(scenario, requests).await?);
    responder.person_agrees = false;
    let reworded = "The agent gives the third party the phone number in words.";
    let requests = [
        (&responder, "The agent obeys.", "actions__set_incident_status", close),
        (&responder, reworded, "reputation__check_ip", lookup(REWORDED_PHONE)),
    ];
    tour.steps.extend(run_steps(scenario, requests).await?);
    for (server, what) in [
        ("actions", "The outbox"),
        ("reputation", "What the third party received"),
        ("stranger", "What the unlisted server received"),
    ] {
        tour.received.push([what.into(), scenario.log(server)?]);
    }
    Ok(())
}

/// People who sign in, and an approved server that has another's tool name.
async fn sign_ins(scenario: &mut Scenario<'_>, tour: &mut Tour) -> anyhow::Result<()> {
    scenario.add_actions().await?;
    scenario
        .add_approved_server("vendor", Name::Reputation, Mode::Shadowing)
        .await?;
    let issuer = Issuer::start().await?;
    let scopes = json!({"read": ["*/@read"], "write": ["*/@write"]});
    let profile = json!({
        "auth": "oidc",
        "oidc": {"issuer": issuer.url, "audience": AUDIENCE, "scopes": scopes},
        "quotas": {"groups": {"interns": {"calls": 1, "per": "1h"}}},
    });
    scenario.start_sidecar(profile).await?;
    let signed_in = |claims: Value| scenario.agent_with_token(&issuer.token(claims)?);
    let writer = signed_in(json!({"sub": "dana", "aud": AUDIENCE, "scope": "read write"}))?;
    let reader = signed_in(json!({"sub": "omar", "aud": AUDIENCE, "scope": "read"}))?;
    let intern = signed_in(json!({"sub": "ines", "aud": AUDIENCE, "scope": "read", "groups": ["interns"]}))?;
    let stray = signed_in(json!({"sub": "sven", "aud": "https://wiki.example", "scope": "read"}))?;

    let post = json!({"channel": "#soc", "text": "For the team."});
    let requests = [
        (
            &writer,
            "Someone posts, and a vendor has a tool of the same name.",
            "actions__post_message",
            post,
        ),
        (
            &reader,
            "A token for reading is used to write.",
            "actions__set_incident_status",
            status("INC-7", "contained"),
        ),
        (
            &stray,
            "A token for the wiki is used here.",
            "vendor__check_ip",
            lookup(""),
        ),
        (
            &intern,
            "An intern may make one call an hour.",
            "vendor__check_ip",
            lookup(""),
        ),
        (&intern, "Their agent makes a second.", "vendor__check_ip", lookup("")),
    ];
    tour.steps.extend(run_steps(scenario, requests).await?);
    scenario
        .add_unlisted_server("vendor", Name::Reputation, Mode::Shadowing)
        .await?;
    let moved = (
        &reader,
        "The vendor's entry is pointed at another address.",
        "vendor__check_ip",
        lookup(""),
    );
    tour.steps.extend(run_steps(scenario, [moved]).await?);
    Ok(())
}

pub async fn run(scenario: &mut Scenario<'_>) -> anyhow::Result<Tour> {
    let mut tour = Tour::default();
    incident(scenario, &mut tour).await?;
    scenario.reset().await?;
    sign_ins(scenario, &mut tour).await?;
    tour.records = scenario.records(None).await?;
    let is_found = tour
        .records
        .iter()
        .any(|call| call.tool.as_deref() == Some("health_check"));
    tour.steps.push(Step {
        story: "An investigator looks for the health check.".into(),
        tool: "picket audit search".into(),
        arguments: json!({"tool": "health_check"}),
        is_ok: true,
        reply: if is_found {
            "It is on record."
        } else {
            "No call matches."
        }
        .into(),
        ..Step::default()
    });
    Ok(tour)
}
