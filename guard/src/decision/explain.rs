//! Says what would become of a call that nobody has made.

use std::collections::BTreeSet;

use picket_mcp::json::{Json, Object, Value};
use picket_proto::finding::Findings;
use picket_proto::labels::Labels;
use picket_proto::names::{Identity, ServerName};
use picket_proto::policy::{Defence, Millis, Policy};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{SimulatedCall, Simulator, Verdict};
use crate::catalog::Naming;
use crate::defences::disconnects::Disconnects;
use crate::defences::flow::{FlowChange, FlowState, Mark};
use crate::refusal::Refusal;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[schemars(rename = "Fate")]
pub enum Prediction {
    Allowed,
    NeedsApproval,
    Refused,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Explanation {
    pub caller: Identity,
    pub decision: Prediction,
    pub defence: Option<Defence>,
    pub reason: Option<String>,
    /// The rules that permit it.
    pub rules: Vec<String>,
    /// The tool's labels, if the call got as far as its tool.
    pub labels: Option<Labels>,
    /// What defences in shadow would record.
    pub findings: Findings,
}

/// A tool call to explain.
#[derive(Clone, Copy)]
pub struct Hypothetical<'a> {
    pub caller: &'a Identity,
    pub server: &'a str,
    /// The server's own name for the tool.
    pub tool: &'a str,
    pub arguments: Value<'a>,
    /// The servers whose private data the caller is taken to hold.
    pub holds: &'a BTreeSet<ServerName>,
    /// Those whose untrusted text it is taken to have read.
    pub exposed: &'a BTreeSet<ServerName>,
}

impl Hypothetical<'_> {
    fn flow_state(&self) -> FlowState {
        let mut state = FlowState::default();
        let marks = [
            (self.holds, Mark::Holds),
            (self.exposed, Mark::Exposed),
            (self.exposed, Mark::ExposedByOpenTool),
        ];
        for (servers, mark) in marks {
            for server in servers {
                state.apply(&FlowChange::read(server.clone(), mark, Millis::MAX));
            }
        }
        state
    }
}

/// The caller is taken to have read only what `call` says.
pub fn explain(policy: &Policy, disconnects: &Disconnects, call: Hypothetical<'_>, now: Millis) -> Explanation {
    let mut explanation = Explanation {
        caller: call.caller.clone(),
        decision: Prediction::Allowed,
        defence: None,
        reason: None,
        rules: Vec::new(),
        labels: None,
        findings: Findings::new(),
    };
    let simulator = Simulator::new(policy.clone(), disconnects.clone(), now);
    let (decision, why) = match decide(&simulator, call, now, &mut explanation) {
        Ok(Verdict::Allow) => return explanation,
        Ok(Verdict::Ask(concern)) => (Prediction::NeedsApproval, concern),
        Ok(Verdict::Refuse(refusal)) | Err(refusal) => (Prediction::Refused, refusal),
    };
    Explanation {
        decision,
        defence: Some(why.defence),
        reason: Some(why.reason),
        ..explanation
    }
}

/// Runs the stages, and notes their findings and the permitting rules in `explanation`.
fn decide(
    simulator: &Simulator,
    call: Hypothetical<'_>,
    now: Millis,
    explanation: &mut Explanation,
) -> Result<Verdict, Refusal> {
    let params = Json::parse(Object::new().raw("arguments", call.arguments.raw()).end())
        .map_err(|error| Refusal::new(Defence::Protocol, error.to_string()))?;
    let call = SimulatedCall {
        caller: call.caller,
        method: "tools/call",
        server: call.server,
        name: call.tool,
        naming: Naming::Own,
        access: None,
        params: params.root(),
        is_exact: true,
        past: &call.flow_state(),
        at: now,
    };
    let routed = simulator.route(&call, &mut explanation.findings)?;
    explanation.labels = Some(routed.labels(&call).into_owned());
    explanation.rules = simulator.permitting_rules(&call, &routed);
    Ok(simulator.inspect(&call, &routed, &mut explanation.findings))
}
