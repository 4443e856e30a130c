//! Reviews of held definitions and of proposed specs.

use std::collections::BTreeMap;

use picket_domain::model::{Review, ReviewQuery, ReviewState};
use picket_domain::registry::gate::Rejection;
use picket_domain::registry::{Audience, Kind};
use picket_proto::fingerprint::Fingerprint;
use picket_proto::names::TeamName;
use sqlx::{query, query_scalar};

use super::{Executor, Result, document, documents};

pub type Rejections = BTreeMap<Fingerprint, Rejection>;

#[derive(serde::Deserialize)]
pub struct ReviewRow {
    #[serde(flatten)]
    pub review: Review,
    /// JSON text, as is `previous`.
    pub definition: String,
    pub previous: Option<String>,
    /// A hash of what a reviewer is shown, and of the pins that an approval would replace.
    pub seen: String,
    /// Whether it was superseded only to make way for another of the same name.
    pub gave_way: bool,
}

pub struct NewProposal<'a> {
    pub kind: Kind,
    pub name: &'a str,
    pub fingerprint: &'a str,
    /// JSON text, as is `previous`.
    pub spec: &'a str,
    pub previous: &'a str,
    pub operator: &'a str,
    pub loosened: &'a [String],
    pub reason: Option<&'a str>,
    pub team: Option<&'a TeamName>,
    pub canary: Option<&'a Audience>,
}

pub async fn find(db: impl Executor<'_>, id: Option<i64>) -> Result<Option<ReviewRow>> {
    let sql = "
        SELECT to_jsonb(r) - 'replaced' || jsonb_build_object(
            'gave_way', gave_way,
            'previous', CASE WHEN proposed_by IS NULL AND (gave_way OR state IN ('open', 'rejected'))
                THEN pinned_namesake(r) ELSE previous END,
            'team', CASE WHEN proposed_by IS NULL THEN owner_of('McpServer', server) ELSE team END,
            'seen',
            encode(
                sha256(
                    convert_to(
                        json_build_array(
                            CASE WHEN gave_way THEN 'open' ELSE state END, decided_at, definition, previous,
                            ARRAY(
                                SELECT fingerprint
                                FROM pins p
                                WHERE (p.server, p.kind, p.name) = (r.server, r.kind, r.name)
                                ORDER BY 1
                            )
                        )::text,
                        'UTF8'
                    )
                ),
                'hex'
            )
        )
        FROM reviews r, LATERAL (SELECT state = 'superseded' AND held_by IS NOT NULL AS gave_way) g
        WHERE id = $1";
    let row = query(sql);
    document(db, row.bind(id)).await
}

/// Newest first.
pub async fn list(db: impl Executor<'_>, filter: &ReviewQuery, before_id: i64, limit: i64) -> Result<Vec<Review>> {
    let sql = "
        SELECT to_json(r)
        FROM (
            SELECT id, server, kind, name, fingerprint, state, reported_by, proposed_by, loosened, opened_at,
                decided_by, decided_at, reason, proposal_reason, canary, t.team
            FROM reviews v,
            LATERAL (SELECT CASE WHEN proposed_by IS NULL THEN owner_of('McpServer', server) ELSE v.team END AS team) t
            WHERE ($1 OR state = 'open') AND id < $2 AND ($4::text IS NULL OR server = $4)
                AND ($5::text IS NULL OR t.team = $5)
            ORDER BY id DESC
            LIMIT $3
        ) r";
    let rows = query(sql);
    documents(
        db,
        rows.bind(filter.all)
            .bind(before_id)
            .bind(limit)
            .bind(&filter.server)
            .bind(&filter.team)
            .persistent(false),
    )
    .await
}

/// The ids of a tool's open and rejected reviews.
pub async fn holding_tool(db: impl Executor<'_>, server: &str, tool: &str) -> Result<Vec<i64>> {
    let sql = "
        SELECT id
        FROM reviews
        WHERE server = $1 AND name = $2 AND kind = 'tool' AND state IN ('open', 'rejected')
        ORDER BY id";
    let ids = query_scalar(sql);
    Ok(ids.bind(server).bind(tool).fetch_all(db).await?)
}

/// The server's rejected definitions.
pub async fn rejections(db: impl Executor<'_>, server: &str) -> Result<Rejections> {
    let sql = "
        SELECT json_build_array(
            fingerprint, json_build_object('review', id, 'by', decided_by, 'at', decided_at, 'reason', reason)
        )
        FROM reviews
        WHERE server = $1 AND state = 'rejected' AND proposed_by IS NULL";
    let rows = query(sql);
    Ok(documents(db, rows.bind(server)).await?.into_iter().collect())
}

/// Returns the review's id.
pub async fn insert_proposal(db: impl Executor<'_>, proposal: NewProposal<'_>) -> Result<i64> {
    let sql = "
        INSERT INTO reviews (
            server, kind, name, fingerprint, definition, previous, reported_by, proposed_by, loosened, reason,
            proposal_reason, team, canary
        )
        VALUES (CASE WHEN $1 = 'server' THEN $2 END, $1, $2, $3, $4, $5, '{}', $6, $7, $8, $8, $9, $10)
        RETURNING id";
    let insert = query_scalar(sql)
        .bind(proposal.kind.noun())
        .bind(proposal.name)
        .bind(proposal.fingerprint)
        .bind(proposal.spec)
        .bind(proposal.previous)
        .bind(proposal.operator)
        .bind(proposal.loosened)
        .bind(proposal.reason)
        .bind(proposal.team.map(TeamName::as_str))
        .bind(proposal.canary.map(Audience::to_string));
    Ok(insert.fetch_one(db).await?)
}

/// A proposal, carried over to a spec that has changed.
pub struct Rebased {
    pub review: i64,
    /// JSON text, as is `previous`.
    pub spec: String,
    pub previous: String,
    pub loosened: Vec<String>,
    pub team: Option<TeamName>,
}

pub async fn rebase(db: impl Executor<'_>, row: Rebased) -> Result<()> {
    query(
        "UPDATE reviews SET (definition, previous, loosened, team) = ($2, $3, $4, $5) WHERE id = $1 AND state = 'open'",
    )
    .bind(row.review)
    .bind(row.spec)
    .bind(row.previous)
    .bind(row.loosened)
    .bind(row.team.as_ref().map(TeamName::as_str))
    .execute(db)
    .await?;
    Ok(())
}

/// Records what a review was compared with when it was decided.
pub async fn set_previous(db: impl Executor<'_>, id: i64, previous: Option<&str>) -> Result<()> {
    let set = query("UPDATE reviews SET previous = $2 WHERE id = $1");
    set.bind(id).bind(previous).execute(db).await?;
    Ok(())
}

/// With no `reason`, an open review keeps its proposer's.
pub async fn close(
    db: impl Executor<'_>,
    id: i64,
    state: ReviewState,
    operator: &str,
    reason: Option<&str>,
) -> Result<()> {
    let sql = "
        UPDATE reviews
        SET state = $2,
            decided_by = $3,
            decided_at = now(),
            reason = coalesce($4, CASE WHEN state = 'open' THEN reason END)
        WHERE id = $1";
    query(sql)
        .bind(id)
        .bind(state.as_str())
        .bind(operator)
        .bind(reason)
        .execute(db)
        .await?;
    Ok(())
}

/// Returns false, and does nothing, unless the review is open.
pub async fn supersede(db: impl Executor<'_>, id: i64) -> Result<bool> {
    let supersede = query("UPDATE reviews SET state = 'superseded' WHERE id = $1 AND state = 'open'");
    Ok(supersede.bind(id).execute(db).await?.rows_affected() > 0)
}

/// Makes every undecided review of the server moot.
pub async fn supersede_all(db: impl Executor<'_>, server: &str) -> Result<()> {
    let sql = "
        UPDATE reviews
        SET state = 'superseded', held_by = NULL
        WHERE server = $1 AND (state = 'open' OR state = 'superseded' AND held_by IS NOT NULL)";
    query(sql).bind(server).execute(db).await?;
    Ok(())
}
