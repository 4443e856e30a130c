//! Compiles, signs and stores the policies that a change has altered.

use picket_domain::error::{Error, Result};
use picket_domain::flow::grants;
use picket_domain::registry::{self, Budget, Compiled, Footprint, ProfileSpec};
use picket_proto::grpc::{MAX_MESSAGE_BYTES, Signed};
use picket_proto::names::ProfileName;
use picket_proto::policy::{Defence, Manifest, Target};
use picket_proto::{to_json, token};

use super::change::{Affected, Change};
use super::{disconnects, parts};
use crate::store;
use crate::store::policies::{NewPolicy, Selection, Source};

/// Half of a message is left free, so that a disconnect can always be published.
const MAX_POLICY_BYTES: usize = MAX_MESSAGE_BYTES / 2;

/// A policy that has yet to be given its disconnects and its number.
struct Draft<'a> {
    spec: &'a ProfileSpec,
    manifest: Manifest,
    servers: Vec<String>,
    footprint: Footprint,
    /// The size of its servers' pins.
    bytes: usize,
}

impl Change<'_> {
    /// Returns the profiles whose policies were published.
    pub(super) async fn publish_all(&mut self) -> Result<Vec<String>> {
        let mut selection = Selection::default();
        for affected in std::mem::take(&mut self.affected) {
            match affected {
                Affected::Server(name) => {
                    parts::compile(self.db(), &name).await?;
                    selection.servers.push(name);
                }
                Affected::UsersOf(name) => selection.servers.push(name),
                Affected::Profile(name) => selection.profiles.push(name),
                Affected::EveryProfile => selection.every_profile = true,
            }
        }
        let mut published = Vec::new();
        for source in store::policies::sources(self.db(), selection).await? {
            let name = source.name.to_string();
            if self.publish(source).await? {
                published.push(name);
            }
        }
        Ok(published)
    }

    /// Returns whether the profile's policy or its canary's differed, and so both were published.
    async fn publish(&mut self, source: Source) -> Result<bool> {
        let mut main = self.draft(&source, &source.spec).await?;
        let mut canary = match &source.canary {
            Some(canary) => Some(self.draft(&source, &canary.spec).await?),
            None => None,
        };
        let mut servers = main.servers.clone();
        let tried = canary.iter().flat_map(|canary| &canary.servers);
        servers.extend(tried.filter(|server| !main.servers.contains(server)).cloned());

        // Both have every disconnect of either, so a sidecar loses none in going from one to the other.
        let mut standing = disconnects::active(self.db()).await?;
        standing.retain(|disconnect| match &disconnect.target {
            Target::Server { server, .. } | Target::Tool { server, .. } => {
                servers.iter().any(|name| name == server.as_str())
            }
            Target::Profile { profile } => *profile == source.name,
            Target::Caller { .. } | Target::Canary => true,
        });
        main.manifest.disconnects = standing
            .iter()
            .map(|disconnect| self.authority.signer.sign(disconnect))
            .collect();
        let mut contents = to_json(&(&main.manifest, source.spec.lease_seconds(), &source.spec.budget));
        let audience = source.canary.as_ref().map(|canary| canary.audience.clone());
        if let Some(canary) = &mut canary {
            canary.manifest.disconnects.clone_from(&main.manifest.disconnects);
            contents.push_str(&to_json(&(&canary.manifest, &audience, &canary.spec.budget)));
        }
        let digest = token::digest(contents);
        if source.digest.as_ref() == Some(&digest) {
            return Ok(false);
        }

        let offline = |draft: &Draft<'_>| draft.manifest.settings.offline_seconds();
        let row = NewPolicy {
            profile: &source.name,
            digest,
            signed: self.sign(&mut main)?,
            canary: audience.zip(canary.as_mut().map(|canary| self.sign(canary)).transpose()?),
            number: main.manifest.number,
            lease_seconds: source.spec.lease_seconds(),
            offline_seconds: offline(&main).max(canary.as_ref().map_or(0, offline)),
            servers,
            disconnect_ids: standing.iter().map(|disconnect| &disconnect.id).collect(),
            footprint: main.footprint,
        };
        store::policies::upsert(self.db(), row).await?;
        Ok(true)
    }

    async fn draft<'a>(&mut self, source: &Source, spec: &'a ProfileSpec) -> Result<Draft<'a>> {
        let settings = spec.settings(source.egress_reset_at.unwrap_or_default());
        let scope = if settings.is_on(Defence::Allowlist) {
            parts::Scope::Listed
        } else {
            parts::Scope::All
        };
        let parts = parts::of_profile(self.db(), spec, scope).await?;
        let Compiled {
            members,
            names,
            footprint,
            bytes,
        } = registry::compile(spec, &settings, parts);
        let stored_grants = store::grants::bodies(self.db(), source.name.as_str()).await?;
        let manifest = Manifest {
            profile: source.name.clone(),
            number: 0,
            grants: grants::published(stored_grants, &settings.flow).into(),
            settings: settings.into(),
            callers: source.callers.clone().unwrap_or_default(),
            servers: members,
            disconnects: Vec::new(),
        };
        Ok(Draft {
            spec,
            manifest,
            servers: names,
            footprint,
            bytes,
        })
    }

    fn sign(&self, draft: &mut Draft<'_>) -> Result<Signed> {
        draft.manifest.number = (self.revision + 1).cast_unsigned();
        let signed = self.authority.signer.sign(&draft.manifest);
        if self.enforces_limits {
            check_budget(&draft.manifest.profile, &draft.spec.budget, draft.footprint)?;
            check_size(&draft.manifest.profile, signed.statement.len() + draft.bytes)?;
        }
        Ok(signed)
    }
}

fn check_budget(profile: &ProfileName, budget: &Budget, footprint: Footprint) -> Result<()> {
    let excess = budget.excess(footprint);
    if excess.is_empty() {
        return Ok(());
    }
    let advice = "narrow its `tools`, set `search: true`, or raise its `budget`";
    Err(Error::Invalid(format!(
        "nothing was changed: profile {profile} would have {}; {advice}",
        excess.join("; ")
    )))
}

fn check_size(profile: &ProfileName, bytes: usize) -> Result<()> {
    if bytes <= MAX_POLICY_BYTES {
        return Ok(());
    }
    let limit = MAX_POLICY_BYTES >> 20;
    Err(Error::Invalid(format!(
        "the policy of profile {profile} would pass {limit} MiB; split the profile"
    )))
}
