//! An MCP client of a `--stdio` sidecar, or of a shim.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};

use crate::{HANDSHAKE, PATIENCE, Reply, STATELESS, Value, json};

pub struct Piped {
    child: Child,
    lines: Receiver<String>,
    revision: &'static str,
    next_id: u64,
}

impl Piped {
    pub fn start(command: &mut Command, revision: &'static str) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let (sender, lines) = channel();
        let output = BufReader::new(child.stdout.take().unwrap());
        std::thread::spawn(move || {
            output
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        Self {
            child,
            lines,
            revision,
            next_id: 0,
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn close_input(&mut self) {
        self.child.stdin = None;
    }

    pub fn send(&self, message: &Value) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    /// The next message that `is_wanted`; those before it are dropped.
    pub fn next(&self, is_wanted: impl Fn(&Value) -> bool) -> Reply {
        loop {
            let raw = self.lines.recv_timeout(PATIENCE).expect("the sidecar says no more");
            let json = crate::parse(&raw);
            if is_wanted(&json) {
                return Reply { raw, json };
            }
        }
    }

    /// Sends a request, and gives its id.
    pub fn open(&mut self, method: &str, mut params: Value) -> u64 {
        if self.revision == STATELESS {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = STATELESS.into();
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
        }
        self.next_id += 1;
        self.send(&json!({"jsonrpc": "2.0", "id": self.next_id, "method": method, "params": params}));
        self.next_id
    }

    pub fn reply(&self, id: u64) -> Reply {
        self.next(|message| message["id"] == id)
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Reply {
        let id = self.open("tools/call", json!({"name": tool, "arguments": arguments}));
        self.reply(id)
    }

    /// The handshake, as a client that can show forms.
    pub fn greet(&mut self) -> Reply {
        let about = json!({"name": "test", "version": "1"});
        let params = json!({"protocolVersion": HANDSHAKE, "capabilities": {"elicitation": {}}, "clientInfo": about});
        let id = self.open("initialize", params);
        let reply = self.reply(id);
        self.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        reply
    }
}

impl Drop for Piped {
    /// Closing its input ends the sidecar.
    fn drop(&mut self) {
        _ = self.child.wait();
    }
}
