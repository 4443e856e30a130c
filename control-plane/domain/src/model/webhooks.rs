//! How each webhook is doing.

use picket_proto::time::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::registry::WebhookSpec;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct WebhookView {
    pub name: String,
    /// None for the one that --webhook-url gives.
    pub spec: Option<WebhookSpec>,
    /// Events that it has yet to take.
    pub waiting: u64,
    /// Events that it had not taken after a day.
    pub lost: u64,
    pub delivered_at: Option<Time>,
    /// Why the last try failed. None if it did not.
    pub error: Option<String>,
    pub failed_at: Option<Time>,
}
