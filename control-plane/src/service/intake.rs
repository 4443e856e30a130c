//! Examines a server at the intake gate, and approves it.

use std::collections::BTreeSet;

use picket_domain::actor::Actor;
use picket_domain::error::{Error, Result};
use picket_domain::model::{Examination, Examine, Reading, ReviewState, Revision, ServerDetail};
use picket_domain::registry::gate::{self, Facts, Impact, Novelty, Report, Seen};
use picket_domain::registry::{self, Kind, Resource, Weight};
use picket_mcp::definition::DefinitionKind;
use picket_proto::policy::{Access, Pin};
use picket_proto::probe::Probes;
use picket_proto::{to_json, token};

use super::change::{Affected, Change};
use super::pins::{self, Candidate};
use super::resources::{self, Approval};
use super::{Authorized, Service, can, evidence, log, parts, publishers};
use crate::clock;
use crate::store::intake::NewApproval;
use crate::store::pins::OldPins;
use crate::store::{self, Connection};

/// What approving these definitions would do to each profile that lists the server.
async fn impacts(db: &mut Connection, name: &str, candidates: &[&Candidate]) -> Result<Vec<Impact>> {
    let mut pins = Vec::new();
    let mut tools = Vec::new();
    for candidate in candidates {
        let definition = &candidate.definition;
        pins.push(Pin {
            flagged: candidate.is_flagged(),
            access: Access::Write,
            definition: definition.clone(),
        });
        if definition.kind == DefinitionKind::Tool {
            tools.push(definition.name.as_str());
        }
    }
    let mut impacts = Vec::new();
    for profile in store::intake::profiles_listing(&mut *db, name, &tools).await? {
        let spec = profile.spec;
        let mut parts = parts::of_profile(db, &spec, parts::Scope::Listed).await?;
        if let Some(part) = parts.iter_mut().find(|part| part.server == name) {
            part.weight = Weight::of(&pins, spec.tools.get(name));
        }
        let after = registry::compile(&spec, &spec.settings(0), parts).footprint;
        impacts.push(Impact {
            profile: profile.name,
            spec,
            before: profile.footprint,
            after,
            shared_names: profile.shared_names,
        });
    }
    Ok(impacts)
}

impl Service {
    /// Answers the gate's questions for the spec that is up for approval, with these live definitions.
    async fn run_gate(
        &self,
        db: &mut Connection,
        detail: &ServerDetail,
        candidates: &[Candidate],
        probes: Option<&Probes>,
        actor: &Actor,
    ) -> Result<Examination> {
        let name = detail.server.name.as_str();
        let spec = detail.candidate();
        let now = clock::now();
        let rejections = store::reviews::rejections(&mut *db, name).await?;
        let definitions: Vec<_> = tokio::task::block_in_place(|| {
            candidates
                .iter()
                .map(|candidate| candidate.compare(&detail.pins, &rejections, &spec.labels))
                .collect()
        });
        let mut admitted = Vec::new();
        let mut to_pin = Vec::new();
        for (candidate, seen) in candidates.iter().zip(&definitions) {
            if !seen.stays_held {
                admitted.push(candidate);
                to_pin.push(seen.clone());
            }
        }

        let evidence::OnRecord {
            signature,
            scan,
            exceptions,
        } = evidence::on_record(db, name, spec).await?;
        let facts = Facts {
            publisher: publishers::find(&mut *db, spec.publisher.as_str()).await?,
            impacts: impacts(db, name, &admitted).await?,
            neighbours: store::intake::neighbours(&mut *db, name).await?,
            called: store::intake::called_tools(&mut *db, name).await?,
            scan_lifetime: self.governance.scan_lifetime,
            definitions: &to_pin,
            name: &detail.server.name,
            spec,
            now,
            signature,
            scan,
            exceptions,
            probes,
        };
        let fingerprints: BTreeSet<_> = definitions.iter().map(|seen| &seen.fingerprint).collect();
        let report = Report {
            server: detail.server.name.clone(),
            spec: spec.to_json(),
            examined_by: actor.name.clone(),
            examined_at: now,
            submitted_by: detail.submitters().into(),
            strict: self.governance.is_strict(),
            seen: format!("{:.32}", token::digest(to_json(&(spec.digest(), fingerprints)))),
            answers: tokio::task::block_in_place(|| gate::answers(&facts)),
            pins: to_pin
                .iter()
                .map(|seen| [seen.kind.to_string(), seen.name.clone(), seen.fingerprint.to_string()])
                .collect(),
        };

        let mut obstacles = report.obstacles(&facts.publisher, actor);
        if store::servers::is_deleted(&mut *db, name).await? {
            obstacles.push("Its Kubernetes object has been deleted. Apply it again first.".into());
        }
        if let Some(package) = spec.entry().destination.fetched_package()
            && gate::lock_of(package, &to_pin).is_none()
        {
            obstacles.push("Its reading has no lock of its package, or that lock has been rejected.".into());
        }
        let last_seen = store::intake::last_seen(db, name, &actor.name).await?;
        Ok(Examination {
            last_seen,
            report,
            definitions,
            obstacles,
        })
    }

    /// The server, unless the spec that is up for approval is no longer the one with this digest.
    pub(super) async fn detail_if_unchanged(
        &self,
        db: &mut Connection,
        name: &str,
        spec_digest: &str,
    ) -> Result<ServerDetail> {
        let detail = self.detail(db, name).await?;
        if detail.spec_digest != spec_digest {
            return Err(Error::Conflict(format!(
                "the entry of {name} changed while it was under review; review it again"
            )));
        }
        Ok(detail)
    }

    pub async fn examine(
        &self,
        name: &str,
        Examine { reading, remember }: Examine,
        actor: &Authorized<can::InTeam<can::Prepare>>,
    ) -> Result<Examination> {
        actor.require_owner(&self.pool, Kind::Server, name).await?;
        let mut candidates = pins::screen(reading.definitions)?;
        let mut db = store::acquire(&self.pool).await?;
        let detail = self.detail_if_unchanged(&mut db, name, &reading.spec_digest).await?;
        pins::match_varying(&mut candidates, &detail.pins)?;
        let examination = self
            .run_gate(&mut db, &detail, &candidates, reading.probes.as_ref(), actor)
            .await?;
        if remember {
            store::intake::set_last_seen(&mut *db, name, &actor.name, &examination.report.seen).await?;
        }
        Ok(examination)
    }

    /// Pins exactly what the reviewer saw: the spec by its digest, and these definitions.
    pub async fn approve_server(
        &self,
        name: &str,
        reading: Reading,
        actor: &Authorized<can::InTeam<can::Review>>,
    ) -> Result<Revision> {
        if actor.reason.is_none() && reading.definitions.iter().any(|definition| definition.overturn) {
            return Err(Error::Invalid("give a reason for overturning a rejection".into()));
        }
        let mut candidates = pins::screen(reading.definitions)?;
        let mut change = self.change(actor).await?;
        actor.require_owner(change.db(), Kind::Server, name).await?;
        let detail = self
            .detail_if_unchanged(change.db(), name, &reading.spec_digest)
            .await?;
        change.require_intake_reviewer(&detail).await?;
        store::review_queue::lock(change.db(), name).await?;
        pins::match_varying(&mut candidates, &detail.pins)?;
        for candidate in &mut candidates {
            candidate.access = candidate.access_after(&detail.pins);
        }
        let Examination {
            report,
            definitions,
            obstacles,
            ..
        } = self
            .run_gate(change.db(), &detail, &candidates, reading.probes.as_ref(), actor)
            .await?;
        if !obstacles.is_empty() {
            return Err(Error::Conflict(format!(
                "server {name} cannot be approved yet:\n{}",
                obstacles.join("\n")
            )));
        }

        change.approve_proposed_spec(&detail).await?;
        let entry = detail.candidate().entry();
        let report_json = to_json(&report);
        let approval = NewApproval {
            server: name,
            entry: &entry,
            operator: &actor.name,
            report: &report_json,
            probes: reading.probes.as_ref(),
            exceptions: report.exceptions_needed(),
        };
        store::intake::approve(change.db(), approval).await?;
        change.replace_pins(&detail, &candidates, &definitions).await?;
        if detail.server.approved_entry.as_ref() != Some(&entry) {
            store::reviews::supersede_all(change.db(), name).await?;
        }
        store::review_queue::settle(change.db(), name).await?;
        change
            .log(log::entry("approve", "server", name).after(report_json))
            .await?;
        change.affects(Affected::Server(name.into()));
        change.commit().await
    }
}

impl Change<'_> {
    /// Puts the server's open proposal in force, if it has one.
    async fn approve_proposed_spec(&mut self, detail: &ServerDetail) -> Result<()> {
        let Some(proposal) = &detail.proposal else {
            return Ok(());
        };
        let name = &detail.server.name;
        let stored = resources::require(self.db(), Kind::Server, name.as_str()).await?;
        let new = Resource::Server(name.clone(), proposal.spec.clone().into());
        self.check(&new).await?;
        self.close_review(proposal.review, ReviewState::Approved).await?;
        self.write(&new, Some(&stored), Approval::Resubmit(&proposal.by))
            .await?;
        Ok(())
    }

    /// Pins each candidate that does not stay held, and unpins the names that the server no longer offers.
    /// `definitions` has the comparison of each candidate with the old pins.
    async fn replace_pins(
        &mut self,
        detail: &ServerDetail,
        candidates: &[Candidate],
        definitions: &[Seen],
    ) -> Result<()> {
        let server = detail.server.name.as_str();
        // A definition that is still as pinned keeps its other approved variants.
        let still_pinned = definitions.iter().filter(|seen| seen.state == Novelty::Pinned);
        let mut current_names: BTreeSet<_> = still_pinned.map(|seen| (seen.kind, &seen.name)).collect();
        for (candidate, seen) in candidates.iter().zip(definitions) {
            if seen.stays_held {
                continue;
            }
            if seen.state == Novelty::Pinned || detail.server.approved_entry.is_none() {
                self.pin(server, candidate).await?;
            } else {
                let is_first_of_its_name = current_names.insert((seen.kind, &seen.name));
                let old_pins = if is_first_of_its_name {
                    OldPins::Replace
                } else {
                    OldPins::Keep
                };
                self.repin(server, candidate, old_pins).await?;
            }
        }
        let offered: Vec<_> = definitions.iter().map(|seen| (seen.kind, seen.name.as_str())).collect();
        Ok(store::pins::delete_except(self.db(), server, &offered).await?)
    }
}
