//! Everything that touches Postgres. Each public method is one operation, whole or not at all.

mod announcements;
mod apply;
mod approvals;
mod audit;
mod change;
mod credentials;
mod deprecations;
mod disconnects;
mod drills;
mod evidence;
mod explain;
mod fleet;
mod incident;
mod intake;
mod keys;
mod log;
mod managed;
mod operators;
mod own_tokens;
mod parts;
mod pins;
mod posture;
mod proofs;
mod publishers;
mod readings;
mod replicas;
mod reports;
mod resources;
mod reviews;
mod servers;
mod sessions;
mod sign_ins;
mod summaries;
mod tokens;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use arc_swap::ArcSwap;
use picket_oauth::Keys;
use picket_proto::sealing::Sealer;
use serde::de::DeserializeOwned;
use sqlx::postgres::{PgArguments, PgConnectOptions, PgPoolOptions};
use sqlx::query::Query;
use sqlx::types::Json;
use sqlx::{ConnectOptions, PgConnection, PgExecutor, PgPool, Postgres, Row};

pub use audit::{Outgoing, Slice};
pub use change::CHANNEL;
pub use fleet::{Note, revoked};
pub use keys::Wrapping;
pub use managed::{Leadership, Managed};
pub use pins::Rejections;
pub use replicas::{Grant, News, Wanted};
pub use summaries::{Screened, Waiting};

use crate::Governance;
use crate::authority::Authority;
use crate::error::Result;

/// The job of the connections that store audit records.
pub const INTAKE: &str = "intake";

#[derive(Clone)]
pub struct Store {
    pub pool: PgPool,
    /// For what reads the audit trail, so that a slow search holds up no disconnect.
    reading: PgPool,
    authority: Arc<ArcSwap<Authority>>,
    sealer: Arc<Sealer>,
    pub governance: Arc<Governance>,
    /// Of the provider that operators sign in with.
    provider_keys: Option<Arc<Keys>>,
}

/// `settings` is SQL for each new connection.
fn pool(options: &PgConnectOptions, job: &str, size: u32, patience: u64, settings: &'static str) -> PgPool {
    let pool = PgPoolOptions::new().max_connections(size).acquire_timeout(Duration::from_secs(patience));
    pool.after_connect(move |db, _| Box::pin(async move { sqlx::raw_sql(settings).execute(db).await.map(drop) }))
        .connect_lazy_with(options.clone().application_name(&format!("picket {job}")))
}

/// A replica that is cut off must not keep the others from its locks.
const SETTINGS: &str = "SET jit = off; SET idle_in_transaction_session_timeout = '30s'";

/// Directly, since a pool hides the cause behind its time-out.
async fn connect(options: &PgConnectOptions, patience: Duration) -> anyhow::Result<PgConnection> {
    let (started, mut said) = (Instant::now(), String::new());
    loop {
        let attempt = tokio::time::timeout(Duration::from_secs(10), options.connect()).await;
        match attempt.map_err(anyhow::Error::from).and_then(|result| Ok(result?)) {
            Err(error) if started.elapsed() < patience => {
                if std::mem::replace(&mut said, error.to_string()) != said {
                    tracing::warn!("waiting for Postgres: {error}");
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            result => return result,
        }
    }
}

async fn first_connection(url: &str, patience: Duration) -> anyhow::Result<(PgConnectOptions, PgConnection)> {
    let options: PgConnectOptions = url.parse().context("--database-url is not a Postgres URL")?;
    let options = options.disable_statement_logging();
    let place = format!("{}:{}", options.get_host(), options.get_port());
    let connection = connect(&options, patience).await.with_context(|| {
        format!("cannot connect to Postgres at {place}; check that it is running and that --database-url is right")
    })?;
    Ok((options, connection))
}

/// Its version, as in `17.2`. Nothing is changed.
pub async fn database_version(url: &str) -> anyhow::Result<String> {
    let (_, mut db) = first_connection(url, Duration::ZERO).await?;
    Ok(sqlx::query_scalar("SHOW server_version").fetch_one(&mut db).await?)
}

impl Store {
    /// Connects, migrates under sqlx's lock, and makes the keys if this is a new database.
    pub async fn open(
        url: &str,
        patience: Duration,
        wrapping: Wrapping,
        governance: Governance,
    ) -> anyhow::Result<Self> {
        let (options, mut first) = first_connection(url, patience).await?;
        sqlx::migrate!("../migrations").run(&mut first).await.context("cannot migrate the database")?;
        let (authority, sealer) = wrapping.unwrap_keys(&mut first).await?;
        Ok(Self {
            pool: pool(&options, "api", 8, 5, SETTINGS),
            reading: pool(&options, "reading", 3, 25, "SET jit = off; SET statement_timeout = '25s'"),
            authority: Arc::new(ArcSwap::from_pointee(authority)),
            sealer: sealer.into(),
            provider_keys: governance.sign_in.issuer.as_ref().map(|issuer| Keys::new(issuer, None, picket_oauth::Web)),
            governance: governance.into(),
        })
    }

    /// The same store with connections of its own, so that one job cannot starve another.
    pub fn apart(&self, job: &str, connections: u32) -> Self {
        Self { pool: pool(&self.pool.connect_options(), job, connections, 10, SETTINGS), ..self.clone() }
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
pub fn tidy(text: &str) -> String {
    picket_mcp::json::visible(picket_proto::cut(text, 1000)).into_owned()
}

/// An id that a sidecar chose. Tables are joined by it, so each must cut it alike.
pub fn tidy_id(id: &str) -> String {
    format!("{:.64}", tidy(id))
}
