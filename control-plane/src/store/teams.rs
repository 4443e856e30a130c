//! Teams, and whose each thing is.

use std::collections::{BTreeMap, BTreeSet};

use picket_domain::actor::TeamRoles;
use picket_domain::model::Team;
use picket_domain::registry::Kind;
use picket_proto::names::TeamName;
use sqlx::{query, query_scalar};

use super::{Executor, Result, document, documents};

pub async fn list(db: impl Executor<'_>, after: &str, limit: i64) -> Result<Vec<Team>> {
    let sql = "
        WITH owned AS (SELECT spec ->> 'owner' AS team, kind, name FROM resources WHERE spec ->> 'owner' > $1)
        SELECT json_build_object(
            'name', name,
            'spec', spec,
            'publishers', ARRAY(SELECT o.name FROM owned o WHERE team = t.name AND kind = 'Publisher' ORDER BY 1),
            'servers', ARRAY(SELECT o.name FROM owned o WHERE team = t.name AND kind = 'McpServer' ORDER BY 1),
            'profiles', ARRAY(SELECT o.name FROM owned o WHERE team = t.name AND kind = 'Profile' ORDER BY 1)
        )
        FROM teams t
        WHERE name > $1
        ORDER BY name
        LIMIT $2";
    documents(db, query(sql).bind(after).bind(limit)).await
}

/// The outer None means that there is no such resource.
pub async fn owner(db: impl Executor<'_>, kind: Kind, name: &str) -> Result<Option<Option<TeamName>>> {
    let owner = query("SELECT coalesce(spec -> 'owner', 'null') FROM resources WHERE kind = $1 AND name = $2");
    document(db, owner.bind(kind.as_str()).bind(name)).await
}

/// Whether a profile that is not this team's has the server.
pub async fn is_used_by_others(db: impl Executor<'_>, server: &str, team: &TeamName) -> Result<bool> {
    let sql = "
        SELECT EXISTS (
            SELECT
            FROM (SELECT name, spec FROM profiles UNION ALL SELECT profile, spec FROM canaries) p
            WHERE spec -> 'servers' ? $1 AND spec ->> 'owner' IS DISTINCT FROM $2
        )";
    Ok(query_scalar(sql).bind(server).bind(team.as_str()).fetch_one(db).await?)
}

pub async fn profiles_of(db: impl Executor<'_>, teams: &[&str]) -> Result<BTreeSet<String>> {
    let names = query_scalar("SELECT name FROM profiles WHERE spec ->> 'owner' = ANY ($1)");
    Ok(names.bind(teams).fetch_all(db).await?.into_iter().collect())
}

/// The roles that teams give to the members of these groups.
pub async fn roles_of(db: impl Executor<'_>, groups: &[String]) -> Result<TeamRoles> {
    let roles = query("SELECT team_roles('{}', $1)").bind(groups);
    Ok(document(db, roles).await?.unwrap_or_default())
}

pub async fn by_namespace(db: impl Executor<'_>) -> Result<BTreeMap<String, TeamName>> {
    let sql = "SELECT json_build_array(it, name) FROM teams, jsonb_array_elements(spec -> 'namespaces') it";
    Ok(documents(db, query(sql)).await?.into_iter().collect())
}
