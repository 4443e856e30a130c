//! Shows and approves servers.

use picket_proto::grpc::Signed;
use picket_proto::names::ServerName;
use picket_proto::policy::Entry;
use sqlx::types::Json;
use sqlx::{PgExecutor, query};

use super::change::Reach;
use super::{Store, documents, pins};
use crate::api::{Approval, Health, PinView, Revision, Server, ServerDetail};
use crate::error::{Error, Result};
use crate::registry::ServerSpec;

#[derive(serde::Deserialize)]
struct Row {
    name: ServerName,
    spec: ServerSpec,
    approved_entry: Option<Entry>,
    approved_by: Option<String>,
    approved_at: Option<jiff::Timestamp>,
    contact: String,
    profiles: Vec<String>,
    tools: u32,
    open_reviews: u32,
    flagged: u32,
    disconnect: Option<Signed>,
    reports: Vec<Report>,
}

#[derive(serde::Deserialize)]
struct Report {
    sidecar: String,
    entry_fingerprint: String,
    fault: Option<String>,
    warning: Option<String>,
}

impl Store {
    pub async fn servers(&self) -> Result<Vec<Server>> {
        self.find_servers(&self.pool, None).await
    }

    pub(super) async fn server_in(&self, db: impl PgExecutor<'_>, name: &str) -> Result<Server> {
        let missing = || Error::NotFound(format!("there is no server named {name:?}; see `picket server list`"));
        self.find_servers(db, Some(name)).await?.pop().ok_or_else(missing)
    }

    async fn find_servers(&self, db: impl PgExecutor<'_>, name: Option<&str>) -> Result<Vec<Server>> {
        let rows = query(
            "SELECT to_json(r) FROM (
                 SELECT s.*, b.spec ->> 'contact' AS contact,
                     ARRAY(SELECT profile FROM policies WHERE s.name = ANY (servers) ORDER BY 1) AS profiles,
                     (SELECT count(DISTINCT p.name) FROM pins p WHERE server = s.name AND kind = 'tool') AS tools,
                     (SELECT count(*) FROM reviews WHERE server = s.name AND status = 'open') AS open_reviews,
                     (SELECT count(*) FROM pins WHERE server = s.name AND verdict = 'refuse' AND override_by IS NULL) AS flagged,
                     (SELECT signed FROM disconnects WHERE server = s.name AND reconnect IS NULL LIMIT 1) AS disconnect,
                     ARRAY(SELECT to_json(h) FROM server_health h JOIN fleet f ON f.id = h.sidecar
                           JOIN policies p USING (profile)
                           WHERE server = s.name AND connected AND s.name = ANY (p.servers) ORDER BY sidecar) AS reports
                 FROM servers s JOIN publishers b ON b.name = s.publisher
                 WHERE $1::text IS NULL OR s.name = $1 ORDER BY s.name) r",
        );
        documents(db, rows.bind(name)).await?.into_iter().map(|row| self.view(row)).collect()
    }

    fn view(&self, row: Row) -> Result<Server> {
        let entry = row.spec.entry();
        let entry_fingerprint = entry.fingerprint();
        let disconnect = row.disconnect.map(|signed| self.authority.public_key.open(&signed)).transpose()?;
        // What was reported before a disconnect or a change of entry says nothing about now.
        let current = |report: &&Report| disconnect.is_none() && report.entry_fingerprint == entry_fingerprint.as_str();
        let reports: Vec<_> = row.reports.iter().filter(current).collect();
        let fault = |report: &&Report| Some((report.sidecar.clone(), report.fault.clone().or(report.warning.clone())?));
        let faults = reports.iter().filter_map(fault);
        let faults: std::collections::BTreeMap<_, _> = faults.collect();
        Ok(Server {
            health: match (reports.len(), faults.len()) {
                (0, _) => Health::Unknown,
                (_, 0) => Health::Healthy,
                _ if reports.iter().all(|report| report.fault.is_some()) => Health::Down,
                _ => Health::Degraded,
            },
            faults,
            standing: row.spec.standing(row.approved_entry.as_ref()),
            name: row.name,
            publisher: row.spec.publisher.to_string(),
            contact: row.contact,
            sensitive: row.spec.sensitive,
            purpose: row.spec.purpose,
            entry,
            entry_fingerprint,
            approved_entry: row.approved_entry,
            approved_by: row.approved_by,
            approved_at: row.approved_at,
            profiles: row.profiles,
            tools: row.tools,
            open_reviews: row.open_reviews,
            flagged: row.flagged,
            disconnect,
        })
    }

    pub async fn server(&self, name: &str) -> Result<ServerDetail> {
        let pins = query(
            "SELECT to_json(p) FROM (
                 SELECT kind, name, fingerprint, access, approved_by, approved_at, definition, verdict,
                     findings::json, override_by, override_reason
                 FROM pins WHERE server = $1 ORDER BY kind DESC, name, approved_at) p",
        );
        let pins: Vec<PinView> = documents(&self.pool, pins.bind(name)).await?;
        Ok(ServerDetail { server: self.server_in(&self.pool, name).await?, pins })
    }

    /// Pins exactly what the reviewer saw: the entry by its fingerprint, and these definitions.
    pub async fn approve_server(&self, name: &str, approval: Approval, operator: &str) -> Result<Revision> {
        let seen = pins::screen(approval.definitions)?;
        let mut change = self.change().await?;
        let server = self.server_in(change.db(), name).await?;
        if server.entry_fingerprint != approval.entry_fingerprint {
            return Err(Error::Conflict(format!(
                "the entry of {name} changed while it was under review; review it again"
            )));
        }
        query("UPDATE servers SET approved_entry = $2, approved_by = $3, approved_at = now() WHERE name = $1")
            .bind(name)
            .bind(Json(&server.entry))
            .bind(operator)
            .execute(change.db())
            .await?;
        // A definition that is still as pinned keeps its other approved variants.
        query(
            "DELETE FROM pins WHERE server = $1 AND (kind, name) NOT IN
                 (SELECT kind, name FROM pins WHERE server = $1 AND fingerprint = ANY ($2))",
        )
        .bind(name)
        .bind(seen.iter().map(|seen| seen.definition.fingerprint.as_str()).collect::<Vec<_>>())
        .execute(change.db())
        .await?;
        for candidate in &seen {
            candidate.pin(change.db(), name, operator).await?;
        }
        if server.approved_entry.as_ref() != Some(&server.entry) {
            let close = "UPDATE reviews SET status = 'superseded' WHERE server = $1 AND status = 'open'";
            query(close).bind(name).execute(change.db()).await?;
        }
        change.within_limits().commit(Reach::Server(name)).await
    }
}
