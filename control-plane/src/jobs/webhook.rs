//! Posts events to the webhooks. Each webhook has a task of its own, so one that is down holds up no other.

use std::collections::HashMap;
use std::time::Duration;

use tokio::task::JoinHandle;

use crate::service::Service;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
const MAX_TASKS: usize = 64;

pub async fn run(service: Service) {
    let mut tasks: HashMap<String, JoinHandle<()>> = HashMap::new();
    loop {
        tasks.retain(|_, task| !task.is_finished());
        for webhook in service.queue_events().await.unwrap_or_default() {
            if tasks.len() < MAX_TASKS && !tasks.contains_key(&webhook) {
                let service = service.clone();
                let name = webhook.clone();
                tasks.insert(
                    webhook,
                    tokio::spawn(async move { _ = service.deliver_events(&name).await }),
                );
            }
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
