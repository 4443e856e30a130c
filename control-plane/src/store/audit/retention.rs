//! Removes whole weeks of records, and signs for having done so.

use picket_proto::policy::Millis;
use picket_proto::time::Time;
use sqlx::{PgExecutor, query, query_as, query_scalar};

use super::open_stored;
use crate::error::Result;
use crate::store::Store;
use crate::trail::{Horizon, week_of};

impl Store {
    pub(super) fn retention(&self) -> Millis {
        Millis::from(self.governance.audit_retention_days) * 86_400_000
    }

    /// One that the registry has not signed excuses nothing.
    pub(in crate::store) async fn horizon(&self, db: impl PgExecutor<'_>) -> Result<Millis> {
        let signed = query_as("SELECT statement, signature FROM audit_horizon").fetch_optional(db).await?;
        let open = |stored| open_stored::<Horizon>(&self.authority().every_key, stored);
        Ok(signed.and_then(open).map_or(0, |horizon| horizon.before))
    }

    /// By this replica's clock, since whoever controls Postgres controls that one.
    pub async fn expire_audit(&self) -> Result<()> {
        let before = week_of(Time::now().millis() - self.retention());
        let week = Time::from_millis(before).exact();
        let is_due = query_scalar(
            "SELECT EXISTS (SELECT FROM audit_partitions() it WHERE it < audit_partition($1::timestamptz))",
        );
        if is_due.bind(&week).fetch_one(&self.pool).await? {
            let mut transaction = self.pool.begin().await?;
            query("SELECT pg_advisory_xact_lock(7410, 1)").execute(&mut *transaction).await?;
            let signed =
                self.authority().signer.sign(&Horizon { before: before.max(self.horizon(&mut *transaction).await?) });
            let expire = query(
                "WITH signed AS (
                     INSERT INTO audit_horizon VALUES (true, $1, $2) ON CONFLICT (only_row) DO UPDATE SET (statement, signature) = ($1, $2))
                 SELECT audit_drop_before($3::timestamptz)",
            );
            expire.bind(signed.statement).bind(signed.signature).bind(&week).execute(&mut *transaction).await?;
            transaction.commit().await?;
            tracing::info!("removed the audit records from before {week}");
        }
        Ok(())
    }
}
