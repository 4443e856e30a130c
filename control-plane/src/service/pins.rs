//! Screens definitions, and pins them.

use picket_domain::error::{Error, Result};
use picket_domain::model::{PinView, SeenDefinition};
use picket_domain::registry::gate::{Novelty, Seen};
use picket_domain::registry::labels;
use picket_guard::defences::varying;
use picket_guard::screening::{self, Finding, Verdict};
use picket_mcp::conform;
use picket_mcp::definition::DefinitionKind;
use picket_proto::fingerprint::Definition;
use picket_proto::labels::ServerLabels;
use picket_proto::lock::Lock;
use picket_proto::policy::Access;
use picket_proto::varying::Varying;

use super::change::{Affected, Change};
use super::{Authorized, Service, can};
use crate::store::pins::{NewPin, OldPins};
pub use crate::store::reviews::Rejections;
use crate::store::{self, Executor};

/// A screened definition, with the reviewer's choices, that is about to be pinned.
pub(super) struct Candidate {
    pub definition: Definition,
    pub findings: Vec<Finding>,
    pub access: Option<Access>,
    pub override_reason: Option<String>,
    /// Whether to pin it even if it was rejected.
    pub overturn: bool,
    pub varies: Vec<Varying>,
}

impl Service {
    pub async fn rejections(&self, server: &str, _: &Authorized<can::View>) -> Result<Rejections> {
        Ok(store::reviews::rejections(&self.pool, server).await?)
    }
}

/// Screens all that a server offers.
pub(super) fn screen(definitions: Vec<SeenDefinition>) -> Result<Vec<Candidate>> {
    tokio::task::block_in_place(|| {
        let shown = definitions.iter().filter(|seen| seen.kind != DefinitionKind::Lock);
        let screener = screening::of_server(shown.map(|seen| seen.text.as_str()));
        let mut candidates = Vec::new();
        for seen in definitions {
            let findings = if seen.kind == DefinitionKind::Lock {
                Lock::parse(&seen.text).map_err(|error| Error::Invalid(error.to_string()))?;
                Vec::new()
            } else {
                screener.findings(&seen.text)
            };
            candidates.push(Candidate {
                definition: Definition::parse(seen.kind, &seen.text)?,
                findings,
                access: seen.access,
                override_reason: seen.override_reason,
                overturn: seen.overturn,
                varies: Vec::new(),
            });
        }
        Ok(candidates)
    })
}

/// Screens a review's definition beside the server's other known definitions, one for each name. A word that two
/// definitions share counts as the server's subject, so no name may be there twice.
pub(super) async fn screen_one(db: impl Executor<'_>, server: &str, definition: &str) -> Result<Vec<Finding>> {
    if Lock::parse(definition).is_ok() {
        return Ok(Vec::new());
    }
    let catalog = store::pins::catalog_with(db, server, definition).await?;
    Ok(tokio::task::block_in_place(|| {
        screening::of_server(catalog.iter().map(String::as_str)).findings(definition)
    }))
}

/// Puts the pinned copy in the place of each definition that differs from it only in the parts that may vary.
pub(super) fn match_varying(candidates: &mut [Candidate], pins: &[PinView]) -> Result<()> {
    for pin in pins.iter().filter(|pin| !pin.varies.is_empty()) {
        for candidate in candidates.iter_mut().filter(|candidate| candidate.has_name_of(pin)) {
            if varying::covers(&pin.definition, &pin.varies, &candidate.definition.text) {
                candidate.definition = Definition::parse(pin.kind, &pin.definition)?;
                candidate.findings = pin.findings.clone();
            }
        }
    }
    Ok(())
}

/// Whether a reviewer pinned as one that writes a tool that says it only reads.
fn was_marked_as_writing(pin: &PinView) -> bool {
    pin.access == Access::Write
        && Definition::parse(pin.kind, &pin.definition).is_ok_and(|pinned| Access::claimed_by(&pinned) == Access::Read)
}

impl Candidate {
    pub fn is_flagged(&self) -> bool {
        Verdict::of(&self.findings) == Verdict::Refuse && self.override_reason.is_none()
    }

    pub fn has_name_of(&self, pin: &PinView) -> bool {
        pin.kind == self.definition.kind && pin.name == self.definition.name
    }

    /// The access that a reviewer has set. A reviewer's word that a tool writes, whatever it says of itself, outlasts a
    /// change to its definition.
    pub fn access_after(&self, pins: &[PinView]) -> Option<Access> {
        if self.access.is_some() {
            return self.access;
        }
        let is_pinned = pins.iter().any(|pin| pin.fingerprint == self.definition.fingerprint);
        if !is_pinned
            && pins
                .iter()
                .any(|pin| self.has_name_of(pin) && was_marked_as_writing(pin))
        {
            return Some(Access::Write);
        }
        None
    }

    /// The access that it would be pinned with.
    pub fn access_to_pin(&self, pins: &[PinView]) -> Access {
        let same = pins.iter().find(|pin| pin.fingerprint == self.definition.fingerprint);
        self.access_after(pins)
            .or(same.map(|pin| pin.access))
            .unwrap_or_else(|| Access::claimed_by(&self.definition))
    }

    /// Compares it with the server's pins and rejections. `overrides` are the labels that the server's entry sets.
    pub fn compare(&self, pins: &[PinView], rejections: &Rejections, overrides: &ServerLabels) -> Seen {
        let live = &self.definition;
        let same = pins.iter().find(|pin| pin.fingerprint == live.fingerprint);
        let previous = same.or_else(|| pins.iter().rfind(|pin| self.has_name_of(pin)));
        let state = match (same, previous) {
            (Some(_), _) => Novelty::Pinned,
            (None, Some(_)) => Novelty::Changed,
            (None, None) => Novelty::New,
        };
        let rejection = rejections.get(&live.fingerprint).cloned();
        let access = self.access_to_pin(pins);
        Seen {
            kind: live.kind,
            name: live.name.clone(),
            state,
            access,
            labels: labels::of_definition(live.kind, &live.name, &live.text, access, overrides),
            fingerprint: live.fingerprint.clone(),
            definition: live.text.to_string(),
            previous: previous.map(|pin| pin.definition.clone()),
            verdict: Verdict::of(&self.findings),
            findings: self.findings.clone(),
            flagged: self.is_flagged() && same.is_none_or(|pin| pin.override_by.is_none()),
            schema_gaps: picket_guard::schema::gaps(&live.text),
            mends: conform::mends(live.kind, &live.text),
            stays_held: rejection.is_some() && !self.overturn,
            rejection,
        }
    }
}

impl Change<'_> {
    /// Pins a changed definition. The pins that it replaces are kept with its review, so that it can be rolled back.
    pub(super) async fn repin(&mut self, server: &str, candidate: &Candidate, old_pins: OldPins) -> Result<()> {
        store::pins::move_to_review(self.db(), server, &candidate.definition, old_pins).await?;
        self.pin(server, candidate).await
    }

    /// Adds the pin and closes its review.
    pub(super) async fn pin(&mut self, server: &str, candidate: &Candidate) -> Result<()> {
        if candidate
            .override_reason
            .as_ref()
            .is_some_and(|reason| reason.trim().is_empty())
        {
            return Err(Error::Invalid("an override needs a reason".into()));
        }
        let actor = self.actor;
        let verdict = Verdict::of(&candidate.findings);
        let pin = NewPin {
            server,
            definition: &candidate.definition,
            access: candidate
                .access
                .unwrap_or_else(|| Access::claimed_by(&candidate.definition)),
            replaces_access: candidate.access.is_some(),
            verdict,
            findings: &candidate.findings,
            varies: &candidate.varies,
            operator: &actor.name,
            reason: actor.reason.as_deref(),
            override_reason: if verdict == Verdict::Refuse {
                candidate.override_reason.as_deref()
            } else {
                None
            },
        };
        store::pins::upsert(self.db(), pin).await?;
        self.enforce_limits();
        self.affects(Affected::Server(server.into()));
        Ok(())
    }
}
