//! The append-only log of changes.

use picket_domain::model::{LogQuery, Logged};
use sqlx::{query, query_scalar};

use super::{Executor, Result, documents};

pub struct NewEntry<'a> {
    pub operator: &'a str,
    pub reason: Option<&'a str>,
    pub action: &'a str,
    pub kind: &'a str,
    pub name: &'a str,
    pub before: Option<&'a str>,
    pub after: Option<&'a str>,
}

/// Returns the entry's id.
pub async fn insert(db: impl Executor<'_>, entry: NewEntry<'_>) -> Result<i64> {
    let sql = "
        INSERT INTO changes (operator, reason, action, kind, name, before, after)
        VALUES ($1, $2, $3, $4, $5, $6, $7)
        RETURNING id";
    let insert = query_scalar(sql);
    let insert = insert
        .bind(entry.operator)
        .bind(entry.reason)
        .bind(entry.action)
        .bind(entry.kind)
        .bind(entry.name)
        .bind(entry.before)
        .bind(entry.after);
    Ok(insert.fetch_one(db).await?)
}

/// Newest first.
pub async fn list(db: impl Executor<'_>, filter: &LogQuery, before_id: i64, limit: i64) -> Result<Vec<Logged>> {
    let sql = "
        SELECT to_json(c)
        FROM changes c
        WHERE id < $1 AND ($2::text IS NULL OR name = $2) AND ($3::text IS NULL OR operator = $3)
        ORDER BY id DESC
        LIMIT $4";
    let rows = query(sql);
    documents(
        db,
        rows.bind(before_id)
            .bind(&filter.name)
            .bind(&filter.operator)
            .bind(limit),
    )
    .await
}

/// The oldest entries that the SIEM has neither taken nor refused.
pub async fn unforwarded(db: impl Executor<'_>) -> Result<Vec<Logged>> {
    let sql = "
        SELECT to_json(c)
        FROM unforwarded_changes
        JOIN changes c ON c.id = change
        WHERE try_at IS NULL
        ORDER BY change
        LIMIT 100";
    documents(db, query(sql)).await
}

/// At most one refused entry that is due for a retry, by the rule for audit records.
pub async fn due_for_retry(db: impl Executor<'_>) -> Result<Vec<Logged>> {
    let sql = "
        SELECT to_json(c)
        FROM unforwarded_changes
        JOIN changes c ON c.id = change
        WHERE try_at NOT BETWEEN now() AND now() + interval '61 minutes'
        LIMIT 1";
    documents(db, query(sql)).await
}

/// It is due in a minute or, if it was already set aside, in an hour.
pub async fn set_aside(db: impl Executor<'_>, id: i64) -> Result<()> {
    let sql = "
        UPDATE unforwarded_changes
        SET try_at = now() + CASE WHEN try_at IS NULL THEN interval '1 minute' ELSE interval '1 hour' END
        WHERE change = $1";
    query(sql).bind(id).execute(db).await?;
    Ok(())
}

pub async fn mark_forwarded(db: impl Executor<'_>, ids: &[i64]) -> Result<()> {
    query("DELETE FROM unforwarded_changes WHERE change = ANY ($1)")
        .bind(ids)
        .execute(db)
        .await?;
    Ok(())
}
