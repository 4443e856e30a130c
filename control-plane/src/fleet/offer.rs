//! The policy and lease that a replica offers to all the sidecars of one profile. They share it, so a fleet costs
//! Postgres no more than one sidecar does.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use picket_domain::error::{Error, Result};
use picket_domain::registry::Audience;
use picket_proto::grpc::{Signed, TokenKey};
use picket_proto::laptop::Laptops;
use picket_proto::names::ProfileName;
use picket_proto::policy::{Lease, Manifest, Millis};
use picket_proto::signing;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::reduced;
use crate::clock;
use crate::keys::authority::Authority;
use crate::keys::token_keys::Holder;
use crate::service::{CanaryPolicy, LeasedPolicy, Service};

const MAX_RENEWAL_INTERVAL: Duration = Duration::from_secs(30);
/// A difference this large counts as a jump in time. It is more than an answer from Postgres usually takes.
const JUMP_THRESHOLD: Millis = 3000;

/// The hashes of a policy's parts.
pub type PartSet = Arc<HashSet<String>>;

pub fn parts_of(policy: &Signed) -> PartSet {
    let members = signing::unchecked::<Manifest>(policy)
        .into_iter()
        .flat_map(|policy| policy.servers);
    Arc::new(members.map(|member| member.part).collect())
}

/// A profile's signed policy, with caches of what sidecars need beside it.
pub struct PublishedPolicy {
    pub signed: Signed,
    pub number: u64,
    pub laptops: Option<Laptops>,
    digest: String,
    /// What a sidecar without flow is sent, if it cannot read `signed`.
    reduced: Option<ReducedPolicy>,
    pub parts: PartSet,
    pub disconnects: BTreeSet<String>,
    /// The parts that have been read so far, by their hashes.
    part_texts: Mutex<HashMap<String, String>>,
    /// The reconnects that have been looked up, by the disconnect's id. `None` if that disconnect still stands.
    reconnects: Mutex<HashMap<String, Option<Signed>>>,
}

struct ReducedPolicy {
    signed: Signed,
    digest: String,
}

/// A lease will vouch for this policy, so whoever can write to Postgres must not be able to choose it.
fn verified_manifest(signed: &Signed, profile: &ProfileName, number: u64, authority: &Authority) -> Result<Manifest> {
    match signing::open::<Manifest>(&authority.keys, signed) {
        Ok(manifest) if manifest.profile == *profile && manifest.number == number => Ok(manifest),
        _ => Err(Error::Internal(format!(
            "the stored policy of profile {profile} is not one that this registry signed"
        ))),
    }
}

impl PublishedPolicy {
    fn new(
        signed: Signed,
        manifest: Manifest,
        disconnects: BTreeSet<String>,
        last: Option<&Arc<Self>>,
        authority: &Authority,
    ) -> Self {
        let reduced = reduced::sign(&manifest, &authority.signer).map(|signed| ReducedPolicy {
            digest: signed.digest(),
            signed,
        });
        let parts: PartSet = Arc::new(manifest.servers.into_iter().map(|member| member.part).collect());
        // An unchanged set is shared, so that `missing_parts` can compare pointers.
        let parts = match last {
            Some(last) if last.parts == parts => last.parts.clone(),
            _ => parts,
        };
        Self {
            digest: signed.digest(),
            signed,
            reduced,
            number: manifest.number,
            laptops: manifest.settings.laptops.clone(),
            parts,
            disconnects,
            part_texts: Mutex::default(),
            reconnects: Mutex::default(),
        }
    }

    /// The texts of the parts that are not among `held`. `None` if a newer policy has replaced one of them.
    pub async fn missing_parts(&self, held: &PartSet, service: &Service) -> Result<Option<Vec<String>>> {
        if Arc::ptr_eq(held, &self.parts) {
            return Ok(Some(Vec::new()));
        }
        let wanted: Vec<_> = self.parts.difference(held).collect();
        let mut part_texts = self.part_texts.lock().await;
        let unread: Vec<_> = wanted
            .iter()
            .filter(|digest| !part_texts.contains_key(**digest))
            .map(|digest| digest.as_str())
            .collect();
        if !unread.is_empty() {
            part_texts.extend(service.parts(&unread).await?);
        }
        Ok(wanted
            .into_iter()
            .map(|digest| part_texts.get(digest).cloned())
            .collect())
    }

    /// The reconnects for a sidecar that holds these disconnects. `held` becomes what it will hold after this policy.
    pub async fn reconnects_for(&self, held: &mut BTreeSet<String>, service: &Service) -> Result<Vec<Signed>> {
        let dropped: Vec<_> = held.difference(&self.disconnects).cloned().collect();
        let mut reconnects = Vec::new();
        if !dropped.is_empty() {
            let mut cache = self.reconnects.lock().await;
            let unread: Vec<_> = dropped
                .iter()
                .filter(|id| !cache.contains_key(*id))
                .map(String::as_str)
                .collect();
            if !unread.is_empty() {
                let mut found = service.reconnects(&unread).await?;
                for id in unread {
                    cache.insert(id.to_owned(), found.remove(id));
                }
            }
            for id in &dropped {
                if let Some(Some(reconnect)) = cache.get(id) {
                    reconnects.push(reconnect.clone());
                    held.remove(id);
                }
            }
        }
        held.extend(self.disconnects.iter().cloned());
        Ok(reconnects)
    }
}

/// When a lease was issued.
#[derive(Clone, Copy)]
pub struct IssueTime {
    /// The registry's time.
    pub at: Millis,
    /// Postgres's clock and this machine's.
    pub clocks: [Millis; 2],
    /// The moment just before Postgres was asked.
    pub read_at: Instant,
    /// This machine's uptime just after Postgres answered.
    pub uptime: Millis,
}

impl IssueTime {
    /// How old the lease is, by whichever clock says more, since an `Instant` does not count sleep.
    pub fn age(&self) -> Duration {
        let millis = (clock::now().millis() - self.at).max(clock::uptime() - self.uptime);
        self.read_at
            .elapsed()
            .max(Duration::from_millis(millis.try_into().unwrap_or_default()))
    }

    /// Whether the machine has slept since, or the registry's time has jumped.
    pub fn is_outdated(&self) -> bool {
        let passed = self.read_at.elapsed().as_millis() as Millis;
        (clock::now().millis() - self.at - passed).abs() > JUMP_THRESHOLD
    }
}

/// What one sidecar is sent of an [`Offer`].
pub struct Statements<'a> {
    pub policy: &'a Signed,
    pub lease: &'a Signed,
}

/// One fresh read of a profile's policy, and the lease that was signed on it.
pub struct Offer {
    pub policy: Arc<PublishedPolicy>,
    lease: Signed,
    /// The same lease for the reduced policy, if there is one.
    reduced_lease: Option<Signed>,
    pub issued: IssueTime,
    pub token_key: TokenKey,
    pub lifetime: Duration,
    /// What the sidecars of a canary are offered instead.
    canary: Option<(Audience, Arc<Self>)>,
}

impl Offer {
    pub fn new(
        mut leased: LeasedPolicy,
        issued: IssueTime,
        last: Option<&Self>,
        authority: &Authority,
    ) -> Result<Self> {
        let last_canary = last.and_then(|last| last.canary.as_ref());
        let statement = leased.statement.take();
        let signature = std::mem::take(&mut leased.signature);
        let stored_canary = leased.canary.take();
        let published = |signed: Signed, last: Option<&Self>| -> Result<_> {
            let manifest = verified_manifest(&signed, &leased.profile, leased.number, authority)?;
            let last = last.map(|last| &last.policy);
            Ok(Arc::new(PublishedPolicy::new(
                signed,
                manifest,
                leased.disconnects.clone(),
                last,
                authority,
            )))
        };
        let (policy, canary) = match (statement, last) {
            (Some(statement), _) => {
                // An older replica knows no canary, and leaves its policy behind under an earlier number.
                let canary = stored_canary.and_then(
                    |CanaryPolicy {
                         audience,
                         statement,
                         signature,
                     }| {
                        let last = last_canary.map(|(_, offer)| &**offer);
                        Some((audience, published(Signed { statement, signature }, last).ok()?))
                    },
                );
                (published(Signed { statement, signature }, last)?, canary)
            }
            (None, Some(last)) => {
                let canary = last_canary.map(|(audience, offer)| (audience.clone(), offer.policy.clone()));
                (last.policy.clone(), canary)
            }
            (None, None) => return Err(Error::Internal("a policy has no statement".into())),
        };
        let mut offer = Self::leasing(policy, &leased, issued, authority)?;
        if let Some((audience, policy)) = canary {
            offer.canary = Some((audience, Self::leasing(policy, &leased, issued, authority)?.into()));
        }
        Ok(offer)
    }

    /// This offer, or its canary's if the sidecar is in that.
    pub fn for_sidecar(self: &Arc<Self>, id: &str, groups: &[String]) -> Arc<Self> {
        match &self.canary {
            Some((audience, offer)) if audience.includes(id, groups) => offer.clone(),
            _ => self.clone(),
        }
    }

    fn leasing(
        policy: Arc<PublishedPolicy>,
        leased: &LeasedPolicy,
        issued: IssueTime,
        authority: &Authority,
    ) -> Result<Self> {
        let LeasedPolicy {
            ref profile,
            number,
            lease_seconds,
            sidecars,
            ..
        } = *leased;
        let issued_at = issued.at;
        let expires_at = issued_at + Millis::from(lease_seconds) * 1000;
        let lease_for = |digest: &str| {
            authority.signer.sign(&Lease {
                profile: profile.clone(),
                policy_number: number,
                policy_digest: digest.to_owned(),
                issued_at,
                expires_at,
                clocks: issued.clocks.into(),
                sidecars,
            })
        };
        Ok(Self {
            token_key: authority
                .token_keys
                .at(Holder::Profile(profile.as_str(), lease_seconds), issued_at)?
                .0,
            lease: lease_for(&policy.digest),
            reduced_lease: policy.reduced.as_ref().map(|reduced| lease_for(&reduced.digest)),
            policy,
            canary: None,
            issued,
            lifetime: Duration::from_secs(lease_seconds.unsigned_abs().into()),
        })
    }

    /// The form of the policy that a sidecar can read, and the lease that names it.
    pub fn statements_for(&self, enforces_flow: bool) -> Statements<'_> {
        match (&self.policy.reduced, &self.reduced_lease) {
            (Some(reduced), Some(lease)) if !enforces_flow => Statements {
                policy: &reduced.signed,
                lease,
            },
            _ => Statements {
                policy: &self.policy.signed,
                lease: &self.lease,
            },
        }
    }

    /// How often each sidecar is sent a lease.
    pub fn renewal_interval(&self) -> Duration {
        (self.lifetime / 3).min(MAX_RENEWAL_INTERVAL)
    }

    pub fn stale_at(&self) -> Instant {
        self.issued.read_at + self.renewal_interval() / 3
    }

    /// When the lease runs out, by this machine's uptime.
    pub fn end(&self) -> Millis {
        self.issued.uptime + self.lifetime.as_millis() as Millis
    }
}
