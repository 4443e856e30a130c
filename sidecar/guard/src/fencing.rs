//! Marks a server's text as data. It is a hint to the model, not a control.

use picket_mcp::json::{Edits, Value};
use picket_proto::names::ServerName;

use crate::{Carrier, Keys};

/// What every marker of this sidecar holds.
pub fn marker(keys: &Keys) -> String {
    format!("id=\"{}-", keys.tag())
}

/// `nonce` is drawn after the server has answered, so its text cannot hold the closing marker.
pub fn fence(keys: &Keys, server: &ServerName, nonce: u64, carrier: Carrier, body: Value<'_>, edits: &mut Edits) {
    let texts: Vec<Value<'_>> = match carrier {
        Carrier::ToolResult => body
            .list("content")
            .flat_map(|block| [block.get("text"), block.get("resource").and_then(resource_text)])
            .flatten()
            .collect(),
        Carrier::Resource => body.list("contents").filter_map(resource_text).collect(),
        Carrier::ToolError => body.get("message").into_iter().collect(),
        // Prompts and sampling requests are meant as instructions; a fence would undo them.
        Carrier::Other => return,
    };
    let id = format!("{}{nonce:016x}\"", marker(keys));
    let (open, close) = (format!("<untrusted-data server=\"{server}\" {id}>\n"), format!("\n</untrusted-data {id}>"));
    for text in texts {
        edits.wrap(text, &open, &close);
    }
}

/// An MCP Apps page goes to the host's frame, not to the model, and has to stay HTML.
fn resource_text(resource: Value<'_>) -> Option<Value<'_>> {
    let is_app = resource.text("uri").is_some_and(|uri| uri.starts_with("ui://"))
        && resource.text("mimeType").is_some_and(|mime| mime.starts_with("text/html"));
    resource.get("text").filter(|_| !is_app)
}
