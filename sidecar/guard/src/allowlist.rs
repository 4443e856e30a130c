//! Only approved servers, and only the tools that the profile allows.

use picket_mcp::definition::DefinitionKind;
use picket_proto::fingerprint::Definition;
use picket_proto::policy::{Defence, Destination, ServerPolicy, Settings, Standing};

use crate::Refusal;

pub fn server(settings: &Settings, server: &ServerPolicy) -> Result<(), Refusal> {
    // No switch lets a command run unapproved: it is code execution on every sidecar.
    let enforced = settings.is_on(Defence::Allowlist) || matches!(server.entry.destination, Destination::Local { .. });
    if enforced && server.standing == Standing::Unapproved {
        return Err(Refusal::new(Defence::Allowlist, format!("server {} has not been approved", server.name)));
    }
    Ok(())
}

pub fn definition(settings: &Settings, server: &ServerPolicy, definition: &Definition) -> Result<(), Refusal> {
    let left_out = server.tools.as_ref().is_some_and(|tools| !tools.contains(&definition.name));
    if settings.is_on(Defence::Allowlist) && definition.kind == DefinitionKind::Tool && left_out {
        let reason = format!("this profile does not allow that tool of server {}", server.name);
        return Err(Refusal::new(Defence::Allowlist, reason));
    }
    Ok(())
}
