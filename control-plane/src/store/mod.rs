//! Everything that touches Postgres. Each public method is one operation, whole or not at all.

mod announcements;
mod apply;
mod approvals;
mod audit;
mod change;
mod credentials;
mod deprecations;
mod disconnects;
mod evidence;
mod explain;
mod fleet;
mod intake;
mod log;
mod operators;
mod own_tokens;
mod parts;
mod pins;
mod posture;
mod proofs;
mod publishers;
mod reports;
mod resources;
mod reviews;
mod servers;
mod sign_ins;
mod tokens;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use picket_oauth::Keys;
use serde::de::DeserializeOwned;
use sqlx::postgres::{PgArguments, PgConnectOptions, PgPoolOptions};
use sqlx::query::Query;
use sqlx::types::Json;
use sqlx::{ConnectOptions, PgExecutor, PgPool, Postgres, Row};

pub use change::CHANNEL;

use crate::Governance;
use crate::authority::{Authority, StoredKeys};
use crate::error::Result;

#[derive(Clone)]
pub struct Store {
    pub pool: PgPool,
    pub authority: Arc<Authority>,
    pub governance: Arc<Governance>,
    /// Of the provider that operators sign in with.
    provider_keys: Option<Arc<Keys>>,
}

impl Store {
    /// Connects, migrates, and makes the keys if this is a new database.
    pub async fn open(url: &str, governance: Governance) -> anyhow::Result<Self> {
        let options: PgConnectOptions = url.parse().context("--database-url is not a Postgres URL")?;
        let options = options.disable_statement_logging();
        let place = format!("{}:{}", options.get_host(), options.get_port());
        // One direct attempt, since a pool hides the cause behind its time-out.
        let first = tokio::time::timeout(Duration::from_secs(10), options.connect()).await;
        let mut first = first.map_err(anyhow::Error::from).and_then(|result| Ok(result?)).with_context(|| {
            format!("cannot connect to Postgres at {place}; check that it is running and that --database-url is right")
        })?;
        sqlx::migrate!("../migrations").run(&mut first).await.context("cannot migrate the database")?;

        let fresh = StoredKeys::generate()?;
        sqlx::query(
            "INSERT INTO registry (ca_certificate, ca_key, signing_seed) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
        )
        .bind(fresh.ca_certificate)
        .bind(fresh.ca_key)
        .bind(fresh.signing_seed)
        .execute(&mut first)
        .await?;
        let keys =
            sqlx::query_as("SELECT ca_certificate, ca_key, signing_seed FROM registry").fetch_one(&mut first).await?;
        let pool = PgPoolOptions::new().max_connections(10).acquire_timeout(Duration::from_secs(5));
        Ok(Self {
            pool: pool.connect_lazy_with(options),
            authority: Arc::new(Authority::new(keys)?),
            provider_keys: governance.sign_in.issuer.as_ref().map(|issuer| Keys::new(issuer, None, picket_oauth::Web)),
            governance: governance.into(),
        })
    }
}

/// Runs a query whose only column is JSON, such as `to_json(row)`.
async fn documents<T: DeserializeOwned>(
    executor: impl PgExecutor<'_>,
    query: Query<'_, Postgres, PgArguments>,
) -> Result<Vec<T>> {
    let rows = query.fetch_all(executor).await?;
    Ok(rows.iter().map(|row| row.try_get(0).map(|Json(document)| document)).collect::<Result<_, _>>()?)
}

/// As [`documents`], for a query with at most one row.
async fn document<T: DeserializeOwned>(
    executor: impl PgExecutor<'_>,
    query: Query<'_, Postgres, PgArguments>,
) -> Result<Option<T>> {
    Ok(documents(executor, query).await?.pop())
}

/// Text from a sidecar, cut to a size worth keeping and safe to print.
fn tidy(text: &str) -> String {
    picket_mcp::json::visible(text.split_at(text.floor_char_boundary(1000)).0).into_owned()
}
