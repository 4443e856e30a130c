//! The events that are posted to webhooks. Chat services show `text`; the rest is for programs.
//!
//! An event's `about` names a server, a profile or a team, and so decides which teams' webhooks get it.

mod deadlines;
mod incidents;
mod shapes;
mod text;

use picket_proto::names::TeamName;
use picket_proto::time::Time;
use serde_json::{Value, json};

pub use self::deadlines::planned;
pub use self::incidents::{disconnected, leak_stopped, stragglers, verification_failed};
pub use self::shapes::shaped;
use self::text::quoted;
use crate::model::{CallApproval, ServerRequest};
use crate::registry::EventKind;
use crate::timeline::Fault;

const TEN_MINUTES_MILLIS: i64 = 600_000;
const HOUR_MILLIS: i64 = 3_600_000;

/// Something to be announced once, when it is due.
pub struct Event {
    /// Events with the same key are announced only once.
    pub key: String,
    pub due: Time,
    pub body: Value,
}

/// The arguments stay out of it: they can hold secrets.
pub fn call_waits(approval: &CallApproval) -> Value {
    let CallApproval {
        id,
        profile,
        caller,
        server,
        tool,
        reason,
        expires_at,
        ..
    } = approval;
    json!({
        "event": EventKind::ApprovalPending,
        "text": format!(
            "Picket: {} waits to call {} on {}. See `picket approval show {id}`.",
            quoted(caller),
            quoted(tool),
            quoted(server)
        ),
        "about": {"profile": profile},
        "approval": {
            "id": id,
            "profile": profile,
            "caller": caller,
            "server": server,
            "tool": tool,
            "reason": reason,
            "expires_at": expires_at,
        },
    })
}

/// One event for all of a server's held definitions whose reviews open together.
pub fn reviews_opened(server: &str, ids: &[i64], now: Time) -> Option<Event> {
    let first = ids.first()?;
    let what = match ids.len() {
        1 => format!("has changed. See `picket review show {first}`"),
        count => format!("has changed in {count} ways. See `picket review list`"),
    };
    let body = json!({
        "event": EventKind::ReviewOpened,
        "text": format!("Picket: server {} {what}.", quoted(server)),
        "about": {"server": server},
        "name": server,
        "reviews": ids,
        "proposed_by": null,
    });
    Some(Event {
        key: format!("review {first}"),
        due: now,
        body,
    })
}

pub fn change_proposed(name: &str, review: i64, by: &str, team: Option<&TeamName>, now: Time) -> Event {
    let body = json!({
        "event": EventKind::ReviewOpened,
        "text": format!("Picket: {} wants to change {}. See `picket review show {review}`.", quoted(by), quoted(name)),
        "about": {"team": team},
        "name": name,
        "reviews": [review],
        "proposed_by": by,
    });
    Event {
        key: format!("review {review}"),
        due: now,
        body,
    }
}

/// That a request has been made, or has ended.
pub fn request_changed(request: &ServerRequest, now: Time) -> Event {
    let ServerRequest { id, state, .. } = request;
    let person = quoted(&request.requested_by);
    let what = format!(
        "{} in profile {}",
        quoted(request.server.as_str()),
        quoted(request.profile.as_str())
    );
    let (event, text) = match &request.decided_by {
        None => (
            EventKind::RequestOpened,
            format!("{person} asks for {what}: {}", quoted(&request.reason)),
        ),
        Some(by) => (
            EventKind::RequestDecided,
            format!("the request of {person} for {what} was {state} by {}", quoted(by)),
        ),
    };
    let body = json!({
        "event": event,
        "text": format!("Picket: {text}. See `picket request show {id}`."),
        "about": {"team": request.team},
        "request": request,
    });
    Event {
        key: format!("request {id} {state}"),
        due: now,
        body,
    }
}

pub fn test(webhook: &str, by: &str) -> Value {
    let text = format!("Picket: {} is testing webhook {}.", quoted(by), quoted(webhook));
    json!({"event": EventKind::WebhookTest, "text": text, "name": webhook})
}

pub fn glass_broken(operator: &str, token: &str, now: Time) -> Event {
    let text = format!(
        "Picket: the break-glass token of {} is in use. See `picket log`.",
        quoted(operator)
    );
    let body = json!({"event": EventKind::BreakGlassUsed, "text": text, "name": operator, "token_id": token});
    Event {
        key: format!("break-glass {token} {}", now.millis() / TEN_MINUTES_MILLIS),
        due: now,
        body,
    }
}

pub fn clock_wrong(fault: Fault, now: Time) -> Event {
    let text = format!("Picket: {fault}. Nothing is deleted for its age meanwhile. See `picket doctor`.");
    let body = json!({"event": EventKind::ClockWrong, "text": text, "clock": fault.kind()});
    Event {
        key: format!("clock {} {}", fault.kind(), now.millis() / HOUR_MILLIS),
        due: now,
        body,
    }
}

pub fn siem_rejected(now: Time) -> Event {
    let text =
        "Picket: the SIEM has rejected audit records. They are in Postgres, and the control plane's log says why.";
    let body = json!({"event": EventKind::SiemRejected, "text": text});
    Event {
        key: format!("siem {}", now.millis() / HOUR_MILLIS),
        due: now,
        body,
    }
}
