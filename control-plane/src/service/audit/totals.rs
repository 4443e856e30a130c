//! Keeps the trail's running totals, and reads them.

use picket_domain::error::Result;
use picket_proto::time::Time;

use crate::service::{Authorized, Service, can};
use crate::store;
use crate::store::audit::totals::Slice;

const RECORDS_PER_ROUND: i64 = 50_000;
/// A page counts no more than this before it is shown.
const RECORDS_PER_PAGE: i64 = 10_000;

pub struct Totals {
    pub slices: Vec<Slice>,
    /// Some stored records have yet to be counted, as after an upgrade.
    pub is_partial: bool,
}

impl Service {
    async fn count_records(&self, limit: i64) -> Result<bool> {
        let mut transaction = store::begin(&self.pool).await?;
        let has_more = store::audit::totals::add_new_records(&mut transaction, limit).await?;
        transaction.commit().await?;
        Ok(has_more)
    }

    /// Adds some of the records that have come to the totals. Returns whether any are left.
    pub async fn count_new_records(&self) -> Result<bool> {
        self.count_records(RECORDS_PER_ROUND).await
    }

    /// The same, for a request that is about to read the totals.
    pub(super) async fn catch_up_totals(&self) -> Result<bool> {
        self.count_records(RECORDS_PER_PAGE).await
    }

    pub async fn sweep_totals(&self) -> Result<()> {
        let mut transaction = store::begin(&self.pool).await?;
        store::audit::totals::delete_old(&mut transaction).await?;
        Ok(transaction.commit().await?)
    }

    /// Calls in each slice of two minutes, an hour or six hours. `since` must be the start of one.
    pub async fn totals(&self, since: Time, seconds: u32, _: &Authorized<can::View>) -> Result<Totals> {
        Ok(Totals {
            is_partial: self.catch_up_totals().await?,
            slices: store::audit::totals::slices(&self.pool, since, seconds).await?,
        })
    }
}
