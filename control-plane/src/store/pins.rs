//! Screens definitions, and pins them.

use picket_guard::screening::{self, Finding, Verdict};
use picket_proto::fingerprint::Definition;
use picket_proto::policy::Access;
use picket_proto::to_json;
use sqlx::{PgConnection, PgExecutor, query, query_scalar};

use crate::api::SeenDefinition;
use crate::error::{Error, Result};

/// A definition on its way to being pinned.
pub(super) struct Candidate {
    pub definition: Definition,
    pub findings: Vec<Finding>,
    pub access: Option<Access>,
    pub override_reason: Option<String>,
}

/// Screens all that a server offers.
pub(super) fn screen(all: Vec<SeenDefinition>) -> Result<Vec<Candidate>> {
    tokio::task::block_in_place(|| {
        let screener = screening::of_server(all.iter().map(|seen| seen.text.as_str()));
        let candidate = |seen: SeenDefinition| {
            let definition = Definition::parse(seen.kind, &seen.text)?;
            Ok(Candidate {
                definition,
                findings: screener.findings(&seen.text),
                access: seen.access,
                override_reason: seen.override_reason,
            })
        };
        all.into_iter().map(candidate).collect()
    })
}

/// Screens one definition beside those that the server has pinned or held.
pub(super) async fn screen_one(db: impl PgExecutor<'_>, server: &str, definition: &str) -> Result<Vec<Finding>> {
    let others = "SELECT definition FROM pins WHERE server = $1
                  UNION ALL SELECT definition FROM reviews WHERE server = $1 AND status = 'open'";
    let others: Vec<String> = query_scalar(others).bind(server).fetch_all(db).await?;
    let all = others.iter().map(String::as_str).chain([definition]);
    Ok(tokio::task::block_in_place(|| screening::of_server(all).findings(definition)))
}

impl Candidate {
    pub fn is_flagged(&self) -> bool {
        Verdict::of(&self.findings) == Verdict::Refuse && self.override_reason.is_none()
    }

    /// Adds the pin and closes its review. A pin that exists keeps its approver unless `access` changes it, and
    /// keeps its override.
    pub async fn pin(&self, db: &mut PgConnection, server: &str, operator: &str) -> Result<()> {
        if self.override_reason.as_ref().is_some_and(|reason| reason.trim().is_empty()) {
            return Err(Error::Invalid("an override needs a reason".into()));
        }
        let (definition, verdict) = (&self.definition, Verdict::of(&self.findings));
        let override_reason = self.override_reason.as_ref().filter(|_| verdict == Verdict::Refuse);
        query(
            "WITH closed AS (
                 UPDATE reviews SET status = 'approved', decided_by = $7, decided_at = now()
                 WHERE server = $1 AND fingerprint = $4 AND status IN ('open', 'rejected'))
             INSERT INTO pins AS p VALUES ($1, $2, $3, $4, $5, $6, $7, now(), $9, $10, $11, $12)
             ON CONFLICT (server, fingerprint) DO UPDATE SET verdict = $9, findings = $10,
                 override_by = coalesce($11, p.override_by), override_reason = coalesce($12, p.override_reason),
                 access = CASE WHEN $8 THEN $6 ELSE p.access END,
                 approved_by = CASE WHEN $8 AND p.access <> $6 THEN $7 ELSE p.approved_by END,
                 approved_at = CASE WHEN $8 AND p.access <> $6 THEN now() ELSE p.approved_at END",
        )
        .bind(server)
        .bind(definition.kind.as_str())
        .bind(&definition.name)
        .bind(definition.fingerprint.as_str())
        .bind(&*definition.text)
        .bind(self.access.unwrap_or_else(|| Access::claimed_by(definition)).as_str())
        .bind(operator)
        .bind(self.access.is_some())
        .bind(verdict.as_str())
        .bind(to_json(&self.findings))
        .bind(override_reason.map(|_| operator))
        .bind(override_reason)
        .execute(db)
        .await?;
        Ok(())
    }
}
