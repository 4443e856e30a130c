//! What becomes of one resource that is applied.

use super::loosening::loosened;
use super::{Audience, Document, Pace, ProfileSpec, Resource, ServerSpec, TeamSpec};

/// A resource as the registry has it.
#[derive(Debug)]
pub struct Stored {
    pub resource: Resource,
    pub version: i64,
    /// False for a server that has never been approved, which grants nothing yet.
    pub is_in_force: bool,
    /// Of a server.
    pub submitted_by: Vec<String>,
    pub proposal: Option<Proposal>,
    pub canary: Option<Canary>,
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

fn unbound(resource: &Resource) -> Option<Resource> {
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
        return Ok(Step::Keep);
    }
    let kind = new.kind();
    let name = new.name();
    // The tightening of a change that waits has moved the version on, and its file can still be applied again.
    let audience = document.audience();
    let is_proposed = stored
        .proposal
        .as_ref()
        .is_some_and(|open| open.resource == *new && open.audience.as_ref() == audience);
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
    match &stored.proposal {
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
