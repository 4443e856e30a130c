//! Calls that wait for an operator. Their sidecars hold the truth; this is how the two are put in touch.

use picket_proto::grpc::Approval;
use picket_proto::policy::{ApprovalState, Approver};
use sqlx::{PgExecutor, query};

use super::{CHANNEL, Store, documents, log, tidy};
use crate::actor::{Actor, SEE_ARGUMENTS};
use crate::api::{CallApproval, Page, Paging};
use crate::authority::Sidecar;
use crate::error::{Error, Result};

const MAX_OPEN_PER_SIDECAR: i64 = 20_000;
const MAX_SECONDS: u32 = 3600;

async fn find(db: impl PgExecutor<'_>, id: &str) -> Result<CallApproval> {
    let mut rows = documents(db, query("SELECT to_json(a) FROM approval_states a WHERE id = $1").bind(id)).await?;
    rows.pop().ok_or_else(|| Error::NotFound(format!("there is no approval {id:?}; see `picket approval list`")))
}

fn shown_to(actor: &Actor, approval: CallApproval) -> CallApproval {
    CallApproval { arguments: approval.arguments.filter(|_| actor.has_any(SEE_ARGUMENTS)), ..approval }
}

impl Store {
    pub async fn approvals(&self, all: bool, paging: &Paging, actor: &Actor) -> Result<Page<CallApproval>> {
        let rows = query(if all {
            "SELECT to_json(a) FROM approval_states a
             WHERE $1::text IS NULL OR (opened_at, id) < (SELECT opened_at, id FROM approvals WHERE id = $1) ORDER BY opened_at DESC, id DESC LIMIT $2"
        } else {
            "SELECT to_json(a) FROM approval_states a WHERE reported = 'pending' AND state = 'pending'
                 AND ($1::text IS NULL OR (opened_at, id) > (SELECT opened_at, id FROM approvals WHERE id = $1)) ORDER BY opened_at, id LIMIT $2"
        });
        let rows = documents(&self.pool, rows.bind(&paging.cursor).bind(paging.rows())).await?;
        Ok(paging.page(rows.into_iter().map(|it| shown_to(actor, it)).collect(), |it| it.id.clone()))
    }

    pub async fn approval(&self, id: &str, actor: &Actor) -> Result<CallApproval> {
        find(&self.pool, id).await.map(|it| shown_to(actor, it))
    }

    pub async fn decide_approval(&self, id: &str, granted: bool, actor: &Actor) -> Result<CallApproval> {
        let (approval, operator) = (find(&self.pool, id).await?, &actor.name);
        let needs_another = self.profile(&approval.profile).await?.spec.approver == Approver::SecondPerson;
        if granted && needs_another && actor.is_behind(&approval.caller) {
            return Err(Error::Conflict(format!("{operator} made this call, so somebody else must approve it")));
        }
        let decided = query(
            "UPDATE approvals SET granted = $2, decided_by = $3, decided_at = now(), arguments = NULL
             WHERE id = $1 AND granted IS NULL AND reported = 'pending' AND expires_at > now()
             RETURNING pg_notify($4, '')",
        );
        let mut transaction = self.pool.begin().await?;
        let decided = decided.bind(id).bind(granted).bind(operator).bind(CHANNEL).execute(&mut *transaction).await?;
        if decided.rows_affected() == 1 {
            let about =
                serde_json::json!({"caller": approval.caller, "server": approval.server, "tool": approval.tool});
            log::entry(if granted { "approve" } else { "deny" }, "call", id)
                .after(about)
                .write(&mut *transaction, actor)
                .await?;
        }
        transaction.commit().await?;
        let now = find(&self.pool, id).await?;
        match (decided.rows_affected(), now.state) {
            (1, _) => Ok(CallApproval { arguments: approval.arguments, ..now }),
            (_, ApprovalState::Void) => {
                Err(Error::Conflict(format!("approval {id} has lapsed; the caller must make the call again")))
            }
            (_, state) => Err(Error::Conflict(format!("approval {id} is already {state}"))),
        }
    }

    /// Notes what a sidecar says of one of its own.
    pub async fn report_approval(&self, sidecar: &Sidecar, approval: &Approval) -> Result<()> {
        query(
            "INSERT INTO approvals AS a (id, sidecar, profile, caller, server, tool, reason, arguments, reported, expires_at)
             SELECT $1, $2, $3, $4, $5, $6, $7, nullif($8, ''), $9, now() + make_interval(secs => $10)
             WHERE $9 <> 'pending' OR (SELECT count(*) FROM approvals WHERE sidecar = $2 AND reported = 'pending') < $11
             ON CONFLICT (id) DO UPDATE
             SET reported = $9,
                 arguments = CASE WHEN a.granted IS NULL AND $9 = 'pending' THEN coalesce(a.arguments, excluded.arguments) END
             WHERE a.sidecar = $2",
        )
        .bind(tidy(&approval.id))
        .bind(&sidecar.id)
        .bind(sidecar.profile.as_str())
        .bind(tidy(&approval.caller))
        .bind(tidy(&approval.server))
        .bind(tidy(&approval.tool))
        .bind(tidy(&approval.reason))
        .bind(&approval.arguments)
        .bind(tidy(&approval.state))
        .bind(f64::from(approval.seconds_left.min(MAX_SECONDS)))
        .bind(MAX_OPEN_PER_SIDECAR)
        .execute(&self.pool)
        .await?;
        Ok(())
    }

    pub async fn expire_approvals(&self) -> Result<()> {
        let expire = "UPDATE approvals SET reported = 'void', arguments = NULL
                      WHERE reported IN ('pending', 'granted', 'denied') AND expires_at < now()";
        query(expire).execute(&self.pool).await?;
        Ok(())
    }

    /// One that the webhook has not been told of. No replica is given it again for `seconds`.
    pub async fn claim_waiting_call(&self, seconds: f64) -> Result<Option<CallApproval>> {
        let claim = query(
            "WITH claimed AS (
                 UPDATE approvals SET announce_at = now() + make_interval(secs => $1) WHERE id = (
                     SELECT id FROM approvals WHERE reported = 'pending' AND granted IS NULL AND announce_at <= now()
                     ORDER BY announce_at LIMIT 1 FOR UPDATE SKIP LOCKED)
                 RETURNING id)
             SELECT to_json(a) FROM approval_states a JOIN claimed USING (id)",
        );
        Ok(documents(&self.pool, claim.bind(seconds)).await?.pop())
    }

    pub async fn announced_call(&self, id: &str) -> Result<()> {
        query("UPDATE approvals SET announce_at = NULL WHERE id = $1").bind(id).execute(&self.pool).await?;
        Ok(())
    }
}
