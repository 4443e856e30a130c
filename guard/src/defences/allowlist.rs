//! Allows only approved servers, and only the tools that the profile allows.

use picket_mcp::definition::DefinitionKind;
use picket_proto::fingerprint::Definition;
use picket_proto::names::ServerName;
use picket_proto::policy::{Defence, Millis, ServerPolicy, Standing};

use crate::refusal::Refusal;

pub fn check_server(server: &ServerPolicy, now: Millis) -> Result<(), Refusal> {
    check_approved(server, now)?;
    if !server.listed {
        return Err(not_in_profile(server.name.as_str()));
    }
    Ok(())
}

pub fn check_approved(server: &ServerPolicy, now: Millis) -> Result<(), Refusal> {
    if server.standing == Standing::Unapproved {
        return Err(Refusal::new(
            Defence::Allowlist,
            format!("server {} has not been approved", server.name),
        ));
    }
    if let Some(time) = server.lapses
        && time.millis() <= now
    {
        let reason = format!(
            "the approval of server {} rests on an exception that ran out at {time}",
            server.name
        );
        return Err(Refusal::new(Defence::Allowlist, reason));
    }
    Ok(())
}

pub fn not_in_profile(server: &str) -> Refusal {
    let reason = format!("server {server} is not in this profile; {}", how_to_ask(server));
    Refusal::new(Defence::Allowlist, reason)
}

/// A sidecar knows only its own profile's servers, so it cannot say whether the registry has this one.
pub fn how_to_ask(server: &str) -> String {
    let name = server.parse::<ServerName>().map_or("NAME", |_| server);
    format!(
        "a person can look for it with `picket catalog`, and ask for it with `picket request new {name} --reason TEXT`"
    )
}

pub fn check_definition(server: &ServerPolicy, definition: &Definition) -> Result<(), Refusal> {
    let is_left_out = server
        .tools
        .as_ref()
        .is_some_and(|tools| !tools.contains(&definition.name));
    if definition.kind == DefinitionKind::Tool && is_left_out {
        let reason = format!("this profile does not allow that tool of server {}", server.name);
        return Err(Refusal::new(Defence::Allowlist, reason));
    }
    Ok(())
}
