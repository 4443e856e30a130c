//! Reads Postgres on behalf of all this replica's streams: on NOTIFY for speed, and every second for certainty.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use picket_domain::error::{Error, Result};
use picket_proto::names::ProfileName;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::offer::{IssueTime, Offer};
use crate::clock;
use crate::keys::authority::Authority;
use crate::metrics::Metrics;
use crate::service::{FleetUpdates, LeasedPolicy, PolicyRequest, Service};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The least time between two reads, so that sidecars that connect together share one read.
const MIN_INTERVAL: Duration = Duration::from_millis(10);
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// Roughly how long it takes to send one sidecar an update.
const ROLLOUT_TIME_PER_STREAM: Duration = Duration::from_millis(1);
/// The longest that audit intake is paused for a disconnect's rollout.
const MAX_AUDIT_PAUSE: Duration = Duration::from_secs(2);

/// This process's registration in Postgres. It is replaced if Postgres loses it.
pub struct Replica {
    pub id: String,
    /// Ends all of this registration's streams.
    pub cancel: CancellationToken,
}

impl Replica {
    async fn register(service: &Service, stop: &CancellationToken) -> Result<Arc<Self>> {
        let id = service.add_replica().await?;
        Ok(Arc::new(Self {
            id,
            cancel: stop.child_token(),
        }))
    }
}

/// The latest offer for one profile, shared by the streams of that profile's sidecars.
#[derive(Default)]
pub struct Feed {
    pub latest: watch::Sender<Option<Arc<Offer>>>,
    /// Marked only when the policy changes or the time jumps, so that a renewal wakes no stream.
    pub urgent: watch::Sender<()>,
    /// A new stream is waiting for a fresh read.
    is_wanted: AtomicBool,
    /// The last offer could not be made, and that has been logged.
    is_faulty: AtomicBool,
}

impl Feed {
    /// What to ask Postgres about this profile in the next read.
    fn next_request(&self, profile: &ProfileName, now: Instant) -> PolicyRequest {
        let latest = self.latest.borrow();
        let held = latest
            .as_ref()
            .map(|offer| offer.policy.signed.signature.clone())
            .unwrap_or_default();
        let is_stale = latest
            .as_ref()
            .is_none_or(|offer| offer.stale_at() <= now || offer.issued.is_outdated());
        let is_wanted = self.is_wanted.swap(false, Relaxed);
        PolicyRequest {
            profile: profile.to_string(),
            held,
            is_due: is_wanted || is_stale,
        }
    }

    fn stale_at(&self) -> Option<Instant> {
        self.latest.borrow().as_ref().map(|offer| offer.stale_at())
    }
}

/// What one read passes to the next.
#[derive(Default)]
struct ReadState {
    heartbeat: i64,
    /// The streams that the last read found replaced, and ended.
    ended_streams: Vec<String>,
}

/// Keeps a fresh offer for each profile that has a sidecar connected to this replica.
pub struct Hub {
    service: Service,
    replica: Mutex<Arc<Replica>>,
    feeds: Mutex<HashMap<ProfileName, Arc<Feed>>>,
    /// The token that ends each stream, by the stream's id.
    pub streams: Mutex<HashMap<String, CancellationToken>>,
    pub updates: watch::Sender<FleetUpdates>,
    wake: Notify,
    audit_paused_until: Mutex<Instant>,
    stop: CancellationToken,
}

impl Hub {
    pub async fn start(service: Service, metrics: Metrics, stop: CancellationToken) -> Result<Arc<Self>> {
        let replica = Replica::register(&service, &stop).await?;
        let hub = Arc::new(Self {
            service,
            replica: Mutex::new(replica),
            feeds: Mutex::default(),
            streams: Mutex::default(),
            updates: watch::Sender::default(),
            wake: Notify::new(),
            audit_paused_until: Mutex::new(Instant::now()),
            stop: stop.clone(),
        });
        let reader = hub.clone();
        let work = async move { tokio::join!(reader.listen(), reader.keep_reading(metrics)) };
        tokio::spawn(stop.run_until_cancelled_owned(work));
        Ok(hub)
    }

    pub fn replica(&self) -> Arc<Replica> {
        self.replica.lock().clone()
    }

    /// Roughly how long it takes to send an update on every stream.
    pub fn rollout_time(&self) -> Duration {
        ROLLOUT_TIME_PER_STREAM * self.updates.receiver_count() as u32
    }

    /// Waits while a disconnect is being sent to the sidecars.
    pub async fn wait_for_disconnect_rollout(&self) {
        let until = *self.audit_paused_until.lock();
        if until > Instant::now() {
            sleep_until(until).await;
        }
    }

    /// Returns the profile's feed, after a read that started after this call. An older read could miss a disconnect
    /// whose responder has already been told that every sidecar has it.
    pub async fn subscribe(&self, profile: &ProfileName) -> Result<Arc<Feed>> {
        let since = Instant::now();
        let feed = self.feeds.lock().entry(profile.clone()).or_default().clone();
        let mut latest = feed.latest.subscribe();
        let fresh = async {
            while latest
                .borrow_and_update()
                .as_ref()
                .is_none_or(|offer| offer.issued.read_at < since)
            {
                feed.is_wanted.store(true, Relaxed);
                self.wake.notify_one();
                _ = timeout(POLL_INTERVAL, latest.changed()).await;
            }
        };
        timeout(READ_TIMEOUT, fresh)
            .await
            .map_err(|_| Error::Internal(format!("the policy of profile {profile} cannot be read")))?;
        Ok(feed)
    }

    async fn listen(&self) {
        loop {
            self.service.watch_changes(|| self.wake.notify_one()).await;
            sleep(POLL_INTERVAL).await;
        }
    }

    async fn keep_reading(&self, metrics: Metrics) {
        let mut state = ReadState::default();
        let mut was_failing = false;
        loop {
            let result = match timeout(READ_TIMEOUT, self.read(&mut state)).await {
                Ok(result) => result,
                Err(_) => Err(Error::Internal("Postgres does not answer".into())),
            };
            match &result {
                Ok(_) => *metrics.last_database_reply.lock() = Instant::now().into(),
                Err(error) if !was_failing => tracing::error!("no lease can be renewed: {error}"),
                Err(_) => {}
            }
            was_failing = result.is_err();
            sleep(MIN_INTERVAL).await;
            let next_read = result.unwrap_or_else(|_| Instant::now() + POLL_INTERVAL / 4);
            _ = timeout_at(next_read, self.wake.notified()).await;
        }
    }

    /// Reads Postgres once, and updates every feed. Returns when to read again.
    async fn read(&self, state: &mut ReadState) -> Result<Instant> {
        let now = Instant::now();
        let replica = self.replica();
        let feeds = self.feeds_in_use();
        let wanted = feeds
            .iter()
            .map(|(profile, feed)| feed.next_request(profile, now))
            .collect();
        let Some(round) = self
            .service
            .round(&replica.id, state.heartbeat, wanted, &state.ended_streams)
            .await?
        else {
            // Each sidecar's next Hello brings what the database has lost.
            tracing::warn!(
                "Postgres has been restored, or has given this replica up; every sidecar is to connect again"
            );
            let successor = Replica::register(&self.service, &self.stop).await?;
            *self.replica.lock() = successor;
            replica.cancel.cancel();
            state.heartbeat = 0;
            return Ok(now);
        };
        let clocks = [round.postgres_clock, clock::wall().millis()];
        let issued = IssueTime {
            at: round.issued_at,
            clocks,
            read_at: now,
            uptime: clock::uptime(),
        };
        state.heartbeat += 1;
        state.ended_streams = round.replaced;
        self.end_streams(&state.ended_streams);
        let authority = self.service.authority_by_id(&round.updates.keyring_id).await?;
        for leased in round.policies {
            if let Some(feed) = feeds.get(&leased.profile) {
                self.publish(feed, leased, issued, &authority);
            }
        }
        if *self.updates.borrow() != round.updates {
            self.updates.send_replace(round.updates);
        }
        // A feed that is still stale is locked by a change, which sends a notification when it is done.
        let first_stale = feeds
            .values()
            .filter_map(|feed| feed.stale_at())
            .fold(now + POLL_INTERVAL, Instant::min);
        Ok(first_stale.max(now + POLL_INTERVAL / 10))
    }

    /// Drops the feeds that no stream holds, and returns the rest.
    fn feeds_in_use(&self) -> HashMap<ProfileName, Arc<Feed>> {
        let mut feeds = self.feeds.lock();
        feeds.retain(|_, feed| Arc::strong_count(feed) > 1);
        feeds.clone()
    }

    fn end_streams(&self, ids: &[String]) {
        for id in ids {
            let token = self.streams.lock().get(id).cloned();
            if let Some(token) = token {
                token.cancel();
            }
        }
    }

    /// Puts a new offer on a feed. A failure is only logged, so that the other profiles still get their leases.
    fn publish(&self, feed: &Feed, leased: LeasedPolicy, issued: IssueTime, authority: &Authority) {
        let last = feed.latest.borrow().clone();
        let has_new_disconnect = last
            .as_ref()
            .is_some_and(|last| !leased.disconnects.is_subset(&last.policy.disconnects));
        if has_new_disconnect {
            *self.audit_paused_until.lock() = issued.read_at + self.rollout_time().min(MAX_AUDIT_PAUSE);
        }
        let is_outdated = feed
            .latest
            .borrow()
            .as_ref()
            .is_some_and(|offer| offer.issued.is_outdated());
        let is_urgent = leased.statement.is_some() || is_outdated;
        match Offer::new(leased, issued, last.as_deref(), authority) {
            Ok(offer) => {
                feed.latest.send_replace(Some(offer.into()));
                feed.is_faulty.store(false, Relaxed);
                feed.urgent.send_if_modified(|()| is_urgent);
            }
            Err(error) => {
                let was_faulty = feed.is_faulty.swap(true, Relaxed);
                if !was_faulty {
                    tracing::error!("{error}; no lease is given for it until it is changed");
                }
            }
        }
    }
}
