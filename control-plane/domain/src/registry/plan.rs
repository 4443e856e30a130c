//! What becomes of one resource that is applied.

use super::loosening::loosened;
use super::{Audience, Document, Kind, Pace, ProfileSpec, Resource, ServerSpec, TeamSpec, rebase};
use crate::actor::MAX_REASON_BYTES;

/// A resource as the registry has it.
#[derive(Debug)]
pub struct Stored {
    pub resource: Resource,
    pub version: i64,
    /// False for a server that has never been approved, which grants nothing yet.
    pub is_in_force: bool,
    /// Of a server.
    pub submitted_by: Vec<String>,
    /// A profile can have one by each operator, and any other resource has one at most.
    pub proposals: Vec<Proposal>,
    pub canary: Option<Canary>,
}

impl Stored {
    pub fn proposal_by(&self, operator: &str) -> Option<&Proposal> {
        self.proposals.iter().find(|open| open.by == operator)
    }

    /// What an edit of one key starts from, so that it does not drop what this operator has proposed.
    pub fn next_edit_by(&self, operator: &str) -> Resource {
        let own = self.proposal_by(operator);
        own.map_or(&self.resource, |own| &own.resource).clone()
    }

    /// The reason for a new proposal. If that builds on the operator's last one, the reason for that comes first.
    pub fn reason_for(&self, new: &Resource, operator: &str, given: Option<&str>) -> Option<String> {
        let is_included = |own: &&Proposal| rebase(&self.resource, new, &own.resource).as_ref() == Some(new);
        let earlier = self
            .proposal_by(operator)
            .filter(is_included)
            .and_then(|own| own.reason.as_deref());
        match (earlier, given) {
            (Some(earlier), Some(given)) if !earlier.contains(given) && earlier.len() < MAX_REASON_BYTES => {
                Some(format!("{earlier}; {given}"))
            }
            _ => earlier.or(given).map(Into::into),
        }
    }

    /// Whether a new proposal by this operator would take that one's place.
    pub fn is_rival(&self, open: &Proposal, operator: &str) -> bool {
        open.by == operator || self.resource.kind() != Kind::Profile
    }
}

/// A profile's change that only some of its sidecars have.
#[derive(Debug)]
pub struct Canary {
    pub audience: Audience,
    pub by: String,
    pub resource: Resource,
}

/// How much of a change waits for review.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Hold {
    Nothing,
    Loosening,
    /// It is to somebody else's resource.
    Everything,
}

/// A change that waits for review.
#[derive(Debug)]
pub struct Proposal {
    pub review: i64,
    pub by: String,
    pub reason: Option<String>,
    pub resource: Resource,
    /// Its approval starts a canary for these.
    pub audience: Option<Audience>,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Create,
    /// A new profile or team that would let somebody in with no administrator's token.
    /// It is made without them, and they wait.
    CreateUnbound(Resource),
    Keep,
    /// With the keys that it loosens; if there are none, a server keeps its approval.
    Replace(Vec<String>),
    /// The loosening waits. `meanwhile` is the rest of the change, if there is any, which applies at once.
    Propose {
        meanwhile: Option<Resource>,
    },
    /// Starts a canary, in place of any other.
    Try(Audience),
    /// What is in force has been applied as urgent, so the canary's sidecars go back to it.
    EndCanary,
    /// This very change is in a canary already.
    KeepTrying,
    /// This very change already waits.
    Wait {
        review: i64,
        loosened: Vec<String>,
    },
}

pub(super) fn must_wait(stored: &Stored, new: &Resource, hold: Hold) -> bool {
    match hold {
        Hold::Nothing => false,
        Hold::Loosening => !loosened(&stored.resource, new).is_empty(),
        Hold::Everything => stored.resource != *new,
    }
}

/// A file that is silent on the owner, or on a deprecation, leaves it as it is.
pub fn keep_unsaid(old: &Resource, new: &mut Resource) {
    new.set_owner(new.owner().or(old.owner()).cloned());
    let (Resource::Server(_, old), Resource::Server(_, new)) = (old, new) else {
        return;
    };
    new.deprecation = new.deprecation.take().or_else(|| old.deprecation.clone());
    for (tool, window) in &old.tool_deprecations {
        new.tool_deprecations
            .entry(tool.clone())
            .or_insert_with(|| window.clone());
    }
}

/// Whether a change is of what runs or what it holds, so that the server must be read and examined afresh.
pub fn needs_intake(old: &ServerSpec, new: &ServerSpec) -> bool {
    (
        old.entry().destination,
        &old.credentials,
        &old.auth,
        &old.scopes,
        old.release_digest(),
    ) != (
        new.entry().destination,
        &new.credentials,
        &new.auth,
        &new.scopes,
        new.release_digest(),
    )
}

/// Each document's step, or else every conflict. `meanwhile` is from [`super::split`].
pub fn steps(
    documents: &[Document],
    stored: &[Option<Stored>],
    meanwhile: Vec<Option<Resource>>,
    operator: &str,
    holds: &[Hold],
) -> Result<Vec<Step>, Vec<String>> {
    let mut steps = Vec::new();
    let mut conflicts = Vec::new();
    for (((document, old), meanwhile), hold) in documents.iter().zip(stored).zip(meanwhile).zip(holds) {
        match step(document, old.as_ref(), meanwhile, operator, *hold) {
            Ok(step) => steps.push(step),
            Err(conflict) => conflicts.push(conflict),
        }
    }
    if conflicts.is_empty() {
        Ok(steps)
    } else {
        Err(conflicts)
    }
}

/// A new profile or team, without what would let somebody in.
pub fn unbound(resource: &Resource) -> Option<Resource> {
    match resource {
        Resource::Profile(name, spec) => {
            let unbound = ProfileSpec {
                service_accounts: Default::default(),
                laptops: None,
                ..(**spec).clone()
            };
            Some(Resource::Profile(name.clone(), unbound.into()))
        }
        Resource::Team(name, _) => Some(Resource::Team(name.clone(), TeamSpec::default())),
        _ => None,
    }
}

/// Fails with the conflict, if the document would overwrite somebody else's work.
fn step(
    document: &Document,
    stored: Option<&Stored>,
    meanwhile: Option<Resource>,
    operator: &str,
    hold: Hold,
) -> Result<Step, String> {
    let Some(stored) = stored else {
        let unbound = unbound(&document.resource).filter(|unbound| *unbound != document.resource);
        return Ok(unbound
            .filter(|_| hold != Hold::Nothing)
            .map_or(Step::Create, Step::CreateUnbound));
    };
    let new = &document.resource;
    let conflict = |cause: String| Err(document.source.problem(&["metadata"], cause));
    if *new == stored.resource {
        let ends_canary = stored.canary.is_some() && document.pace == Pace::Urgent && hold != Hold::Everything;
        return Ok(if ends_canary { Step::EndCanary } else { Step::Keep });
    }
    let kind = new.kind();
    let name = new.name();
    // The tightening of a change that waits has moved the version on, and its file can still be applied again.
    let audience = document.audience();
    let mut proposals = stored.proposals.iter();
    let same = proposals.find(|open| open.resource == *new && open.audience.as_ref() == audience);
    let is_proposed = same.is_some();
    if let Some(version) = document
        .version
        .filter(|version| *version != stored.version && !is_proposed)
    {
        let advice = format!("see `picket log {name}`, export it again, and make your edit there");
        return conflict(format!(
            "this was edited from version {version} of {kind} {name}, which is now at {}; {advice}",
            stored.version
        ));
    }
    match (&stored.canary, &document.pace) {
        (Some(canary), Pace::Plain | Pace::Canary(_)) if canary.resource == *new => {
            return match audience.filter(|audience| **audience != canary.audience) {
                None => Ok(Step::KeepTrying),
                Some(_) if hold == Hold::Everything => {
                    conflict("only its owner can send a canary to other sidecars".into())
                }
                Some(other) => Ok(Step::Try(other.clone())),
            };
        }
        (Some(canary), Pace::Plain) if !is_proposed => {
            return conflict(format!(
                "{} has another change to {kind} {name} in a canary; promote that or roll it back, or mark this one \
                 as urgent",
                canary.by
            ));
        }
        _ => {}
    }
    let keys = loosened(&stored.resource, new);
    if !must_wait(stored, new, hold) {
        return Ok(audience.cloned().map_or(Step::Replace(keys), Step::Try));
    }
    // An open proposal never holds up a tightening.
    let tightens = meanwhile
        .as_ref()
        .is_some_and(|meanwhile| !loosened(meanwhile, &stored.resource).is_empty());
    let rival = stored.proposals.iter().find(|open| stored.is_rival(open, operator));
    match same.or(rival) {
        Some(open) if is_proposed && !tightens => Ok(Step::Wait {
            review: open.review,
            loosened: keys,
        }),
        Some(open) if open.by != operator && !tightens => conflict(format!(
            "{} has another change to {kind} {name} waiting in review {}",
            open.by, open.review
        )),
        _ => Ok(Step::Propose { meanwhile }),
    }
}
