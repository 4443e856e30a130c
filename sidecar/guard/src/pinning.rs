//! A server is used only as it was when a person approved it.

use picket_proto::fingerprint::Definition;
use picket_proto::policy::{Access, Defence, Destination, Pin, ServerPolicy, Settings, Standing};

use crate::Refusal;

pub fn entry(settings: &Settings, server: &ServerPolicy) -> Result<(), Refusal> {
    let enforced = settings.is_on(Defence::Pinning) || matches!(server.entry.destination, Destination::Local { .. });
    if enforced && server.standing == Standing::Changed {
        let reason = format!("the entry of server {} changed after its approval and is held for review", server.name);
        return Err(Refusal::new(Defence::Pinning, reason));
    }
    Ok(())
}

/// The pin that covers a live definition. `variants` are the pins that share its name.
pub fn definition(settings: &Settings, variants: &[&Pin], live: &Definition) -> Result<Pin, Refusal> {
    if let Some(pin) = variants.iter().find(|pin| pin.definition.fingerprint == live.fingerprint) {
        return Ok((*pin).clone());
    }
    if !settings.is_on(Defence::Pinning) {
        // No reviewer has vouched for its `readOnlyHint`.
        let access =
            if live.kind == picket_mcp::definition::DefinitionKind::Tool { Access::Write } else { Access::Read };
        return Ok(Pin { definition: live.clone(), access });
    }
    let what = if variants.is_empty() { "is new" } else { "changed after its approval" };
    Err(Refusal::new(Defence::Pinning, format!("this {} {what} and is held for review", live.kind)))
}
