//! What is on record about one release of a server: its signature, its scan and its exceptions.

use picket_domain::error::{Error, Result};
use picket_domain::model::{NewException, NewScan, Revision, ServerDetail};
use picket_domain::registry::Kind;
use picket_domain::registry::gate::{Check, Exception};
use picket_domain::registry::scan::{self, LatestScan, Scan};
use picket_domain::registry::{ServerSpec, Signature};
use picket_proto::time::Time;
use picket_proto::to_json;
use serde_json::json;

use super::change::Affected;
use super::{Authorized, Service, can, log};
use crate::clock;
use crate::store::{self, Connection};

const MAX_EXCEPTION_SECONDS: u32 = 366 * 86_400;

pub(super) struct OnRecord {
    pub signature: Option<Signature>,
    pub scan: Option<LatestScan>,
    pub exceptions: Vec<Exception>,
}

pub(super) async fn on_record(db: &mut Connection, name: &str, spec: &ServerSpec) -> Result<OnRecord> {
    let release = spec.release_digest();
    Ok(OnRecord {
        signature: store::evidence::signature(&mut *db, name, &release, spec.publisher.as_str()).await?,
        scan: store::evidence::scan(&mut *db, name, &release).await?,
        exceptions: store::evidence::exceptions(db, name, &release).await?,
    })
}

/// The end of the exception, if one is in force, that lets this command start on a system that cannot confine it.
pub(super) async fn exposed_until(db: &mut Connection, name: &str, spec: &ServerSpec) -> Result<Option<Time>> {
    if spec.url.is_some() {
        return Ok(None);
    }
    Ok(store::evidence::exception_end(db, name, &spec.release_digest(), Check::Hiding).await?)
}

/// Only an exception that is on record can be withdrawn.
fn require_exceptions(detail: &ServerDetail, checks: &[Check]) -> Result<()> {
    let name = &detail.server.name;
    for check in checks {
        if !detail.exceptions.iter().any(|exception| exception.check == *check) {
            return Err(Error::Conflict(format!(
                "{name} has no exception from {check}; see `picket server show {name}`"
            )));
        }
    }
    Ok(())
}

impl Service {
    pub async fn attach_scan(
        &self,
        name: &str,
        NewScan { results, made_at }: NewScan,
        actor: &Authorized<can::InTeam<can::Prepare>>,
    ) -> Result<Scan> {
        actor.require_owner(&self.pool, Kind::Server, name).await?;
        if results.len() > scan::MAX_BYTES {
            return Err(Error::Invalid(format!(
                "a scan may be at most {} MiB",
                scan::MAX_BYTES >> 20
            )));
        }
        let now = clock::now();
        let made_at = made_at.map_or(now, |made_at| made_at.min(now));
        let scan =
            tokio::task::block_in_place(|| scan::read(&results, made_at, &actor.name)).map_err(Error::Invalid)?;
        let mut change = self.change(actor).await?;
        let release = self.detail(change.db(), name).await?.candidate().release_digest();
        store::evidence::upsert_scan(change.db(), name, &release, &scan).await?;
        if scan.is_serious() {
            // Whoever granted an exception had not seen these findings.
            store::evidence::delete_exception(change.db(), name, &release, Check::Scan).await?;
        }
        change
            .log(log::entry("attach-scan", "server", name).after(to_json(&scan)))
            .await?;
        change.commit().await?;
        Ok(scan)
    }

    /// Grants exceptions or, with no `until`, withdraws them. An approval of the same release that rests on them ends
    /// when they do.
    pub async fn except(
        &self,
        name: &str,
        NewException { checks, until }: NewException,
        actor: &Authorized<can::InTeam<can::Review>>,
    ) -> Result<Revision> {
        actor.require_owner(&self.pool, Kind::Server, name).await?;
        let act = actor.act(clock::now())?;
        let now = clock::now();
        let is_out_of_range =
            until.is_some_and(|until| until <= now || until > now.plus_seconds(MAX_EXCEPTION_SECONDS));
        if checks.is_empty() || is_out_of_range {
            return Err(Error::Invalid(
                "an exception names a check, and ends in the future, within 366 days".into(),
            ));
        }
        let mut change = self.change(actor).await?;
        let detail = self.detail(change.db(), name).await?;
        let is_withdrawal = until.is_none();
        if !is_withdrawal {
            change.require_intake_reviewer(&detail).await?;
        }
        if is_withdrawal {
            require_exceptions(&detail, &checks)?;
        } else if self.governance.is_strict() && detail.submitters().iter().any(|by| actor.is(by)) {
            return Err(Error::Conflict(format!(
                "{} submitted {name}, so somebody else must grant its exceptions",
                actor.name
            )));
        } else if checks.contains(&Check::Hiding) && detail.candidate().url.is_some() {
            return Err(Error::Invalid(format!(
                "{name} needs no exception from hiding: it is not a command"
            )));
        }

        let release = detail.candidate().release_digest();
        for check in &checks {
            let exception = store::evidence::NewException {
                server: name,
                release: &release,
                check: *check,
                granted: &act,
                until: until.unwrap_or(now),
                updates_approval: release == detail.server.spec.release_digest(),
            };
            store::evidence::upsert_exception(change.db(), exception).await?;
        }
        if is_withdrawal && checks.contains(&Check::Hiding) {
            // Ending it is not enough: its end is by this replica's clock, which may be ahead of the database's.
            store::evidence::delete_exceptions(change.db(), name, Check::Hiding).await?;
        }
        let action = if is_withdrawal { "withdraw-exception" } else { "except" };
        change
            .log(log::entry(action, "server", name).after(json!({"checks": checks, "until": until})))
            .await?;
        change.affects(Affected::Server(name.into()));
        change.commit().await
    }
}
