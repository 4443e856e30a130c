//! Keeps a call from overtaking the answer to a server's request for roots.
//!
//! A handshake server asks for them as it starts, and refuses a path outside them until it has the answer.

use std::time::Duration;

use picket_mcp::json::Json;
use picket_mcp::message::{Message, Shape};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

/// How long calls wait for a client to give its roots.
const MAX_WAIT: Duration = Duration::from_secs(2);
/// For the server to take its roots in. Nothing in MCP says when it has.
const SETTLING_TIME: Duration = Duration::from_millis(250);

/// The id, as JSON, of a server's request for roots that has no answer yet.
#[derive(Default)]
pub(super) struct OpenRootsRequest(watch::Sender<Option<String>>);

impl OpenRootsRequest {
    /// Takes a message that the server has sent outside any call.
    pub fn note(&self, message: &Message) {
        if message.shape() == Shape::Request && message.method() == "roots/list" {
            self.0.send_replace(Some(message.raw_id().to_owned()));
        }
    }

    /// Whether a message for the server is the answer.
    pub fn is_answered_by(&self, message: &str) -> bool {
        let Some(id) = self.0.borrow().clone() else {
            return false;
        };
        Json::parse(message).is_ok_and(|json| {
            let root = json.root();
            root.get("method").is_none() && root.get("id").is_some_and(|given| given.raw() == id)
        })
    }

    /// To be called once the answer has been sent.
    pub fn close_soon(&self) {
        let open = self.0.clone();
        tokio::spawn(async move {
            sleep(SETTLING_TIME).await;
            open.send_replace(None);
        });
    }

    pub async fn wait(&self) {
        if self.0.borrow().is_some() {
            _ = timeout(MAX_WAIT, self.0.subscribe().wait_for(Option::is_none)).await;
            self.0.send_replace(None);
        }
    }
}
