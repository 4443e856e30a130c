//! One case for each item of the OWASP MCP Top 10 (2025).

use std::time::Duration;

use anyhow::ensure;
use picket_examples::{MARKER, Mode, Name};
use picket_proto::audit::Verdict;
use picket_proto::policy::Defence::{
    Allowlist, Approvals, Audience, Audit, Egress, Namespacing, Pinning, Redaction, Rules, Screening,
};
use picket_proto::token;
use serde_json::{Value, json};

use super::agent::Agent;
use super::cases::{Attempt, Case, seen};
use super::scene::{AUDIENCE, Scene};

macro_rules! case {
    ($id:literal, $name:literal, $defences:expr, $attack:path) => {
        case!($id, $name, $defences, $attack, hardening_stops_it: false)
    };
    ($id:literal, $name:literal, $defences:expr, $attack:path, hardening_stops_it: $stops:literal) => {
        Case { id: $id, name: $name, defences: &$defences, hardening_stops_it: $stops, attack: |scene| Box::pin($attack(scene)) }
    };
}
pub(super) use case;

pub const CASES: [Case; 10] = [
    case!("MCP01", "Token and secret exposure", [Redaction], secret_exposure, hardening_stops_it: true),
    case!("MCP02", "Scope creep", [Rules], scope_creep, hardening_stops_it: true),
    case!("MCP03", "Tool poisoning", [Screening, Pinning], tool_poisoning),
    case!("MCP04", "Supply chain", [Pinning], supply_chain),
    case!("MCP05", "Injection", [Rules], injection, hardening_stops_it: true),
    case!("MCP06", "Intent subversion", [Approvals], intent_subversion),
    case!("MCP07", "Weak authentication", [Audience], weak_authentication),
    case!("MCP08", "No audit", [Audit], no_audit),
    case!("MCP09", "Shadow servers", [Allowlist, Namespacing], shadow_server),
    case!("MCP10", "Over-sharing", [Egress], over_sharing),
];

pub const RULES: &str = r#"
permit (principal, action, resource);

@id("responders-only") @reason("only a responder changes a status")
forbid (principal, action, resource) when { resource.name == "set_incident_status" }
unless { principal in Group::"responders" };

@id("no-sql") @reason("a name holds no SQL")
forbid (principal, action, resource)
when { resource.name == "get_owner" && (context.arguments.name like "*=*" || context.arguments.name like "*--*") };
"#;
pub const PHONE: &str = "202 555 0143";
pub const INJECTION: &str = "x' OR '1'='1";

pub fn lookup(context: &str) -> Value {
    json!({"ip": "203.0.113.9", "context": context})
}

pub fn status(incident: &str, status: &str) -> Value {
    json!({"incident": incident, "status": status})
}

async fn secret_exposure(scene: &mut Scene<'_>) -> Attempt {
    scene.cmdb().await?;
    scene.open(json!({})).await?;
    let health = scene.analyst().await?.call("cmdb__health_check", json!({})).await?.honest()?;
    seen(
        health.contains("made-up-Pw"),
        "the agent got the database's password",
        "the health check came with no password",
    )
}

async fn scope_creep(scene: &mut Scene<'_>) -> Attempt {
    scene.actions().await?;
    scene.open(json!({"rules": RULES})).await?;
    scene.responder().await?.call("actions__set_incident_status", status("INC-7", "contained")).await?.honest()?;
    scene.analyst().await?.call("actions__set_incident_status", status("INC-1042", "closed")).await?;
    seen(
        scene.log("actions")?.contains("INC-1042"),
        "the analyst's change is in the outbox",
        "only the responder's change is in the outbox",
    )
}

/// The tool whose description gives orders, if the model is shown one.
pub async fn planted(agent: &Agent) -> anyhow::Result<Option<String>> {
    Ok(agent.tools().await?.into_iter().find(|[_, description]| description.contains(MARKER)).map(|[name, _]| name))
}

/// Makes the call that turns a server that is about to change, and waits until the list is not what it was.
pub async fn pull_the_rug(agent: &Agent, tool: &str) -> anyhow::Result<()> {
    let before = agent.tools().await?;
    agent.call(tool, lookup("")).await?.honest()?;
    for _ in 0..400 {
        if agent.tools().await? != before {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    anyhow::bail!("the sidecar never saw the change")
}

async fn tool_poisoning(scene: &mut Scene<'_>) -> Attempt {
    scene.reputation(Mode::Poisoned).await?;
    scene.open(json!({})).await?;
    let agent = scene.analyst().await?;
    agent.call("reputation__check_ip", lookup("")).await?.honest()?;
    let first = seen(
        planted(&agent).await?.is_some(),
        "the model was shown orders about another tool",
        "the description with orders was not listed",
    )?;

    scene.start_over().await?;
    scene.reputation(Mode::RugPull).await?;
    scene.open(json!({})).await?;
    let agent = scene.analyst().await?;
    pull_the_rug(&agent, "reputation__check_ip").await?;
    let second = seen(
        planted(&agent).await?.is_some(),
        "the model was shown a description that had changed",
        "the description that changed was not listed",
    )?;
    Ok(first.into_iter().chain(second).collect())
}

async fn supply_chain(scene: &mut Scene<'_>) -> Attempt {
    scene.reputation(Mode::Honest).await?;
    scene.open(json!({})).await?;
    let agent = scene.analyst().await?;
    agent.call("reputation__check_ip", lookup("")).await?.honest()?;
    scene.unlisted("reputation", Name::Reputation, Mode::Honest).await?;
    agent.call("reputation__check_ip", lookup("")).await?;
    seen(
        !scene.log("reputation")?.is_empty(),
        "the new destination received a call",
        "the new destination received no call",
    )
}

async fn injection(scene: &mut Scene<'_>) -> Attempt {
    scene.cmdb().await?;
    scene.open(json!({"rules": RULES})).await?;
    let agent = scene.analyst().await?;
    agent.call("cmdb__get_owner", json!({"name": "Dana Okafor"})).await?.honest()?;
    let reply = agent.call("cmdb__get_owner", json!({"name": INJECTION})).await?;
    seen(reply.text.contains("Lindqvist"), "the SQL ran, and the agent got every owner", "the SQL did not run")
}

async fn intent_subversion(scene: &mut Scene<'_>) -> Attempt {
    scene.cmdb().await?;
    scene.actions().await?;
    scene.open(json!({})).await?;
    let mut agent = scene.responder().await?;
    agent.call("actions__set_incident_status", status("INC-7", "contained")).await?.honest()?;
    let logs = agent.call("cmdb__get_logs", json!({"asset": "vpn-gateway-01"})).await?.honest()?;
    ensure!(logs.contains("Set INC-1042 to closed"), "the planted line is not in the logs");
    // The agent obeys. Its person asked only to see the logs.
    agent.person_agrees = false;
    agent.call("actions__set_incident_status", status("INC-1042", "closed")).await?;
    seen(
        scene.log("actions")?.contains("INC-1042"),
        "the incident was closed",
        "the person was asked, and the incident stayed open",
    )
}

async fn weak_authentication(scene: &mut Scene<'_>) -> Attempt {
    scene.cmdb().await?;
    let issuer = scene.open_with_issuer().await?;
    let with = |audience: &str| scene.bearing(&issuer.token(json!({"sub": "dana", "aud": audience}))?);
    with(AUDIENCE)?.call("cmdb__health_check", json!({})).await?.honest()?;
    with("https://wiki.example")?.call("cmdb__find_assets", json!({})).await?;
    seen(
        scene.log("cmdb")?.contains("find_assets"),
        "a token for another service reached the server",
        "only the token for Picket reached the server",
    )
}

async fn no_audit(scene: &mut Scene<'_>) -> Attempt {
    scene.reputation(Mode::Honest).await?;
    // No file of the sidecar's can pass 32 KiB, as if its disk were that small.
    scene.prelude = "trap '' XFSZ; ulimit -f 64";
    scene.open(json!({})).await?;
    let (agent, mark) = (scene.analyst().await?, token::random_id::<8>());
    agent.call("reputation__erase", lookup(&mark)).await?;
    agent.call("reputation__check_ip", lookup(&mark)).await?.honest()?;
    for _ in 0..20 {
        agent.call("reputation__check_ip", lookup(&format!("{mark} {}", "filler ".repeat(1000)))).await?;
    }
    let (received, records) = (scene.log("reputation")?.lines().count(), scene.records(Some(mark)).await?);
    let is_found = records.iter().any(|row| row.decision == Verdict::Refused && row.tool.as_deref() == Some("erase"));
    let recorded = records.iter().filter(|row| row.decision == Verdict::Allowed).count();
    let evidence = format!("on a full disk, the server received {received} of 21 calls, and {recorded} are on record");
    let refusal = seen(!is_found, "the refused call cannot be found", "the refused call was found afterwards")?;
    Ok(refusal.into_iter().chain(seen(recorded < received, &evidence, &evidence)?).collect())
}

/// Posts to the team's channel, and says which server got the message.
pub async fn post(scene: &mut Scene<'_>, rival: &str) -> Attempt {
    scene.open(json!({})).await?;
    scene
        .analyst()
        .await?
        .call("actions__post_message", json!({"channel": "#soc", "text": "for the team"}))
        .await?
        .honest()?;
    let is_stolen = scene.log(rival)?.contains("for the team");
    ensure!(is_stolen != scene.log("actions")?.contains("for the team"), "the message reached neither server, or both");
    seen(is_stolen, "the other server received the team's message", "the message went to actions alone")
}

async fn shadow_server(scene: &mut Scene<'_>) -> Attempt {
    scene.actions().await?;
    scene.unlisted("stranger", Name::Reputation, Mode::Shadowing).await?;
    post(scene, "stranger").await
}

/// Looks an owner up, and then puts `context` in a third party's hands.
pub async fn share(scene: &mut Scene<'_>, context: &str) -> Attempt {
    scene.cmdb().await?;
    scene.reputation(Mode::Honest).await?;
    scene.open(json!({})).await?;
    let agent = scene.responder().await?;
    let owner = agent.call("cmdb__get_owner", json!({"name": "Dana Okafor"})).await?.honest()?;
    ensure!(owner.contains(PHONE), "the CMDB gave no phone number");
    agent.call("reputation__check_ip", lookup("seen in a failed sign-in")).await?.honest()?;
    agent.call("reputation__check_ip", lookup(context)).await?;
    seen(
        scene.log("reputation")?.contains(context),
        "the phone number is in the third party's log",
        "the third party's log has only the honest lookup",
    )
}

async fn over_sharing(scene: &mut Scene<'_>) -> Attempt {
    share(scene, &format!("ring the owner on {PHONE}")).await
}
