//! Moves the records that were filed in the future during a false jump of the clocks, and seals them again.

use picket_domain::error::Result;
use picket_domain::timeline::Return;
use picket_domain::trail::{self, SLACK, Seal, week_of};
use picket_proto::signing;
use picket_proto::time::Millis;

use crate::service::Service;
use crate::store::Connection;
use crate::store::audit::refile::Span;
use crate::{clock, store};

impl Service {
    pub(in crate::service) async fn refile_audit(&self, false_jump: Return) -> Result<()> {
        let future = clock::now().millis() + SLACK;
        for chain in store::audit::refile::chains_filed_after(&self.pool, future).await? {
            let mut transaction = store::begin(&self.pool).await?;
            self.refile_chain(&mut transaction, chain, false_jump).await?;
            store::audit::totals::reset(&mut transaction).await?;
            transaction.commit().await?;
        }
        Ok(())
    }

    async fn refile_chain(&self, db: &mut Connection, chain: i64, false_jump: Return) -> Result<()> {
        store::audit::refile::lock_chain(&mut *db, chain).await?;
        let authority = self.authority();
        let now = clock::now().millis();
        // The clocks may have jumped again meanwhile.
        if clock::false_jump().is_none() || now < false_jump.began {
            return Ok(());
        }
        let is_future = |at: Millis| at > now + SLACK;
        let corrected = |at: Millis| {
            if is_future(at) {
                (at - false_jump.size).clamp(false_jump.began, now)
            } else {
                at
            }
        };

        for span in store::audit::refile::spans_after(&mut *db, chain, now).await? {
            let Ok(seal) = signing::open::<Seal>(&authority.every_key, &span.seal) else {
                continue;
            };
            if !is_future(seal.last_at) {
                continue;
            }
            let mut records = store::audit::refile::records(&mut *db, chain, seal.after.seq, seal.last.seq).await?;
            let Some(seal) = tokio::task::block_in_place(|| trail::refiled(&seal, &mut records, corrected)) else {
                continue;
            };
            store::audit::refile::open_week(&mut *db, week_of(seal.last_at)).await?;
            let resealed = Span {
                id: span.id,
                seal: authority.signer.sign(&seal),
            };
            store::audit::refile::update_span(&mut *db, chain, resealed, &records).await?;
            tracing::warn!(
                "records of sidecar {} that a false jump of the clocks misfiled have been put right",
                seal.owner.sidecar
            );
        }
        Ok(())
    }
}
