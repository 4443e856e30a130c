//! Shows, decides and rolls back reviews of held definitions and proposed changes.

use picket_domain::actor::{Actor, Permission};
use picket_domain::error::{Error, Result};
use picket_domain::model::{
    Applied, Page, Paging, Replay, ReplayQuery, Review, ReviewDecision, ReviewDetail, ReviewKind, ReviewQuery,
    ReviewState, Revision,
};
use picket_domain::registry::{Kind, Resource, diff, plan};
use picket_guard::defences::varying;
use picket_mcp::conform;
use picket_mcp::definition::DefinitionKind;
use picket_proto::fingerprint::Definition;
use picket_proto::varying::Varying;
use serde_json::json;

use super::change::{Affected, Change};
use super::resources::{self, Approval};
use super::{Authorized, Service, can, log, pins, review_labels};
use crate::clock;
use crate::store::pins::OldPins;
use crate::store::reviews::ReviewRow;
use crate::store::{self, Executor, review_queue};

const WEEK_SECONDS: i64 = 7 * 86_400;

/// What a review is of.
enum Subject<'a> {
    Definition { server: &'a str, kind: DefinitionKind },
    Resource(Kind),
}

fn subject(review: &Review) -> Result<Subject<'_>> {
    Ok(match review.kind {
        ReviewKind::Server => Subject::Resource(Kind::Server),
        ReviewKind::Profile => Subject::Resource(Kind::Profile),
        ReviewKind::Publisher => Subject::Resource(Kind::Publisher),
        ReviewKind::Team => Subject::Resource(Kind::Team),
        kind => Subject::Definition {
            server: review.server.as_deref().unwrap_or_default(),
            kind: serde_json::from_value(json!(kind))?,
        },
    })
}

fn parse_resource(kind: Kind, name: &str, spec: &str) -> Result<Resource> {
    Ok(Resource::new(kind, name, serde_json::from_str(spec)?)?)
}

fn log_entry<'a>(action: &'a str, review: &'a Review, varies: &[Varying]) -> log::Entry<'a> {
    let Review {
        id,
        server,
        kind,
        name,
        fingerprint,
        ..
    } = review;
    let entry = match server {
        Some(server) => log::entry(action, "server", server),
        None => log::entry(action, kind, name),
    };
    let mut after = json!({"review": id, "kind": kind, "name": name, "fingerprint": fingerprint});
    if let Some(after) = after.as_object_mut().filter(|_| !varies.is_empty()) {
        after.insert("varies".into(), json!(varies));
    }
    entry.after(after)
}

async fn find(db: impl Executor<'_>, id: &str) -> Result<ReviewRow> {
    let row = store::reviews::find(db, id.parse().ok()).await?;
    row.ok_or_else(|| Error::NotFound(format!("there is no review {id:.40}; see `picket review list`")))
}

fn require_decider(actor: &Actor, review: &Review) -> Result<()> {
    if review.kind == ReviewKind::Team {
        return actor.require(Permission::Administer);
    }
    actor.require_for(
        Permission::Review,
        review.team.as_ref(),
        &format!("review {}", review.id),
    )
}

fn replaced_since(id: &str) -> Error {
    Error::Conflict(format!(
        "what review {id} approved has been replaced since; roll the later change back first"
    ))
}

impl Service {
    pub async fn reviews(
        &self,
        search: &ReviewQuery,
        paging: &Paging,
        _: &Authorized<can::View>,
    ) -> Result<Page<Review>> {
        let [before] = paging.numbers()?.unwrap_or([i64::MAX]);
        let reviews = store::reviews::list(&self.pool, search, before, paging.rows()).await?;
        Ok(paging.page(reviews, |review| review.id.to_string()))
    }

    pub async fn review(&self, id: &str, _: &Authorized<can::View>) -> Result<ReviewDetail> {
        let row = find(&self.pool, id).await?;
        let mut db = store::acquire(&self.pool).await?;
        let labels = review_labels::changes(&mut db, &row).await?;
        let ReviewRow {
            review,
            definition,
            previous,
            seen,
            ..
        } = row;
        let (mut findings, mut mends, mut new_times) = Default::default();
        if let Subject::Definition { server, kind } = subject(&review)? {
            findings = pins::screen_one(&mut *db, server, &definition).await?;
            mends = conform::mends(kind, &definition);
            new_times = varying::fields_with_new_times(previous.as_deref().unwrap_or_default(), &definition);
        }
        let differences = previous
            .as_ref()
            .map(|previous| diff::differences(previous, &definition))
            .unwrap_or_default();
        let fields = differences
            .iter()
            .map(|difference| difference.field.clone())
            .filter(|field| !field.is_empty())
            .collect();
        let diff = diff::lines(previous.as_deref(), &definition);
        Ok(ReviewDetail {
            review,
            definition,
            previous,
            fields,
            differences,
            diff,
            findings,
            seen,
            labels,
            new_times,
            mends,
        })
    }

    pub async fn decide_review(
        &self,
        id: &str,
        decision: ReviewDecision,
        actor: &Authorized<can::InTeam<can::Review>>,
    ) -> Result<Revision> {
        let mut change = self.change(actor).await?;
        if let Some(server) = find(change.db(), id).await?.review.server {
            review_queue::lock(change.db(), &server).await?;
        }
        let mut row = find(change.db(), id).await?;
        require_decider(actor, &row.review)?;
        if decision.seen.as_ref().is_some_and(|seen| *seen != row.seen) {
            return Err(Error::Conflict(format!(
                "review {id} has changed since it was shown to you; look at it again"
            )));
        }
        match subject(&row.review)? {
            Subject::Definition { server, kind } if row.gave_way => {
                let definition = Definition::parse(kind, &row.definition)?;
                review_queue::reopen(change.db(), row.review.id, server, &definition).await?;
                row.review.state = ReviewState::Open;
            }
            Subject::Resource(_) if !decision.varies.is_empty() => {
                return Err(Error::Invalid("only a part of a definition can vary".into()));
            }
            _ => {}
        }
        store::reviews::set_previous(change.db(), row.review.id, row.previous.as_deref()).await?;
        if !decision.approve && !decision.varies.is_empty() {
            return Err(Error::Invalid("only an approval can let a part vary".into()));
        }
        match (row.review.state, subject(&row.review)?) {
            (ReviewState::Open, _) if !decision.approve => {
                change.close_review(row.review.id, ReviewState::Rejected).await?
            }
            (ReviewState::Open, Subject::Resource(kind)) => change.approve_proposal(&row, kind).await?,
            (ReviewState::Open | ReviewState::Rejected, Subject::Definition { server, kind }) if decision.approve => {
                let candidate = change.candidate(server, kind, &row.definition, &decision).await?;
                if candidate.is_flagged() {
                    let advice = format!(
                        "see review {id}; if it is honest, overrule the screen, with a reason (`--override`, in \
                         the CLI)"
                    );
                    return Err(Error::Conflict(format!("the screen refuses this {kind}: {advice}")));
                }
                let old_pins = if decision.keep_old {
                    OldPins::Keep
                } else {
                    OldPins::Replace
                };
                change.repin(server, &candidate, old_pins).await?;
                change.close_covered_reviews(server, &candidate).await?;
            }
            (state, _) => return Err(Error::Conflict(format!("review {id} is already {state}"))),
        }
        let action = if decision.approve {
            "approve-review"
        } else {
            "reject-review"
        };
        if let Some(server) = &row.review.server {
            review_queue::settle(change.db(), server).await?;
        }
        change.log(log_entry(action, &row.review, &decision.varies)).await?;
        change.commit().await
    }

    /// Takes back an open proposal of the actor's own.
    pub async fn withdraw_proposal(&self, id: &str, actor: &Authorized<can::InTeam<can::Prepare>>) -> Result<Revision> {
        let mut change = self.change(actor).await?;
        let review = find(change.db(), id).await?.review;
        if review.proposed_by.as_ref() != Some(&actor.name) {
            return Err(Error::Forbidden(format!(
                "only whoever proposed review {} can withdraw it",
                review.id
            )));
        }
        if !store::reviews::supersede(change.db(), review.id).await? {
            return Err(Error::Conflict(format!(
                "review {} is already {}",
                review.id, review.state
            )));
        }
        change.log(log_entry("withdraw", &review, &[])).await?;
        change.commit().await
    }

    /// What the calls on record would have met if an open review had been approved.
    pub async fn replay_review(&self, id: &str, query: ReplayQuery, actor: &Authorized<can::View>) -> Result<Replay> {
        let since = query.since.unwrap_or_else(|| clock::now().plus_seconds(-WEEK_SECONDS));
        let replay = self.begin_replay(since, actor).await?;
        let mut change = self.change(actor).await?;
        let row = find(change.db(), id).await?;
        if row.review.state != ReviewState::Open {
            return Err(Error::Conflict(format!("review {id} is already {}", row.review.state)));
        }
        let mut wanted = Vec::new();
        match subject(&row.review)? {
            Subject::Resource(kind) => wanted.push(parse_resource(kind, &row.review.name, &row.definition)?),
            Subject::Definition { server, kind } => {
                let candidate = change
                    .candidate(server, kind, &row.definition, &ReviewDecision::default())
                    .await?;
                change.repin(server, &candidate, OldPins::Replace).await?;
            }
        }
        replay.run(change, wanted).await
    }

    /// Puts back what an approved review replaced. The review then stands as rejected.
    pub async fn roll_back(&self, id: &str, actor: &Authorized<can::InTeam<can::Review>>) -> Result<Applied> {
        let mut change = self.change(actor).await?;
        let ReviewRow {
            review,
            definition,
            previous,
            ..
        } = find(change.db(), id).await?;
        require_decider(actor, &review)?;
        if review.state != ReviewState::Approved {
            return Err(Error::Conflict(format!(
                "review {id} is {}, so there is nothing to roll back",
                review.state
            )));
        }
        change.log(log_entry("roll-back", &review, &[])).await?;
        match subject(&review)? {
            Subject::Definition { server, .. } => {
                // A sidecar's report could otherwise open a review of what this pins again.
                review_queue::lock(change.db(), server).await?;
                let was_pinned = store::pins::delete(change.db(), server, &review.fingerprint).await?;
                if !was_pinned {
                    return Err(replaced_since(id));
                }
                store::pins::restore_from_review(change.db(), server, review.id).await?;
                change.affects(Affected::Server(server.into()));
                change.close_review(review.id, ReviewState::Rejected).await?;
                Ok(Applied {
                    revision: change.commit().await?.revision,
                    ..Applied::default()
                })
            }
            Subject::Resource(kind) => {
                let stored = resources::require(change.db(), kind, &review.name).await?;
                if stored.resource != parse_resource(kind, &review.name, &definition)? {
                    return Err(replaced_since(id));
                }
                change.close_review(review.id, ReviewState::Rejected).await?;
                let previous = parse_resource(kind, &review.name, previous.as_deref().unwrap_or_default())?;
                change.submit_one(previous, stored).await
            }
        }
    }
}

impl Change<'_> {
    pub(super) async fn close_review(&mut self, review: i64, state: ReviewState) -> Result<()> {
        let actor = self.actor;
        Ok(store::reviews::close(self.db(), review, state, &actor.name, actor.reason.as_deref()).await?)
    }

    /// Screens a held definition, and adds the reviewer's choices.
    async fn candidate(
        &mut self,
        server: &str,
        kind: DefinitionKind,
        text: &str,
        decision: &ReviewDecision,
    ) -> Result<pins::Candidate> {
        let override_reason = if decision.overrides {
            Some(self.actor.reason.clone().unwrap_or_default())
        } else {
            None
        };
        varying::check(text, &decision.varies).map_err(Error::Invalid)?;
        let mut candidate = pins::Candidate {
            findings: pins::screen_one(self.db(), server, text).await?,
            definition: Definition::parse(kind, text)?,
            access: decision.access,
            override_reason,
            overturn: true,
            varies: decision.varies.clone(),
        };
        let detail = self.service.detail(self.db(), server).await?;
        candidate.access = candidate.access_after(&detail.pins);
        Ok(candidate)
    }

    /// Closes the other reviews of a name that differ from its new pin only where that may vary.
    async fn close_covered_reviews(&mut self, server: &str, pinned: &pins::Candidate) -> Result<()> {
        let namesakes = review_queue::namesakes(self.db(), server, &pinned.definition).await?;
        let covered = namesakes
            .iter()
            .filter(|other| varying::covers(&pinned.definition.text, &pinned.varies, &other.definition));
        let reviews: Vec<_> = covered.filter_map(|other| other.review).collect();
        Ok(review_queue::release_reviews(self.db(), &reviews).await?)
    }

    async fn approve_proposal(&mut self, row: &ReviewRow, kind: Kind) -> Result<()> {
        let name = &row.review.name;
        let new = parse_resource(kind, name, &row.definition)?;
        let is_own = row.review.proposed_by.as_ref().is_some_and(|by| self.actor.is(by));
        if is_own && self.service.governance.is_strict() {
            return Err(Error::Conflict(format!(
                "{} proposed this, so somebody else must approve it",
                self.actor.name
            )));
        }
        let stored = resources::require(self.db(), kind, name).await?;
        if let (Resource::Server(_, old), Resource::Server(_, new)) = (&stored.resource, &new)
            && plan::needs_intake(old, new)
        {
            let advice = format!("run `picket server review {name}`, and then `picket server approve {name}`");
            return Err(Error::Conflict(format!(
                "this changes what runs or what it holds, so it goes through intake: {advice}"
            )));
        }
        if kind == Kind::Publisher {
            self.may_rewrite_publisher(name).await?;
        }
        // A server may have become sensitive since the proposal was made.
        let team = self.deciding_team(&stored.resource, &new).await?;
        self.actor
            .require_for(Permission::Review, team.as_ref(), "this change")?;
        self.check(&new).await?;
        self.close_review(row.review.id, ReviewState::Approved).await?;
        self.enforce_limits();
        if let (Some(audience), Some(by)) = (&row.review.canary, &row.review.proposed_by) {
            return self.start_canary(&new, audience, by).await;
        }
        self.write(&new, Some(&stored), Approval::Keep).await?;
        Ok(())
    }
}
