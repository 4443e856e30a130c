//! What sidecars tell the registry: that they have enrolled or connected, and what each holds.

use std::collections::BTreeSet;

use picket_domain::actor::Actor;
use picket_domain::error::{Error, Result};
use picket_domain::registry::Audience;
use picket_domain::text::{sanitize, sanitize_id};
use picket_proto::grpc::{Acknowledgement, Hello, Signed};
use picket_proto::policy::{Disconnect, Manifest, Millis};
use picket_proto::signing::{self, SigningKey};
use serde_json::json;

use super::change::Affected;
use super::{Service, log};
use crate::keys::authority::Sidecar;
use crate::store::fleet::{NewSidecar, NewStream, RegistryState, StreamUpdate};
use crate::{clock, store};

/// The numbers in an acknowledgement are capped at this.
const MAX_NUMBER: u64 = 1 << 48;
const MAX_GROUPS: usize = 16;

/// Signs the form of a policy that a sidecar without flow is offered, if that differs from the full one.
type Reduce = fn(&Manifest, &SigningKey) -> Option<Signed>;

/// The state of one sidecar's stream.
#[derive(Clone, Default)]
pub struct StreamStatus {
    pub sidecar: String,
    pub stream: String,
    pub run: String,
    pub acknowledgement: Option<Acknowledgement>,
    /// The number of the last policy that it was offered.
    pub offered: u64,
    /// The end of the last lease that it was sent, by this machine's uptime, which no jump of the clocks moves.
    pub lease_until: Option<Millis>,
    pub has_ended: bool,
    pub has_surrendered: bool,
}

impl StreamStatus {
    /// Keeps a cleaned copy. It is stored in one statement with other sidecars', so nothing in it may make that fail.
    pub fn acknowledge(&mut self, acknowledgement: &Acknowledgement) {
        let policy_number = acknowledgement.policy_number.min(MAX_NUMBER);
        self.acknowledgement = Some(Acknowledgement {
            refusal: sanitize(&acknowledgement.refusal),
            chain: sanitize_id(&acknowledgement.chain),
            // A higher number is from a history that the registry has lost, and says nothing of this one.
            policy_number: if policy_number > self.offered { 0 } else { policy_number },
            anchors: acknowledgement.anchors.min(MAX_NUMBER),
            spooled: acknowledgement.spooled.min(MAX_NUMBER),
        });
    }

    fn to_update(&self, uptime: Millis) -> StreamUpdate<'_> {
        StreamUpdate {
            sidecar: &self.sidecar,
            stream: &self.stream,
            run: &self.run,
            acknowledgement: self.acknowledgement.as_ref(),
            lease_left: self.lease_until.map(|until| until - uptime),
            has_ended: self.has_ended,
            has_surrendered: self.has_surrendered,
        }
    }
}

/// What a stream must know of its sidecar.
pub struct Registered {
    /// The ids of those that it holds.
    pub disconnects: BTreeSet<String>,
    pub groups: Vec<String>,
}

/// The groups that it names, and those of its owner.
fn groups_of(sidecar: &Sidecar, hello: &Hello) -> Vec<String> {
    let owners = sidecar.owner.iter().flat_map(|owner| &owner.groups);
    let groups = hello.groups.iter().take(MAX_GROUPS).chain(owners);
    groups.map(|group| sanitize(group)).collect()
}

/// The error for any request of a revoked sidecar.
pub fn revoked() -> Error {
    Error::Forbidden("this sidecar has been revoked".into())
}

impl Service {
    pub async fn enrol(&self, sidecar: &Sidecar, hostname: &str) -> Result<()> {
        let row = NewSidecar {
            id: &sidecar.id,
            profile: sidecar.profile.as_str(),
            hostname: &sanitize(hostname),
            anchors: self.authority().keyring.serial,
            owner: sidecar.owner.as_ref(),
        };
        if !store::fleet::enrol(&self.pool, row).await? {
            return Err(revoked());
        }
        Ok(())
    }

    /// Records a sidecar's new stream. It may have restarted, so its
    /// waiting calls are void until it reports them again.
    pub async fn register_stream(
        &self,
        sidecar: &Sidecar,
        hello: &Hello,
        replica: &str,
        status: &StreamStatus,
        reduce: Reduce,
    ) -> Result<Registered> {
        let disconnect_ids: BTreeSet<_> = hello
            .disconnects
            .iter()
            .filter_map(|signed| signing::unchecked::<Disconnect>(signed).ok())
            .map(|disconnect| disconnect.id)
            .collect();
        let stream = NewStream {
            sidecar: NewSidecar {
                id: &sidecar.id,
                profile: sidecar.profile.as_str(),
                hostname: &sanitize(&hello.hostname),
                anchors: hello.anchors,
                owner: sidecar.owner.as_ref(),
            },
            version: &sanitize(&hello.version),
            enforces_flow: hello.enforces_flow,
            groups: groups_of(sidecar, hello),
            replica,
            stream: &status.stream,
            run: &status.run,
            disconnect_ids: disconnect_ids.iter().collect(),
        };
        let Some(registry) = store::fleet::open_stream(&self.pool, stream).await? else {
            if store::fleet::is_revoked(&self.pool, &sidecar.id).await? {
                return Err(revoked());
            }
            return Err(Error::Forbidden(
                "another process has this sidecar's identity, so --state-dir is a copy; give this one a new folder"
                    .into(),
            ));
        };
        let audience = registry
            .canary_audience
            .as_ref()
            .and_then(|text| text.parse::<Audience>().ok());
        let is_in_canary = audience.is_some_and(|audience| audience.includes(&sidecar.id, &registry.groups));
        let wanted = if is_in_canary {
            &registry.canary_signature
        } else {
            &registry.policy_signature
        };
        let mut policy_ahead = self.policy_ahead(hello, wanted.as_ref(), &registry);
        if let Some(number) = policy_ahead
            && let Some(is_wanted) = self.holds_current_form(sidecar, hello, is_in_canary, reduce).await?
        {
            policy_ahead = None;
            if !is_wanted {
                self.publish_past(sidecar, number).await?;
            }
        }
        if policy_ahead.is_some() || registry.known_disconnects < disconnect_ids.len() as i64 {
            self.catch_up(sidecar, hello, policy_ahead).await?;
        }
        if registry.policy_number.is_none() {
            return Err(Error::NotFound(format!(
                "profile {} is not in the registry",
                sidecar.profile
            )));
        }
        Ok(Registered {
            disconnects: disconnect_ids,
            groups: registry.groups,
        })
    }

    /// The number of the sidecar's policy, if that is validly signed, is not the one that is wanted, and is no older.
    fn policy_ahead(&self, hello: &Hello, wanted: Option<&Vec<u8>>, registry: &RegistryState) -> Option<i64> {
        let signed = hello.policy.as_ref()?;
        if wanted == Some(&signed.signature) {
            return None;
        }
        let policy = signing::open::<Manifest>(&self.authority().keys, signed).ok()?;
        let number = policy.number.cast_signed();
        if registry.policy_number.is_some_and(|current| number < current) {
            return None;
        }
        Some(number)
    }

    /// None unless the sidecar holds the registry's policy or its canary's, whole or reduced. Otherwise, whether that is
    /// the form which it is now to have.
    async fn holds_current_form(
        &self,
        sidecar: &Sidecar,
        hello: &Hello,
        is_in_canary: bool,
        reduce: Reduce,
    ) -> Result<Option<bool>> {
        let mut held = None;
        let stored = store::policies::signed(&self.pool, sidecar.profile.as_str()).await?;
        for (whole, is_canary) in stored.into_iter().zip([false, true]) {
            let reduced = reduce(&signing::unchecked(&whole)?, &self.authority().signer);
            let readable = reduced.as_ref().filter(|_| !hello.enforces_flow).unwrap_or(&whole);
            if is_canary == is_in_canary && hello.policy.as_ref() == Some(readable) {
                return Ok(Some(true));
            }
            if hello.policy.as_ref() == Some(&whole) || hello.policy == reduced {
                held = Some(false);
            }
        }
        Ok(held)
    }

    /// For a sidecar that has been upgraded, or has changed its groups. It takes another form of its policy only under a
    /// higher number.
    async fn publish_past(&self, sidecar: &Sidecar, number: i64) -> Result<()> {
        let actor = Actor::system("a sidecar needs another form of its policy");
        let mut change = self.change(&actor).await?;
        if change.number_past(sidecar.profile.as_str(), number).await? {
            change.affects(Affected::Profile(sidecar.profile.to_string()));
            change.commit().await?;
        }
        Ok(())
    }

    /// For a sidecar that knows more than Postgres does, as after a restore from a backup. Adopts its disconnects, and
    /// publishes policies with numbers above its own.
    async fn catch_up(&self, sidecar: &Sidecar, hello: &Hello, policy_ahead: Option<i64>) -> Result<()> {
        let actor = Actor::system("a sidecar was ahead of the database");
        let mut change = self.change(&actor).await?;
        let mut adopted = Vec::new();
        for signed in &hello.disconnects {
            let Ok(disconnect) = signing::open::<Disconnect>(&change.authority.every_key, signed) else {
                continue;
            };
            if store::disconnects::insert(change.db(), &disconnect).await? {
                adopted.push(disconnect);
            }
        }
        // The registry may have caught up with another sidecar meanwhile.
        let is_still_ahead = match policy_ahead {
            Some(number) => change.number_past(sidecar.profile.as_str(), number).await?,
            None => false,
        };
        if !is_still_ahead && adopted.is_empty() {
            return Ok(());
        }
        tracing::warn!(
            "sidecar {} is ahead of the database, which must have been restored; catching up",
            sidecar.id
        );
        let after = json!({"disconnects": adopted, "policy": policy_ahead});
        change
            .log(log::entry("catch-up", "sidecar", &sidecar.id).after(after))
            .await?;
        change.affects(Affected::EveryProfile);
        change.commit().await?;
        Ok(())
    }

    /// Stores the streams' states. That of a stream that a newer one has replaced changes nothing.
    pub async fn record_statuses(&self, statuses: &[&StreamStatus]) -> Result<()> {
        let mut db = store::acquire(&self.pool).await?;
        // Read after the wait for a connection, which would otherwise lengthen each lease.
        let uptime = clock::uptime();
        let updates: Vec<_> = statuses.iter().map(|status| status.to_update(uptime)).collect();
        Ok(store::fleet::update_streams(&mut *db, &updates).await?)
    }
}
