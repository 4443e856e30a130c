//! Applies resources. A change to another team's waits as a proposal. So, under strict settings, does what is loosened.

use picket_domain::error::{Error, Result};
use picket_domain::events;
use picket_domain::model::{Applied, AppliedResource, Apply, Effect};
use picket_domain::registry::plan::{self, Step, Stored};
use picket_domain::registry::{self, Audience, Checked, Document, Kind, Known, Pace, Resource, diff, ownership};
use picket_proto::names::TeamName;
use picket_proto::token;

use super::change::Change;
use super::resources::{self, Approval};
use super::{Authorized, Service, can, log, publishers};
use crate::store::reviews::NewProposal;
use crate::{clock, store};

const MAX_PROBLEMS_SHOWN: usize = 50;

/// What came of one resource's step.
struct Outcome {
    effect: Effect,
    loosened: Vec<String>,
    /// The review that the change waits in.
    review: Option<i64>,
    /// The team whose reviewers it waits for.
    team: Option<TeamName>,
    /// The reviews that the change has made obsolete.
    superseded: Vec<i64>,
    /// The tighter spec that was put in force while the rest waits.
    meanwhile: Option<Resource>,
}

impl Outcome {
    fn new(effect: Effect) -> Self {
        Self {
            effect,
            loosened: Vec::new(),
            review: None,
            team: None,
            superseded: Vec::new(),
            meanwhile: None,
        }
    }

    fn waiting(review: i64, loosened: Vec<String>) -> Self {
        Self {
            loosened,
            review: Some(review),
            ..Self::new(Effect::Waiting)
        }
    }
}

pub(super) fn nothing_applied(mut problems: Vec<String>) -> String {
    if problems.len() > MAX_PROBLEMS_SHOWN {
        let more = problems.len() - MAX_PROBLEMS_SHOWN;
        problems.truncate(MAX_PROBLEMS_SHOWN);
        problems.push(format!("and {more} more"));
    }
    format!("nothing was applied:\n{}", problems.join("\n"))
}

fn invalid(problems: Vec<String>) -> Error {
    Error::Invalid(nothing_applied(problems))
}

/// Fails with the documents' problems, or returns their warnings.
fn validate(documents: &[Document], known: Known) -> Result<Vec<String>> {
    let documents: Vec<_> = documents.iter().collect();
    let Checked { problems, warnings } = tokio::task::block_in_place(|| registry::check(&documents, known));
    if problems.is_empty() {
        Ok(warnings)
    } else {
        Err(invalid(problems))
    }
}

/// What the request says of the pace overrules each profile's annotations.
fn set_pace(documents: &mut [Document], request: &Apply) -> Result<()> {
    let pace = match (&request.canary, request.urgent) {
        (None, false) => return Ok(()),
        (Some(audience), false) => Pace::Canary(audience.clone()),
        (None, true) => Pace::Urgent,
        (Some(_), true) => return Err(Error::Invalid("an urgent change has no canary".into())),
    };
    for profile in documents
        .iter_mut()
        .filter(|document| document.resource.kind() == Kind::Profile)
    {
        profile.pace = pace.clone();
    }
    Ok(())
}

/// Says so if a canary was asked for and this resource's change goes to every sidecar.
fn untried(resource: &AppliedResource) -> Option<String> {
    let AppliedResource { kind, name, .. } = resource;
    let is_in_force = matches!(
        (kind, resource.effect),
        (Kind::Server, Effect::Changed) | (Kind::Profile, Effect::Created)
    );
    is_in_force.then(|| format!("{kind} {name} goes to every sidecar; only a change to a profile has a canary"))
}

impl Service {
    /// Adds and updates, and deletes only if asked to prune. It never approves or reconnects anything.
    pub async fn apply(&self, request: Apply, actor: &Authorized<can::InTeam<can::Submit>>) -> Result<Applied> {
        let mut documents = tokio::task::block_in_place(|| registry::read(&request.files)).map_err(invalid)?;
        set_pace(&mut documents, &request)?;
        let replay = match request.replay_since {
            Some(since) if request.dry_run => Some(self.begin_replay(since, actor).await?),
            Some(_) => return Err(Error::Invalid("a replay needs a dry run".into())),
            None => None,
        };
        let mut change = self.change(actor).await?;
        let overruled = change.may_overrule_kubernetes(&documents).await?;
        // What these files make must not count towards the prune's limit.
        let prunable = match &request.prune {
            Some(prune) => change.prunable(prune).await?,
            None => Default::default(),
        };
        let mut applied = change.apply(&mut documents).await?;
        applied.warnings.extend(overruled);
        if request.canary.is_some() {
            applied.warnings.extend(applied.resources.iter().filter_map(untried));
        }
        if let Some(prune) = &request.prune {
            let deleted = change.prune(&applied.resources, &prunable, prune).await?;
            applied.resources.extend(deleted);
        }
        if let Some(replay) = replay {
            let wanted = documents.into_iter().map(|document| document.resource);
            applied.replay = Some(replay.run(change, wanted.collect()).await?);
        } else if request.dry_run {
            change.dry_run().await?;
        } else {
            applied.revision = change.commit().await?.revision;
        }
        Ok(applied)
    }
}

impl Change<'_> {
    /// What the documents leave unsaid is filled in.
    pub(super) async fn apply(&mut self, documents: &mut [Document]) -> Result<Applied> {
        documents.sort_by_key(|document| document.resource.kind());
        let mut stored = Vec::new();
        let mut refusals = Vec::new();
        let mut own_servers = Vec::new();
        for Document { resource, source, .. } in documents.iter_mut() {
            let old = resources::stored(self.db(), resource.kind(), resource.name()).await?;
            if let Err(cause) = self.admit(resource, old.as_ref()).await? {
                refusals.push(source.problem(&["metadata"], cause));
            }
            if let (Resource::Server(name, _), Some(old)) = (&*resource, &old)
                && ownership::is_own(self.actor, old)
            {
                own_servers.push(name.clone());
            }
            stored.push(old);
        }
        if !refusals.is_empty() {
            return Err(Error::Forbidden(nothing_applied(refusals)));
        }
        let own_servers: Vec<_> = own_servers.iter().map(|name| name.as_str()).collect();
        store::servers::clear_deleted(self.db(), &own_servers).await?;
        self.submit(documents, &stored).await
    }

    /// Settles a resource's owner. The inner error says why the actor may not even propose it.
    async fn admit(&mut self, new: &mut Resource, old: Option<&Stored>) -> Result<Result<(), String>> {
        let Some(old) = old else {
            let tombstone = store::deletion::tombstone(self.db(), new.kind(), new.name()).await?;
            return Ok(ownership::admit_new(self.actor, new, tombstone.as_ref()));
        };
        plan::keep_unsaid(&old.resource, new);
        if old.resource == *new {
            return Ok(Ok(()));
        }
        if new.kind() == Kind::Publisher {
            self.may_rewrite_publisher(new.name()).await?;
        }
        Ok(ownership::check_kind(self.actor, new.kind()))
    }

    /// Only an administrator may change a proved publisher. Its proof would otherwise vouch for a contact or a domain
    /// that nobody has checked.
    pub(super) async fn may_rewrite_publisher(&mut self, name: &str) -> Result<()> {
        if self.service.governance.is_strict()
            && !self.actor.is_administrator()
            && publishers::find(self.db(), name).await?.proof.is_some()
        {
            return Err(Error::Forbidden(format!(
                "publisher {name} has been proved, so only an administrator can change it"
            )));
        }
        Ok(())
    }

    pub(super) async fn known(&mut self, documents: &[Document]) -> Result<Known> {
        Ok(store::apply::known(self.db(), &Known::tools_wanted(documents)).await?)
    }

    /// Refuses a resource that the registry as it now stands would not take.
    pub(super) async fn check(&mut self, resource: &Resource) -> Result<()> {
        let documents = [Document::from(resource.clone())];
        let known = self.known(&documents).await?;
        validate(&documents, known)?;
        Ok(())
    }

    /// Applies this one resource exactly as it is, and commits.
    pub(super) async fn submit_one(mut self, resource: Resource, stored: Stored) -> Result<Applied> {
        let applied = self.submit(&[Document::derived(resource)], &[Some(stored)]).await?;
        Ok(Applied {
            revision: self.commit().await?.revision,
            ..applied
        })
    }

    /// `stored` has what the registry holds under each document's name.
    async fn submit(&mut self, documents: &[Document], stored: &[Option<Stored>]) -> Result<Applied> {
        let known = self.known(documents).await?;
        let mut warnings = validate(documents, known.clone())?;
        let is_strict = self.service.governance.is_strict();
        let mut holds = Vec::new();
        for (Document { resource, .. }, old) in documents.iter().zip(stored) {
            let is_strict = is_strict || self.reaches_beyond_team(resource, old.as_ref()).await?;
            holds.push(ownership::hold(self.actor, resource.kind(), old.as_ref(), is_strict));
        }
        let split = tokio::task::block_in_place(|| registry::split(documents, stored, &holds, &known));
        let split = split.map_err(invalid)?;
        warnings.extend(split.warnings);
        let steps = plan::steps(documents, stored, split.meanwhile, &self.actor.name, &holds);
        let steps = steps.map_err(|conflicts| Error::Conflict(nothing_applied(conflicts)))?;

        self.enforce_limits();
        let mut resources = Vec::new();
        for ((document, old), step) in documents.iter().zip(stored).zip(steps) {
            let resource = &document.resource;
            let outcome = self.run_step(document, old.as_ref(), step).await?;
            let had_canary = old.as_ref().is_some_and(|old| old.canary.is_some());
            if had_canary && store::canaries::find(self.db(), resource.name()).await?.is_none() {
                warnings.push(format!("this ends the canary of profile {}", resource.name()));
            }
            if let (Effect::Canary, Some(audience)) = (outcome.effect, document.audience()) {
                let members = store::canaries::members(self.db(), resource.name()).await?;
                if !members
                    .iter()
                    .any(|it| it.leased && audience.includes(&it.id, &it.groups))
                {
                    warnings.push(format!(
                        "no running sidecar of profile {} is in {audience}",
                        resource.name()
                    ));
                }
            }
            for id in &outcome.superseded {
                warnings.push(format!(
                    "this supersedes review {id}, of {} {}",
                    resource.kind(),
                    resource.name()
                ));
            }
            resources.push(self.describe(resource, old.as_ref(), outcome).await?);
        }
        for resource in &mut resources {
            if resource.effect != Effect::Unchanged {
                resource.profiles = self.affected_profiles(resource.kind, &resource.name).await?;
            }
        }
        Ok(Applied {
            resources,
            warnings,
            revision: self.revision,
            replay: None,
        })
    }

    async fn run_step(&mut self, document: &Document, old: Option<&Stored>, step: Step) -> Result<Outcome> {
        let operator = &self.actor.name;
        let new = &document.resource;
        match (step, old) {
            (Step::Try(audience), _) => {
                self.start_canary(new, &audience, operator).await?;
                Ok(Outcome::new(Effect::Canary))
            }
            (Step::EndCanary, _) => {
                self.end_canary(new.name(), "roll-back-canary").await?;
                Ok(Outcome::new(Effect::Changed))
            }
            (Step::KeepTrying, _) => Ok(Outcome::new(Effect::Canary)),
            (Step::Replace(loosened), _) => {
                let approval = if loosened.is_empty() {
                    Approval::Keep
                } else {
                    Approval::Resubmit(operator)
                };
                let own = old.and_then(|old| old.proposal_by(operator));
                let mut superseded = self.supersede(own.into_iter().collect()).await?;
                superseded.extend(self.write(new, old, approval).await?);
                Ok(Outcome {
                    loosened,
                    superseded,
                    ..Outcome::new(Effect::Changed)
                })
            }
            (Step::Propose { meanwhile }, Some(old)) => self.tighten_and_propose(document, old, meanwhile).await,
            (Step::CreateUnbound(unbound), _) => {
                self.write(&unbound, None, Approval::Keep).await?;
                self.propose(new, &unbound, None, self.actor.reason.as_deref()).await
            }
            (Step::Wait { review, loosened }, _) => Ok(Outcome::waiting(review, loosened)),
            (Step::Keep, _) => {
                if old
                    .and_then(|old| old.canary.as_ref())
                    .is_some_and(|canary| canary.by == *operator)
                {
                    self.end_canary(new.name(), "roll-back-canary").await?;
                }
                let superseded = self.withdraw_own_proposal(old).await?;
                Ok(Outcome {
                    superseded,
                    ..Outcome::new(Effect::Unchanged)
                })
            }
            (Step::Create, _) | (Step::Propose { .. }, None) => {
                self.write(new, None, Approval::Resubmit(operator)).await?;
                Ok(Outcome::new(Effect::Created))
            }
        }
    }

    /// Puts `meanwhile` in force, and proposes `new`.
    async fn tighten_and_propose(
        &mut self,
        new: &Document,
        old: &Stored,
        meanwhile: Option<Resource>,
    ) -> Result<Outcome> {
        let actor = self.actor;
        let rivals = old.proposals.iter().filter(|open| old.is_rival(open, &actor.name));
        let mut superseded = self.supersede(rivals.collect()).await?;
        if let Some(meanwhile) = &meanwhile {
            superseded.extend(self.write(meanwhile, Some(old), Approval::Keep).await?);
        }
        let reason = old.reason_for(&new.resource, &actor.name, actor.reason.as_deref());
        let proposed = self
            .propose(
                &new.resource,
                meanwhile.as_ref().unwrap_or(&old.resource),
                new.audience(),
                reason.as_deref(),
            )
            .await?;
        Ok(Outcome {
            superseded,
            meanwhile,
            ..proposed
        })
    }

    /// Opens a review of the change from `in_force` to `new`.
    async fn propose(
        &mut self,
        new: &Resource,
        in_force: &Resource,
        canary: Option<&Audience>,
        reason: Option<&str>,
    ) -> Result<Outcome> {
        let actor = self.actor;
        let team = self.deciding_team(in_force, new).await?;
        let loosened = registry::loosened(in_force, new);
        let before = in_force.spec().to_string();
        let after = new.spec().to_string();
        let proposal = NewProposal {
            kind: new.kind(),
            name: new.name(),
            fingerprint: &token::random_id::<16>(),
            spec: &after,
            previous: &before,
            operator: &actor.name,
            loosened: &loosened,
            reason,
            team: team.as_ref(),
            canary,
        };
        let review = store::reviews::insert_proposal(self.db(), proposal).await?;
        self.log(
            log::entry("propose", new.kind().noun(), new.name())
                .before(Some(before))
                .after(after),
        )
        .await?;
        let event = events::change_proposed(new.name(), review, &actor.name, team.as_ref(), clock::now());
        store::announcements::insert(self.db(), event, None).await?;
        Ok(Outcome {
            team,
            ..Outcome::waiting(review, loosened)
        })
    }

    /// An operator who applies what is in force withdraws their own proposal. Returns its review.
    async fn withdraw_own_proposal(&mut self, old: Option<&Stored>) -> Result<Vec<i64>> {
        let Some(own) = old.and_then(|old| old.proposal_by(&self.actor.name)) else {
            return Ok(Vec::new());
        };
        let proposed = &own.resource;
        self.log(log::entry("withdraw", proposed.kind().noun(), proposed.name()).before(Some(proposed.spec())))
            .await?;
        self.supersede(vec![own]).await
    }

    /// What the operator is told of one resource. Its profiles are filled in once every resource is written.
    async fn describe(&mut self, new: &Resource, old: Option<&Stored>, outcome: Outcome) -> Result<AppliedResource> {
        let old = old.map(|old| &old.resource);
        let differences = match old {
            Some(old) if outcome.effect != Effect::Unchanged => {
                diff::differences(&old.spec().to_string(), &new.spec().to_string())
            }
            _ => Vec::new(),
        };
        let tightened = match (&outcome.meanwhile, old) {
            (Some(meanwhile), Some(old)) => registry::loosened(meanwhile, old),
            _ => Vec::new(),
        };
        let in_force = outcome.meanwhile.as_ref().or(old);
        let needs_approval = match (in_force, new) {
            (Some(Resource::Server(_, in_force)), Resource::Server(_, new)) if outcome.review.is_some() => {
                plan::needs_intake(in_force, new)
            }
            _ => self.lacks_approval(new).await?,
        };
        Ok(AppliedResource {
            kind: new.kind(),
            name: new.name().into(),
            effect: outcome.effect,
            differences,
            loosened: outcome.loosened,
            tightened,
            review: outcome.review,
            profiles: Vec::new(),
            needs_approval,
            team: outcome.team,
        })
    }

    async fn affected_profiles(&mut self, kind: Kind, name: &str) -> Result<Vec<String>> {
        match kind {
            Kind::Team | Kind::Publisher | Kind::Webhook => Ok(Vec::new()),
            Kind::Server => Ok(store::apply::profiles_using(self.db(), name).await?),
            Kind::Profile => Ok(vec![name.into()]),
        }
    }
}
