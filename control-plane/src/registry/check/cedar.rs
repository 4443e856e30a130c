//! Finds the mistakes in a profile's rules that would otherwise show only as a call let through.

use cedar_policy::Effect;
use miette::Diagnostic;
use picket_guard::rules::{MAX_BYTES, Rules};
use serde_json::Value;

use super::Checker;
use crate::registry::ProfileSpec;

const AT: &[&str] = &["spec", "rules"];
/// Cedar builds and walks a rule by recursion.
const MAX_DEPTH: usize = 12;
const MAX_OPERATORS: usize = 200;
const STACK_BYTES: usize = 64 << 20;
const ACTIONS: [&str; 6] =
    ["tools/call", "prompts/get", "resources/read", "resources/list", "resources/subscribe", "completion/complete"];

fn is_too_intricate(text: &str) -> bool {
    let (mut depth, mut operators, mut chars) = (0_usize, 0, text.chars().peekable());
    while let Some(c) = chars.next() {
        match c {
            '"' => while chars.next().is_some_and(|c| c != '"' && (c != '\\' || chars.next().is_some())) {},
            '/' => _ = chars.find(|c| matches!(c, '\n' | '\r')),
            ';' if depth == 0 => operators = 0,
            '(' | '[' | '{' => (depth, operators) = (depth + 1, operators + 1),
            ')' | ']' | '}' => depth = depth.saturating_sub(1),
            '&' | '|' => operators += usize::from(chars.next_if_eq(&c).is_some()),
            '+' | '-' | '*' | '.' => operators += 1,
            // An `if` nests without a bracket.
            'i' if chars.next_if_eq(&'f').is_some() && !chars.peek().is_some_and(|c| c.is_alphabetic()) => {
                operators += MAX_OPERATORS / MAX_DEPTH
            }
            _ => {}
        }
        if depth > MAX_DEPTH || operators > MAX_OPERATORS {
            return true;
        }
    }
    false
}

impl Checker<'_> {
    pub(super) fn cedar(&mut self, text: &str, spec: &ProfileSpec) {
        if text.len() > MAX_BYTES || is_too_intricate(text) {
            let cause = format!(
                "rules may be {} KiB in all, and each may have {MAX_DEPTH} levels and {MAX_OPERATORS} operators",
                MAX_BYTES >> 10
            );
            return self.require(false, AT, cause);
        }
        let was_read = std::thread::scope(|scope| {
            let reader =
                std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || self.read_cedar(text, spec));
            reader.is_ok_and(|reader| reader.join().is_ok())
        });
        self.require(was_read, AT, "the rules could not be checked");
    }

    fn read_cedar(&mut self, text: &str, spec: &ProfileSpec) {
        let rules = match Rules::parse(text) {
            Ok(rules) => rules,
            Err(errors) => {
                let offset = errors.labels().and_then(|mut labels| labels.next()).map_or(0, |label| label.offset());
                let line = 1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
                let help = errors.help().map(|help| format!("; {help}")).unwrap_or_default();
                return self.require(false, AT, format!("line {line} of the rules: {errors}{help}"));
            }
        };
        self.require(
            rules.policies.templates().next().is_none(),
            AT,
            "a template would never apply; write out its slots",
        );
        let cause = "no rule permits anything, so every call would be refused; to allow all that is not forbidden, add `permit (principal, action, resource);`";
        self.require(rules.policies.policies().any(|policy| policy.effect() == Effect::Permit), AT, cause);
        for policy in rules.policies.policies() {
            self.terms(&policy.to_json().unwrap_or_default(), &rules.name(policy.id()), spec);
        }
    }

    /// Walks a rule's JSON form for the entities and attributes that it names.
    fn terms(&mut self, node: &Value, rule: &str, spec: &ProfileSpec) {
        let text = |pointer: &str| node.pointer(pointer).and_then(Value::as_str);
        let mut mistake = text("/entity_type").or(text("/type")).and_then(unknown_type);
        let is_listed = |server: &str| spec.servers.iter().any(|name| name.as_str() == server);
        match text("/type").zip(text("/id")) {
            Some(("Action", id)) if !ACTIONS.contains(&id) && !spec.methods.contains(id) => {
                mistake = Some(format!("{id:?} is not an action; use one of {}", ACTIONS.join(", ")));
            }
            Some(("Server", id)) if !is_listed(id) => {
                mistake = Some(format!("{id:?} is not among this profile's `servers`"))
            }
            Some(("Tool", id)) => match id.split_once('/').filter(|(server, _)| is_listed(server)) {
                Some((server, tool)) => self.tool_exists(server, tool, AT),
                None => mistake = Some(format!("{id:?} must be SERVER/TOOL, with one of this profile's `servers`")),
            },
            _ => {}
        }
        if let Some((variable, attribute)) = text("/left/Var").zip(text("/attr").or(text("/attr/0"))) {
            let all: &[&str] = match variable {
                "principal" => &["name", "tenant"],
                "resource" => &["name", "server", "access", "trusted"],
                "context" => &["arguments"],
                _ => &[],
            };
            mistake = (!all.contains(&attribute))
                .then(|| format!("`{variable}` has no `{attribute}`, only [{}]", all.join(", ")));
        }
        mistake.iter().for_each(|mistake| self.require(false, AT, format!("rule {rule}: {mistake}")));
        let members =
            node.as_object().into_iter().flatten().filter(|(key, _)| *key != "annotations").map(|(_, member)| member);
        members.chain(node.as_array().into_iter().flatten()).for_each(|child| self.terms(child, rule, spec));
    }
}

fn unknown_type(name: &str) -> Option<String> {
    let types = ["Caller", "Group", "Action", "Tool", "Server"];
    (!types.contains(&name)).then(|| format!("there is no type {name}; use one of {}", types.join(", ")))
}
