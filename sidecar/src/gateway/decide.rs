//! Decides whether a request may go to its server, and records the decision.

use std::sync::Arc;

use picket_guard::catalog::Usable;
use picket_guard::{Outbound, Refusal, approvals};
use picket_mcp::capabilities::Capabilities;
use picket_mcp::definition::DefinitionKind;
use picket_mcp::json::{Edits, Json, Value};
use picket_mcp::message::{RpcError, code};
use picket_proto::fingerprint::Fingerprint;
use picket_proto::policy::Defence;

use super::forward::{Subject, Target};
use super::passage::Passage;
use super::stop::Stop;
use super::{Peer, rules};
use crate::audit::Entry;
use crate::limits;
use crate::upstream::{Lane, Pool};

/// A request that every defence has let through, and that is on record.
pub struct Cleared<'a> {
    pub passage: Passage<'a>,
    pub pool: Arc<Pool>,
    pub lane: Lane,
    pub usable: Option<Arc<Usable>>,
    pub payload: Json,
}

/// What a person said yes to: a definition, and why they were asked.
pub type Approved = Option<(Option<Fingerprint>, Refusal)>;

/// Decides a request and records the decision. After a person has been asked it decides again from
/// the start, because the policy or the definition may have changed while they thought.
pub async fn clear<'a>(
    peer: &'a Peer,
    target: &Target<'_>,
    entry: &mut Entry<'_>,
    approved: &mut Approved,
) -> Result<Cleared<'a>, Stop> {
    let (gateway, client) = (&peer.gateway, &peer.client);
    let payload = limits::by_size(target.params.map_or(0, |params| params.raw().len()), || target.payload())?;
    let arguments = match target.subject {
        Subject::Defined { .. } if target.method != "completion/complete" => payload.root().get("arguments"),
        _ => Some(payload.root()),
    };
    let mut masks = Edits::default();
    let describe = |entry: &mut Entry<'_>, masks: &Edits| {
        let record = || picket_guard::audit::arguments(&gateway.memories.keys, arguments, masks);
        entry.arguments = limits::by_size(payload.text().len(), record).into();
    };
    loop {
        let found = find(peer, target, entry).await;
        let (passage, pool, lane, usable) = found.inspect_err(|_| describe(entry, &masks))?;
        let call = Outbound { server: &passage.server, access: entry.access, arguments, data: &[payload.root()] };
        let checked =
            check_arguments(peer, usable.as_deref(), arguments).and_then(|()| Ok(passage.outbound(&call, &mut masks)?));
        describe(entry, &masks);
        if !masks.is_empty() && usable.is_none() {
            entry.tool = None;
        }
        let checked = checked?;
        let consent = checked
            .concern
            .clone()
            .map(|concern| (usable.as_ref().map(|it| it.pin.definition.fingerprint.clone()), concern));
        if let Some((_, concern)) = consent.as_ref().filter(|_| consent != *approved) {
            let name = entry.tool.clone().unwrap_or_else(|| target.method.to_string());
            Box::pin(seek_approval(peer, target, approvals::prompt(&call, &name, concern), concern, entry)).await?;
            *approved = consent;
            continue;
        }
        passage.keep_own_values(checked.own_values)?;
        let reason = checked
            .concern
            .map(|concern| format!("approved by {}, asked because {}", client.caller.as_str(), concern.reason));
        entry.allow(reason.as_deref()).await?;
        return Ok(Cleared { passage, pool, lane, usable, payload });
    }
}

type Found<'a> = (Passage<'a>, Arc<Pool>, Lane, Option<Arc<Usable>>);

/// The lease, the server's standing, and the pin of what is asked for.
async fn find<'a>(peer: &'a Peer, target: &Target<'_>, entry: &mut Entry<'_>) -> Result<Found<'a>, Stop> {
    let (gateway, client) = (&peer.gateway, &peer.client);
    entry.server = target.server.clone();
    (entry.tool, entry.access) = match &target.subject {
        Subject::Plain { label, access } => (label.as_ref().map(|label| gateway.label(label)), *access),
        Subject::Defined { name, .. } => {
            let own = target.server.as_ref().and_then(|server| name.strip_prefix(server.as_str())?.strip_prefix("__"));
            (Some(gateway.label(own.filter(|_| client.is_merged()).unwrap_or(name))), None)
        }
    };
    let (passage, pool, lane) = loop {
        let rules = gateway.rules()?;
        let server = target.server.as_ref().ok_or_else(|| unknown(peer, target))?;
        let slot = rules.slot(server.as_str()).ok_or_else(|| rules::unlisted(server.as_str()))?;
        let (server, pool) = (slot.server.clone(), slot.pool.clone()?);
        let lane = pool.lane(&client.caller, client.capabilities, false).await;
        pool.refusal().map_or(Ok(()), |why| Err(why.clone()))?;
        entry.policy = rules.policy.number;
        // The wait may have outlasted the policy.
        if Arc::ptr_eq(&gateway.rules()?.policy, &rules.policy) {
            break (Passage { peer, rules, server }, pool, lane?);
        }
    };
    let Subject::Defined { kind, name } = target.subject else { return Ok((passage, pool, lane, None)) };
    let item = lane.up.catalog.find(kind, name, client.is_merged()).ok_or_else(|| unknown(peer, target))?;
    if entry.tool.as_ref() != Some(&item.name) {
        entry.tool = Some(gateway.label(&item.name));
    }
    let usable = item.state.clone()?;
    entry.access = Some(usable.pin.access).filter(|_| kind == DefinitionKind::Tool);
    Ok((passage, pool, lane, Some(usable)))
}

fn unknown(peer: &Peer, target: &Target<'_>) -> Stop {
    let (code, what) = match target.subject {
        Subject::Defined { kind, .. } => (code::INVALID_PARAMS, kind.as_str()),
        _ if peer.client.revision.is_stateless() => (code::INVALID_PARAMS, "resource"),
        _ => (code::RESOURCE_NOT_FOUND, "resource"),
    };
    Stop::Invalid(
        Defence::Allowlist,
        RpcError::new(code, format!("unknown {what}: no approved server of this profile has it")),
    )
}

fn check_arguments(peer: &Peer, usable: Option<&Usable>, arguments: Option<Value<'_>>) -> Result<(), Stop> {
    if arguments.is_some_and(|arguments| !arguments.is_object() && arguments.raw() != "null") {
        return Err(Stop::protocol(RpcError::invalid_params("`params.arguments` must be an object")));
    }
    let (Some(mirror), Some(usable)) = (&peer.client.mirror, usable) else { return Ok(()) };
    mirror.check_params(&usable.headers, arguments).map_err(Stop::protocol)
}

/// The call stands refused from before the person is asked, so that no answer, or a crash, means no.
async fn seek_approval(
    peer: &Peer,
    target: &Target<'_>,
    prompt: String,
    concern: &Refusal,
    entry: &mut Entry<'_>,
) -> Result<(), Refusal> {
    if !peer.client.capabilities.has(Capabilities::FORM) || !super::relay::can_ask_during(peer, &target.method) {
        return Err(approvals::denied(
            concern,
            "this client cannot be asked for it: it needs to support MCP elicitation",
        ));
    }
    let unanswered = approvals::denied(concern, "nobody has given it");
    entry.refuse(&unanswered)?;
    match peer.ask("picket-approval", "elicitation/create", prompt).await {
        Some(answer) if !answer.is_error && approvals::is_granted(answer.json.root()) => Ok(()),
        Some(_) => Err(approvals::denied(concern, "it was declined")),
        None => Err(unanswered),
    }
}
