//! The resources that Kubernetes manages, and the lock of the replica that reconciles them.

use picket_domain::model::ReviewState;
use picket_domain::registry::{Kind, ResourceId};
use picket_proto::account::ServiceAccount;
use picket_proto::names::{ProfileName, TeamName};
use picket_proto::policy::Entry;
use picket_proto::time::Time;
use serde::Deserialize;
use serde_json::Value;
use sqlx::{ConnectOptions, query, query_scalar};

use super::{Connection, Executor, Pool, Result, document, documents};

/// The advisory lock's number. Any would do that sqlx's migrations do not use.
const LEADER_LOCK: i64 = 0x7069_636b_6574;

/// The registry's state of a resource that Kubernetes has applied.
#[derive(Deserialize)]
pub struct Managed {
    pub kind: Kind,
    pub name: String,
    /// Empty for an object of the whole cluster.
    pub namespace: String,
    pub origin: String,
    pub cluster: Option<String>,
    pub digest: String,
    /// The review that its last change went to.
    pub review: Option<(i64, ReviewState)>,
    pub spec: Value,
    /// The spec that a profile is trying.
    pub canary: Option<Value>,
    pub approved_entry: Option<Entry>,
    pub lapses: Option<Time>,
    pub is_disconnected: bool,
    pub tools: u32,
    pub open_reviews: u32,
}

pub struct NewManaged<'a> {
    pub kind: Kind,
    pub name: &'a str,
    pub namespace: &'a str,
    pub team: Option<&'a TeamName>,
    pub origin: &'a str,
    pub digest: &'a str,
    pub review: Option<i64>,
}

/// A connection outside the pool, which Postgres ends once it has been idle for 30 seconds.
pub async fn connect_for_lock(pool: &Pool) -> Result<Connection> {
    let mut db = (*pool.connect_options()).clone().connect().await?;
    query("SET idle_session_timeout = '30s'").execute(&mut db).await?;
    Ok(db)
}

/// Returns whether it took the leader's lock, which lasts as long as the connection.
pub async fn try_lock(db: &mut Connection) -> Result<bool> {
    Ok(query_scalar("SELECT pg_try_advisory_lock($1)")
        .bind(LEADER_LOCK)
        .fetch_one(db)
        .await?)
}

/// A number that grows with each logged change and each new review.
pub async fn change_counter(db: impl Executor<'_>) -> Result<i64> {
    let sql = "
        SELECT (SELECT coalesce(max(id), 0) FROM changes) + (SELECT coalesce(max(id), 0) FROM reviews)";
    let counter = query_scalar(sql);
    Ok(counter.fetch_one(db).await?)
}

pub async fn list(db: impl Executor<'_>) -> Result<Vec<Managed>> {
    let sql = "
        SELECT to_json(t)
        FROM (
            SELECT m.kind, m.name, namespace, origin, cluster, digest, r.spec, approved_entry, lapses(excuses),
                (SELECT spec FROM canaries WHERE (m.kind, m.name) = ('Profile', profile)) AS canary,
                (SELECT json_build_array(id, state) FROM reviews WHERE id = m.review) AS review,
                EXISTS (SELECT FROM disconnects WHERE server = s.name AND reconnect IS NULL) AS is_disconnected,
                (
                    SELECT count(DISTINCT p.name)
                    FROM pins p
                    WHERE server = s.name AND kind = 'tool'
                ) AS tools,
                (SELECT count(*) FROM reviews WHERE server = s.name AND state = 'open') AS open_reviews
            FROM managed m
            JOIN resources r USING (kind, name)
            LEFT JOIN servers s ON (m.kind, m.name) = ('McpServer', s.name)
        ) t";
    let rows = query(sql);
    documents(db, rows).await
}

/// The resources, of any kind, that an object holds and that have one of these names.
pub async fn with_names(db: impl Executor<'_>, names: &[&str]) -> Result<Vec<ResourceId>> {
    let sql = "
        SELECT json_build_object('kind', kind, 'name', name)
        FROM held
        WHERE name = ANY ($1)";
    let rows = query(sql);
    documents(db, rows.bind(names)).await
}

pub async fn upsert(db: impl Executor<'_>, managed: NewManaged<'_>) -> Result<()> {
    let sql = "
        INSERT INTO managed
        VALUES ($1, $2, $3, $4, $5, $6, $7)
        ON CONFLICT (kind, name, namespace)
        DO UPDATE SET (origin, digest, review, team) = ($3, $4, $5, $7)";
    query(sql)
        .bind(managed.kind.as_str())
        .bind(managed.name)
        .bind(managed.origin)
        .bind(managed.digest)
        .bind(managed.review)
        .bind(managed.namespace)
        .bind(managed.team.map(TeamName::as_str))
        .execute(db)
        .await?;
    Ok(())
}

/// Notes the cluster of the objects that came from these definitions.
pub async fn set_cluster(db: impl Executor<'_>, cluster: &str, origins: &[&str]) -> Result<()> {
    let set = query("UPDATE managed SET cluster = $1 WHERE origin = ANY ($2) AND cluster IS DISTINCT FROM $1");
    set.bind(cluster).bind(origins).execute(db).await?;
    Ok(())
}

/// Forgets an object, and supersedes its proposal. Returns whether it alone held its resource.
pub async fn delete(db: impl Executor<'_>, object: &Managed) -> Result<bool> {
    let sql = "
        WITH gone AS (DELETE FROM managed WHERE (kind, name, namespace) = ($1, $2, $3) RETURNING review),
        moot AS (UPDATE reviews SET state = 'superseded' WHERE id IN (TABLE gone) AND state = 'open')
        SELECT coalesce(bool_and(namespace = $3), false) FROM held WHERE (kind, name) = ($1, $2)";
    let delete = query_scalar(sql).bind(object.kind.as_str()).bind(&object.name);
    Ok(delete.bind(&object.namespace).fetch_one(db).await?)
}

/// The profile that the service account is bound to.
pub async fn profile_of(db: impl Executor<'_>, account: &ServiceAccount) -> Result<Option<ProfileName>> {
    let sql = "
        SELECT to_json(name)
        FROM profiles
        WHERE spec -> 'serviceAccounts' ?| $1
        ORDER BY name
        LIMIT 1";
    let name = query(sql);
    document(db, name.bind(account.bindings())).await
}
