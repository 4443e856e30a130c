//! The console's forms that have been sent, and what came of each.

use sqlx::{query, query_scalar};

use super::{Executor, Result};

/// Returns false if the form has been sent before. Also deletes those of over an hour ago.
pub async fn claim(db: impl Executor<'_>, id: &str, session: &str) -> Result<bool> {
    let sql = "
        WITH old AS (DELETE FROM submissions WHERE at < surely_past() - interval '1 hour' AND id <> $1)
        INSERT INTO submissions (id, session) VALUES ($1, $2)
        ON CONFLICT DO NOTHING";
    Ok(query(sql).bind(id).bind(session).execute(db).await?.rows_affected() > 0)
}

pub async fn finish(db: impl Executor<'_>, id: &str, outcome: &str) -> Result<()> {
    let finish = query("UPDATE submissions SET outcome = $2, at = now() WHERE id = $1");
    finish.bind(id).bind(outcome).execute(db).await?;
    Ok(())
}

pub async fn delete(db: impl Executor<'_>, id: &str) -> Result<()> {
    query("DELETE FROM submissions WHERE id = $1")
        .bind(id)
        .execute(db)
        .await?;
    Ok(())
}

/// The outcome, if there is one yet. It can be shown again, since a second click cancels the first one's page.
pub async fn repeat(db: impl Executor<'_>, id: &str) -> Result<Option<String>> {
    let sql = "UPDATE submissions SET is_shown = false WHERE id = $1 AND outcome IS NOT NULL RETURNING outcome";
    Ok(query_scalar(sql).bind(id).fetch_optional(db).await?)
}

/// The outcome, unless it has been shown or is no longer news.
pub async fn take(db: impl Executor<'_>, id: &str, session: &str) -> Result<Option<String>> {
    let sql = "
        UPDATE submissions
        SET is_shown = true
        WHERE id = $1 AND session = $2 AND outcome IS NOT NULL AND NOT is_shown AND at > now() - interval '30 seconds'
        RETURNING outcome";
    Ok(query_scalar(sql).bind(id).bind(session).fetch_optional(db).await?)
}
