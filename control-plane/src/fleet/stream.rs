//! One sidecar's open stream: policy and leases down; acknowledgements and reports up.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use picket_proto::grpc::sidecar_message::Message;
use picket_proto::grpc::{Hello, SidecarMessage, Signed, Update};
use picket_proto::policy::Manifest;
use picket_proto::token;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tonic::{Status, Streaming};

use super::Service;
use super::watcher::News;
use crate::authority::Sidecar;
use crate::token_keys::Holder;

const HELLO_TIMEOUT: Duration = Duration::from_secs(10);
/// The `fleet` view counts a sidecar as gone after two and a half of these.
const LONGEST_RENEWAL: Duration = Duration::from_secs(30);
/// At most 100 reports a second from one sidecar; the rest wait.
const REPORT_GAP: Duration = Duration::from_millis(10);

type Updates = mpsc::Sender<Result<Update, Status>>;

struct Stream {
    service: Service,
    sidecar: Sidecar,
    id: String,
}

/// How a stream that did not fail came to an end.
#[derive(PartialEq)]
enum End {
    Closed,
    Surrendered,
}

fn parts_of(statement: &str) -> HashSet<String> {
    serde_json::from_str::<Manifest>(statement)
        .into_iter()
        .flat_map(|policy| policy.servers)
        .map(|member| member.part)
        .collect()
}

pub async fn run(service: Service, sidecar: Sidecar, incoming: Streaming<SidecarMessage>, updates: Updates) {
    let stream = Stream { service, sidecar, id: token::random_id::<8>() };
    stream.service.metrics.streams.add(1, &[]);
    let end = stream.service.stop.run_until_cancelled(stream.converse(incoming, &updates)).await;
    stream.service.metrics.streams.add(-1, &[]);
    let surrendered = matches!(end, Some(Ok(End::Surrendered)));
    let parted = stream.service.store.part(&stream.sidecar, &stream.id, surrendered).await;
    if let Some(status) = end.and_then(Result::err).or(parted.err().map(Status::from)) {
        tracing::info!("the stream of sidecar {} ended: {}", stream.sidecar.id, status.message());
        _ = updates.try_send(Err(status));
    }
}

impl Stream {
    async fn converse(&self, mut incoming: Streaming<SidecarMessage>, updates: &Updates) -> Result<End, Status> {
        let Ok(Ok(Some(SidecarMessage { message: Some(Message::Hello(hello)) }))) =
            timeout(HELLO_TIMEOUT, incoming.message()).await
        else {
            return Err(Status::invalid_argument("a stream opens with Hello"));
        };
        let store = &self.service.store;
        let disconnects = store.adopt(&self.sidecar, &hello).await?;
        store.void_approvals(&self.sidecar).await?;
        store.meet(&self.sidecar, &hello.hostname, Some(&hello.version), Some(&self.id)).await?;
        // Reports have their own queue, so that a slow one holds up neither policy nor acknowledgements.
        let (reports, queue) = mpsc::channel(16);
        tokio::select! {
            end = self.send(hello, disconnects, updates) => end,
            end = self.receive(incoming, reports) => end,
            end = self.file_reports(queue) => end,
        }
    }

    async fn send(&self, hello: Hello, mut disconnects: BTreeSet<String>, updates: &Updates) -> Result<End, Status> {
        let (store, mut newest) = (&self.service.store, self.service.newest.clone());
        let mut held_parts = hello.policy.as_ref().map(|policy| parts_of(&policy.statement)).unwrap_or_default();
        let (mut held, mut sent) = (hello.policy.map(|policy| policy.signature).unwrap_or_default(), 0);
        loop {
            let rulings = newest.borrow_and_update().rulings_for(&self.sidecar.id);
            let grant = store.grant(&self.sidecar, &self.id, &held).await?;
            if grant.statement.is_some() && grant.number <= sent {
                // The sidecar's next Hello brings what the database has lost.
                return Err(Status::aborted("the registry has gone back in time; connect again"));
            }
            let mut parts = Vec::new();
            if let Some(wanted) = grant.statement.as_deref().map(parts_of) {
                let missing: Vec<_> = wanted.difference(&held_parts).map(String::as_str).collect();
                // If a part has gone, a newer policy has been published meanwhile.
                let Some(found) = store.parts(&missing).await? else {
                    sleep(REPORT_GAP).await;
                    continue;
                };
                (parts, held_parts) = (found, wanted);
            }
            let lifted = store.reconnects(&disconnects.iter().map(String::as_str).collect::<Vec<_>>()).await?;
            // A lift is repeated for as long as the policy names the disconnect.
            lifted.iter().for_each(|(id, _)| _ = disconnects.remove(id));
            let lease = store.sign_lease(&grant.lease(&self.sidecar));
            let renewal = (Duration::from_secs(grant.lease_seconds.unsigned_abs().into()) / 3).min(LONGEST_RENEWAL);
            let holder = Holder::Profile(self.sidecar.profile.as_str(), grant.lease_seconds);
            let token_key = Some(store.authority.token_keys.at(holder, grant.issued_at)?.0);
            disconnects.extend(grant.disconnects);
            (held, sent) = (grant.signature, grant.number);
            let update = Update {
                policy: grant.statement.map(|statement| Signed { statement, signature: held.clone() }),
                parts,
                token_key,
                lease: Some(lease),
                reconnects: lifted.into_iter().map(|(_, signed)| signed).collect(),
                rulings: rulings.iter().map(|ruling| store.sign_ruling(ruling)).collect(),
            };
            if updates.send(Ok(update)).await.is_err() {
                return Ok(End::Closed);
            }
            let is_old = |news: &News| {
                news.policies.get(self.sidecar.profile.as_str()) == Some(&held)
                    && news.rulings_for(&self.sidecar.id).iter().all(|ruling| rulings.contains(ruling))
            };
            let changed = async { while newest.changed().await.is_ok() && is_old(&newest.borrow()) {} };
            _ = timeout(renewal, changed).await;
        }
    }

    async fn receive(
        &self,
        mut incoming: Streaming<SidecarMessage>,
        reports: mpsc::Sender<Message>,
    ) -> Result<End, Status> {
        while let Ok(Some(SidecarMessage { message })) = incoming.message().await {
            match message {
                Some(Message::Acknowledgement(it)) => self.service.store.acknowledge(&self.sidecar, &it).await?,
                Some(report @ (Message::Report(_) | Message::Approval(_))) => _ = reports.send(report).await,
                Some(Message::Surrender(_)) => return Ok(End::Surrendered),
                // A newer sidecar may have more to say.
                Some(Message::Hello(_)) | None => {}
            }
        }
        Ok(End::Closed)
    }

    async fn file_reports(&self, mut queue: mpsc::Receiver<Message>) -> Result<End, Status> {
        while let Some(report) = queue.recv().await {
            match report {
                Message::Report(it) => self.service.store.report(&self.sidecar, &it).await?,
                Message::Approval(it) => self.service.store.report_approval(&self.sidecar, &it).await?,
                _ => {}
            }
            sleep(REPORT_GAP).await;
        }
        std::future::pending().await
    }
}
