//! An internal server whose tools change things, so each call needs a person's approval.

use std::path::PathBuf;

use rmcp::handler::server::wrapper::Parameters;
use rmcp::{ServerHandler, tool, tool_handler, tool_router};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone)]
pub struct Actions {
    pub outbox: PathBuf,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum Status {
    Open,
    Contained,
    Closed,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct StatusChange {
    /// The incident's id, such as INC-1042
    incident: String,
    status: Status,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Post {
    /// The channel's name, such as #soc
    channel: String,
    text: String,
}

#[tool_router]
impl Actions {
    #[tool(description = "Change the status of a security incident.")]
    fn set_incident_status(&self, Parameters(change): Parameters<StatusChange>) -> Result<String, String> {
        crate::append(&self.outbox, "set_incident_status", &change)?;
        Ok(format!("The status of {} has been changed.", change.incident))
    }

    #[tool(description = "Post a message to a chat channel.")]
    fn post_message(&self, Parameters(post): Parameters<Post>) -> Result<String, String> {
        crate::append(&self.outbox, "post_message", &post)?;
        Ok(format!("Posted to {}.", post.channel))
    }
}

#[tool_handler(name = "actions")]
impl ServerHandler for Actions {}
