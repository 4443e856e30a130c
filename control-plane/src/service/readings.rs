//! Readings that are made by a reader, for reviewers whose own machines cannot reach a server.

use picket_domain::actor::{Actor, Permission};
use picket_domain::error::{Error, Result};
use picket_domain::model::{AskedReading, Claimed, NewReading, Reading, ReadingAnswer, ReadingJob, ServerDetail};
use picket_domain::registry::Kind;
use picket_domain::text::sanitize;
use picket_proto::policy::{Flow, Standing};
use picket_proto::to_json;

use super::{Authorized, Service, can, log};
use crate::store;
use crate::store::readings::{ClaimedReading, Limits, ReadingRow};

const LIMITS: Limits = Limits {
    max_waiting: 16,
    claim_seconds: 15.0,
    read_seconds: 240.0,
};
const MAX_WARNINGS: usize = 100;

fn missing(id: &str) -> Error {
    Error::NotFound(format!("there is no reading {id:.40}; each is kept for a day"))
}

/// Whether a reader would run a command that is not approved, or send its server secrets that the operator may not have
/// themselves.
fn needs_reviewer(detail: &ServerDetail) -> bool {
    let spec = detail.candidate();
    let is_approved = spec.standing(detail.server.approved_entry.as_ref()) == Standing::Approved;
    // A package is locked afresh, so its dependencies can be code that nobody has approved.
    let is_fetched = spec.entry().destination.fetched_package().is_some();
    let is_vetted = is_approved && detail.server.disconnect.is_none() && !is_fetched;
    !is_vetted && (spec.url.is_none() || spec.has_credentials() || spec.auth.is_some())
}

/// Why a reading has no answer, if its time is up.
fn timeout_fault(row: &ReadingRow) -> Option<String> {
    if row.claim_timed_out {
        Some("no reader took it; start one with `picket reader`".into())
    } else if row.read_timed_out {
        Some("the reader did not finish in time".into())
    } else {
        None
    }
}

impl Service {
    pub async fn ask_reading(
        &self,
        name: &str,
        asked: NewReading,
        actor: &Authorized<can::InTeam<can::Prepare>>,
    ) -> Result<AskedReading> {
        actor.require_owner(&self.pool, Kind::Server, name).await?;
        let detail = self.server_to_read(name, &asked.spec_digest).await?;
        if needs_reviewer(&detail) {
            actor.require(Permission::Review)?;
            if self.governance.is_strict() && detail.submitters().iter().any(|by| actor.is(by)) {
                let why = "reading it runs its command or uses its credentials, so somebody else must ask for that";
                return Err(Error::Conflict(format!("{} put {name} up, and {why}", actor.name)));
            }
        }
        let reading = store::readings::NewReading {
            server: name,
            spec_digest: &asked.spec_digest,
            asked_by: &actor.name,
        };
        let Some(id) = store::readings::insert(&self.pool, reading, &LIMITS).await? else {
            return Err(Error::Conflict(format!(
                "{} readings wait already; try again shortly",
                LIMITS.max_waiting
            )));
        };
        log::entry("ask-reading", "server", name)
            .after(detail.candidate().to_json())
            .write(&self.pool, actor)
            .await?;
        self.find_reading(&id.to_string()).await
    }

    async fn server_to_read(&self, name: &str, spec_digest: &str) -> Result<ServerDetail> {
        let mut db = store::acquire(&self.pool).await?;
        self.detail_if_unchanged(&mut db, name, spec_digest).await
    }

    pub async fn asked_reading(&self, id: &str, _: &Authorized<can::View>) -> Result<AskedReading> {
        self.find_reading(id).await
    }

    async fn find_reading(&self, id: &str) -> Result<AskedReading> {
        let row = store::readings::find(&self.pool, id.parse().ok(), &LIMITS)
            .await?
            .ok_or_else(|| missing(id))?;
        let Some(answer) = &row.answer else {
            let fault = timeout_fault(&row);
            return Ok(AskedReading {
                id: row.id,
                server: row.server,
                reading: None,
                warnings: Vec::new(),
                fault,
            });
        };
        let ReadingAnswer {
            definitions,
            probes,
            warnings,
            fault,
        } = serde_json::from_str(answer)?;
        let reading = match fault {
            None => Some(Reading {
                spec_digest: row.spec_digest,
                definitions,
                probes,
            }),
            Some(_) => None,
        };
        Ok(AskedReading {
            id: row.id,
            server: row.server,
            reading,
            warnings,
            fault,
        })
    }

    /// A reading that can no longer be made is answered with the reason, and the reader gets no job.
    pub async fn claim_reading(&self, reader: &Authorized<can::ReadServers>) -> Result<Claimed> {
        let Some(claimed) = store::readings::claim(&self.pool, &LIMITS).await? else {
            return Ok(Claimed { job: None });
        };
        match self.reading_job(&claimed).await {
            Ok(job) => Ok(Claimed { job: Some(job) }),
            Err(error) => {
                let answer = ReadingAnswer {
                    fault: Some(error.to_string()),
                    ..Default::default()
                };
                self.answer_reading(&claimed.id.to_string(), answer, reader).await?;
                Ok(Claimed { job: None })
            }
        }
    }

    async fn reading_job(&self, claimed: &ClaimedReading) -> Result<ReadingJob> {
        let detail = self.server_to_read(&claimed.server, &claimed.spec_digest).await?;
        let mut token = None;
        if detail.candidate().flow() == Some(Flow::Picket) {
            let asker = Actor {
                name: claimed.asked_by.clone(),
                ..Actor::default()
            };
            token = Some(self.token_to_read(&detail, &asker).await?.token);
        }
        Ok(ReadingJob {
            id: claimed.id,
            entry: detail.candidate().entry(),
            may_be_exposed: detail.may_be_exposed,
            server: detail.server.name,
            token,
            allow_private: self.governance.allow_private.iter().map(ToString::to_string).collect(),
        })
    }

    pub async fn answer_reading(
        &self,
        id: &str,
        mut answer: ReadingAnswer,
        _: &Authorized<can::ReadServers>,
    ) -> Result<()> {
        // What a tool may do, and whether the screen is overruled, are for the reviewer to say.
        for definition in &mut answer.definitions {
            definition.access = None;
            definition.override_reason = None;
        }
        answer.warnings = answer
            .warnings
            .iter()
            .take(MAX_WARNINGS)
            .map(|warning| sanitize(warning))
            .collect();
        answer.fault = answer.fault.as_deref().map(sanitize);
        let is_stored = store::readings::set_answer(&self.pool, id.parse().ok(), &to_json(&answer)).await?;
        if is_stored { Ok(()) } else { Err(missing(id)) }
    }
}
