//! Sends servers' reports, pending approvals, people's grants and a joined machine's direct servers to the control plane.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use picket_proto::grpc::sidecar_message::Message;
use picket_proto::{grpc, to_json};
use tokio::task::block_in_place;
use tokio::time::{sleep, timeout};

use super::stream::{Outbox, send};
use crate::call::ApprovalQueue;
use crate::callers::Callers;
use crate::laptop::Laptop;
use crate::upstream::Reports;

const REPORT_INTERVAL: Duration = Duration::from_millis(100);
/// How often clients' settings are read while no client starts.
const INVENTORY_INTERVAL: Duration = Duration::from_secs(300);

/// Sends every server's report, and each again when it changes.
pub async fn send_server_reports(reports: &Reports, outbox: &Outbox) {
    let mut latest = reports.subscribe();
    let mut sent = HashMap::new();
    loop {
        let current = latest.borrow_and_update().clone();
        for (server, report) in &current {
            if !sent.get(server).is_some_and(|sent| Arc::ptr_eq(sent, report)) {
                send(outbox, Message::Report((**report).clone())).await;
            }
        }
        sent = current;
        sleep(REPORT_INTERVAL).await;
        _ = latest.changed().await;
    }
}

/// Sends every call that waits for an operator, and each again when its state changes.
pub async fn send_approvals(queue: &ApprovalQueue, outbox: &Outbox) {
    let mut latest = queue.subscribe();
    let mut sent = HashMap::new();
    loop {
        let current = latest.borrow_and_update().clone();
        for (id, pending) in &current {
            if sent.get(id) != Some(&pending.state) {
                send(outbox, Message::Approval(pending.report())).await;
            }
        }
        sent = current.into_iter().map(|(id, pending)| (id, pending.state)).collect();
        _ = latest.changed().await;
    }
}

/// Sends each grant that no policy has carried yet, once on each stream.
pub async fn send_grants(callers: &Callers, outbox: &Outbox) {
    let mut latest = callers.own_grants();
    let mut sent = HashSet::new();
    loop {
        let current = latest.borrow_and_update().clone();
        for grant in current.iter().filter(|grant| !sent.contains(&grant.id)) {
            send(outbox, Message::Grant(grpc::Grant { json: to_json(grant) })).await;
        }
        sent = current.into_iter().map(|grant| grant.id).collect();
        _ = latest.changed().await;
    }
}

/// Sends the servers that the machine's clients reach directly, and again when they change.
pub async fn send_inventory(laptop: Option<&Laptop>, outbox: &Outbox) {
    let Some(laptop) = laptop else { return };
    let mut sent = None;
    loop {
        let json = to_json(&block_in_place(|| laptop.find_direct()));
        if sent.as_ref() != Some(&json) {
            sent = Some(json.clone());
            send(outbox, Message::Inventory(grpc::Inventory { json })).await;
        }
        sleep(REPORT_INTERVAL).await;
        _ = timeout(INVENTORY_INTERVAL, laptop.client_started.notified()).await;
    }
}
