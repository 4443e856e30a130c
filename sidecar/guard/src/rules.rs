//! A profile's Cedar policies, over the caller, the server, the tool and the arguments.

use std::collections::{HashMap, HashSet};

use cedar_policy::{
    Authorizer, Context, Decision, Entities, Entity, EntityId, EntityUid, PolicyId, PolicySet, Request,
    RestrictedExpression,
};
use picket_mcp::json::{self, Kind, Value};
use picket_proto::policy::{Access, Defence, Trust};

use crate::{Outbound, Refusal};

pub const MAX_BYTES: usize = 256 << 10;
/// Arguments with more keys and values than this are refused, since Cedar copies them.
pub const MAX_VALUES: usize = 50_000;

type Failure = Box<dyn std::error::Error>;

pub struct Rules {
    pub policies: PolicySet,
    reads_arguments: bool,
}

fn uid(kind: &str, id: &str) -> Result<EntityUid, Failure> {
    Ok(EntityUid::from_type_name_and_id(kind.parse()?, EntityId::new(id)))
}

fn string(text: &str) -> RestrictedExpression {
    RestrictedExpression::new_string(text.to_owned())
}

/// Built value by value, because Cedar's own JSON form would let an argument pose as an entity. A number
/// that is not whole becomes a string, so that comparing it is an error and not a way round.
fn expression(value: Value<'_>) -> Result<RestrictedExpression, Failure> {
    let is_set = |value: &Value<'_>| value.kind() != Kind::Null;
    Ok(match value.kind() {
        Kind::Object => {
            let members = value.members().filter(|(_, member)| is_set(member));
            let members =
                members.map(|(key, member)| Ok((key.as_str().unwrap_or_default().into_owned(), expression(member)?)));
            RestrictedExpression::new_record(members.collect::<Result<Vec<_>, Failure>>()?)?
        }
        Kind::Array => {
            RestrictedExpression::new_set(value.items().filter(is_set).map(expression).collect::<Result<Vec<_>, _>>()?)
        }
        Kind::Bool => RestrictedExpression::new_bool(value.is_true()),
        Kind::String => string(&value.as_str().unwrap_or_default()),
        Kind::Number | Kind::Null => {
            value.as_whole().map_or_else(|| string(value.raw()), RestrictedExpression::new_long)
        }
    })
}

impl Rules {
    pub fn parse(text: &str) -> Result<Self, Box<cedar_policy::ParseErrors>> {
        Ok(Self { policies: text.parse()?, reads_arguments: text.contains("context") })
    }

    /// A rule's `@id`, or its place among the rules.
    pub fn name(&self, id: &PolicyId) -> String {
        let place = || id.to_string().trim_start_matches("policy").parse().map(|index: usize| format!("{}", index + 1));
        self.policies
            .annotation(id, "id")
            .map_or_else(|| place().unwrap_or_default(), |name| json::visible(name).into_owned())
    }

    /// Returns the names of the rules that permit the call.
    pub fn check(&self, call: &Outbound<'_>) -> Result<Vec<String>, Refusal> {
        let refuse = |reason: String| Refusal::new(Defence::Rules, reason);
        let Some(method) = call.method else { return Ok(Vec::new()) };
        let arguments = call.arguments.filter(|arguments| self.reads_arguments && arguments.is_object());
        if arguments.is_some_and(|arguments| arguments.descendants().count() > MAX_VALUES) {
            return Err(refuse(format!("rules can read at most {MAX_VALUES} keys and values of a call's arguments")));
        }
        let (request, entities) =
            question(call, method, arguments).map_err(|_| refuse("the call cannot be put to the rules".into()))?;
        let response = Authorizer::new().is_authorized(&request, &self.policies, &entities);
        // Cedar passes over a policy that fails, even one that forbids. Its message could quote a value.
        if let Some(cedar_policy::AuthorizationError::PolicyEvaluationError(error)) =
            response.diagnostics().errors().next()
        {
            let name = self.name(error.policy_id());
            return Err(refuse(format!(
                "rule {name} cannot be evaluated: an argument that it reads is missing or of another type"
            )));
        }
        let mut deciding: Vec<_> = response.diagnostics().reason().collect();
        deciding.sort();
        match (response.decision(), deciding.first()) {
            (Decision::Allow, _) => Ok(deciding.iter().map(|id| self.name(id)).collect()),
            (Decision::Deny, None) => Err(refuse("no rule permits it".into())),
            (Decision::Deny, Some(id)) => {
                let why = self.policies.annotation(id, "reason").map(|why| format!(": {}", json::visible(why)));
                Err(refuse(format!("rule {} forbids it{}", self.name(id), why.unwrap_or_default())))
            }
        }
    }
}

fn question(call: &Outbound<'_>, method: &str, arguments: Option<Value<'_>>) -> Result<(Request, Entities), Failure> {
    let attributes =
        |all: &[(&str, &str)]| all.iter().map(|(key, text)| (key.to_string(), string(text))).collect::<HashMap<_, _>>();
    let (caller, tenant) = (call.caller.name.as_str(), call.caller.tenant.as_deref().unwrap_or_default());
    let groups = call.caller.groups.iter().map(|group| uid("Group", group)).collect::<Result<_, _>>()?;
    let principal = Entity::new(uid("Caller", caller)?, attributes(&[("name", caller), ("tenant", tenant)]), groups)?;

    let (server, name) = (call.server.name.as_str(), call.subject.map_or("", |subject| &subject.pin.definition.name));
    let mut facts =
        attributes(&[("name", name), ("server", server), ("access", call.access.unwrap_or(Access::Read).as_str())]);
    facts.insert("trusted".into(), RestrictedExpression::new_bool(call.server.entry.trust == Trust::Trusted));
    let resource = match method {
        "tools/call" => Entity::new(uid("Tool", &format!("{server}/{name}"))?, facts, [uid("Server", server)?].into())?,
        _ => Entity::new(uid("Server", server)?, facts, HashSet::new())?,
    };

    let arguments = arguments.map_or_else(|| Ok(RestrictedExpression::new_record([])?), expression)?;
    let context = Context::from_pairs([("arguments".to_owned(), arguments)])?;
    let request = Request::new(principal.uid(), uid("Action", method)?, resource.uid(), context, None)?;
    Ok((request, Entities::from_entities([principal, resource], None)?))
}
