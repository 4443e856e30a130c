//! Puts calls through the stages that decide a real one, with no sidecar and no server.
//!
//! Only a sidecar knows a server's live definitions and the values that a caller has seen. So each server is taken to
//! match its pins, and no value is protected.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use picket_mcp::definition::DefinitionKind;
use picket_mcp::json::Value;
use picket_proto::finding::Findings;
use picket_proto::labels::Labels;
use picket_proto::names::{Identity, ServerName};
use picket_proto::policy::{Access, Defence, Millis, Policy, ServerPolicy, Settings};

use super::{Admission, Lookup, Verdict, admit, inspect, resolve};
use crate::catalog::{Catalog, Naming};
use crate::defences::disconnects::Disconnects;
use crate::defences::egress::Memory;
use crate::defences::flow::{FlowState, FlowView, Reading};
use crate::defences::redaction::Originals;
use crate::defences::{CallerSnapshot, CompiledProfile, Context, allowlist, rules};
use crate::definition::UsableDefinition;
use crate::keys::Keys;
use crate::message::Outbound;
use crate::refusal::Refusal;

/// A policy, compiled once for many calls.
pub struct Simulator {
    pub policy: Policy,
    disconnects: Disconnects,
    compiled: CompiledProfile,
    /// The settings without the defences that go by exact arguments.
    lenient: Settings,
    keys: Keys,
    memory: Memory,
    servers: HashMap<ServerName, SimulatedServer>,
    now: Millis,
}

struct SimulatedServer {
    policy: Arc<ServerPolicy>,
    admission: Admission,
    catalog: Catalog,
}

#[derive(Clone, Copy)]
pub struct SimulatedCall<'a> {
    pub caller: &'a Identity,
    pub method: &'a str,
    pub server: &'a str,
    /// The tool's or the prompt's.
    pub name: &'a str,
    pub naming: Naming,
    /// Of a request that names no tool.
    pub access: Option<Access>,
    /// An object with the member `arguments`.
    pub params: Value<'a>,
    /// Whether the arguments are as they were sent. If not, the defences that go by exact arguments are left out.
    pub is_exact: bool,
    pub past: &'a FlowState,
    /// By the clock of `past`.
    pub at: Millis,
}

/// A call that has passed `admit` and `resolve`.
pub struct Routed<'a> {
    server: &'a ServerPolicy,
    definition: Option<Arc<UsableDefinition>>,
}

impl Routed<'_> {
    fn outbound<'a>(&'a self, call: &SimulatedCall<'a>) -> Outbound<'a> {
        let definition = self.definition.as_deref();
        Outbound {
            server: self.server,
            method: Some(call.method),
            definition,
            access: definition.map_or(call.access, UsableDefinition::access),
            arguments: call.params.get("arguments"),
            data: call.params,
            typed: None,
        }
    }

    pub fn labels<'a>(&'a self, call: &SimulatedCall<'a>) -> Cow<'a, Labels> {
        self.outbound(call).labels()
    }
}

impl Simulator {
    pub fn new(policy: Policy, disconnects: Disconnects, now: Millis) -> Self {
        let settings = &*policy.settings;
        let compiled = CompiledProfile::new(settings);
        let mut lenient = settings.clone();
        lenient
            .off
            .extend([Defence::Schemas, Defence::Redaction, Defence::Fencing]);
        if rules_read_arguments(&compiled) {
            lenient.off.insert(Defence::Rules);
        }
        let simulated = |server: &Arc<ServerPolicy>| SimulatedServer {
            admission: Admission::of(settings, &disconnects, server, now),
            catalog: Catalog::of_pins(settings, server),
            policy: server.clone(),
        };
        let servers = policy.servers.iter();
        Self {
            servers: servers.map(|server| (server.name.clone(), simulated(server))).collect(),
            keys: Keys::new(&[0; 16]),
            memory: Memory::default(),
            policy,
            disconnects,
            compiled,
            lenient,
            now,
        }
    }

    pub fn server(&self, name: &str) -> Option<&ServerPolicy> {
        self.servers.get(name).map(|server| &*server.policy)
    }

    pub fn rules_read_arguments(&self) -> bool {
        rules_read_arguments(&self.compiled)
    }

    /// The stages `admit` and `resolve`, which read no argument.
    pub fn route(&self, call: &SimulatedCall<'_>, findings: &mut Findings) -> Result<Routed<'_>, Refusal> {
        let caller = &call.caller.name;
        let server = self.servers.get(call.server);
        let admission = server.map(|server| &server.admission);
        admit(&self.disconnects, caller, call.server, admission, findings)?;
        let server = server.ok_or_else(|| allowlist::not_in_profile(call.server))?;

        let find = |kind: DefinitionKind| {
            server.catalog.find(kind, call.name, call.naming).ok_or_else(|| {
                let reason = format!("server {} has no approved {kind} {}", call.server, call.name);
                Refusal::new(Defence::Allowlist, reason)
            })
        };
        let item = match call.method {
            "tools/call" => Some(find(DefinitionKind::Tool)?),
            "prompts/get" => Some(find(DefinitionKind::Prompt)?),
            _ => None,
        };
        let lookup = Lookup {
            server: &server.policy,
            catalog: &server.catalog,
            item,
            naming: call.naming,
        };
        let resolution = resolve(&self.policy, &self.disconnects, caller, lookup, self.now, findings)?;
        Ok(Routed {
            server: &server.policy,
            definition: resolution.definition,
        })
    }

    /// The stage `inspect`.
    pub fn inspect(&self, call: &SimulatedCall<'_>, routed: &Routed<'_>, findings: &mut Findings) -> Verdict {
        let caller = CallerSnapshot {
            identity: call.caller,
            token: None,
            memory: &self.memory,
            originals: Originals::NONE,
            flow: self.flow_view(call),
        };
        inspect(&self.context(call), &caller, &routed.outbound(call), findings).verdict
    }

    /// The names of the rules that permit the call.
    pub fn permitting_rules(&self, call: &SimulatedCall<'_>, routed: &Routed<'_>) -> Vec<String> {
        let past = self.flow_view(call).past(call.at);
        rules::check(&self.context(call), call.caller, &past, &routed.outbound(call)).unwrap_or_default()
    }

    /// What the call's result would leave on its caller.
    pub fn reading(&self, call: &SimulatedCall<'_>) -> Option<(ServerName, Reading)> {
        let routed = self.route(call, &mut Findings::new()).ok()?;
        Some((routed.server.name.clone(), Reading::of_labels(&routed.labels(call))))
    }

    fn context(&self, call: &SimulatedCall<'_>) -> Context<'_> {
        Context {
            settings: if call.is_exact {
                &self.policy.settings
            } else {
                &self.lenient
            },
            compiled: &self.compiled,
            keys: &self.keys,
            credentials: &[],
            now: call.at,
        }
    }

    fn flow_view<'a>(&'a self, call: &SimulatedCall<'a>) -> FlowView<'a> {
        FlowView {
            state: call.past,
            servers: &self.policy.servers,
            grants: &self.policy.grants,
            time: self.now,
            ..FlowView::empty()
        }
    }
}

fn rules_read_arguments(compiled: &CompiledProfile) -> bool {
    matches!(&compiled.rules, Ok(Some(rules)) if rules.reads_arguments())
}
