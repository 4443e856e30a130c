//! One connection's conversation with the control plane.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use picket_proto::grpc::fleet_client::FleetClient;
use picket_proto::grpc::sidecar_message::Message;
use picket_proto::grpc::{Hello, MAX_MESSAGE_BYTES, SidecarMessage, Surrender};
use tokio::sync::mpsc;
use tokio::task::block_in_place;
use tokio::time::{sleep, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::transport::Channel;

use super::enrol::hostname;
use super::holdings::Holdings;
use crate::gateway::{Desk, Gateway};
use crate::upstream::Reports;

/// Three missed renewals: a stream this quiet is dead, whatever the connection says.
const SILENCE: Duration = Duration::from_secs(90);
const REPORT_GAP: Duration = Duration::from_millis(100);

type Outbox = mpsc::Sender<SidecarMessage>;

async fn send(outbox: &Outbox, message: Message) {
    // A closed stream shows itself on the receiving side, with its reason.
    _ = outbox.send(SidecarMessage { message: Some(message) }).await;
}

/// Returns `Ok` only after `leave`, once the lease has been given up. `heard` is called after each update.
pub async fn converse(
    channel: Channel,
    holdings: &Holdings,
    gateway: &Gateway,
    leave: &CancellationToken,
    mut heard: impl FnMut(),
) -> Result<(), Status> {
    let (outbox, outgoing) = mpsc::channel(4);
    let held = holdings.statements();
    let version = env!("CARGO_PKG_VERSION").to_owned();
    send(
        &outbox,
        Message::Hello(Hello { version, hostname: hostname(), policy: held.policy, disconnects: held.disconnects }),
    )
    .await;
    let mut client = FleetClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let silent = |_| Status::deadline_exceeded("it has gone silent");
    let mut updates = timeout(SILENCE, client.sync(ReceiverStream::new(outgoing))).await.map_err(silent)??.into_inner();
    let follow = async {
        let mut last = None;
        while let Some(update) = timeout(SILENCE, updates.message()).await.map_err(silent)?? {
            let acknowledgement =
                block_in_place(|| holdings.apply(update)).map_err(|error| Status::aborted(error.to_string()))?;
            heard();
            if last.replace(acknowledgement.clone()).as_ref() != Some(&acknowledgement) {
                send(&outbox, Message::Acknowledgement(acknowledgement)).await;
            }
        }
        Err(Status::unavailable("it closed the stream"))
    };
    tokio::select! {
        result = follow => return result,
        () = report(gateway.reports(), &outbox) => {}
        () = report_approvals(&gateway.desk, &outbox) => {}
        () = leave.cancelled() => {}
    }
    block_in_place(|| holdings.surrender()).map_err(|error| Status::internal(error.to_string()))?;
    send(&outbox, Message::Surrender(Surrender {})).await;
    while updates.message().await?.is_some() {}
    Ok(())
}

/// Sends every server's report, and each again when it changes.
async fn report(reports: &Reports, outbox: &Outbox) {
    let (mut latest, mut sent) = (reports.subscribe(), HashMap::new());
    loop {
        let current = latest.borrow_and_update().clone();
        for (server, report) in &current {
            if !sent.get(server).is_some_and(|sent| Arc::ptr_eq(sent, report)) {
                send(outbox, Message::Report((**report).clone())).await;
            }
        }
        sent = current;
        sleep(REPORT_GAP).await;
        _ = latest.changed().await;
    }
}

/// Sends every call that waits for an operator, and each again when its state changes.
async fn report_approvals(desk: &Desk, outbox: &Outbox) {
    let (mut slips, mut sent) = (desk.0.subscribe(), HashMap::new());
    loop {
        let current = slips.borrow_and_update().clone();
        for (_, slip) in current.iter().filter(|(id, slip)| sent.get(*id) != Some(&slip.state)) {
            send(outbox, Message::Approval(slip.report())).await;
        }
        sent = current.into_iter().map(|(id, slip)| (id, slip.state)).collect();
        _ = slips.changed().await;
    }
}
