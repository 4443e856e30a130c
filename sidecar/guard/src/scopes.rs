//! Maps the scopes of a caller's token to the tools that they cover.

use picket_mcp::json::quote;
use picket_proto::policy::{Access, Defence, Settings};

use crate::{Outbound, Refusal};

pub const READS: &str = "@read";
pub const WRITES: &str = "@write";
/// The key of a refusal's detail, which has the scope to ask for.
pub const REQUIRED: &str = "requiredScope";

/// How closely a pattern fits a request, if it covers it at all. What is not a tool call counts as a read.
fn fit(pattern: &str, call: &Outbound<'_>) -> Option<u8> {
    let (server, tool) = pattern.split_once('/')?;
    let name = call.subject.filter(|_| call.method == Some("tools/call")).map(|it| it.pin.definition.name.as_str());
    let class = if call.access == Some(Access::Write) { WRITES } else { READS };
    let by_tool = match tool {
        "*" => 0,
        READS | WRITES => (tool == class).then_some(2)?,
        _ => (Some(tool) == name).then_some(4)?,
    };
    (server == "*" || server == call.server.name.as_str()).then_some(by_tool + u8::from(server != "*"))
}

/// Returns the narrowest of the caller's scopes that covers the request, if it needs one.
pub fn check<'a>(settings: &'a Settings, call: &Outbound<'_>) -> Result<Option<&'a str>, Refusal> {
    let all = settings.oidc.as_ref().map(|oidc| &oidc.scopes).filter(|all| !all.is_empty() && call.method.is_some());
    let (Some(all), Some(granted)) = (all, &call.caller.scopes) else { return Ok(None) };
    let covering = all.iter().filter_map(|(scope, patterns)| {
        Some((patterns.iter().filter_map(|it| fit(it, call)).max()?, scope, patterns.len()))
    });
    match covering.max_by_key(|(fit, scope, width)| (granted.contains(*scope), *fit, std::cmp::Reverse(*width))) {
        Some((_, scope, _)) if granted.contains(scope) => Ok(Some(scope)),
        Some((_, scope, _)) => Err(Refusal {
            detail: Some((REQUIRED, quote(scope))),
            ..Refusal::new(Defence::Scopes, format!("it needs the scope {scope}, which the caller's token lacks"))
        }),
        None => Err(Refusal::new(Defence::Scopes, "none of the profile's scopes covers it")),
    }
}
