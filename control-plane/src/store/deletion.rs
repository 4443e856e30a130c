//! Deletes resources, and keeps their names.

use picket_domain::registry::ownership::Tombstone;
use picket_domain::registry::{Kind, Resource, ResourceId};
use serde::Deserialize;
use serde_json::Value;
use sqlx::{query, query_scalar};

use super::{Connection, Executor, Result, document, documents};

#[derive(Deserialize)]
pub struct SpecRow {
    pub kind: Kind,
    pub name: String,
    pub spec: Value,
}

/// Every spec that is in force, with those of canaries.
pub async fn specs_in_force(db: impl Executor<'_>) -> Result<Vec<SpecRow>> {
    let sql = "
        SELECT to_json(r)
        FROM (SELECT kind, name, spec FROM resources UNION ALL SELECT 'Profile', profile, spec FROM canaries) r";
    documents(db, query(sql)).await
}

/// How many of a profile's sidecars hold a lease or owe records, and have not been revoked.
pub async fn sidecars_in_use(db: impl Executor<'_>, profile: &str) -> Result<i64> {
    let sql = "
        SELECT count(*)
        FROM fleet
        WHERE profile = $1 AND revoked_at IS NULL AND (leased OR id IN (SELECT sidecar FROM audit_backlog))";
    Ok(query_scalar(sql).bind(profile).fetch_one(db).await?)
}

pub async fn tombstone(db: impl Executor<'_>, kind: Kind, name: &str) -> Result<Option<Tombstone>> {
    let row = query("SELECT json_build_object('owner', owner) FROM deleted WHERE kind = $1 AND name = $2");
    document(db, row.bind(kind.as_str()).bind(name)).await
}

/// What hangs on the resource goes with it. A profile's sidecars are revoked, since their certificates name it.
pub async fn delete(db: &mut Connection, resource: &Resource) -> Result<()> {
    let ResourceId { kind, name } = resource.id();
    let bury = "
        WITH objects AS (DELETE FROM managed WHERE kind = $1 AND name = $2),
        proposals AS (
            UPDATE reviews
            SET state = 'superseded'
            WHERE kind = $3 AND name = $2 AND state = 'open' AND proposed_by IS NOT NULL
        )
        INSERT INTO deleted
        SELECT kind, name, spec ->> 'owner', spec FROM resources WHERE kind = $1 AND name = $2
        ON CONFLICT (kind, name) DO UPDATE SET owner = excluded.owner, spec = excluded.spec";
    let bury = query(bury).bind(kind.as_str()).bind(&name).bind(kind.noun());
    bury.execute(&mut *db).await?;
    let sql = match kind {
        Kind::Team => {
            "WITH tokens AS (UPDATE operator_tokens SET team_roles = team_roles - $1 WHERE team_roles ? $1),
            names AS (UPDATE deleted SET owner = NULL WHERE owner = $1)
            DELETE FROM teams WHERE name = $1"
        }
        Kind::Publisher => {
            "WITH keys AS (DELETE FROM publisher_keys WHERE publisher = $1 AND state <> 'revoked')
            DELETE FROM publishers WHERE name = $1"
        }
        Kind::Server => {
            "WITH planned AS (DELETE FROM announcements WHERE server = $1)
            DELETE FROM servers WHERE name = $1"
        }
        Kind::Profile => {
            "WITH shut_out AS (UPDATE sidecars SET revoked_at = now() WHERE profile = $1 AND revoked_at IS NULL)
            DELETE FROM profiles WHERE name = $1"
        }
        Kind::Webhook => {
            "WITH events AS (DELETE FROM deliveries WHERE webhook = $1),
            health AS (DELETE FROM webhook_health WHERE webhook = $1)
            DELETE FROM webhooks WHERE name = $1"
        }
    };
    query(sql).bind(&name).execute(db).await?;
    Ok(())
}
