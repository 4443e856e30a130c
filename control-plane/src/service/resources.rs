//! Reads and writes resources.

use picket_domain::error::{Error, Result};
use picket_domain::model::{Exported, Page, Paging, Profile, Revision};
use picket_domain::registry::plan::{Canary, Proposal, Stored};
use picket_domain::registry::{Kind, Resource};
use picket_proto::policy::{Entry, Standing};

use super::change::{Affected, Change};
use super::{Authorized, Service, can, log};
use crate::store::servers::ApprovalUpdate;
use crate::store::{self, Executor};

pub(super) fn missing(kind: Kind, name: &str) -> Error {
    let noun = kind.noun();
    Error::NotFound(format!("there is no {noun} named {name:?}; see `picket {noun} list`"))
}

pub(super) async fn stored(db: impl Executor<'_>, kind: Kind, name: &str) -> Result<Option<Stored>> {
    let Some(row) = store::resources::find(db, kind, name).await? else {
        return Ok(None);
    };
    let resource = Resource::new(kind, name, row.spec)?;
    let mut proposals = Vec::new();
    for open in row.proposals {
        proposals.push(Proposal {
            review: open.review,
            by: open.by,
            reason: open.reason,
            audience: open.canary,
            resource: Resource::new(kind, name, open.spec)?,
        });
    }
    let canary = match row.canary {
        Some(canary) => Some(Canary {
            audience: canary.audience,
            by: canary.started_by,
            resource: Resource::new(kind, name, canary.spec)?,
        }),
        None => None,
    };
    Ok(Some(Stored {
        submitted_by: row.submitted_by,
        canary,
        resource,
        version: row.version,
        is_in_force: row.is_in_force,
        proposals,
    }))
}

pub(super) async fn require(db: impl Executor<'_>, kind: Kind, name: &str) -> Result<Stored> {
    stored(db, kind, name).await?.ok_or_else(|| missing(kind, name))
}

/// What becomes of a server's approval when its spec is replaced.
#[derive(Clone, Copy)]
pub(super) enum Approval<'a> {
    /// It carries over to the new entry.
    Keep,
    /// It does not cover a changed entry, and this operator is among that entry's submitters.
    Resubmit(&'a str),
}

impl Change<'_> {
    /// Puts a spec in force, and ends any canary. Returns the reviews of the proposals that this supersedes.
    pub(super) async fn write(
        &mut self,
        new: &Resource,
        old: Option<&Stored>,
        approval: Approval<'_>,
    ) -> Result<Vec<i64>> {
        let name = new.name();
        let old_resource = old.map(|old| &old.resource);
        store::resources::upsert(self.db(), new).await?;
        match new {
            Resource::Server(server, spec) => {
                self.follow_publisher(server, &spec.publisher).await?;
                let old_entry = match old_resource {
                    Some(Resource::Server(_, old)) => Some(old.entry()),
                    _ => None,
                };
                self.update_approval(name, old_entry, spec.entry(), approval).await?;
                self.affects(Affected::Server(name.into()));
            }
            Resource::Profile(..) => {
                self.end_canary(name, "end-canary").await?;
                if old_resource.is_some_and(|old| old.owner() != new.owner()) {
                    store::requests::hand_over(self.db(), name, new.owner()).await?;
                }
                self.affects(Affected::Profile(name.into()));
            }
            Resource::Team(..) | Resource::Publisher(..) | Resource::Webhook(..) => {}
        }
        let action = if old.is_some() { "change" } else { "create" };
        let entry = log::entry(action, new.kind().noun(), name)
            .before(old_resource.map(Resource::spec))
            .after(new.spec());
        self.log(entry).await?;
        match old {
            Some(old) => self.rebase_proposals(old, new).await,
            None => Ok(Vec::new()),
        }
    }

    async fn update_approval(
        &mut self,
        name: &str,
        old: Option<Entry>,
        new: Entry,
        approval: Approval<'_>,
    ) -> Result<()> {
        let approved = store::servers::approved_entry(self.db(), name).await?;
        let was_approved = approved.is_some() && approved == old;
        let (approved_entry, submitter) = match approval {
            Approval::Keep if was_approved => (Some(new), None),
            Approval::Keep => (None, Some(self.actor.name.as_str())),
            Approval::Resubmit(by) => (None, Some(by)),
        };
        let update = ApprovalUpdate {
            approved_entry,
            submitter,
            replaces_submitters: was_approved,
        };
        Ok(store::servers::update_approval(self.db(), name, update).await?)
    }

    /// Whether a resource is a server that is not approved as it stands.
    pub(super) async fn lacks_approval(&mut self, resource: &Resource) -> Result<bool> {
        let Resource::Server(name, _) = resource else {
            return Ok(false);
        };
        let server = store::servers::spec_and_approval(self.db(), name.as_str()).await?;
        Ok(server.is_some_and(|server| server.spec.standing(server.approved_entry.as_ref()) != Standing::Approved))
    }
}

impl Service {
    /// Every resource, each without the keys that only repeat a default.
    pub async fn export(&self, paging: &Paging, _: &Authorized<can::View>) -> Result<Page<Exported>> {
        let rows = store::resources::export(&self.pool, paging.after(), paging.rows()).await?;
        let rows = paging.page(rows, |row| row.cursor.clone());
        let mut items = Vec::new();
        for row in rows.items {
            let exported = row.resource;
            let spec = Resource::new(exported.kind, &exported.name, exported.spec)?.spec();
            items.push(Exported { spec, ..exported });
        }
        Ok(Page {
            items,
            next_cursor: rows.next_cursor,
        })
    }

    /// The resource as a registry file has it, with its version.
    pub async fn document(&self, kind: Kind, name: &str, _: &Authorized<can::View>) -> Result<serde_json::Value> {
        let exported = store::resources::export_one(&self.pool, kind, name)
            .await?
            .ok_or_else(|| missing(kind, name))?;
        Ok(Resource::new(kind, name, exported.spec)?.document(Some(exported.version)))
    }

    pub async fn profiles(&self, paging: &Paging, _: &Authorized<can::View>) -> Result<Page<Profile>> {
        let profiles = store::resources::list_profiles(&self.pool, paging.after(), paging.rows()).await?;
        Ok(paging.page(profiles, |profile| profile.name.to_string()))
    }

    pub async fn profile(&self, name: &str, _: &Authorized<can::View>) -> Result<Profile> {
        self.find_profile(name).await
    }

    pub(super) async fn find_profile(&self, name: &str) -> Result<Profile> {
        store::resources::find_profile(&self.pool, name)
            .await?
            .ok_or_else(|| missing(Kind::Profile, name))
    }

    /// Lets callers whose remembered values were lost make untrusted calls without approval again.
    pub async fn reset_egress(&self, profile: &str, actor: &Authorized<can::InTeam<can::Decide>>) -> Result<Revision> {
        actor.require_owner(&self.pool, Kind::Profile, profile).await?;
        let mut change = self.change(actor).await?;
        require(change.db(), Kind::Profile, profile).await?;
        store::resources::reset_egress(change.db(), profile, &actor.name).await?;
        change.log(log::entry("reset-egress", "profile", profile)).await?;
        change.affects(Affected::Profile(profile.into()));
        change.commit().await
    }
}
