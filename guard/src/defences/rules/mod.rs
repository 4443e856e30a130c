//! A profile's Cedar policies, over the caller, the server, the tool and the arguments.

mod query;
mod spellings;

use cedar_policy::{AuthorizationError, Authorizer, Decision, ParseErrors, PolicyId, PolicySet};
use picket_mcp::json::{self, Json, Value};
use picket_proto::finding::Finding;
use picket_proto::names::Identity;
use picket_proto::policy::{Defence, ServerPolicy};

use self::query::{Part, Query};
use self::spellings::Spellings;
use super::Context;
use super::flow::Past;
use crate::definition::UsableDefinition;
use crate::message::Outbound;
use crate::refusal::Refusal;

pub const MAX_BYTES: usize = 256 << 10;
/// Arguments with more keys and values than this are refused, since Cedar copies them.
pub const MAX_VALUES: usize = 50_000;

/// The annotation of a rule that only records what it would do.
const SHADOW: &str = "shadow";

pub struct Rules {
    /// Those that are enforced.
    pub policies: PolicySet,
    /// The same rules with those in shadow enforced too, if there are any.
    trial: Option<Box<Self>>,
    reads_arguments: bool,
    reads_past: bool,
    reads_labels: bool,
    spellings: Spellings,
}

fn text_of(policies: &PolicySet) -> String {
    policies.policies().map(|rule| format!("{rule}\n")).collect()
}

fn refusal(reason: impl Into<String>) -> Refusal {
    Refusal::new(Defence::Rules, reason)
}

/// Returns the names of the rules that permit the call. A profile with no rules permits every call.
pub fn check(
    context: &Context<'_>,
    caller: &Identity,
    past: &Past,
    call: &Outbound<'_>,
) -> Result<Vec<String>, Refusal> {
    match &context.compiled.rules {
        Ok(Some(rules)) => rules.check(caller, past, call),
        Ok(None) => Ok(Vec::new()),
        Err(unreadable) => Err(unreadable.clone()),
    }
}

/// What the rules in shadow would change about this call, if they were enforced.
pub fn check_shadow(context: &Context<'_>, caller: &Identity, past: &Past, call: &Outbound<'_>) -> Option<Finding> {
    let rules = context.compiled.rules.as_ref().ok()?.as_ref()?;
    let trial = rules.trial.as_ref().filter(|_| context.settings.runs(Defence::Rules))?;
    let note = match (rules.check(caller, past, call), trial.check(caller, past, call)) {
        (Ok(_), Err(refusal)) => refusal.reason,
        (Err(_), Ok(permits)) => format!("rule {} would permit it", permits.join(", ")),
        _ => return None,
    };
    Some(Finding::shadow(Defence::Rules, note))
}

/// Whether these rules may read what a caller holds or is exposed to.
pub(crate) fn reads_past(rules: &str) -> bool {
    rules.contains("holds") || rules.contains("exposed")
}

impl Rules {
    pub fn parse(text: &str) -> Result<Self, Box<ParseErrors>> {
        let all = Self::new(text.parse()?, text);
        let mut enforced = all.policies.clone();
        for rule in all.policies.policies().filter(|rule| rule.annotation(SHADOW).is_some()) {
            _ = enforced.remove_static(rule.id().clone());
        }
        if enforced.num_of_policies() == all.policies.num_of_policies() {
            return Ok(all);
        }
        let text = text_of(&enforced);
        Ok(Self {
            trial: Some(all.into()),
            ..Self::new(enforced, &text)
        })
    }

    fn new(policies: PolicySet, text: &str) -> Self {
        Self {
            policies,
            trial: None,
            reads_arguments: text.contains("context"),
            reads_past: reads_past(text),
            reads_labels: ["effect", "reach", "data", "text"]
                .iter()
                .any(|label| text.contains(label)),
            spellings: Spellings::in_rules(text),
        }
    }

    /// These rules as they would be with none in shadow.
    pub fn all(&self) -> &Self {
        self.trial.as_deref().unwrap_or(self)
    }

    /// The text of the enforced rules, if there are others.
    pub fn without_shadow(&self) -> Option<String> {
        self.trial.is_some().then(|| text_of(&self.policies))
    }

    pub fn reads_arguments(&self) -> bool {
        self.reads_arguments
    }

    /// A rule's `@id`, or its place among the rules.
    pub fn name(&self, id: &PolicyId) -> String {
        if let Some(name) = self.policies.annotation(id, "id") {
            return json::visible(name).into_owned();
        }
        // Cedar names them `policy0`, `policy1` and so on.
        match id.to_string().trim_start_matches("policy").parse::<usize>() {
            Ok(index) => (index + 1).to_string(),
            Err(_) => String::new(),
        }
    }

    fn check(&self, caller: &Identity, past: &Past, call: &Outbound<'_>) -> Result<Vec<String>, Refusal> {
        let Some(method) = call.method else {
            return Ok(Vec::new());
        };
        let arguments = call
            .arguments
            .filter(|arguments| self.reads_arguments && arguments.is_object());
        let query = Query {
            caller,
            past: if self.reads_past {
                Part::Known(past)
            } else {
                Part::Unread
            },
            reads_labels: self.reads_labels,
            call,
            method,
            arguments: arguments.map_or(Part::Unread, Part::Known),
        };
        if let Some(arguments) = arguments {
            check_size(arguments)?;
            // Some servers read `Channel` as `channel`, so such a call must be permitted on both readings.
            if self.spellings.differ_in(arguments) {
                self.authorize(&query, &self.spellings)?;
            }
        }
        self.authorize(&query, &Spellings::default())
    }

    /// Whether this caller is refused the tool whatever its arguments, and whatever the caller has read.
    pub fn always_forbid(&self, caller: &Identity, server: &ServerPolicy, tool: &UsableDefinition) -> bool {
        const METHOD: &str = "tools/call";
        let Ok(params) = Json::parse("{}") else { return false };
        let call = Outbound {
            server,
            method: Some(METHOD),
            definition: Some(tool),
            access: tool.access(),
            arguments: None,
            data: params.root(),
            typed: None,
        };
        let query = Query {
            caller,
            past: Part::Unknown,
            reads_labels: self.reads_labels,
            call: &call,
            method: METHOD,
            arguments: Part::Unknown,
        };
        let Ok((request, entities)) = query.to_cedar(&Spellings::default()) else {
            return false;
        };
        let response = Authorizer::new().is_authorized_partial(&request, &self.policies, &entities);
        response.decision() == Some(Decision::Deny)
    }

    fn authorize(&self, query: &Query<'_>, spellings: &Spellings) -> Result<Vec<String>, Refusal> {
        let Ok((request, entities)) = query.to_cedar(spellings) else {
            return Err(refusal("two arguments that the rules read differ only in case"));
        };
        let response = Authorizer::new().is_authorized(&request, &self.policies, &entities);
        // Cedar passes over a policy that fails, even one that forbids. Its message could quote a value.
        if let Some(AuthorizationError::PolicyEvaluationError(error)) = response.diagnostics().errors().next() {
            let name = self.name(error.policy_id());
            return Err(refusal(format!(
                "rule {name} cannot be evaluated: an argument that it reads is missing or of another type"
            )));
        }
        let mut deciding: Vec<_> = response.diagnostics().reason().collect();
        deciding.sort();
        match (response.decision(), deciding.first()) {
            (Decision::Allow, _) => Ok(deciding.iter().map(|id| self.name(id)).collect()),
            (Decision::Deny, None) => Err(refusal("no rule permits it")),
            (Decision::Deny, Some(id)) => {
                let why = self
                    .policies
                    .annotation(id, "reason")
                    .map(|why| format!(": {}", json::visible(why)));
                Err(refusal(format!(
                    "rule {} forbids it{}",
                    self.name(id),
                    why.unwrap_or_default()
                )))
            }
        }
    }
}

fn check_size(arguments: Value<'_>) -> Result<(), Refusal> {
    if arguments.descendants().count() > MAX_VALUES {
        return Err(refusal(format!(
            "rules can read at most {MAX_VALUES} keys and values of a call's arguments"
        )));
    }
    Ok(())
}
