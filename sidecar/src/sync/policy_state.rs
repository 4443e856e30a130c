//! The policy, disconnects and lease that a sidecar has received and verified. No I/O: time is an argument.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use picket_proto::grpc::{Signed, Update};
use picket_proto::names::ProfileName;
use picket_proto::policy::{Disconnect, Lease, Manifest, Member, Millis, Policy, Reconnect, Ruling, ServerPolicy};
use picket_proto::signing::{self, PublicKey, SigningError};
use picket_proto::token;
use serde::{Deserialize, Serialize};

use crate::clock::Moment;
use crate::lease::{LeaseDeadline, SavedLeaseDeadline, Timeline};

#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    #[error(transparent)]
    Signature(#[from] SigningError),
    #[error("it is for profile {0}, which is not this sidecar's")]
    Foreign(ProfileName),
    #[error("policy {offered} is no newer than policy {held}, which is in force")]
    Older { offered: u64, held: u64 },
    #[error("its lease is missing, or is for another policy")]
    Lease,
    #[error("its lease had run out when it arrived")]
    Expired,
    #[error("a server's part of it is missing or altered")]
    MissingPart,
}

/// The signed statements that a sidecar keeps on disk and presents when it connects.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Statements {
    pub policy: Option<Signed>,
    pub disconnects: Vec<Signed>,
}

struct VerifiedPolicy {
    signed: Signed,
    digest: String,
    members: Vec<Member>,
    policy: Arc<Policy>,
}

pub struct PolicyState {
    keys: Vec<PublicKey>,
    profile: ProfileName,
    policy: Option<VerifiedPolicy>,
    /// By id.
    disconnects: BTreeMap<String, (Signed, Disconnect)>,
    pub lease_deadline: Option<LeaseDeadline>,
    /// Only a joined machine gets the profile's offline allowance.
    pub is_joined: bool,
}

impl PolicyState {
    pub fn new(keys: Vec<PublicKey>, profile: ProfileName) -> Self {
        Self {
            keys,
            profile,
            policy: None,
            disconnects: BTreeMap::new(),
            lease_deadline: None,
            is_joined: false,
        }
    }

    /// Replaces the trusted keys. If none stays, as after enrolling again, the policy is dropped: the registry's
    /// numbers may have started again.
    pub fn trust(&mut self, keys: &[PublicKey]) {
        if !keys.iter().any(|key| self.keys.contains(key)) {
            self.policy = None;
            self.lease_deadline = None;
        }
        self.keys = keys.into();
    }

    pub fn policy(&self) -> Option<&Arc<Policy>> {
        self.policy.as_ref().map(|held| &held.policy)
    }

    /// The hashes of the parts that the policy is made of.
    pub fn parts(&self) -> impl Iterator<Item = &str> {
        self.policy
            .iter()
            .flat_map(|held| &held.members)
            .map(|member| member.part.as_str())
    }

    pub fn number(&self) -> u64 {
        self.policy().map_or(0, |policy| policy.number)
    }

    pub fn lease_left(&self, now: Moment) -> Duration {
        let left = self.lease_deadline.map_or(0, |deadline| deadline.left(now));
        Duration::from_millis(left.try_into().unwrap_or_default())
    }

    /// Whether the lease and its offline allowance are both over. False if there is no lease.
    pub fn has_lease_expired(&self, now: Moment) -> bool {
        self.lease_deadline.is_some_and(|deadline| !deadline.serves(now))
    }

    pub fn disconnects(&self) -> impl Iterator<Item = &Disconnect> {
        self.disconnects.values().map(|(_, disconnect)| disconnect)
    }

    pub fn statements(&self) -> Statements {
        Statements {
            policy: self.policy.as_ref().map(|held| held.signed.clone()),
            disconnects: self.disconnects.values().map(|(signed, _)| signed.clone()).collect(),
        }
    }

    /// Restores what an earlier run saved, checking it as if it had just arrived.
    pub fn restore(
        &mut self,
        saved: Statements,
        parts: &[String],
        saved_lease: Option<SavedLeaseDeadline>,
        now: Moment,
        boot_id: Option<&str>,
    ) -> Result<(), Rejection> {
        self.disconnects = read_disconnects(&saved.disconnects)?;
        self.policy = saved
            .policy
            .map(|signed| self.open_policy(signed, parts, None))
            .transpose()?;
        if let Some(held) = &self.policy {
            self.disconnects.extend(read_disconnects(&held.policy.disconnects)?);
        }
        let resumed = saved_lease.and_then(|saved| saved.resume(boot_id));
        self.lease_deadline =
            resumed.filter(|deadline| deadline.policy_number == self.number() && deadline.serves(now));
        Ok(())
    }

    /// Applies all of an update or none of it. Returns whether the policy or the disconnects changed.
    pub fn apply(
        &mut self,
        update: Update,
        parts: &[String],
        timeline: &mut Timeline,
        now: Moment,
    ) -> Result<bool, Rejection> {
        let lease: Lease = signing::open(&self.keys, update.lease.as_ref().ok_or(Rejection::Lease)?)?;
        let is_held = |signed: &Signed| self.policy.as_ref().is_some_and(|held| held.signed == *signed);
        let offered = match update.policy {
            Some(signed) if !is_held(&signed) => Some(self.open_policy(signed, parts, Some(&lease))?),
            _ => None,
        };
        let VerifiedPolicy { policy, digest, .. } =
            offered.as_ref().or(self.policy.as_ref()).ok_or(Rejection::Lease)?;
        if lease.profile != self.profile || lease.policy_number != policy.number || lease.policy_digest != *digest {
            return Err(Rejection::Lease);
        }
        let mut lease_deadline = timeline.lease_deadline(&lease, update.lease_age_ms.into(), now);
        if !lease_deadline.holds(now) {
            return Err(Rejection::Expired);
        }
        if self.is_joined {
            lease_deadline.offline = Millis::from(policy.settings.offline_seconds()) * 1000;
        }
        let mut disconnects = self.disconnects.clone();
        for signed in &update.reconnects {
            disconnects.remove(&signing::open::<Reconnect>(&self.keys, signed)?.disconnect);
        }
        disconnects.extend(read_disconnects(&policy.disconnects)?);

        let changed = offered.is_some() || !disconnects.keys().eq(self.disconnects.keys());
        self.lease_deadline = Some(lease_deadline);
        self.disconnects = disconnects;
        if offered.is_some() {
            self.policy = offered;
        }
        Ok(changed)
    }

    /// The update's rulings that are signed by this sidecar's control plane.
    pub fn rulings(&self, update: &Update) -> Vec<Ruling> {
        update
            .rulings
            .iter()
            .filter_map(|signed| signing::open(&self.keys, signed).ok())
            .collect()
    }

    /// Verifies a policy. If a verified lease names its digest, its own signature need not be checked.
    fn open_policy(
        &self,
        signed: Signed,
        parts: &[String],
        lease: Option<&Lease>,
    ) -> Result<VerifiedPolicy, Rejection> {
        let digest = signed.digest();
        let is_in_lease = lease.is_some_and(|lease| lease.policy_digest == digest);
        let mut manifest: Manifest = if is_in_lease {
            signing::unchecked(&signed)
        } else {
            signing::open(&self.keys, &signed)
        }?;
        if manifest.profile != self.profile {
            return Err(Rejection::Foreign(manifest.profile));
        }
        if manifest.number <= self.number() {
            return Err(Rejection::Older {
                offered: manifest.number,
                held: self.number(),
            });
        }
        // What is unchanged stays the same object, so that nothing is compared or built again.
        if let Some(old) = self.policy().filter(|old| old.settings == manifest.settings) {
            manifest.settings = old.settings.clone();
        }
        let servers = match &self.policy {
            Some(held) if held.members == manifest.servers => held.policy.servers.clone(),
            _ => self.assemble_servers(&manifest.servers, parts)?,
        };
        let policy = manifest.with(servers).into();
        Ok(VerifiedPolicy {
            signed,
            digest,
            policy,
            members: manifest.servers,
        })
    }

    /// Builds each member's policy from a part that is already held, or else from one of `parts`.
    fn assemble_servers(&self, members: &[Member], parts: &[String]) -> Result<Vec<Arc<ServerPolicy>>, Rejection> {
        let mut held = HashMap::new();
        if let Some(current) = &self.policy {
            for (member, server) in current.members.iter().zip(&current.policy.servers) {
                held.insert(&member.part, (member, server));
            }
        }
        let sent: HashMap<_, _> = parts.iter().map(|part| (token::digest(part), part)).collect();
        let assemble = |member: &Member| match held.get(&member.part) {
            Some((old, server)) if *old == member => Ok(Arc::clone(server)),
            Some((_, server)) => Ok(member.apply_to(ServerPolicy::clone(server))),
            None => {
                let text = sent.get(&member.part).ok_or(Rejection::MissingPart)?;
                let server = serde_json::from_str(text).map_err(|error| SigningError::Content("policy", error))?;
                Ok(member.apply_to(server))
            }
        };
        members.iter().map(assemble).collect()
    }
}

/// Does not check signatures. A disconnect outlasts the key that signed it and can only restrict, so that is left to
/// the control plane.
fn read_disconnects(all: &[Signed]) -> Result<BTreeMap<String, (Signed, Disconnect)>, SigningError> {
    let mut by_id = BTreeMap::new();
    for signed in all {
        let disconnect: Disconnect = signing::unchecked(signed)?;
        by_id.insert(disconnect.id.clone(), (signed.clone(), disconnect));
    }
    Ok(by_id)
}

#[cfg(test)]
#[path = "policy_state_tests.rs"]
mod tests;
