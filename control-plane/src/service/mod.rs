//! The registry's operations. Each public method is one, done whole or not at all.
//!
//! An operation that an operator asks for takes an [`Authorized`], so its signature says who may ask.

mod apply;
mod approvals;
mod audit;
mod authorization;
mod break_glass;
mod canaries;
mod change;
mod clock;
mod credentials;
mod deletion;
mod deprecations;
mod disconnects;
mod drills;
mod evidence;
mod explain;
mod fleet;
mod flows;
mod grants;
mod id_tokens;
mod incident;
mod intake;
mod join;
mod keys;
mod labels;
mod log;
mod managed;
mod operators;
mod own_tokens;
mod ownership;
mod parts;
mod people;
mod pins;
mod posture;
mod proofs;
mod proposals;
mod publish;
mod publishers;
mod readings;
mod replay;
mod replicas;
mod reports;
mod requests;
mod resources;
mod review_labels;
mod reviews;
mod rotation;
mod servers;
mod sessions;
mod settings;
mod sidecars;
mod sign_ins;
mod startup;
mod submissions;
mod summaries;
mod tokens;
mod webhooks;

use std::sync::Arc;
use std::sync::atomic::AtomicU16;
use std::time::Duration;

use arc_swap::ArcSwap;
pub use audit::{Claim, Outgoing, Totals};
pub use authorization::{Authorized, Requirement, can};
pub use fleet::{Registered, StreamStatus, revoked};
pub use keys::Wrapping;
pub use managed::{Adoption, Leadership, Managed};
use picket_oauth::Keys;
use picket_proto::sealing::Sealer;
pub use pins::Rejections;
pub use proposals::Draft;
pub use summaries::{Need, NeedKind, Screened, Waiting};

use crate::keys::authority::Authority;
use crate::options::Governance;
use crate::store::Pool;
pub use crate::store::audit::forward::OutgoingRecord;
use crate::store::database::Database;
use crate::store::notifications::Listener;
pub use crate::store::replicas::{CanaryPolicy, FleetUpdates, LeasedPolicy, PolicyRequest};
pub use crate::store::tokens::Enrolment;
use crate::webhooks::Sender;

/// The job name of the connections that store audit records.
pub const INTAKE: &str = "intake";

#[derive(Clone)]
pub struct Service {
    database: Database,
    pool: Pool,
    /// The pool for reading the audit trail, so that a slow search holds up no disconnect.
    reading: Pool,
    authority: Arc<ArcSwap<Authority>>,
    sealer: Arc<Sealer>,
    pub governance: Arc<Governance>,
    /// The registry's retention, which may be another replica's setting.
    retention_days: Arc<AtomicU16>,
    /// The keys of the provider that operators sign in with.
    provider_keys: Option<Arc<Keys>>,
    /// Held while a grant is stored, so that a disconnect waits for the registry's lock behind one grant at most.
    grant_turn: Arc<tokio::sync::Mutex<()>>,
    /// Held during a replay, which takes a whole core.
    replay_turn: Arc<tokio::sync::Mutex<()>>,
    webhooks: Arc<Sender>,
}

impl Service {
    /// Connects, migrates, and makes the keys if this is a new database.
    pub async fn open(
        url: &str,
        connect_timeout: Duration,
        wrapping: Wrapping,
        governance: Governance,
    ) -> anyhow::Result<Self> {
        let webhooks = Sender::new(&governance.webhooks)?;
        let (database, mut connection) = Database::open(url, connect_timeout).await?;
        let (authority, sealer) = wrapping.unwrap_keys(&mut connection).await?;
        let service = Self {
            pool: database.pool("api", 8, Duration::from_secs(5)),
            reading: database.search_pool("reading", 3, Duration::from_secs(25)),
            database,
            authority: Arc::new(ArcSwap::from_pointee(authority)),
            sealer: sealer.into(),
            retention_days: Arc::new(governance.retention.days.into()),
            provider_keys: governance
                .sign_in
                .issuer
                .as_ref()
                .map(|issuer| Keys::new(issuer, None, picket_oauth::Web)),
            governance: governance.into(),
            grant_turn: Arc::default(),
            replay_turn: Arc::default(),
            webhooks: webhooks.into(),
        };
        service.agree_on_retention().await?;
        Ok(service)
    }

    /// The same service with connections of its own, so that one job cannot starve another.
    pub fn with_own_pool(&self, job: &str, connections: u32) -> Self {
        Self {
            pool: self.database.pool(job, connections, Duration::from_secs(10)),
            ..self.clone()
        }
    }

    /// Why Postgres cannot be used just now, if it cannot.
    pub fn outage(&self) -> Option<&'static str> {
        *self.database.outage.lock()
    }

    /// Calls `on_change` whenever a replica publishes a policy or decides a call. Returns if the connection fails.
    pub async fn watch_changes(&self, on_change: impl Fn()) {
        let Ok(mut listener) = Listener::connect(&self.pool).await else {
            return;
        };
        while listener.next().await.is_ok() {
            on_change();
        }
    }
}
