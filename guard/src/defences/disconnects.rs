//! Refuses the servers, tools, callers and profiles that have been disconnected. No profile can switch this off.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use picket_proto::names::{Caller, ProfileName, ServerName};
use picket_proto::policy::{Defence, Disconnect, Target};

use crate::refusal::Refusal;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Disconnects {
    servers: BTreeSet<ServerName>,
    tools: BTreeMap<ServerName, BTreeSet<String>>,
    callers: BTreeSet<String>,
    /// The sidecar's own, if the whole of it is off.
    profile: Option<ProfileName>,
}

impl<'a> FromIterator<&'a Disconnect> for Disconnects {
    fn from_iter<I: IntoIterator<Item = &'a Disconnect>>(statements: I) -> Self {
        let mut disconnects = Self::default();
        for statement in statements {
            disconnects.add(statement.target.clone());
        }
        disconnects
    }
}

fn disconnected(what: impl Display) -> Refusal {
    Refusal::new(Defence::Disconnect, format!("{what} has been disconnected"))
}

impl Disconnects {
    pub(crate) fn add(&mut self, target: Target) {
        match target {
            Target::Server { server, .. } => {
                self.servers.insert(server);
            }
            Target::Tool { server, tool } => {
                self.tools.entry(server).or_default().insert(tool);
            }
            Target::Caller { caller } => {
                self.callers.insert(caller);
            }
            Target::Profile { profile } => self.profile = Some(profile),
            Target::Canary => {}
        }
    }

    fn check_profile(&self) -> Result<(), Refusal> {
        match &self.profile {
            Some(profile) => Err(disconnected(format_args!("profile {profile}"))),
            None => Ok(()),
        }
    }

    pub fn check_server(&self, server: &str) -> Result<(), Refusal> {
        self.check_profile()?;
        if self.servers.contains(server) {
            return Err(disconnected(format_args!("server {server}")));
        }
        Ok(())
    }

    pub fn check_tool(&self, server: &str, tool: Option<&str>) -> Result<(), Refusal> {
        if let (Some(tools), Some(tool)) = (self.tools.get(server), tool)
            && tools.contains(tool)
        {
            return Err(disconnected(format_args!("this tool of server {server}")));
        }
        Ok(())
    }

    pub fn check_caller(&self, caller: &Caller) -> Result<(), Refusal> {
        self.check_profile()?;
        if self.callers.iter().any(|name| caller.is_named(name)) {
            return Err(disconnected("this caller"));
        }
        Ok(())
    }

    pub fn check_call(&self, caller: &Caller, server: &str, tool: Option<&str>) -> Result<(), Refusal> {
        self.check_caller(caller)?;
        self.check_server(server)?;
        self.check_tool(server, tool)
    }

    /// Whether a tool of this server was disconnected under `old`, and no longer is.
    pub fn reconnects_a_tool(&self, old: &Self, server: &str) -> bool {
        let Some(before) = old.tools.get(server) else {
            return false;
        };
        self.tools.get(server).is_none_or(|after| !before.is_subset(after))
    }
}
