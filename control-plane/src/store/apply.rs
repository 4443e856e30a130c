//! Applies registry files.

use sqlx::types::Json;
use sqlx::{PgConnection, query, query_scalar};

use super::Store;
use super::change::Reach;
use crate::api::{Applied, AppliedResource, Effect};
use crate::error::{Error, Result};
use crate::registry::{self, Checked, File, Known, Resource};

const MAX_PROBLEMS_SHOWN: usize = 50;

fn refused(mut problems: Vec<String>) -> Error {
    let more = problems.len().saturating_sub(MAX_PROBLEMS_SHOWN);
    problems.truncate(MAX_PROBLEMS_SHOWN);
    problems.extend((more > 0).then(|| format!("and {more} more")));
    Error::Invalid(format!("nothing was applied:\n{}", problems.join("\n")))
}

impl Store {
    /// Adds and updates. It never approves, removes or reconnects anything.
    pub async fn apply(&self, files: Vec<File>) -> Result<Applied> {
        let documents = tokio::task::spawn_blocking(move || registry::read(&files)).await;
        let mut documents = documents.map_err(|error| Error::Internal(error.to_string()))?.map_err(refused)?;
        let mut change = self.change().await?;
        let known = query(
            "SELECT json_build_object(
                 'publishers', ARRAY(SELECT name FROM publishers),
                 'servers', (SELECT coalesce(json_object_agg(name, spec), '{}') FROM servers),
                 'profiles', (SELECT coalesce(json_object_agg(name, spec), '{}') FROM profiles),
                 'tools', (SELECT coalesce(json_object_agg(server, names), '{}') FROM (
                     SELECT server, json_agg(name) AS names FROM pins WHERE kind = 'tool' GROUP BY server) t))",
        );
        let known: Known = super::documents(change.db(), known).await?.pop().unwrap_or_default();
        let Checked { problems, warnings } = tokio::task::block_in_place(|| registry::check(&documents, known));
        if !problems.is_empty() {
            return Err(refused(problems));
        }
        documents.sort_by_key(|document| !matches!(document.resource, Resource::Publisher(..)));
        let mut resources = Vec::new();
        for resource in documents.iter().map(|document| &document.resource) {
            let effect = upsert(change.db(), resource).await?;
            resources.push(AppliedResource { kind: resource.kind().into(), name: resource.name().into(), effect });
        }
        Ok(Applied { resources, warnings, revision: change.within_limits().commit(Reach::Everyone).await?.revision })
    }

    /// Lets callers whose remembered values were lost make untrusted calls without approval again.
    pub async fn reset_egress(&self, profile: &str, operator: &str) -> Result<crate::api::Revision> {
        let mut change = self.change().await?;
        super::tokens::require_profile(change.db(), profile).await?;
        query("UPDATE profiles SET egress_reset_at = now(), egress_reset_by = $2 WHERE name = $1")
            .bind(profile)
            .bind(operator)
            .execute(change.db())
            .await?;
        change.commit(Reach::Profile(profile)).await
    }

    pub async fn profiles(&self) -> Result<Vec<crate::api::Profile>> {
        let profiles = "SELECT to_json(r) FROM (
            SELECT name, spec, number AS policy_number, footprint, egress_reset_at, egress_reset_by
            FROM profiles JOIN policies ON profile = name ORDER BY name) r";
        super::documents(&self.pool, query(profiles)).await
    }
}

async fn upsert(db: &mut PgConnection, resource: &Resource) -> Result<Effect> {
    // No row comes back if nothing changed, and `xmax` is 0 in a row that was inserted.
    let statement = match resource {
        Resource::Publisher(_, spec) => query_scalar(
            "INSERT INTO publishers AS t (spec, name) VALUES ($1, $2)
             ON CONFLICT (name) DO UPDATE SET spec = $1 WHERE t.spec <> $1 RETURNING xmax = 0",
        )
        .bind(Json(spec)),
        Resource::Server(_, spec) => query_scalar(
            "INSERT INTO servers AS t (spec, name, publisher) VALUES ($1, $2, $1 ->> 'publisher')
             ON CONFLICT (name) DO UPDATE SET spec = $1, publisher = excluded.publisher WHERE t.spec <> $1
             RETURNING xmax = 0",
        )
        .bind(Json(spec)),
        Resource::Profile(_, spec) => query_scalar(
            "INSERT INTO profiles AS t (spec, name) VALUES ($1, $2)
             ON CONFLICT (name) DO UPDATE SET spec = $1 WHERE t.spec <> $1 RETURNING xmax = 0",
        )
        .bind(Json(spec)),
    };
    Ok(match statement.bind(resource.name()).fetch_optional(db).await? {
        Some(true) => Effect::Created,
        Some(false) => Effect::Changed,
        None => Effect::Unchanged,
    })
}
