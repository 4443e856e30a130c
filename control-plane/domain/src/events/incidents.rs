//! The events that a responder wants to hear of.

use picket_proto::audit::{Decision, Verdict};
use picket_proto::policy::{Defence, Disconnect, Target};
use picket_proto::time::Time;
use serde_json::{Value, json};

use super::text::quoted;
use super::{Event, HOUR_MILLIS, TEN_MINUTES_MILLIS};
use crate::model::Flaw;
use crate::registry::EventKind;
use crate::text::sanitize;

fn about(target: &Target) -> Value {
    match target {
        Target::Server { server, .. } | Target::Tool { server, .. } => json!({"server": server}),
        Target::Profile { profile } => json!({"profile": profile}),
        Target::Caller { .. } | Target::Canary => json!({}),
    }
}

pub fn disconnected(disconnect: &Disconnect) -> Event {
    let Disconnect { id, target, .. } = disconnect;
    let text = format!(
        "Picket: {} has disconnected {}: {}. See `picket incident list`.",
        quoted(&disconnect.by),
        quoted(&target.to_string()),
        quoted(&disconnect.reason)
    );
    Event {
        key: format!("disconnect {id}"),
        due: disconnect.at,
        body: json!({"event": EventKind::DisconnectMade, "text": text, "about": about(target), "disconnect": disconnect}),
    }
}

/// `until` is when the last of their leases ends.
pub fn stragglers(disconnect: &Disconnect, sidecars: u64, until: Time, now: Time) -> Event {
    let Disconnect { id, target, .. } = disconnect;
    let text = format!(
        "Picket: sidecars that still lack the disconnect of {}: {sidecars}. Their leases end by {until}. \
         See `picket fleet list`.",
        quoted(&target.to_string())
    );
    let body = json!({
        "event": EventKind::DisconnectStraggler,
        "text": text,
        "about": about(target),
        "disconnect": disconnect,
        "sidecars": sidecars,
        "until": until,
    });
    Event {
        key: format!("stragglers {id}"),
        due: now,
        body,
    }
}

/// At most one in an hour.
pub fn verification_failed(flaws: &[Flaw], now: Time) -> Option<Event> {
    let first = flaws.iter().find(|flaw| !flaw.kind.is_loss()).or(flaws.first())?;
    let what = if first.kind.is_loss() {
        "has lost records"
    } else {
        "has been tampered with"
    };
    let text = format!("Picket: the audit trail {what}. See `picket audit verify`.");
    Some(Event {
        key: format!("verification {what} {}", now.millis() / HOUR_MILLIS),
        due: now,
        body: json!({"event": EventKind::VerificationFailed, "text": text, "kind": first.kind, "flaws": flaws.len()}),
    })
}

/// For a call that egress refused, or that a person declined when they were asked about its data. There is at most one
/// for a profile, a server and a defence in ten minutes, so that no sidecar can flood a channel.
pub fn leak_stopped(profile: &str, decision: &Decision<'_>, now: Time) -> Option<Event> {
    let defence: Defence = decision.defence.as_deref()?.parse().ok()?;
    let is_final = decision.decision == Verdict::Refused && !decision.lacks_approval();
    let is_leak = match defence {
        Defence::Egress => is_final || decision.was_declined(),
        Defence::Flow | Defence::Redaction => decision.was_declined(),
        _ => false,
    };
    let server = sanitize(decision.server.as_deref().filter(|_| is_leak)?);
    let [id, caller] = [&decision.id, &decision.caller].map(|text| sanitize(text));
    let text = format!(
        "Picket: {defence} stopped {} from sending protected data to {}, in call {}. See `picket audit search`.",
        quoted(&caller),
        quoted(&server),
        quoted(&id)
    );
    let call = json!({"id": id, "profile": profile, "caller": caller, "server": server, "defence": defence});
    Some(Event {
        key: format!(
            "leak {profile} {server} {defence} {}",
            now.millis() / TEN_MINUTES_MILLIS
        ),
        due: now,
        body: json!({"event": EventKind::LeakStopped, "text": text, "about": {"profile": profile}, "call": call}),
    })
}
