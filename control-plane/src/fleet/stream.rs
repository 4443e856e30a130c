//! One sidecar's open stream: policy and leases down; acknowledgements and reports up.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use picket_domain::text::sanitize_id;
use picket_proto::grpc::sidecar_message::Message;
use picket_proto::grpc::{Hello, SidecarMessage, Update};
use picket_proto::policy::Ruling;
use picket_proto::token;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tonic::{Status, Streaming};

use super::FleetService;
use super::grants::{self, GrantQueue};
use super::hub::{Feed, Replica};
use super::offer::{IssueTime, Offer, PartSet, parts_of};
use super::reduced;
use crate::keys::authority::Certified;
use crate::service::{Registered, StreamStatus, revoked};
use crate::{clock, grpc};

const HELLO_TIMEOUT: Duration = Duration::from_secs(10);
/// A sidecar has the length of its lease, within these bounds, to acknowledge a policy. Then its stream is ended, so
/// that it counts as holding the last lease that it was sent, and no later one.
const MIN_ACK_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ACK_TIMEOUT: Duration = Duration::from_secs(20);
/// How long to wait for a fresh offer when the latest cannot be sent.
const OFFER_WAIT: Duration = Duration::from_millis(100);
/// At most 100 reports a second from one sidecar; the rest wait.
const REPORT_INTERVAL: Duration = Duration::from_millis(10);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

type Updates = mpsc::Sender<Result<Update, Status>>;

struct Stream {
    fleet: FleetService,
    replica: Arc<Replica>,
    certified: Certified,
    /// What Postgres is told about this stream.
    status: Mutex<StreamStatus>,
    /// Set while a policy awaits its acknowledgement.
    ack_deadline: Mutex<Option<Instant>>,
}

/// What the sidecar has, or has been sent.
struct SidecarState {
    enforces_flow: bool,
    groups: Vec<String>,
    signature: Vec<u8>,
    parts: PartSet,
    disconnects: BTreeSet<String>,
    anchors: u64,
    rulings: Vec<Ruling>,
}

/// Serves one stream until it ends, and then records that it has ended.
pub async fn run(fleet: FleetService, certified: Certified, incoming: Streaming<SidecarMessage>, updates: Updates) {
    let id = token::random_id::<8>();
    let replica = fleet.hub.replica();
    let status = StreamStatus {
        sidecar: certified.sidecar.id.clone(),
        stream: id.clone(),
        ..StreamStatus::default()
    };
    let cancel = replica.cancel.child_token();
    let stream = Stream {
        replica,
        fleet,
        certified,
        status: Mutex::new(status),
        ack_deadline: Mutex::new(None),
    };

    stream.fleet.metrics.streams.add(1, &[]);
    stream.fleet.hub.streams.lock().insert(id.clone(), cancel.clone());
    let result = tokio::select! {
        biased;
        () = cancel.cancelled() => None,
        result = Box::pin(stream.serve(incoming, &updates)) => Some(result),
    };
    stream.fleet.hub.streams.lock().remove(&id);
    stream.fleet.metrics.streams.add(-1, &[]);

    if let Some(Err(error)) = &result {
        tracing::info!(
            "the stream of sidecar {} ended: {}",
            stream.certified.sidecar.id,
            error.message()
        );
    }
    stream.record_end().await;
    let error = match result {
        Some(Ok(())) => return,
        Some(Err(error)) => error,
        None => Status::unavailable("the replica has asked it to connect again"),
    };
    _ = timeout(CLOSE_TIMEOUT, updates.send(Err(error))).await;
}

impl Stream {
    async fn record_end(&self) {
        let (on_written, written) = oneshot::channel();
        let last_status = StreamStatus {
            has_ended: true,
            ..self.status.lock().clone()
        };
        self.fleet.status_writer.add(last_status, Some(on_written));
        _ = timeout(CLOSE_TIMEOUT, written).await;
    }

    async fn serve(&self, mut incoming: Streaming<SidecarMessage>, updates: &Updates) -> Result<(), Status> {
        let Ok(Ok(Some(SidecarMessage {
            message: Some(Message::Hello(hello)),
        }))) = timeout(HELLO_TIMEOUT, incoming.message()).await
        else {
            return Err(Status::invalid_argument("a stream opens with Hello"));
        };
        let (feed, held) = Box::pin(self.handle_hello(hello)).await?;
        // Reports have their own queue, so that a slow one holds up neither policy nor acknowledgements.
        let (reports, queue) = mpsc::channel(16);
        let (grant_queue, queued_grants) = GrantQueue::new();
        tokio::select! {
            end = self.send_updates(&feed, held, updates) => end,
            () = self.receive(incoming, reports, grant_queue) => Ok(()),
            () = grants::store_all(&self.fleet.service, &self.certified.sidecar, queued_grants) => Ok(()),
            end = self.store_reports(queue) => end,
        }
    }

    async fn handle_hello(&self, hello: Hello) -> Result<(Arc<Feed>, SidecarState), Status> {
        self.status.lock().run = sanitize_id(&hello.run);
        let service = &self.fleet.service;
        let sidecar = &self.certified.sidecar;
        let status = self.status.lock().clone();
        let Registered { disconnects, groups } = service
            .register_stream(sidecar, &hello, &self.replica.id, &status, reduced::sign)
            .await
            .map_err(grpc::status)?;
        let feed = self.fleet.hub.subscribe(&sidecar.profile).await.map_err(grpc::status)?;
        let policy = hello.policy.unwrap_or_default();
        let same = feed
            .latest
            .borrow()
            .as_ref()
            .map(|offer| offer.for_sidecar(&sidecar.id, &groups))
            .filter(|offer| offer.statements_for(hello.enforces_flow).policy.signature == policy.signature);
        let parts = same.map_or_else(|| parts_of(&policy), |offer| offer.policy.parts.clone());
        Ok((
            feed,
            SidecarState {
                enforces_flow: hello.enforces_flow,
                groups,
                signature: policy.signature,
                parts,
                disconnects,
                anchors: hello.anchors,
                rulings: Vec::new(),
            },
        ))
    }

    /// Sends an update whenever the policy or the rulings change, the time jumps, or the lease is due for renewal.
    async fn send_updates(&self, feed: &Feed, mut held: SidecarState, updates: &Updates) -> Result<(), Status> {
        let mut urgent = feed.urgent.subscribe();
        let mut fleet_updates = self.fleet.hub.updates.subscribe();
        let mut due = Instant::now();
        let mut keyring_id = self.fleet.service.authority().id.clone();
        let mut last_sent: Option<IssueTime> = None;
        loop {
            urgent.mark_unchanged();
            let (is_revoked, rulings) = fleet_updates.borrow_and_update().about(&self.certified.sidecar.id);
            let authority = self.fleet.service.authority();
            let now = Instant::now();
            let offer = feed
                .latest
                .borrow()
                .as_ref()
                .map(|offer| offer.for_sidecar(&self.certified.sidecar.id, &held.groups))
                .ok_or_else(|| Status::internal("there is no policy"))?;
            authority.check(&self.certified).map_err(grpc::status)?;
            if is_revoked {
                return Err(grpc::status(revoked()));
            }
            if let Some(owner) = &self.certified.sidecar.owner {
                let standing = owner.check(offer.policy.laptops.as_ref(), clock::now().millis());
                standing.map_err(|lapse| Status::permission_denied(lapse.to_string()))?;
            }
            if self.ack_deadline.lock().is_some_and(|deadline| deadline <= now) {
                return Err(Status::deadline_exceeded("the sidecar has not acknowledged its policy"));
            }
            if keyring_id != authority.id {
                // Each sidecar will connect again with its new certificate, so their updates are spread out.
                let spread = self.fleet.hub.rollout_time() * 4;
                due = due.min(now + spread.mul_f64(rand::random()));
                keyring_id = authority.id.clone();
            }
            let has_new_policy = offer.statements_for(held.enforces_flow).policy.signature != held.signature;
            let has_new_ruling = rulings.iter().any(|ruling| !held.rulings.contains(ruling));
            let has_jumped = last_sent.is_some_and(|sent| sent.is_outdated()) && !offer.issued.is_outdated();
            let owner = self.certified.sidecar.owner.as_ref();
            let answered = owner.filter(|owner| fleet_updates.borrow().answered.contains(&owner.name));
            if due <= now || has_new_policy || has_new_ruling || has_jumped || answered.is_some() {
                held.rulings = rulings;
                let Some(mut update) = Box::pin(self.build_update(&offer, &mut held)).await? else {
                    sleep(OFFER_WAIT).await;
                    continue;
                };
                if let Some(owner) = answered {
                    update.notices = Box::pin(self.fleet.service.take_answers(&owner.name))
                        .await
                        .unwrap_or_default();
                }
                last_sent = Some(offer.issued);
                if !self.deliver(update, &offer, now, updates).await {
                    return Ok(());
                }
                due = now + self.renewal_delay(&offer);
            }
            let wake_at = self.ack_deadline.lock().map_or(due, |deadline| deadline.min(due));
            // An idle stream must not keep an old policy or old keys in memory.
            drop(offer);
            drop(authority);
            tokio::select! {
                _ = urgent.changed() => {}
                _ = fleet_updates.changed() => {}
                () = sleep_until(wake_at) => {}
            }
        }
    }

    /// Records the lease and sends the update. Returns false if the sidecar has gone, or has stopped reading.
    async fn deliver(&self, update: Update, offer: &Offer, now: Instant, updates: &Updates) -> bool {
        let ack_timeout = offer.lifetime.clamp(MIN_ACK_TIMEOUT, MAX_ACK_TIMEOUT);
        if update.policy.is_some() {
            self.ack_deadline.lock().get_or_insert(now + ack_timeout);
        }
        self.status.lock().lease_until = Some(offer.end());
        matches!(timeout(ack_timeout, updates.send(Ok(update))).await, Ok(Ok(())))
    }

    /// The time until the next routine update, with jitter. It is short enough to renew the certificate too.
    fn renewal_delay(&self, offer: &Offer) -> Duration {
        let certificate_interval = Duration::from(self.fleet.service.governance.certificate_lifetime) / 6;
        offer
            .renewal_interval()
            .min(certificate_interval)
            .mul_f64(rand::random_range(0.7..1.0))
    }

    /// `None` if the offer cannot be sent: its lease has run out, or a newer policy has replaced one of its parts.
    async fn build_update(&self, offer: &Offer, held: &mut SidecarState) -> Result<Option<Update>, Status> {
        // While Postgres is down the last lease is sent again, to show that the stream is alive, until it runs out.
        if offer.issued.age() >= offer.lifetime {
            return Ok(None);
        }
        let service = &self.fleet.service;
        let policy = &offer.policy;
        let statements = offer.statements_for(held.enforces_flow);
        let is_new = statements.policy.signature != held.signature;
        if is_new && policy.number <= self.status.lock().offered {
            // The sidecar's next Hello brings what the database has lost.
            return Err(Status::aborted("the registry has gone back in time; connect again"));
        }
        let Some(parts) = policy.missing_parts(&held.parts, service).await.map_err(grpc::status)? else {
            return Ok(None);
        };
        let reconnects = policy
            .reconnects_for(&mut held.disconnects, service)
            .await
            .map_err(grpc::status)?;
        let authority = service.authority();
        let update = Update {
            policy: is_new.then(|| statements.policy.clone()),
            parts,
            reconnects,
            notices: Vec::new(),
            lease: Some(statements.lease.clone()),
            lease_age_ms: offer.issued.age().as_millis().try_into().unwrap_or(u32::MAX),
            // A person can read their own machine's keys, and with this one could pass for any caller.
            token_key: self.certified.sidecar.owner.is_none().then(|| offer.token_key.clone()),
            rulings: held
                .rulings
                .iter()
                .map(|ruling| authority.signer.sign(ruling))
                .collect(),
            anchors: (held.anchors < authority.keyring.serial).then(|| authority.anchors.clone()),
            certificate: authority
                .renew(&self.certified, service.governance.certificate_lifetime)
                .map_err(grpc::status)?
                .unwrap_or_default(),
        };
        self.status.lock().offered = policy.number;
        held.signature.clone_from(&statements.policy.signature);
        held.parts = policy.parts.clone();
        held.anchors = held.anchors.max(authority.keyring.serial);
        Ok(Some(update))
    }

    async fn receive(
        &self,
        mut incoming: Streaming<SidecarMessage>,
        reports: mpsc::Sender<Box<Message>>,
        grants: GrantQueue,
    ) {
        while let Ok(Some(SidecarMessage { message })) = incoming.message().await {
            // A sidecar with many reports may be slow to acknowledge, so each report extends its deadline.
            let was_awaited = self.ack_deadline.lock().take().is_some();
            match message {
                Some(Message::Acknowledgement(acknowledgement)) => {
                    let mut status = self.status.lock();
                    status.acknowledge(&acknowledgement);
                    self.fleet.status_writer.add(status.clone(), None);
                }
                Some(Message::Surrender(surrender)) => {
                    self.status.lock().has_surrendered = true;
                    if surrender.is_leaving {
                        _ = Box::pin(self.fleet.service.record_leaving(&self.certified.sidecar)).await;
                    }
                    return;
                }
                Some(report @ (Message::Report(_) | Message::Approval(_) | Message::Inventory(_))) => {
                    *self.ack_deadline.lock() = was_awaited.then(|| Instant::now() + MAX_ACK_TIMEOUT);
                    _ = reports.send(report.into()).await;
                }
                Some(Message::Grant(grant)) => {
                    *self.ack_deadline.lock() = was_awaited.then(|| Instant::now() + MAX_ACK_TIMEOUT);
                    grants.push(grant);
                }
                // A newer sidecar may send messages that this version does not know.
                Some(Message::Hello(_)) | None => {}
            }
        }
    }

    async fn store_reports(&self, mut queue: mpsc::Receiver<Box<Message>>) -> Result<(), Status> {
        let service = &self.fleet.service;
        let sidecar = &self.certified.sidecar;
        while let Some(report) = queue.recv().await {
            match *report {
                Message::Report(report) => Box::pin(service.report(sidecar, &report)).await.map_err(grpc::status)?,
                Message::Approval(approval) => Box::pin(service.report_approval(sidecar, &approval))
                    .await
                    .map_err(grpc::status)?,
                Message::Inventory(inventory) => Box::pin(service.report_direct_servers(sidecar, &inventory.json))
                    .await
                    .map_err(grpc::status)?,
                _ => {}
            }
            sleep(REPORT_INTERVAL).await;
        }
        std::future::pending().await
    }
}
