//! Keeps what one server returned from being sent to a server that may not receive it.
//!
//! Values are compared as letters and digits only, in lower case, and are kept as keyed hashes.

mod encodings;
mod memory;
mod values;
mod words;

use picket_mcp::json::{Edits, Kind, quote};
use picket_proto::names::ServerName;
use picket_proto::policy::{Defence, EgressAction};

pub use memory::{Change, MAX_VALUES, Memory};
pub use values::{Print, values_in};

use crate::{Cleared, Guard, Outbound, Refusal};
use values::Folded;

pub(crate) fn check(
    guard: &Guard<'_>,
    call: &Outbound<'_>,
    memory: &Memory,
    masks: &mut Edits,
) -> Result<Cleared, Refusal> {
    let mut cleared = Cleared::default();
    if !guard.settings.is_on(Defence::Egress) {
        return Ok(cleared);
    }
    let target = call.server;
    let receives_all = target.entry.may_receive.contains("*");
    let may_receive = |origin: &ServerName| {
        receives_all || *origin == target.name || target.entry.may_receive.contains(origin.as_str())
    };
    let lost = memory.has_lost(guard.now, guard.settings);
    let mut stopped: Option<&ServerName> = None;
    let mut holds_remembered = false;
    for leaf in call.data.iter().filter(|_| memory.remembers_any()).flat_map(|value| value.descendants()) {
        let Some(text) = leaf.as_str().or((leaf.kind() == Kind::Number).then(|| leaf.raw().into())) else { continue };
        let folded = Folded::new(&text);
        if memory.is_exempt(guard.keys, &folded, guard.now) {
            continue;
        }
        let mut barred = None;
        let mut search = |folded: &Folded| {
            memory.search(guard.keys, folded, guard.now, |hash, origins| {
                holds_remembered = true;
                // A value that two servers returned may go wherever either's may.
                if !origins.iter().any(|origin| may_receive(origin)) {
                    barred = barred.or(origins.first().map(|origin| (hash, *origin)));
                }
            });
        };
        search(&folded);
        encodings::decodings(&text, &mut |decoded| search(&Folded::new(decoded)));
        if let Some((hash, origin)) = barred {
            masks.replace(leaf, quote(&format!("[egress:{hash:016x}]")));
            stopped = stopped.or(Some(origin));
        }
    }
    if let Some(origin) = stopped {
        let reason = format!("it holds a value from server {origin}, which server {} may not receive", target.name);
        let refusal = Refusal::new(Defence::Egress, reason);
        match guard.settings.egress {
            EgressAction::Refuse => return Err(refusal),
            EgressAction::Ask => cleared.concern = Some(refusal),
        }
    } else if lost && !receives_all && !call.data.is_empty() {
        let reason = "some of this caller's protected values are no longer remembered, so they cannot be checked";
        cleared.concern = Some(Refusal::new(Defence::Egress, reason));
    }
    // Otherwise a remembered value, disguised and sent to a trusted server, would come back exempt.
    if !holds_remembered && !lost {
        cleared.own_values = call.data.iter().flat_map(|value| values_in(guard.keys, *value)).collect();
    }
    Ok(cleared)
}

#[cfg(test)]
mod tests;
