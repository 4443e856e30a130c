//! What a shim must say again to a new sidecar, and which of its client's requests have been lost. No I/O.

use std::collections::BTreeMap;

use picket_mcp::batch;
use picket_mcp::json::{self, quote};
use picket_mcp::message::{self, Message, Reply, RpcError, Shape, code};

use crate::limits::{OPEN_CALLS_PER_CALLER, SUBSCRIPTIONS_PER_CLIENT};

/// Requests that reach no server's tools, so that one which was lost can be sent again.
const REPEATABLE: [&str; 8] = [
    "initialize",
    "ping",
    "server/discover",
    "subscriptions/listen",
    "tools/list",
    "prompts/list",
    "resources/list",
    "resources/templates/list",
];
const LIST_CHANGES: [&str; 3] = [
    "notifications/tools/list_changed",
    "notifications/prompts/list_changed",
    "notifications/resources/list_changed",
];
/// The ids of the shim's own requests start with this.
const OWN_ID: &str = "picket-shim-";
const LOST: &str = "Picket's sidecar restarted during this request. The server may have acted on it";

#[derive(Default)]
pub struct Replay {
    /// The client's requests that have no answer yet, by their ids' canonical JSON.
    open: BTreeMap<String, Open>,
    /// The `params` of the `initialize` that has been answered.
    greeting: Option<String>,
    is_initialized: bool,
    /// The `params` of the last `logging/setLevel`.
    log_level: Option<String>,
    /// The `params` of each `resources/subscribe`, by URI.
    subscriptions: BTreeMap<String, String>,
}

struct Open {
    raw_id: String,
    method: String,
    /// Kept only if it can be sent again.
    params: Option<String>,
}

/// What cannot be read is left for the other side to refuse.
fn messages(line: &[u8]) -> Vec<Message> {
    let parts = if batch::is_batch(line) {
        batch::split(line.into()).unwrap_or_default()
    } else {
        vec![line.into()]
    };
    parts.into_iter().filter_map(|part| Message::parse(part).ok()).collect()
}

fn params(message: &Message) -> String {
    message.body().map_or("{}", |body| body.raw()).to_owned()
}

fn own_request(name: &str, method: &str, params: &str) -> String {
    message::request(&quote(&format!("{OWN_ID}{name}")), method, params)
}

impl Replay {
    pub fn note_sent(&mut self, line: &[u8]) {
        for message in messages(line) {
            self.note_session_state(&message);
            // The sidecar refuses requests past its limit at once, so no more than that can be lost.
            if message.shape() == Shape::Request
                && self.open.len() < 2 * OPEN_CALLS_PER_CALLER
                && let Some(id) = message.id()
            {
                let method = message.method().into_owned();
                let open = Open {
                    raw_id: message.raw_id().into(),
                    params: REPEATABLE.contains(&&*method).then(|| params(&message)),
                    method,
                };
                self.open.insert(json::canonical(id), open);
            }
        }
    }

    fn note_session_state(&mut self, message: &Message) {
        let uri = || message.text("uri").unwrap_or_default().into_owned();
        match &*message.method() {
            "notifications/initialized" => self.is_initialized = true,
            "notifications/cancelled" => {
                if let Some(id) = message.get("requestId") {
                    self.open.remove(&json::canonical(id));
                }
            }
            "logging/setLevel" => self.log_level = Some(params(message)),
            "resources/subscribe" if self.subscriptions.len() < SUBSCRIPTIONS_PER_CLIENT => {
                self.subscriptions.insert(uri(), params(message));
            }
            "resources/unsubscribe" => _ = self.subscriptions.remove(&uri()),
            _ => {}
        }
    }

    /// Takes a line from the sidecar, and returns the lines for the client.
    pub fn receive(&mut self, line: Vec<u8>) -> Vec<Vec<u8>> {
        for message in messages(&line).iter().filter(|message| message.is_response()) {
            let Some(id) = message.id() else { continue };
            if let Some(open) = self.open.remove(&json::canonical(id)) {
                if open.method == "initialize" && message.shape() != Shape::Error {
                    self.greeting = open.params;
                }
            } else if let Some(name) = id.as_str().as_deref().and_then(|id| id.strip_prefix(OWN_ID)) {
                return self.after_own_request(name);
            }
        }
        vec![line]
    }

    /// A new sidecar may have a new policy, so the client is told to list again.
    fn after_own_request(&self, name: &str) -> Vec<Vec<u8>> {
        if name != "initialize" || !self.is_initialized {
            return Vec::new();
        }
        let notices = LIST_CHANGES.map(|method| message::notification(method, "{}").into_bytes());
        notices.into()
    }

    /// Call this when the sidecar has gone. Returns an error for each request that is not to be sent again.
    pub fn fail_open_requests(&mut self) -> Vec<String> {
        let lost = self.open.extract_if(.., |_, open| open.params.is_none());
        lost.map(|(_, open)| Reply::from(RpcError::new(code::UNAVAILABLE, LOST)).into_message(&open.raw_id))
            .collect()
    }

    /// The lines that bring a new sidecar to where the last one was.
    pub fn to_send_again(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if let Some(greeting) = &self.greeting {
            lines.push(own_request("initialize", "initialize", greeting));
            if self.is_initialized {
                lines.push(message::notification("notifications/initialized", "{}"));
            }
            if let Some(level) = &self.log_level {
                lines.push(own_request("level", "logging/setLevel", level));
            }
            for (index, subscription) in self.subscriptions.values().enumerate() {
                lines.push(own_request(&index.to_string(), "resources/subscribe", subscription));
            }
        }
        for open in self.open.values() {
            if let Some(params) = &open.params {
                lines.push(message::request(&open.raw_id, &open.method, params));
            }
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use serde_json::{Value, json};

    use super::*;

    fn line(value: &Value) -> Vec<u8> {
        value.to_string().into_bytes()
    }

    #[test]
    fn whenever_sidecars_end_each_request_is_answered_once_and_no_call_is_sent_twice() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut replay = Replay::default();
            let mut with_sidecar = vec![json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {}})];
            replay.note_sent(&line(&with_sidecar[0]));
            let mut answers = HashMap::from([(0, 0)]);
            let mut count_answer = |text: &[u8], new: Option<u64>| {
                answers.extend(new.map(|id| (id, 0)));
                let message: Value = serde_json::from_slice(text).unwrap();
                if let Some(id) = message.get("id").filter(|_| new.is_none()) {
                    *answers.get_mut(&id.as_u64().unwrap()).unwrap() += 1;
                }
            };
            for step in 1..100 {
                match random.u8(..8) {
                    0..3 if step < 40 => {
                        let method = ["tools/call", "tools/list"][random.usize(..2)];
                        let request = json!({"jsonrpc": "2.0", "id": step, "method": method, "params": {}});
                        replay.note_sent(&line(&request));
                        count_answer(&line(&request), Some(step));
                        with_sidecar.push(request);
                    }
                    3 if step < 40 => {
                        for error in replay.fail_open_requests() {
                            count_answer(error.as_bytes(), None);
                        }
                        let again = replay.to_send_again();
                        assert!(!again.concat().contains("tools/call"), "seed {seed}");
                        with_sidecar = again.iter().map(|text| serde_json::from_str(text).unwrap()).collect();
                    }
                    _ if !with_sidecar.is_empty() => {
                        let request = with_sidecar.remove(random.usize(..with_sidecar.len()));
                        let answer = json!({"jsonrpc": "2.0", "id": request["id"], "result": {}});
                        for text in replay.receive(line(&answer)) {
                            count_answer(&text, None);
                        }
                    }
                    _ => {}
                }
            }
            assert!(answers.values().all(|count| *count == 1), "seed {seed}: {answers:?}");
        }
    }
}
