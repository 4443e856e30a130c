//! The `admit` stage: the sidecar has a lease and can keep records, and this caller may contact this server.

use picket_guard::defences::{allowlist, namespacing};
use picket_mcp::definition::DefinitionKind;
use picket_mcp::message::{RpcError, code};
use picket_proto::policy::Defence;

use crate::call::context::CallContext;
use crate::call::state::Call;
use crate::call::stop::Stop;
use crate::call::target::Subject;

pub fn admit<'a>(call: &mut Call<'a>) -> Result<CallContext<'a>, Stop> {
    describe_target(call);
    let peer = call.peer;
    let active = peer.services.policy.leased()?;
    peer.services.recorder.spool().check_fork()?;
    let Some(server) = &call.target.server else {
        peer.services.policy.disconnects().check_caller(&peer.client.caller)?;
        return Err(unknown(call));
    };
    Ok(CallContext::admit(peer, active, server, &mut call.record.findings)?)
}

/// Puts in the record what is known before any stage has run, in case one refuses.
fn describe_target(call: &mut Call<'_>) {
    let Call {
        peer,
        target,
        record,
        masks,
        ..
    } = call;
    let name = match &target.subject {
        Subject::Definition { name, .. } => match &target.server {
            Some(server) if peer.client.is_merged() => {
                let without_prefix = name
                    .strip_prefix(server.as_str())
                    .and_then(|rest| rest.strip_prefix("__"));
                Some(without_prefix.unwrap_or(name))
            }
            _ => Some(*name),
        },
        // Once egress has masked a part of the request, its URI may hold a protected value.
        Subject::Resource { uri } if masks.is_empty() => Some(uri.as_str()),
        _ => None,
    };
    record.server = target.server.clone();
    record.tool = name.map(|name| peer.services.recorder.label(name));
    record.access = target.subject.access();
    record
        .findings
        .extend(peer.client.authenticated.findings.iter().cloned());
}

/// The protocol's error for a name or URI that no server has.
pub fn unknown(call: &Call<'_>) -> Stop {
    let (code, what) = match call.target.subject {
        Subject::Definition { kind, .. } => (code::INVALID_PARAMS, kind.as_str()),
        _ if call.peer.client.revision.is_stateless() => (code::INVALID_PARAMS, "resource"),
        _ => (code::RESOURCE_NOT_FOUND, "resource"),
    };
    let mut why = app_clash(call).unwrap_or_else(|| "no approved server of this profile has it".into());
    if let (Subject::Definition { name, .. }, None) = (&call.target.subject, &call.target.server)
        && let Some((server, _)) = name.split_once("__")
    {
        why = format!("{why}; {}", allowlist::how_to_ask(server));
        if let Some(active) = call.peer.services.policy.latest() {
            why = format!("{why} for `--profile {}`", active.policy.profile);
        }
    }
    Stop::Invalid(
        Defence::Allowlist,
        RpcError::new(code, format!("unknown {what}: {why}")),
    )
}

fn app_clash(call: &Call<'_>) -> Option<String> {
    match (&call.target.subject, &call.target.server) {
        (
            Subject::Definition {
                kind: DefinitionKind::Tool,
                name,
            },
            None,
        ) => namespacing::app_clash(&call.peer.services.policy.latest()?.policy, name),
        _ => None,
    }
}
