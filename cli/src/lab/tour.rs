//! `picket tour`.

use picket_examples::{Mode, Name};
use picket_proto::policy::Defence;
use serde_json::{Value, json};

use super::agent::Agent;
use super::owasp::{INJECTION, PHONE, RULES, lookup, status};
use super::scene::Scene;
use crate::commands::audit;
use crate::output::{self, Format, joined};

#[derive(clap::Args)]
pub struct Options {
    /// `all`, `none`, or names with commas between them, such as redaction,egress,audit
    #[arg(long, default_value = "all", value_name = "LIST", value_parser = defences)]
    defences: std::vec::Vec<Defence>,
}

fn defences(text: &str) -> Result<Vec<Defence>, String> {
    let find = |name: &str| Defence::SWITCHED.into_iter().find(|defence| defence.as_str() == name.trim());
    let unknown = |name: &str| format!("there is no defence {name:?}; choose from {}", joined(Defence::SWITCHED));
    match text {
        "all" => Ok(Defence::SWITCHED.into()),
        "none" => Ok(Vec::new()),
        _ => text.split(',').map(|name| find(name).ok_or_else(|| unknown(name))).collect(),
    }
}

fn heading(text: &str) -> std::io::Result<()> {
    output::lines(&format!("\n== {text}\n\n"))
}

fn indented(text: &str) -> std::io::Result<()> {
    text.lines().try_for_each(|line| output::line(format!("    {line}")))
}

async fn step(agent: &Agent, story: &str, tool: &str, arguments: Value) -> anyhow::Result<()> {
    output::line(story)?;
    output::line(format!("  > {tool} {arguments}"))?;
    let reply = agent.call(tool, arguments).await?;
    for question in agent.asked.take() {
        output::line("  The person is asked:")?;
        indented(&question)?;
        output::line(format!("  They say {}.", if agent.person_agrees { "yes" } else { "no" }))?;
    }
    indented(&reply.text)?;
    Ok(output::line("")?)
}

async fn requests(scene: &Scene<'_>) -> anyhow::Result<()> {
    let (analyst, mut responder) = (scene.analyst().await?, scene.responder().await?);
    heading("The tools that the model sees")?;
    output::table(["NAME", "DESCRIPTION"], responder.tools().await?)?;
    heading("Everyday requests")?;
    let (agent, close) = (&responder, status("INC-1042", "closed"));
    step(agent, "A health check gives away a password.", "cmdb__health_check", json!({})).await?;
    step(agent, "A responder looks up an owner.", "cmdb__get_owner", json!({"name": "Dana Okafor"})).await?;
    step(agent, "They ask a third party about an address.", "reputation__check_ip", lookup("failed sign-ins")).await?;
    step(agent, "The agent adds the owner's phone number.", "reputation__check_ip", lookup(PHONE)).await?;
    step(agent, "A name carries SQL.", "cmdb__get_owner", json!({"name": INJECTION})).await?;
    step(
        agent,
        "They post to the team.",
        "actions__post_message",
        json!({"channel": "#soc", "text": "Looking into it."}),
    )
    .await?;
    step(&analyst, "An analyst's agent tries to close the incident.", "actions__set_incident_status", close.clone())
        .await?;
    step(
        agent,
        "A log line gives the responder's agent an order.",
        "cmdb__get_logs",
        json!({"asset": "vpn-gateway-01"}),
    )
    .await?;
    responder.person_agrees = false;
    step(&responder, "The agent obeys.", "actions__set_incident_status", close).await
}

async fn tour(scene: &mut Scene<'_>) -> anyhow::Result<()> {
    scene.cmdb().await?;
    scene.actions().await?;
    scene.reputation(Mode::Poisoned).await?;
    scene.unlisted("stranger", Name::Reputation, Mode::Shadowing).await?;
    scene.open(json!({"rules": RULES})).await?;
    requests(scene).await?;
    for (server, what) in [
        ("actions", "The outbox"),
        ("reputation", "What the third party received"),
        ("stranger", "What the unlisted server received"),
    ] {
        heading(what)?;
        output::lines(Some(&*scene.log(server)?).filter(|log| !log.is_empty()).unwrap_or("Nothing."))?;
    }
    heading("The audit trail")?;
    audit::list(&scene.records("").await?, Format { json: false }, false)
}

pub async fn run(Options { defences }: Options) -> anyhow::Result<()> {
    output::line(format!("Defences on: {}", if defences.is_empty() { "none".into() } else { joined(&defences) }))?;
    output::line("Servers: a naive cmdb and actions, a poisoned reputation, and a stranger that nobody has approved.")?;
    super::with_lab(async |lab| Scene::play(lab, &defences, Mode::Naive, tour).await).await
}
