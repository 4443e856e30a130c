//! The intake gate: ten questions and six more checks, answered from what is known of a server.

mod questions;
mod supply;
mod tools;

use std::collections::{BTreeMap, BTreeSet};

use picket_proto::names::{ProfileName, ServerName};
use picket_proto::probe::Probes;
use picket_proto::time::{Seconds, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use supply::{Neighbour, lock_of};
pub use tools::{Novelty, Rejection, Seen};

use super::scan::LatestScan;
use super::{Footprint, ProfileSpec, Publisher, ServerSpec, Signature};
use crate::actor::Actor;
use picket_proto::words::expected_one_of;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[derive(strum::Display, strum::IntoStaticStr, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case", parse_err_ty = String, parse_err_fn = expected_one_of::<Self>)]
pub enum Check {
    Publisher,
    Scopes,
    Audience,
    Catalog,
    Pins,
    Approvals,
    Reach,
    Audit,
    Version,
    OnCall,
    Names,
    Package,
    Scan,
    Sandbox,
    Results,
    Hiding,
}

impl Check {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

type Examine = fn(&Facts<'_>, &mut Evidence);

/// How many of the checks, from the first, are shown with a number.
const NUMBERED_CHECKS: usize = 10;

/// Each check, with its question and the function that answers it.
const CHECKS: [(Check, &str, Examine); 16] = [
    (Check::Publisher, "Who runs it?", questions::publisher),
    (Check::Scopes, "Do its scopes match the tools used?", questions::scopes),
    (
        Check::Audience,
        "Does it refuse another server's token?",
        questions::audience,
    ),
    (Check::Catalog, "Does it collide with the catalog?", questions::catalog),
    (Check::Pins, "Can it change unnoticed?", questions::pins),
    (
        Check::Approvals,
        "What does its most destructive call show?",
        tools::approvals,
    ),
    (Check::Reach, "Where is it reachable?", questions::reach),
    (Check::Audit, "Are its calls logged?", tools::audit),
    (Check::Version, "How does it change version?", questions::version),
    (
        Check::OnCall,
        "What is the blast radius, and who responds?",
        questions::on_call,
    ),
    (Check::Names, "Could it be taken for another?", supply::names),
    (Check::Package, "Is its code pinned?", supply::package),
    (Check::Scan, "Are its dependencies scanned?", supply::scan),
    (Check::Sandbox, "Is it confined?", supply::sandbox),
    (Check::Results, "What do its tools return?", tools::results),
    (Check::Hiding, "Can it read Picket's own keys?", supply::hiding),
];

/// Under strict settings, an open check stands in the way of approval.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[derive(strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Status {
    #[default]
    Ok,
    Warning,
    Excepted,
    Open,
}

impl Status {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Exception {
    pub check: Check,
    pub reason: String,
    pub granted_by: String,
    pub granted_at: Time,
    pub until: Time,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Line {
    pub status: Status,
    pub text: String,
    /// Something to be shown as it is, such as a prompt.
    pub exhibit: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Answer {
    pub check: Check,
    pub number: Option<usize>,
    pub question: String,
    pub status: Status,
    pub evidence: Vec<Line>,
    pub exception: Option<Exception>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub server: ServerName,
    /// JSON text.
    pub spec: String,
    pub examined_by: String,
    pub examined_at: Time,
    pub submitted_by: Vec<String>,
    pub strict: bool,
    /// A hash of the spec and of every definition's fingerprint.
    pub seen: String,
    pub answers: Vec<Answer>,
    /// Each definition's kind, name and fingerprint.
    pub pins: Vec<[String; 3]>,
}

impl Report {
    pub fn with(&self, status: Status) -> impl Iterator<Item = &Answer> {
        self.answers.iter().filter(move |answer| answer.status == status)
    }

    /// Why whoever examined it cannot approve it.
    pub fn obstacles(&self, publisher: &Publisher, examiner: &Actor) -> Vec<String> {
        let mut obstacles = Vec::new();
        if publisher.revoked.is_some() {
            obstacles.push("Its publisher has been revoked.".into());
        }
        if !self.strict {
            return obstacles;
        }
        if self.submitted_by.iter().any(|by| examiner.is(by)) {
            obstacles.push(format!(
                "{} submitted it, so somebody else must approve it.",
                self.examined_by
            ));
        }
        let open: Vec<_> = self.with(Status::Open).map(|answer| answer.check).collect();
        if !open.is_empty() {
            let name = &self.server;
            let advice = format!(
                "Answer them, or grant an exception, in the console or by `picket server except {name} CHECK \
                 --until DATE --reason TEXT`."
            );
            obstacles.push(format!("These checks are open: {}. {advice}", joined(open)));
        }
        obstacles
    }

    /// The exceptions that an approval rests on, each with its end. Only strict settings need any.
    pub fn exceptions_needed(&self) -> BTreeMap<Check, Time> {
        if !self.strict {
            return BTreeMap::new();
        }
        let exceptions = self
            .with(Status::Excepted)
            .filter_map(|answer| answer.exception.as_ref());
        exceptions.map(|exception| (exception.check, exception.until)).collect()
    }
}

/// What an approval would do to one profile that lists the server.
#[derive(Debug)]
pub struct Impact {
    pub profile: ProfileName,
    pub spec: ProfileSpec,
    pub before: Footprint,
    pub after: Footprint,
    /// Other servers' tools, as `server/tool`, that have the name of one of this server's.
    pub shared_names: Vec<String>,
}

/// All that the gate knows of a server.
pub struct Facts<'a> {
    pub name: &'a ServerName,
    pub spec: &'a ServerSpec,
    pub now: Time,
    pub publisher: Publisher,
    pub signature: Option<Signature>,
    pub scan: Option<LatestScan>,
    pub scan_lifetime: Seconds,
    pub exceptions: Vec<Exception>,
    pub probes: Option<&'a Probes>,
    pub definitions: &'a [Seen],
    pub impacts: Vec<Impact>,
    pub neighbours: Vec<Neighbour>,
    /// The tools that the audit trail has calls of, in the last 30 days.
    pub called: BTreeSet<String>,
}

impl Facts<'_> {
    /// The exception from this check that is in force.
    fn exception_from(&self, check: Check) -> Option<&Exception> {
        self.exceptions
            .iter()
            .find(|exception| exception.check == check && exception.until > self.now)
    }
}

/// The lines of one check's answer.
#[derive(Default)]
struct Evidence(Vec<Line>);

impl Evidence {
    fn add(&mut self, status: Status, text: impl Into<String>) {
        self.0.push(Line {
            status,
            text: text.into(),
            exhibit: None,
        });
    }

    fn note(&mut self, text: impl Into<String>) {
        self.add(Status::Ok, text);
    }

    fn warn(&mut self, text: impl Into<String>) {
        self.add(Status::Warning, text);
    }

    fn fail(&mut self, text: impl Into<String>) {
        self.add(Status::Open, text);
    }

    fn show(&mut self, text: impl Into<String>, exhibit: String) {
        self.0.push(Line {
            status: Status::Ok,
            text: text.into(),
            exhibit: Some(exhibit),
        });
    }

    /// An answer that a person gives under `key`.
    fn answer(&mut self, label: &str, answer: Option<impl std::fmt::Display>, key: &str) {
        match answer {
            Some(answer) => self.note(format!("{label}: {answer}")),
            None => self.fail(format!("{label}: not answered. Set `{key}` in its entry.")),
        }
    }
}

fn joined(items: impl IntoIterator<Item = impl ToString>) -> String {
    let all: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if all.is_empty() { "none".into() } else { all.join(", ") }
}

/// A check that has no evidence does not apply to the server, and is left out.
pub fn answers(facts: &Facts<'_>) -> Vec<Answer> {
    let mut answers = Vec::new();
    for (number, (check, question, examine)) in (1..).zip(CHECKS) {
        let mut evidence = Evidence::default();
        examine(facts, &mut evidence);
        let Some(worst) = evidence.0.iter().map(|line| line.status).max() else {
            continue;
        };
        let exception = if worst == Status::Open {
            facts.exception_from(check)
        } else {
            None
        };
        answers.push(Answer {
            check,
            number: if number <= NUMBERED_CHECKS { Some(number) } else { None },
            question: question.into(),
            status: if exception.is_some() { Status::Excepted } else { worst },
            evidence: evidence.0,
            exception: exception.cloned(),
        });
    }
    answers
}
