//! What an apply needs to know of the rest of the registry.

use picket_domain::registry::Known;
use sqlx::query;

use super::{Executor, Result, document, documents};

/// What new resources are checked against. Tools are read only for the servers in `tools_of`.
pub async fn known(db: impl Executor<'_>, tools_of: &[&str]) -> Result<Known> {
    let sql = "
        SELECT json_build_object(
            'publishers', (
                SELECT coalesce(json_object_agg(name, revoked IS NOT NULL), '{}')
                FROM publishers
            ),
            'servers', (SELECT coalesce(json_object_agg(server, brief), '{}') FROM parts),
            'profiles', (SELECT coalesce(json_object_agg(name, spec), '{}') FROM profiles),
            'canaries', (SELECT coalesce(json_object_agg(profile, spec), '{}') FROM canaries),
            'teams', (SELECT coalesce(json_object_agg(name, spec), '{}') FROM teams),
            'tools', (
                SELECT coalesce(json_object_agg(server, names), '{}')
                FROM (
                    SELECT server, json_agg(name) AS names
                    FROM pins
                    WHERE kind = 'tool' AND server = ANY ($1)
                    GROUP BY server
                ) t
            )
        )";
    let known = query(sql);
    Ok(document(db, known.bind(tools_of)).await?.unwrap_or_default())
}

/// The profiles that list the server, or that do not enforce their allowlist.
pub async fn profiles_using(db: impl Executor<'_>, server: &str) -> Result<Vec<String>> {
    let sql = "
        SELECT to_json(name)
        FROM profiles
        WHERE spec -> 'servers' ? $1 OR spec #>> '{defences,allowlist}' <> 'on'
        ORDER BY name";
    let names = query(sql);
    documents(db, names.bind(server)).await
}
