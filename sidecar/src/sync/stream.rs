//! One sync stream: says hello, applies and acknowledges updates, and gives up the lease at the end.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::StreamExt;
use picket_platform::desktop;
use picket_platform::user::host_name;
use picket_proto::grpc::fleet_client::FleetClient;
use picket_proto::grpc::sidecar_message::Message;
use picket_proto::grpc::{Acknowledgement, Hello, MAX_MESSAGE_BYTES, SidecarMessage, Surrender, Update};
use picket_proto::laptop::Owner;
use picket_proto::signing::PublicKey;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::transport::Channel;

use super::client::SyncClient;
use super::policy_state::{Rejection, Statements};
use crate::clock::Moment;
use crate::lease::Timeline;

/// A stream that is quiet for the rest of its lease, within these bounds, has missed three renewals. It is dead,
/// whatever the connection says.
const MIN_SILENCE: Duration = Duration::from_secs(5);
const MAX_SILENCE: Duration = Duration::from_secs(90);

pub type Outbox = mpsc::Sender<SidecarMessage>;

pub async fn send(outbox: &Outbox, message: Message) {
    // A closed stream shows itself on the receiving side, with its reason.
    _ = outbox.send(SidecarMessage { message: Some(message) }).await;
}

/// Holds the policy that a stream brings: a real sidecar, or a simulated one.
pub trait PolicyHolder: Sync {
    fn statements(&self) -> Statements;
    /// Fails only if a new stream is needed.
    fn apply(&self, update: Update, keys: &[PublicKey], timeline: &mut Timeline) -> Result<(), Rejection>;
    fn acknowledgement(&self) -> Acknowledgement;
    fn lease_left(&self) -> Duration;
    /// Gives up the lease.
    fn surrender(&self) -> anyhow::Result<()>;
    fn set_owner(&self, _: Option<&Owner>) {}

    /// Keeps the control plane's reason for refusing this sidecar.
    fn set_denial(&self, _: &str) {}

    /// Whether it stops because its machine is leaving.
    fn is_leaving(&self) -> bool {
        false
    }

    /// Returns when the machine has slept or its clock has been set, which calls for a new connection and lease.
    fn until_jump(&self) -> impl Future<Output = ()> + Send {
        std::future::pending()
    }

    /// Sends reports for as long as the stream lasts.
    fn report(&self, _: &Outbox) -> impl Future<Output = ()> + Send {
        std::future::pending()
    }

    /// Ships audit records for as long as the connection lasts.
    fn ship(&self, _: Channel) -> impl Future<Output = ()> + Send {
        std::future::pending()
    }
}

/// Why a stream ended, other than by a failure.
pub enum End {
    /// `stop` was cancelled, and the lease has been given up.
    Surrendered,
    /// There is a new certificate to connect with.
    Renewed,
    /// Its leases can no longer be timed.
    Stale,
}

/// `on_update` is called after each update.
pub async fn run_stream(
    channel: Channel,
    client: &SyncClient,
    holder: &impl PolicyHolder,
    stop: &CancellationToken,
    mut on_update: impl FnMut(),
) -> Result<End, Status> {
    let (outbox, outgoing) = mpsc::channel(4);
    send(&outbox, Message::Hello(hello(client, holder))).await;
    let mut fleet = FleetClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let silent = |_| Status::deadline_exceeded("it has gone silent");

    // The first lease is issued after Hello is sent, which is once the connection has been made.
    let started_at = Moment::now();
    let hello_sent_at = Arc::new(OnceLock::new());
    let note_first_send = {
        let hello_sent_at = hello_sent_at.clone();
        move |_: &SidecarMessage| {
            hello_sent_at.get_or_init(Moment::now);
        }
    };
    let outgoing = ReceiverStream::new(outgoing).inspect(note_first_send);
    let mut updates = timeout(MAX_SILENCE, fleet.sync(outgoing))
        .await
        .map_err(silent)??
        .into_inner();

    let acknowledgement = || Acknowledgement {
        anchors: client.identity().anchors.serial,
        ..holder.acknowledgement()
    };
    let follow = async {
        let mut last_acknowledgement = None;
        let mut silence = MAX_SILENCE;
        let mut timeline = None;
        while let Some(update) = timeout(silence, updates.message()).await.map_err(silent)?? {
            let has_new_certificate = client.renew(&update);
            for notice in &update.notices {
                desktop::notify("Picket", notice);
            }
            let brings_policy = update.policy.is_some();
            let timeline = timeline.get_or_insert_with(|| Timeline::new(*hello_sent_at.get().unwrap_or(&started_at)));
            holder
                .apply(update, &client.identity().anchors.keys, timeline)
                .map_err(|error| Status::aborted(error.to_string()))?;
            on_update();
            let current = acknowledgement();
            if brings_policy || last_acknowledgement.as_ref() != Some(&current) {
                last_acknowledgement = Some(current.clone());
                send(&outbox, Message::Acknowledgement(current)).await;
            }
            if has_new_certificate {
                return Ok(End::Renewed);
            }
            if timeline.is_late {
                return Ok(End::Stale);
            }
            silence = allowed_silence(holder.lease_left());
        }
        Err(Status::unavailable("it closed the stream"))
    };
    tokio::select! {
        result = follow => return result,
        () = holder.report(&outbox) => {}
        () = stop.cancelled() => {}
    }
    holder
        .surrender()
        .map_err(|error| Status::internal(error.to_string()))?;
    send(&outbox, Message::Acknowledgement(acknowledgement())).await;
    let is_leaving = holder.is_leaving();
    send(&outbox, Message::Surrender(Surrender { is_leaving })).await;
    while updates.message().await?.is_some() {}
    Ok(End::Surrendered)
}

fn hello(client: &SyncClient, holder: &impl PolicyHolder) -> Hello {
    let Statements { policy, disconnects } = holder.statements();
    Hello {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        hostname: host_name(),
        policy,
        disconnects,
        anchors: client.identity().anchors.serial,
        run: client.run_id.clone(),
        enforces_flow: true,
        groups: client.groups.clone(),
    }
}

fn allowed_silence(lease_left: Duration) -> Duration {
    if lease_left.is_zero() {
        MAX_SILENCE
    } else {
        lease_left.clamp(MIN_SILENCE, MAX_SILENCE)
    }
}
