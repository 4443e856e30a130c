//! Changes that wait for review: what an operator's next edit starts from, and what another change does to them.

use picket_domain::error::Result;
use picket_domain::registry::plan::{Proposal, Stored};
use picket_domain::registry::{self, Kind, Resource};

use super::change::Change;
use super::{Authorized, Service, can, resources};
use crate::store;
use crate::store::reviews::Rebased;

/// A resource as one operator would go on editing it.
pub struct Draft {
    /// Their own proposal, or else what is in force.
    pub resource: Resource,
    pub version: i64,
    /// Of their own proposal.
    pub review: Option<i64>,
    /// The reviews of other people's.
    pub other_reviews: Vec<i64>,
    pub has_canary: bool,
}

impl Service {
    pub async fn draft(&self, kind: Kind, name: &str, actor: &Authorized<can::View>) -> Result<Draft> {
        let stored = resources::require(&self.pool, kind, name).await?;
        let own = stored.proposal_by(&actor.name);
        let others = stored.proposals.iter().filter(|open| open.by != actor.name);
        Ok(Draft {
            resource: own.map_or(&stored.resource, |own| &own.resource).clone(),
            version: stored.version,
            has_canary: stored.canary.is_some(),
            review: own.map(|own| own.review),
            other_reviews: others.map(|open| open.review).collect(),
        })
    }
}

impl Change<'_> {
    /// Returns the reviews of those that were still open.
    pub(super) async fn supersede(&mut self, proposals: Vec<&Proposal>) -> Result<Vec<i64>> {
        let mut superseded = Vec::new();
        for open in proposals {
            if store::reviews::supersede(self.db(), open.review).await? {
                superseded.push(open.review);
            }
        }
        Ok(superseded)
    }

    /// Carries each open proposal over to the `new` spec. One that disagrees with the change, or adds nothing to it, is
    /// superseded, and its review returned.
    pub(super) async fn rebase_proposals(&mut self, stored: &Stored, new: &Resource) -> Result<Vec<i64>> {
        let mut obsolete = Vec::new();
        for open in &stored.proposals {
            let rebased = registry::rebase(&stored.resource, new, &open.resource);
            let Some(rebased) = rebased.filter(|rebased| rebased != new) else {
                obsolete.push(open);
                continue;
            };
            let row = Rebased {
                review: open.review,
                spec: rebased.spec().to_string(),
                previous: new.spec().to_string(),
                loosened: registry::loosened(new, &rebased),
                team: self.deciding_team(new, &rebased).await?,
            };
            store::reviews::rebase(self.db(), row).await?;
        }
        self.supersede(obsolete).await
    }
}
