//! Asks a person before a call that can change something.

use picket_mcp::json::{self, Object, Value};
use picket_proto::audit::Unapproved;
use picket_proto::flow::{Names, Permit};
use picket_proto::labels::{Effect, Labels, Reach};
use picket_proto::names::ServerName;
use picket_proto::policy::{Access, Approvals, Defence, Settings};

use super::CallerSnapshot;
use super::flow::{self, Past};
use crate::message::Outbound;
use crate::refusal::Refusal;

/// Required, and unticked at first, because some hosts accept an empty form without showing it.
const APPROVE_BOX: &str = r#"{"type":"boolean","title":"Approve this call","default":false}"#;

/// Why `approvals: writes` asks.
pub const ANY_WRITE: &str = "the call can change something";

/// Fails, saying why, if a call needs approval.
pub fn check(
    settings: &Settings,
    caller: &CallerSnapshot<'_>,
    past: &Past,
    call: &Outbound<'_>,
) -> Result<(), Refusal> {
    let reason = match (settings.approvals, call.access) {
        (Approvals::All, Some(_)) => {
            return Err(Refusal::new(Defence::Approvals, "this profile asks about every call"));
        }
        (Approvals::Writes, Some(Access::Write)) => Some(ANY_WRITE.to_owned()),
        (Approvals::Risky, Some(Access::Write)) => risk(past, &call.labels()),
        _ => None,
    };
    match reason {
        Some(reason) if !flow::has_write_grant(settings, caller, past, call) => {
            Err(Refusal::new(Defence::Approvals, reason))
        }
        _ => Ok(()),
    }
}

/// Why `approvals: risky` asks about a write, if it does.
fn risk(past: &Past, labels: &Labels) -> Option<String> {
    if labels.effect == Effect::Change && !past.exposed.is_empty() {
        return Some(format!(
            "{ANY_WRITE}, and the agent has read outsiders' text from {}",
            Names(&past.exposed)
        ));
    }
    let is_unaimed = labels.reach == Reach::Open && labels.destinations.is_empty();
    is_unaimed.then(|| "the call writes to the outside, and no argument says where".to_owned())
}

/// The text of the question that a person is asked.
pub fn message(server: &ServerName, tool: &str, concern: &Refusal, arguments: Option<Value<'_>>) -> String {
    format!(
        "Picket: approve this call?\n\nServer: {server}\nTool: {}\nWhy you are asked: {}\nArguments:\n{}",
        json::visible(tool),
        concern.reason,
        arguments.map_or_else(|| "{}".to_owned(), json::pretty),
    )
}

/// The `params` of the `elicitation/create` request that asks about a call. `permits` are what the person may grant.
pub fn prompt(settings: &Settings, call: &Outbound<'_>, name: &str, concern: &Refusal, permits: &[Permit]) -> String {
    let mut boxes = Object::new().raw("approve", APPROVE_BOX);
    if !permits.is_empty() {
        let title = flow::offer(settings, call, permits);
        let remember = Object::new()
            .string("type", "boolean")
            .string("title", &title)
            .raw("default", "false");
        boxes = boxes.raw("remember", &remember.end());
    }
    let form = Object::new()
        .string("type", "object")
        .raw("required", r#"["approve"]"#)
        .raw("properties", &boxes.end());
    Object::new()
        .string("message", &message(&call.server.name, name, concern, call.arguments))
        .raw("requestedSchema", &form.end())
        .end()
}

/// Whether an elicitation result is a clear yes.
pub fn is_granted(answer: Value<'_>) -> bool {
    answer.get("action").is_some_and(|action| action.is("accept")) && is_ticked(answer, "approve")
}

/// Whether the person has asked for a yes to be remembered.
pub fn is_to_be_remembered(answer: Value<'_>) -> bool {
    is_ticked(answer, "remember")
}

fn is_ticked(answer: Value<'_>, name: &str) -> bool {
    answer.at(&["content", name]).is_some_and(Value::is_true)
}

/// The refusal of a call that needed approval and did not get it.
pub fn denied(concern: &Refusal, what_happened: &str) -> Refusal {
    let unapproved = Unapproved {
        asked_because: &concern.reason,
        what_happened,
    };
    Refusal::new(concern.defence, unapproved.to_string())
}
