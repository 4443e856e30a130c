//! The catalog, and people's requests for servers.

use picket_domain::model::{CatalogEntry, NewRequest, RequestQuery, RequestState, ServerRequest};
use picket_proto::names::{ProfileName, TeamName};
use sqlx::{query, query_scalar};

use super::{Executor, Result, document, documents};

pub struct Asking<'a> {
    pub request: &'a NewRequest,
    pub profile: &'a ProfileName,
    pub person: &'a str,
    pub reason: &'a str,
    pub team: Option<&'a TeamName>,
}

pub struct Closing<'a> {
    pub state: RequestState,
    pub by: &'a str,
    pub answer: Option<&'a str>,
}

/// The servers that agents can use now.
pub async fn catalog(db: impl Executor<'_>, text: Option<&str>, after: &str, limit: i64) -> Result<Vec<CatalogEntry>> {
    let sql = "
        SELECT to_json(r)
        FROM (
            SELECT name, spec ->> 'purpose' AS purpose, publisher, spec ->> 'owner' AS owner, sunset, tools,
                ARRAY(SELECT f.name FROM profiles f WHERE f.spec -> 'servers' ? s.name ORDER BY 1) AS profiles
            FROM servers s
            JOIN parts ON server = name,
            LATERAL (
                SELECT spec #>> '{deprecation,sunset}' AS sunset,
                    ARRAY(SELECT DISTINCT p.name FROM pins p WHERE p.server = s.name AND kind = 'tool' ORDER BY 1) AS tools
            ) more
            WHERE name > $2
                AND standing = 'approved'
                AND coalesce(least(lapses(excuses), sunset::timestamptz) > now(), true)
                AND NOT EXISTS (SELECT FROM disconnects d WHERE d.server = name AND reconnect IS NULL)
                AND ($1::text IS NULL OR strpos(lower(concat_ws(' ', name, spec ->> 'purpose', tools)), lower($1)) > 0)
            ORDER BY name
            LIMIT $3
        ) r";
    documents(db, query(sql).bind(text).bind(after).bind(limit)).await
}

/// The profiles of the person's joined machines or, if they have none, every profile. It stops at two.
pub async fn likely_profiles(db: impl Executor<'_>, person: &str) -> Result<Vec<ProfileName>> {
    let sql = "
        WITH own AS (SELECT DISTINCT profile FROM sidecars WHERE person = $1 AND revoked_at IS NULL AND NOT has_left)
        SELECT to_json(name) FROM profiles WHERE name IN (TABLE own) OR NOT EXISTS (TABLE own) LIMIT 2";
    documents(db, query(sql).bind(person)).await
}

/// Sends a profile's open requests to its new owner, but for those that no team may decide.
pub async fn hand_over(db: impl Executor<'_>, profile: &str, team: Option<&TeamName>) -> Result<()> {
    let update = query("UPDATE requests SET team = $2 WHERE profile = $1 AND state = 'open' AND team IS NOT NULL");
    update
        .bind(profile)
        .bind(team.map(TeamName::as_str))
        .execute(db)
        .await?;
    Ok(())
}

pub async fn count_open(db: impl Executor<'_>, person: &str) -> Result<i64> {
    let count = query_scalar("SELECT count(*) FROM requests WHERE requested_by = $1 AND state = 'open'");
    Ok(count.bind(person).fetch_one(db).await?)
}

/// None if the person has the same request open.
pub async fn insert(db: impl Executor<'_>, asking: Asking<'_>) -> Result<Option<ServerRequest>> {
    let sql = "
        INSERT INTO requests AS r (server, profile, source, requested_by, reason, team)
        VALUES ($1, $2, $3, $4, $5, $6)
        ON CONFLICT DO NOTHING
        RETURNING to_json(r)";
    let insert = query(sql)
        .bind(asking.request.server.as_str())
        .bind(asking.profile.as_str())
        .bind(&asking.request.source)
        .bind(asking.person)
        .bind(asking.reason)
        .bind(asking.team.map(TeamName::as_str));
    document(db, insert).await
}

pub async fn find(db: impl Executor<'_>, id: Option<i64>) -> Result<Option<ServerRequest>> {
    document(db, query("SELECT to_json(r) FROM requests r WHERE id = $1").bind(id)).await
}

/// Newest first: all of the person's own and, if `sees_others`, those of others that the filter picks.
pub async fn list(
    db: impl Executor<'_>,
    filter: &RequestQuery,
    person: &str,
    sees_others: bool,
    before_id: i64,
    limit: i64,
) -> Result<Vec<ServerRequest>> {
    let sql = "
        SELECT to_json(r)
        FROM requests r
        WHERE id < $1 AND (requested_by = $2 OR $3 AND ($4 OR state = 'open')) AND ($5::text IS NULL OR team = $5)
        ORDER BY id DESC
        LIMIT $6";
    let rows = query(sql).bind(before_id).bind(person).bind(sees_others);
    documents(db, rows.bind(filter.all).bind(&filter.team).bind(limit)).await
}

/// The open requests whose profile now has their server, approved.
pub async fn met(db: impl Executor<'_>) -> Result<Vec<i64>> {
    let sql = "
        SELECT id
        FROM requests r
        JOIN profiles f ON f.name = r.profile
        JOIN parts p USING (server)
        WHERE state = 'open' AND f.spec -> 'servers' ? server AND standing = 'approved'";
    Ok(query_scalar(sql).fetch_all(db).await?)
}

/// None unless it was open.
pub async fn close(db: impl Executor<'_>, id: i64, closing: Closing<'_>) -> Result<Option<ServerRequest>> {
    let sql = "
        UPDATE requests r
        SET state = $2, decided_by = $3, decided_at = now(), answer = $4, is_untold = requested_by <> $3
        WHERE id = $1 AND state = 'open'
        RETURNING to_json(r)";
    let close = query(sql).bind(id).bind(closing.state.to_string());
    document(db, close.bind(closing.by).bind(closing.answer)).await
}

/// The person's answered requests that no machine of theirs has shown. They count as shown from now on.
pub async fn take_untold(db: impl Executor<'_>, person: &str) -> Result<Vec<ServerRequest>> {
    let take =
        query("UPDATE requests r SET is_untold = false WHERE is_untold AND requested_by = $1 RETURNING to_json(r)");
    documents(db, take.bind(person)).await
}
