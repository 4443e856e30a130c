//! Each server's compiled part of a policy.

use picket_domain::registry::{Part, ServerSpec, ServerSummary, Weight};
use picket_proto::names::ServerName;
use picket_proto::policy::{Entry, Pin, ServerPolicy, Trust};
use picket_proto::time::Time;
use picket_proto::varying::Varies;
use picket_proto::{to_json, token};
use sqlx::types::Json;
use sqlx::{query, query_as, query_scalar};

use super::{Executor, Result, document};

/// What a server's part is compiled from.
#[derive(serde::Deserialize)]
pub struct Source {
    pub name: ServerName,
    pub spec: ServerSpec,
    pub approved_entry: Option<Entry>,
    pub pins: Vec<Pin>,
    pub varies: Varies,
    pub lapses: Option<Time>,
    pub reconnects: u32,
}

pub async fn source(db: impl Executor<'_>, server: &str) -> Result<Option<Source>> {
    let sql = "
        SELECT json_build_object(
            'name', name,
            'spec', spec,
            'approved_entry', approved_entry,
            'lapses', lapses(excuses),
            'reconnects', (SELECT count(reconnect) FROM disconnects WHERE server = s.name),
            'varies', (
                SELECT coalesce(json_object_agg(fingerprint, varies), '{}')
                FROM pins
                WHERE server = s.name AND varies IS NOT NULL
            ),
            'pins', ARRAY(
                SELECT json_build_object(
                    'access', access,
                    'flagged', verdict = 'refuse' AND override_by IS NULL,
                    'definition', json_build_object(
                        'kind', kind, 'name', p.name, 'fingerprint', fingerprint, 'text', definition
                    )
                )
                FROM pins p
                WHERE p.server = s.name
                ORDER BY fingerprint
            )
        )
        FROM servers s
        WHERE name = $1";
    let source = query(sql);
    document(db, source.bind(server)).await
}

/// Returns whether it differs from what was stored.
pub async fn upsert(
    db: impl Executor<'_>,
    server: &str,
    spec: &ServerSpec,
    part: &ServerPolicy,
    varies: &Varies,
) -> Result<bool> {
    let text = to_json(part);
    let sql = "
        INSERT INTO parts AS p
        VALUES ($1, $2, $3, $4, $5, $7::text::json, $6, $8, $9, $10, $11, $12)
        ON CONFLICT (server)
        DO UPDATE SET (
            digest, part, sensitive, untrusted, weight, brief, standing, entry_fingerprint, labels, varies, extended
        ) = ($2, $3, $4, $5, $6, $7::text::json, $8, $9, $10, $11, $12)
        WHERE (p.digest, p.weight, p.brief::text, p.entry_fingerprint, p.labels, p.varies, p.extended)
            <> ($2, $6, $7::text, $9, $10, $11, $12)";
    let written = query(sql)
        .bind(server)
        .bind(token::digest(&text))
        .bind(text)
        .bind(spec.sensitive)
        .bind(spec.trust == Trust::Untrusted)
        .bind(Json(Weight::of(&part.pins, None)))
        .bind(to_json(&ServerSummary::from(spec)))
        .bind(part.standing.as_str())
        .bind(spec.entry().fingerprint().to_string())
        .bind(Json(&spec.labels))
        .bind(Json(varies))
        .bind(part.entry.destination.is_extended())
        .execute(db)
        .await?;
    Ok(written.rows_affected() > 0)
}

/// The part's JSON text.
pub async fn text(db: impl Executor<'_>, server: &str) -> Result<Option<String>> {
    Ok(query_scalar("SELECT part FROM parts WHERE server = $1")
        .bind(server)
        .fetch_optional(db)
        .await?)
}

/// The digest and JSON text of each of these parts that is still stored.
pub async fn texts_by_digest(db: impl Executor<'_>, digests: &[&str]) -> Result<Vec<(String, String)>> {
    Ok(query_as("SELECT digest, part FROM parts WHERE digest = ANY ($1)")
        .bind(digests)
        .fetch_all(db)
        .await?)
}

/// Of the named servers or, with `None`, of every server.
pub async fn summaries(db: impl Executor<'_>, servers: Option<&[&str]>) -> Result<Vec<Part>> {
    let sql = "
        SELECT server, digest, sensitive, untrusted, weight, labels, varies, extended
        FROM parts
        WHERE $2 OR server IN (SELECT unnest($1::text[]))";
    let rows = query_as(sql);
    let rows = rows
        .bind(servers.unwrap_or_default())
        .bind(servers.is_none())
        .fetch_all(db)
        .await?;
    let part = |(server, digest, sensitive, untrusted, Json(weight), Json(labels), Json(varies), extended)| Part {
        server,
        digest,
        sensitive,
        untrusted,
        weight,
        labels,
        varies,
        extended,
    };
    Ok(rows.into_iter().map(part).collect())
}
