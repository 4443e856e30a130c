//! Works out an object's status, with no I/O.

use picket_domain::model::ReviewState;
use picket_domain::registry::{Resource, State, plan};
use picket_proto::time::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::service::Managed;

/// The annotation whose change makes the reconciler apply an object again.
pub const RESYNC: &str = "picket.dev/resync";
/// An event's note has a limit of 1 KiB.
const MAX_MESSAGE_BYTES: usize = 1000;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    pub observed_generation: i64,
    /// `Synced` says whether the registry has this spec. `Ready` says whether agents can use a server.
    pub conditions: Vec<Condition>,
    pub state: Option<State>,
    pub tools: Option<u32>,
    /// Open reviews.
    pub reviews: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub observed_generation: i64,
    pub last_transition_time: String,
}

impl Condition {
    pub fn is_true(&self) -> bool {
        self.status == "True"
    }

    /// Whether it says something that the old status did not.
    pub fn is_new(&self, old: &Status) -> bool {
        !old.conditions
            .iter()
            .any(|other| other.kind == self.kind && other.reason == self.reason && other.message == self.message)
    }
}

/// The reason and the message of the `Synced` condition.
fn synced(wanted: &Resource, stored: &Resource, managed: &Managed) -> (&'static str, String) {
    let mut wanted = wanted.clone();
    let how_to_retry = format!("edit this object, or change its annotation {RESYNC}");
    plan::keep_unsaid(stored, &mut wanted);
    let canary = managed
        .canary
        .clone()
        .and_then(|spec| Resource::new(managed.kind, &managed.name, spec).ok());
    match managed.review {
        _ if wanted == *stored => ("Applied", "the registry has this spec".into()),
        _ if canary.as_ref() == Some(&wanted) => (
            "InCanary",
            format!("some sidecars have it; see `picket canary show {}`", stored.name()),
        ),
        Some((id, ReviewState::Open)) => (
            "InReview",
            format!("some or all of it waits; see `picket review show {id}`"),
        ),
        Some((id, ReviewState::Rejected)) => (
            "Rejected",
            format!("it was rejected in review {id}; to propose it again, {how_to_retry}"),
        ),
        _ => (
            "Diverged",
            format!(
                "it has since been changed in the registry: see `picket log {}`; to undo that, {how_to_retry}",
                stored.name()
            ),
        ),
    }
}

/// The reason and the message of the `Ready` condition.
fn ready(state: State, name: &str) -> (&'static str, String) {
    match state {
        State::Approved => ("Approved", "agents can use it".into()),
        State::Unapproved => (
            "Unapproved",
            format!("a reviewer must run `picket server approve {name}`"),
        ),
        State::Changed => (
            "Changed",
            format!("its entry has changed, so a reviewer must run `picket server approve {name}`"),
        ),
        State::Lapsed => ("Lapsed", "an exception that its approval rests on has run out".into()),
        State::Sunset => ("Sunset", "it is past its sunset".into()),
        State::Disconnected => ("Disconnected", format!("only `picket reconnect {name}` lifts that")),
    }
}

/// `wanted` is the object's spec, or why the registry will not take it.
pub fn of(
    wanted: Result<&Resource, &str>,
    managed: Option<&Managed>,
    generation: i64,
    old: &Status,
    now: Time,
) -> Status {
    let condition = |kind: &str, is_true: bool, (reason, mut message): (&str, String)| {
        let status = if is_true { "True" } else { "False" }.to_owned();
        let since = old
            .conditions
            .iter()
            .find(|earlier| earlier.kind == kind && earlier.status == status);
        let last_transition_time = since.map_or(now.to_string(), |earlier| earlier.last_transition_time.clone());
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Condition {
            kind: kind.into(),
            status,
            reason: reason.into(),
            message,
            observed_generation: generation,
            last_transition_time,
        }
    };
    let stored = managed.and_then(|managed| {
        Some((
            managed,
            Resource::new(managed.kind, &managed.name, managed.spec.clone()).ok()?,
        ))
    });
    let (reason, message) = match (wanted, &stored) {
        (Err(why), _) => ("Invalid", why.to_owned()),
        (Ok(wanted), Some((managed, stored))) => synced(wanted, stored, managed),
        (Ok(_), None) => ("Pending", "it has not been applied yet".into()),
    };
    let conditions = vec![condition("Synced", reason == "Applied", (reason, message))];
    let mut status = Status {
        observed_generation: generation,
        conditions,
        ..Status::default()
    };
    if let Some((managed, Resource::Server(name, spec))) = stored {
        let state = spec.state(
            managed.approved_entry.as_ref(),
            managed.is_disconnected,
            managed.lapses,
            now,
        );
        status.conditions.push(condition(
            "Ready",
            state == State::Approved,
            ready(state, name.as_str()),
        ));
        status.state = Some(state);
        status.tools = Some(managed.tools);
        status.reviews = Some(managed.open_reviews);
    }
    status
}
