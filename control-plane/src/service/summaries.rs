//! Counts and lists that span the registry, for the console.

use picket_domain::error::Result;
use picket_domain::model::{Page, Paging};

use super::{Authorized, Service, can};
use crate::store;
use crate::store::summaries::ScreenedQuery;
pub use crate::store::summaries::{Need, NeedKind, Screened, Waiting};

impl Service {
    pub async fn waiting(&self, _: &Authorized<can::View>) -> Result<Waiting> {
        Ok(store::summaries::waiting(&self.pool).await?)
    }

    /// What needs a person, most urgent first.
    pub async fn needs(&self, _: &Authorized<can::View>) -> Result<Vec<Need>> {
        let mut needs = store::summaries::needs(&self.pool).await?;
        needs.sort_by_key(|need| need.kind);
        Ok(needs)
    }

    /// The screen's verdict on each pinned tool.
    pub async fn screened(
        &self,
        with_findings: bool,
        paging: &Paging,
        _: &Authorized<can::View>,
    ) -> Result<Page<Screened>> {
        let (after_server, after_fingerprint) = paging.after().split_once('/').unwrap_or_default();
        let wanted = ScreenedQuery {
            after_server,
            after_fingerprint,
            with_findings,
            limit: paging.rows(),
        };
        let tools = store::summaries::screened(&self.pool, wanted).await?;
        Ok(paging.page(tools, |tool| format!("{}/{}", tool.server, tool.fingerprint)))
    }
}
