//! Shows servers.

use std::collections::BTreeMap;

use picket_domain::error::Result;
use picket_domain::model::{Health, Page, Paging, Proposed, Server, ServerDetail, ServerQuery};
use picket_domain::registry::listing::{self, Listed};
use picket_domain::registry::plan::Proposal;
use picket_domain::registry::{Kind, Resource};

use super::{Authorized, Service, can, evidence, resources};
use crate::clock;
use crate::store::servers::{HealthReport, ServerRow};
use crate::store::{self, Connection, Executor};

/// Each sidecar's fault, or else its warning.
fn faults(reports: &[HealthReport]) -> BTreeMap<String, String> {
    let mut faults = BTreeMap::new();
    for report in reports {
        if let Some(text) = report.fault.as_ref().or(report.warning.as_ref()) {
            faults.insert(report.sidecar.clone(), text.clone());
        }
    }
    faults
}

fn health(reports: &[HealthReport]) -> Health {
    if reports.is_empty() {
        Health::Unknown
    } else if reports
        .iter()
        .all(|report| report.fault.is_none() && report.warning.is_none())
    {
        Health::Healthy
    } else if reports.iter().all(|report| report.fault.is_some()) {
        Health::Down
    } else {
        Health::Degraded
    }
}

fn to_server(row: ServerRow) -> Server {
    let entry = row.spec.entry();
    Server {
        health: health(&row.reports),
        faults: faults(&row.reports),
        state: row.spec.state(
            row.approved_entry.as_ref(),
            row.disconnect.is_some(),
            row.lapses,
            clock::now(),
        ),
        standing: row.spec.standing(row.approved_entry.as_ref()),
        name: row.name,
        publisher: row.spec.publisher.to_string(),
        contact: row.contact,
        proof: row.proof,
        purpose: row.spec.purpose.clone(),
        spec: row.spec,
        submitted_by: row.submitted_by,
        lapses: row.lapses,
        entry_fingerprint: entry.fingerprint(),
        entry,
        approved_entry: row.approved_entry,
        approved_by: row.approved_by,
        approved_at: row.approved_at,
        profiles: row.profiles,
        tools: row.tools,
        open_reviews: row.open_reviews,
        rejected: row.rejected,
        lost_tools: row.lost_tools,
        flagged: row.flagged,
        disconnect: row.disconnect,
        disconnected_tools: row.disconnected_tools,
    }
}

async fn open_proposal(db: impl Executor<'_>, name: &str) -> Result<Option<Proposed>> {
    match resources::require(db, Kind::Server, name).await?.proposals.pop() {
        Some(Proposal {
            review,
            by,
            resource: Resource::Server(_, spec),
            ..
        }) => Ok(Some(Proposed {
            review,
            by,
            spec: *spec,
        })),
        _ => Ok(None),
    }
}

impl Service {
    pub async fn servers(
        &self,
        search: &ServerQuery,
        paging: &Paging,
        _: &Authorized<can::View>,
    ) -> Result<Page<Server>> {
        let rows = store::servers::list(&self.pool, search, paging.after(), paging.rows()).await?;
        let servers = rows.into_iter().map(to_server).collect();
        Ok(paging.page(servers, |server| server.name.to_string()))
    }

    /// A server without its pins and evidence.
    pub async fn server_summary(&self, name: &str, _: &Authorized<can::View>) -> Result<Server> {
        self.server_in(&self.pool, name).await
    }

    pub(super) async fn server_in(&self, db: impl Executor<'_>, name: &str) -> Result<Server> {
        let row = store::servers::find(db, name).await?;
        row.map(to_server).ok_or_else(|| resources::missing(Kind::Server, name))
    }

    pub async fn server(&self, name: &str, _: &Authorized<can::View>) -> Result<ServerDetail> {
        let mut db = store::acquire(&self.pool).await?;
        self.detail(&mut db, name).await
    }

    pub(super) async fn detail(&self, db: &mut Connection, name: &str) -> Result<ServerDetail> {
        let server = self.server_in(&mut *db, name).await?;
        let mut pins = store::pins::list(&mut *db, name).await?;
        for pin in &mut pins {
            pin.labels = pin.labels_with(&server.spec.labels);
        }
        let report = store::servers::report(&mut *db, name).await?;
        let proposal = open_proposal(&mut *db, name).await?;
        let evidence::OnRecord {
            signature,
            scan,
            exceptions,
        } = evidence::on_record(db, name, &server.spec).await?;
        let scan_is_stale = scan.as_ref().is_some_and(|latest| {
            !latest.is_of_this_release || latest.scan.is_stale(self.governance.scan_lifetime, clock::now())
        });
        let candidate = proposal.as_ref().map_or(&server.spec, |proposal| &proposal.spec);
        let spec_digest = candidate.digest();
        let may_be_exposed = evidence::exposed_until(db, name, candidate).await?.is_some();
        Ok(ServerDetail {
            server,
            pins,
            spec_digest,
            proposal,
            signature,
            scan: scan.map(|latest| latest.scan),
            scan_is_stale,
            exceptions,
            report,
            may_be_exposed,
        })
    }

    /// What the MCP registry API lists.
    pub async fn listing(&self, _: &Authorized<can::ViewCatalog>) -> Result<Vec<Listed>> {
        let servers = store::servers::approved(&self.pool).await?;
        let sidecar_url = self.sidecar_url().await?;
        Ok(listing::list(&servers, &sidecar_url, clock::now()))
    }
}
