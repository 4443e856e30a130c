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
pub const MAX_OPERATORS: usize = 200;
const STACK_BYTES: usize = 64 << 20;
const ACTIONS: [&str; 6] = [
    "tools/call",
    "prompts/get",
    "resources/read",
    "resources/list",
    "resources/subscribe",
    "completion/complete",
];

fn is_too_complex(text: &str) -> bool {
    let mut depth = 0_usize;
    let mut operators = 0;
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '"' => skip_string(&mut chars),
            // A comment runs to the end of its line.
            '/' => _ = chars.find(|c| matches!(c, '\n' | '\r')),
            ';' if depth == 0 => operators = 0,
            '(' | '[' | '{' => {
                depth += 1;
                operators += 1;
            }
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

/// Reads up to and including a string's closing quote.
fn skip_string(chars: &mut impl Iterator<Item = char>) {
    while let Some(c) = chars.next() {
        match c {
            '"' => return,
            '\\' => _ = chars.next(),
            _ => {}
        }
    }
}

pub fn is_within_limits(text: &str) -> bool {
    text.len() <= MAX_BYTES && !is_too_complex(text)
}

/// Runs `work` on a thread whose stack is deep enough for Cedar. None if it could not be run to its end.
pub fn with_deep_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Option<T> {
    std::thread::scope(|scope| {
        std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, work)
            .ok()?
            .join()
            .ok()
    })
}

/// The text of checked rules without those in shadow. None if there are none.
pub fn without_shadow_rules(text: &str) -> Option<String> {
    if !text.contains("shadow") {
        return None;
    }
    with_deep_stack(|| Rules::parse(text).ok()?.without_shadow())?
}

/// Finds a test of `holds` or `exposed` for something that is not the name of one of the profile's servers.
fn never_read(node: &Value, spec: &ProfileSpec) -> Option<String> {
    let sides = ["contains", "containsAny", "containsAll"]
        .iter()
        .find_map(|test| node.get(test))?;
    let text = |pointer: &str| sides.pointer(pointer).and_then(Value::as_str);
    let attribute = text("/left/./attr").filter(|attribute| matches!(*attribute, "holds" | "exposed"))?;
    if text("/left/./left/Var") != Some("principal") {
        return None;
    }
    let sought = sides.get("right")?;
    let listed = sought.get("Set").and_then(Value::as_array);
    let items = listed.map_or(std::slice::from_ref(sought), Vec::as_slice);
    items.iter().find_map(|item| match item.get("Value")?.as_str() {
        Some(name) if spec.servers.iter().any(|server| server.as_str() == name) => None,
        Some(name) => Some(format!("{name:?} is not among this profile's `servers`")),
        None => Some(format!(
            r#"`{attribute}` has servers' names, as in `principal.{attribute}.contains("crm")`"#
        )),
    })
}

/// Finds `holds` or `exposed` used as if it were one name.
fn not_a_set(node: &Value) -> Option<String> {
    let (operator, sides) = ["==", "!=", "in", "like"]
        .into_iter()
        .find_map(|operator| Some((operator, node.get(operator)?)))?;
    let set_on = |side: &str| {
        let text = |pointer: &str| sides.pointer(&format!("/{side}/./{pointer}")).and_then(Value::as_str);
        text("attr").filter(|name| matches!(*name, "holds" | "exposed") && text("left/Var") == Some("principal"))
    };
    let attribute = set_on("left").or(set_on("right"))?;
    let is_set = |side: &str| set_on(side).is_some() || sides.pointer(&format!("/{side}/Set")).is_some();
    let compares_sets = matches!(operator, "==" | "!=") && is_set("left") && is_set("right");
    (!compares_sets).then(|| format!(r#"`{attribute}` is a set; write `principal.{attribute}.contains("crm")`"#))
}

impl Checker<'_> {
    /// If the rules are settled (they were not written for this document), a wrong name in them is only a warning.
    pub(super) fn cedar(&mut self, text: &str, spec: &ProfileSpec, is_settled: bool) {
        if !is_within_limits(text) {
            let cause = format!(
                "rules may be {} KiB in all, and each may have {MAX_DEPTH} levels and {MAX_OPERATORS} operators",
                MAX_BYTES >> 10
            );
            return self.fail(AT, cause);
        }
        let was_read = with_deep_stack(|| self.read_cedar(text, spec, is_settled)).is_some();
        self.require(was_read, AT, "the rules could not be checked");
    }

    fn read_cedar(&mut self, text: &str, spec: &ProfileSpec, is_settled: bool) {
        let rules = match Rules::parse(text) {
            Ok(rules) => rules,
            Err(errors) => {
                let offset = errors
                    .labels()
                    .and_then(|mut labels| labels.next())
                    .map_or(0, |label| label.offset());
                let line = 1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
                let help = errors.help().map(|help| format!("; {help}")).unwrap_or_default();
                return self.fail(AT, format!("line {line} of the rules: {errors}{help}"));
            }
        };
        self.require(
            rules.policies.templates().next().is_none(),
            AT,
            "a template would never apply; write out its slots",
        );
        let cause = "no rule permits anything, so every call would be refused; to allow all that is not \
            forbidden, add `permit (principal, action, resource);`";
        self.require(
            rules
                .policies
                .policies()
                .any(|policy| policy.effect() == Effect::Permit),
            AT,
            cause,
        );
        let earlier = self.checked.problems.len();
        for policy in rules.all().policies.policies() {
            for (key, value) in policy.annotations().filter(|_| !is_settled) {
                let is_meant = strsim::damerau_levenshtein(&key.to_lowercase(), "shadow") <= 2;
                let cause = format!("@{key:.20} here would not mean what it seems to; write a bare @shadow, or none");
                self.require(!is_meant || (key, value) == ("shadow", ""), AT, cause);
            }
            self.terms(
                &policy.to_json().unwrap_or_default(),
                &rules.all().name(policy.id()),
                spec,
            );
        }
        if is_settled {
            self.checked.warnings.extend(self.checked.problems.drain(earlier..));
        }
    }

    /// Finds an attribute of the resource that is compared with text that it can never be.
    fn impossible_value(&mut self, node: &Value, spec: &ProfileSpec) -> Option<String> {
        let sides = node.get("==").or(node.get("!="))?;
        let text = |pointer: &str| sides.pointer(pointer).and_then(Value::as_str);
        if text("/left/./left/Var") != Some("resource") {
            return None;
        }
        let attribute = text("/left/./attr")?;
        let value = text("/right/Value")?;
        let is_listed = |server: &str| spec.servers.iter().any(|name| name.as_str() == server);
        let pinned: Option<Vec<_>> = spec.servers.iter().map(|server| self.known.tools.get(server)).collect();
        let never = |values: &str| Some(format!("`{attribute}` is {values}, never {value:?}"));
        match attribute {
            "access" if !matches!(value, "read" | "write") => never(r#""read" or "write""#),
            "effect" if !matches!(value, "read" | "add" | "change") => never(r#""read", "add" or "change""#),
            "reach" if !matches!(value, "closed" | "open") => never(r#""closed" or "open""#),
            "data" if !matches!(value, "private" | "public") => never(r#""private" or "public""#),
            "text" if !matches!(value, "trusted" | "untrusted") => never(r#""trusted" or "untrusted""#),
            "server" if !is_listed(value) => Some(format!("{value:?} is not among this profile's `servers`")),
            "name" if value.split_once("__").is_some_and(|(server, _)| is_listed(server)) => Some(format!(
                "`name` is the server's own name for a tool, so leave the server out of {value:?}"
            )),
            "name" if pinned.is_some_and(|all| !all.iter().any(|tools| tools.contains(value))) => {
                self.warn(AT, format!("no server of this profile has an approved tool {value:?}"));
                None
            }
            _ => None,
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
                None => {
                    mistake = Some(format!(
                        "{id:?} must be SERVER/TOOL, with one of this profile's `servers`"
                    ))
                }
            },
            _ => {}
        }
        if let Some((variable, attribute)) = text("/left/Var").zip(text("/attr").or(text("/attr/0"))) {
            let all: &[&str] = match variable {
                "principal" => &["name", "user", "agent", "tenant", "holds", "exposed"],
                "resource" => &["name", "server", "access", "trusted", "effect", "reach", "data", "text"],
                "context" => &["arguments"],
                _ => &[],
            };
            mistake = if all.contains(&attribute) {
                None
            } else {
                Some(format!("`{variable}` has no `{attribute}`, only [{}]", all.join(", ")))
            };
        }
        if let Some(mistake) = mistake
            .or_else(|| never_equal(node))
            .or_else(|| never_read(node, spec))
            .or_else(|| not_a_set(node))
            .or_else(|| self.impossible_value(node, spec))
        {
            self.fail(AT, format!("rule {rule}: {mistake}"));
        }
        for child in children(node) {
            self.terms(child, rule, spec);
        }
    }
}

/// A node's members and items, without a rule's annotations.
fn children(node: &Value) -> Vec<&Value> {
    match node {
        Value::Object(members) => members
            .iter()
            .filter(|(key, _)| *key != "annotations")
            .map(|(_, member)| member)
            .collect(),
        Value::Array(items) => items.iter().collect(),
        _ => Vec::new(),
    }
}

fn unknown_type(name: &str) -> Option<String> {
    let types = ["Caller", "Group", "Action", "Tool", "Server"];
    if types.contains(&name) {
        return None;
    }
    Some(format!("there is no type {name}; use one of {}", types.join(", ")))
}

/// A caller is in a group, and a tool in a server; neither is equal to it.
fn never_equal(node: &Value) -> Option<String> {
    let text = |pointer: &str| node.pointer(pointer).and_then(Value::as_str);
    let in_scope = ["principal", "resource"]
        .into_iter()
        .filter(|variable| text(&format!("/{variable}/op")) == Some("=="));
    let in_scope = in_scope.filter_map(|variable| Some((variable, text(&format!("/{variable}/entity/type"))?)));
    let in_condition = ["==", "!="]
        .into_iter()
        .filter_map(|op| text(&format!("/{op}/left/Var")).zip(text(&format!("/{op}/right/Value/__entity/type"))));
    let (variable, kind) = in_scope.chain(in_condition).find(|pair| {
        !matches!(
            pair,
            ("principal", "Caller") | ("resource", "Tool") | ("action", "Action")
        )
    })?;
    Some(match (variable, kind) {
        ("principal", "Group") | ("resource", "Server") => {
            format!("write `{variable} in {kind}::…`, since `==` would miss its members")
        }
        _ => format!("`{variable}` is never a {kind}"),
    })
}
