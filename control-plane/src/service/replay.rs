//! Makes a change that is never committed, and puts the calls on record through the policies that it would publish.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use picket_domain::actor::Actor;
use picket_domain::error::{Error, Result};
use picket_domain::model::Replay;
use picket_domain::registry::Resource;
use picket_domain::replay::{Comparison, SidecarReplay, Tally};
use picket_proto::policy::{Manifest, Policy};
use picket_proto::time::Time;
use tokio::sync::MutexGuard;
use tokio::task::block_in_place;

use super::Service;
use super::change::Change;
use super::ownership::ArgumentScope;
use super::resources::{self, Approval};
use crate::clock;
use crate::store::{self, Connection};

const TURN_WAIT: Duration = Duration::from_secs(30);
const MAX_TIME: Duration = Duration::from_secs(120);
const RECORDS_PER_READ: i64 = 4000;
/// A replay starts this much earlier at most, to learn what each caller had read.
const MAX_LEAD_SECONDS: i64 = 7 * 86_400;

/// The right to run this replica's one replay.
pub(super) struct PendingReplay<'a> {
    service: &'a Service,
    since: Time,
    scope: ArgumentScope,
    _turn: MutexGuard<'a, ()>,
}

/// Some profiles' policies at one moment. Each is parsed only when its turn comes.
struct Snapshot {
    manifests: Vec<Manifest>,
    /// By digest.
    parts: HashMap<String, String>,
}

impl Snapshot {
    async fn read(db: &mut Connection, profiles: &[String]) -> Result<Self> {
        let manifests = store::policies::manifests(&mut *db, profiles).await?;
        let members = manifests.iter().flat_map(|manifest| &manifest.servers);
        let digests: BTreeSet<_> = members.map(|member| member.part.as_str()).collect();
        let parts = store::parts::texts_by_digest(db, &Vec::from_iter(digests)).await?;
        Ok(Self {
            manifests,
            parts: parts.into_iter().collect(),
        })
    }

    fn policy(&self, profile: &str) -> Result<Option<Policy>> {
        let Some(manifest) = self
            .manifests
            .iter()
            .find(|manifest| manifest.profile.as_str() == profile)
        else {
            return Ok(None);
        };
        let mut servers = Vec::new();
        for member in &manifest.servers {
            let part = self.parts.get(&member.part).map_or("", String::as_str);
            servers.push(member.apply_to(serde_json::from_str(part)?));
        }
        Ok(Some(manifest.with(servers)))
    }
}

impl Service {
    /// It must come before the registry's lock is taken, since it may wait.
    pub(super) async fn begin_replay(&self, since: Time, actor: &Actor) -> Result<PendingReplay<'_>> {
        if since >= clock::now() {
            return Err(Error::Invalid("a replay must start in the past".into()));
        }
        let turn = tokio::time::timeout(TURN_WAIT, self.replay_turn.lock()).await;
        Ok(PendingReplay {
            _turn: turn.map_err(|_| Error::Conflict("another replay is running; try again shortly".into()))?,
            service: self,
            since,
            scope: self.argument_scope(actor).await?,
        })
    }
}

impl PendingReplay<'_> {
    /// `wanted` are put in force whole, as if every review had been passed. The lock is given up before any call is read.
    pub async fn run(self, mut change: Change<'_>, wanted: Vec<Resource>) -> Result<Replay> {
        let mut tally = Tally::new(self.since);
        for resource in &wanted {
            let stored = resources::require(change.db(), resource.kind(), resource.name()).await?;
            if stored.resource != *resource {
                change.write(resource, Some(&stored), Approval::Keep).await?;
            }
            if change.lacks_approval(resource).await? {
                tally.add_caveat(format!(
                    "Calls to {} count as refused, since it needs approval.",
                    resource.id()
                ));
            }
        }
        let profiles = change.publish_all().await?;
        let new = Snapshot::read(change.db(), &profiles).await?;
        let old = Snapshot::read(&mut *store::acquire(&self.service.pool).await?, &profiles).await?;
        change.dry_run().await?;

        let deadline = Instant::now() + MAX_TIME;
        let names: Vec<_> = profiles.iter().map(String::as_str).collect();
        let chains = store::audit::replay::active_chains(&self.service.reading, &names, self.since).await?;
        for profile in names {
            let Some((old, new)) = old.policy(profile)?.zip(new.policy(profile)?) else {
                continue;
            };
            let may_see_arguments = self.scope.covers(profile);
            let comparison = block_in_place(|| Comparison::new(old, new, may_see_arguments, clock::now().millis()));
            for caveat in comparison.caveats() {
                tally.add_caveat(caveat);
            }
            for chain in chains.iter().filter(|chain| chain.profile == profile) {
                self.replay_chain(chain.id, &comparison, deadline, &mut tally).await?;
            }
        }
        Ok(tally.finish())
    }

    /// Each page is read while the one before it is judged.
    async fn replay_chain(
        &self,
        chain: i64,
        comparison: &Comparison,
        deadline: Instant,
        tally: &mut Tally,
    ) -> Result<()> {
        let start = self
            .since
            .plus_seconds(-(comparison.memory() / 1000).min(MAX_LEAD_SECONDS));
        let read_after = |seq: i64| {
            let pool = self.service.reading.clone();
            tokio::spawn(
                async move { store::audit::replay::decisions(&pool, chain, seq, start, RECORDS_PER_READ).await },
            )
        };
        let mut replay = SidecarReplay::default();
        let mut next = (Instant::now() < deadline).then(|| read_after(0));
        while let Some(reading) = next.take() {
            let page = reading.await.map_err(|error| Error::Internal(error.to_string()))??;
            let last_of_full_page = page.get(RECORDS_PER_READ as usize - 1);
            let is_in_time = Instant::now() < deadline;
            next = last_of_full_page
                .filter(|_| is_in_time)
                .map(|last| read_after(last.seq));
            block_in_place(|| {
                for record in &page {
                    replay.add(comparison, record.at, &record.body, tally);
                }
            });
            if last_of_full_page.is_none() {
                return Ok(());
            }
        }
        let seconds = MAX_TIME.as_secs();
        tally.add_caveat(format!(
            "The replay stopped after {seconds} s, and left calls out. Give a shorter period."
        ));
        Ok(())
    }
}
