//! Definitions that sidecars have held, waiting for a person.

use picket_mcp::definition::DefinitionKind;
use picket_proto::fingerprint::Definition;
use picket_proto::grpc::Report;
use sqlx::types::Json;
use sqlx::{PgExecutor, query, query_scalar};

use super::change::Reach;
use super::{Store, documents, pins, tidy};
use crate::api::{Review, ReviewDecision, ReviewDetail, ReviewStatus, Revision};
use crate::authority::Sidecar;
use crate::error::{Error, Result};
use crate::registry::{ServerSpec, diff};

/// Past this, a server's further changes stay held but open no review until some are decided.
const MAX_OPEN_PER_SERVER: i64 = 2000;
const MAX_REPORTERS: i32 = 20;

#[derive(serde::Deserialize)]
struct Row {
    #[serde(flatten)]
    review: Review,
    definition: String,
    previous: Option<String>,
}

async fn find(db: impl PgExecutor<'_>, id: i64) -> Result<Row> {
    let mut rows = documents(db, query("SELECT to_json(r) FROM reviews r WHERE id = $1").bind(id)).await?;
    rows.pop().ok_or_else(|| Error::NotFound(format!("there is no review {id}; see `picket review list`")))
}

impl Store {
    /// The open ones or, with `all`, the newest thousand.
    pub async fn reviews(&self, all: bool) -> Result<Vec<Review>> {
        let reviews = query(
            "SELECT to_jsonb(r) - 'definition' - 'previous' FROM (
                 SELECT * FROM reviews WHERE $1 OR status = 'open' ORDER BY id DESC LIMIT CASE WHEN $1 THEN 1000 END) r
             ORDER BY id",
        );
        documents(&self.pool, reviews.bind(all)).await
    }

    pub async fn review(&self, id: i64) -> Result<ReviewDetail> {
        let Row { review, definition, previous } = find(&self.pool, id).await?;
        Ok(ReviewDetail {
            findings: pins::screen_one(&self.pool, &review.server, &definition).await?,
            review,
            diff: diff::lines(previous.as_deref(), &definition),
            fields: previous.as_ref().map(|previous| diff::fields(previous, &definition)).unwrap_or_default(),
            definition,
            previous,
        })
    }

    pub async fn decide_review(&self, id: i64, decision: ReviewDecision, operator: &str) -> Result<Revision> {
        let mut change = self.change().await?;
        let Row { review, definition, .. } = find(change.db(), id).await?;
        if !matches!((review.status, decision.approve), (ReviewStatus::Open, _) | (ReviewStatus::Rejected, true)) {
            return Err(Error::Conflict(format!("review {id} is already {}", review.status)));
        }
        if decision.approve {
            let candidate = pins::Candidate {
                findings: pins::screen_one(change.db(), &review.server, &definition).await?,
                definition: Definition::parse(review.kind, &definition)?,
                access: decision.access,
                override_reason: decision.overrides.then(|| decision.reason.clone().unwrap_or_default()),
            };
            if candidate.is_flagged() {
                let advice = format!("see `picket review show {id}`; if it is honest, add --override and --reason");
                return Err(Error::Conflict(format!("the screen refuses this {}: {advice}", review.kind)));
            }
            query("DELETE FROM pins WHERE NOT $4 AND (server, kind, name) = ($1, $2, $3)")
                .bind(&review.server)
                .bind(review.kind.as_str())
                .bind(&review.name)
                .bind(decision.keep_old)
                .execute(change.db())
                .await?;
            candidate.pin(change.db(), &review.server, operator).await?;
        }
        query("UPDATE reviews SET status = $2, decided_by = $3, decided_at = now(), reason = $4 WHERE id = $1")
            .bind(id)
            .bind(if decision.approve { ReviewStatus::Approved } else { ReviewStatus::Rejected }.as_str())
            .bind(operator)
            .bind(decision.reason)
            .execute(change.db())
            .await?;
        change.within_limits().commit(Reach::Server(&review.server)).await
    }

    /// Notes a server's health and opens reviews. It changes no policy, so one sidecar's word
    /// withdraws nothing elsewhere. A report about another profile's server or an older entry is ignored.
    pub async fn report(&self, sidecar: &Sidecar, report: &Report) -> Result<()> {
        let spec = "SELECT spec FROM servers JOIN policies ON name = ANY (servers) WHERE name = $1 AND profile = $2";
        let spec = query_scalar(spec).bind(&report.server).bind(sidecar.profile.as_str());
        let spec: Option<Json<ServerSpec>> = spec.fetch_optional(&self.pool).await?;
        if spec.is_none_or(|spec| spec.entry().fingerprint().as_str() != report.entry_fingerprint) {
            return Ok(());
        }
        query(
            "INSERT INTO server_health VALUES ($1, $2, $3, nullif($4, ''), nullif($5, ''))
             ON CONFLICT (server, sidecar) DO UPDATE
             SET entry_fingerprint = $3, fault = excluded.fault, warning = excluded.warning",
        )
        .bind(&report.server)
        .bind(&sidecar.id)
        .bind(&report.entry_fingerprint)
        .bind(tidy(&report.fault))
        .bind(tidy(&report.warning))
        .execute(&self.pool)
        .await?;
        let held = report.held.iter().take(MAX_OPEN_PER_SERVER as usize).filter_map(|held| {
            let kind: DefinitionKind = serde_json::from_value(held.kind.as_str().into()).ok()?;
            Definition::parse(kind, &held.definition).ok()
        });
        for definition in held {
            self.open_review(sidecar, &report.server, &definition).await?;
        }
        Ok(())
    }

    async fn open_review(&self, sidecar: &Sidecar, server: &str, definition: &Definition) -> Result<()> {
        // The first statement adds a reporter to a review that exists, without using up an id.
        query(
            "WITH standing AS (
                 UPDATE reviews SET reported_by = CASE
                     WHEN $6 = ANY (reported_by) OR cardinality(reported_by) >= $8 THEN reported_by
                     ELSE reported_by || $6 END
                 WHERE server = $1 AND fingerprint = $4 AND status IN ('open', 'rejected') RETURNING id)
             INSERT INTO reviews (server, kind, name, fingerprint, definition, reported_by, previous)
             SELECT $1, $2, $3, $4, $5, ARRAY[$6], (
                 SELECT definition FROM pins WHERE (server, kind, name) = ($1, $2, $3) ORDER BY approved_at DESC LIMIT 1)
             WHERE NOT EXISTS (SELECT FROM standing)
               AND NOT EXISTS (SELECT FROM pins WHERE server = $1 AND fingerprint = $4)
               AND (SELECT count(*) FROM reviews WHERE server = $1 AND status = 'open') < $7
             ON CONFLICT (server, fingerprint) WHERE status IN ('open', 'rejected')
             DO UPDATE SET reported_by = reviews.reported_by || $6",
        )
        .bind(server)
        .bind(definition.kind.as_str())
        .bind(&definition.name)
        .bind(definition.fingerprint.as_str())
        .bind(&*definition.text)
        .bind(&sidecar.id)
        .bind(MAX_OPEN_PER_SERVER)
        .bind(MAX_REPORTERS)
        .execute(&self.pool)
        .await?;
        Ok(())
    }
}
