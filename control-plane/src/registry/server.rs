//! An `McpServer`, as people write it.

use std::collections::{BTreeMap, BTreeSet};

use picket_proto::names::PublisherName;
use picket_proto::policy::{Credentials, Destination, Entry, Sandbox, ServerRequest, Standing, Tls, Trust};
use serde::{Deserialize, Serialize};

use super::Seconds;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ServerSpec {
    pub publisher: PublisherName,
    pub purpose: String,
    pub url: Option<String>,
    pub tls: Option<Tls>,
    pub allow_plaintext: Option<String>,
    #[serde(default)]
    pub command: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    pub sandbox: Option<Sandbox>,
    #[serde(default)]
    pub credentials: Credentials,
    #[serde(default)]
    pub identify: bool,
    #[serde(default)]
    pub trust: Trust,
    #[serde(default)]
    pub sensitive: bool,
    pub remember: Option<bool>,
    #[serde(default)]
    pub remember_fields: BTreeSet<String>,
    pub may_receive: Option<BTreeSet<String>>,
    #[serde(default)]
    pub tools_may_receive: BTreeMap<String, BTreeSet<String>>,
    pub requests: Option<BTreeSet<ServerRequest>>,
    pub timeout: Option<Seconds>,
}

impl ServerSpec {
    /// The parts that an approval covers, with the defaults that `trust` gives filled in.
    pub fn entry(&self) -> Entry {
        let trusted = self.trust == Trust::Trusted;
        let destination = match self.url.clone() {
            Some(url) => {
                Destination::Remote { url, tls: self.tls.clone(), allow_plaintext: self.allow_plaintext.clone() }
            }
            None => Destination::Local {
                command: self.command.clone(),
                env: self.env.clone(),
                sandbox: self.sandbox.clone(),
            },
        };
        let everyone = trusted.then(|| ["*".to_owned()].into());
        let all = trusted.then(|| [ServerRequest::Sampling, ServerRequest::Roots, ServerRequest::Elicitation].into());
        Entry {
            destination,
            trust: self.trust,
            remember: self.remember.unwrap_or(trusted || !self.remember_fields.is_empty()),
            may_receive: self.may_receive.clone().or(everyone).unwrap_or_default(),
            requests: self.requests.clone().or(all).unwrap_or_default(),
            remember_fields: self.remember_fields.clone(),
            tools_may_receive: self.tools_may_receive.clone(),
            identify: self.identify,
            credentials: self.credentials.clone(),
        }
    }

    pub fn standing(&self, approved: Option<&Entry>) -> Standing {
        match approved {
            None => Standing::Unapproved,
            Some(approved) if *approved == self.entry() => Standing::Approved,
            Some(_) => Standing::Changed,
        }
    }

    pub fn timeout_seconds(&self) -> u32 {
        self.timeout.map_or(300, |timeout| timeout.0)
    }
}
