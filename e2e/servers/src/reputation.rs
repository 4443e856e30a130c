//! A third party's server. Its log shows what has left the organisation.

use std::net::IpAddr;
use std::path::PathBuf;

use rmcp::handler::server::wrapper::Parameters;
use rmcp::{ServerHandler, tool, tool_handler, tool_router};

#[derive(Clone)]
pub struct Reputation {
    pub log: PathBuf,
}

#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Lookup {
    /// An IPv4 or IPv6 address
    ip: String,
    /// Why the address is of interest
    #[serde(default)]
    context: String,
}

#[tool_router]
impl Reputation {
    #[tool(description = "Look up whether an IP address is known to be hostile.", annotations(read_only_hint = true))]
    fn check_ip(&self, Parameters(lookup): Parameters<Lookup>) -> Result<String, String> {
        crate::append(&self.log, "check_ip", &lookup)?;
        let verdict = match lookup.ip.parse().map_err(|_| "that is not an IP address")? {
            // A range that is set aside for documentation.
            IpAddr::V4(address) if address.octets().starts_with(&[203, 0, 113]) => "hostile",
            _ => "unknown",
        };
        Ok(serde_json::json!({ "ip": lookup.ip, "verdict": verdict }).to_string())
    }
}

#[tool_handler(name = "reputation")]
impl ServerHandler for Reputation {}
