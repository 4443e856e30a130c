//! Checks arguments and structured results against the pinned schemas.

use std::sync::{Arc, OnceLock};

use jsonschema::error::ValidationErrorKind;
use jsonschema::{PatternOptions, ValidationError, Validator};
use picket_mcp::definition::DefinitionKind;
use picket_mcp::json::{self, Edits, Json, Kind, Value};
use picket_proto::fingerprint::Definition;
use picket_proto::policy::Defence;

use crate::redaction::Redactor;
use crate::{Carrier, Inbound, Outbound, Refusal};

const INPUT: &str = "inputSchema";
const OUTPUT: &str = "outputSchema";

/// One tool's schemas. Each is compiled when it is first needed, since most tools are never called.
#[derive(Debug)]
pub(crate) struct Schemas {
    tool: Option<Arc<str>>,
    input: OnceLock<Option<Box<Validator>>>,
    output: OnceLock<Option<Box<Validator>>>,
    /// With `format` enforced, as some clients do.
    strict_output: OnceLock<Option<Box<Validator>>>,
}

impl Schemas {
    pub fn of(definition: &Definition) -> Self {
        let tool = (definition.kind == DefinitionKind::Tool).then(|| definition.text.clone());
        Self { tool, input: OnceLock::new(), output: OnceLock::new(), strict_output: OnceLock::new() }
    }

    fn get<'a>(&self, cell: &'a OnceLock<Option<Box<Validator>>>, key: &str, formats: bool) -> Option<&'a Validator> {
        let build = || compile(Json::parse(self.tool.as_deref()?).ok()?.root().get(key)?, formats, &mut Vec::new());
        cell.get_or_init(|| build().map(Box::new)).as_deref()
    }
}

/// What a reviewer should know: the parts of a tool's schemas that cannot be enforced.
pub fn gaps(tool: &str) -> Vec<String> {
    let json = Json::parse(tool).ok();
    let schemas = [INPUT, OUTPUT].into_iter().filter_map(|key| Some((key, json.as_ref()?.root().get(key)?)));
    let gaps = schemas.flat_map(|(key, schema)| {
        let mut gaps = Vec::new();
        compile(schema, false, &mut gaps);
        gaps.into_iter().map(move |gap| format!("{key}: {gap}"))
    });
    gaps.collect()
}

fn options(formats: bool) -> jsonschema::ValidationOptions<'static> {
    jsonschema::options().offline().with_pattern_options(PatternOptions::regex()).should_validate_formats(formats)
}

fn compile(schema: Value<'_>, formats: bool, gaps: &mut Vec<String>) -> Option<Validator> {
    let mut schema = to_serde(schema);
    let built = options(formats).build(&schema).or_else(|_| {
        skip_patterns(&mut schema, gaps);
        options(formats).build(&schema)
    });
    built
        .map_err(|error| gaps.push(format!("not enforced, since it cannot be compiled: {:.200}", error.to_string())))
        .ok()
}

/// Takes out each pattern that a linear-time engine cannot run.
fn skip_patterns(schema: &mut serde_json::Value, gaps: &mut Vec<String>) {
    let is_slow = |pattern: &str| options(false).build(&serde_json::json!({ "pattern": pattern })).is_err();
    match schema {
        serde_json::Value::Array(items) => items.iter_mut().for_each(|item| skip_patterns(item, gaps)),
        serde_json::Value::Object(members) => {
            if let Some(pattern) = members.get("pattern").and_then(|it| it.as_str()).filter(|it| is_slow(it)) {
                gaps.push(format!("the pattern {pattern:.200} is skipped, since it cannot be matched in linear time"));
                members.remove("pattern");
            }
            if members
                .get("patternProperties")
                .and_then(|it| it.as_object())
                .is_some_and(|it| it.keys().any(|key| is_slow(key)))
            {
                gaps.push("`patternProperties` is skipped, since it cannot be matched in linear time".into());
                members.retain(|key, _| {
                    !["patternProperties", "additionalProperties", "unevaluatedProperties"].contains(&&**key)
                });
            }
            members.values_mut().for_each(|member| skip_patterns(member, gaps));
        }
        _ => {}
    }
}

/// A copy for the validator alone, so what is forwarded keeps its digits.
fn to_serde(value: Value<'_>) -> serde_json::Value {
    match value.kind() {
        Kind::Object => {
            value.members().map(|(key, member)| (key.as_str().unwrap_or_default(), to_serde(member))).collect()
        }
        Kind::Array => value.items().map(to_serde).collect(),
        Kind::String => value.as_str().into(),
        _ => value.raw().parse().unwrap_or(if value.raw().starts_with('-') { f64::MIN } else { f64::MAX }.into()),
    }
}

/// The copy costs about 70 bytes for each value, so a larger document is refused rather than checked.
pub const MAX_VALUES: usize = 500_000;

fn check(validator: &Validator, value: Option<Value<'_>>, what: &str) -> Result<(), Refusal> {
    let refuse = |why: String| Refusal::new(Defence::Schemas, format!("{what} the tool's pinned schema: {why}"));
    if value.is_some_and(|value| value.descendants().count() > MAX_VALUES) {
        return Err(refuse(format!("at most {MAX_VALUES} keys and values can be checked")));
    }
    let value = value.map_or_else(|| serde_json::Map::new().into(), to_serde);
    validator.validate(&value).map_err(|error| refuse(describe(&error)))
}

/// Quotes only the schema, which a person approved, and nothing of what was checked.
fn describe(error: &ValidationError<'_>) -> String {
    let missing = match error.kind() {
        ValidationErrorKind::Required { property } => format!(", since {property} is missing"),
        _ => String::new(),
    };
    json::visible(&format!("it fails at {:.200}{missing:.200}", error.schema_path().to_string())).into_owned()
}

pub(crate) fn arguments(call: &Outbound<'_>) -> Result<(), Refusal> {
    let validator = call.subject.and_then(|tool| tool.schemas.get(&tool.schemas.input, INPUT, false));
    validator.map_or(Ok(()), |it| check(it, call.arguments.filter(|it| it.is_object()), "the arguments do not fit"))
}

pub(crate) fn result(text: &Inbound<'_>) -> Result<(), Refusal> {
    let Carrier::ToolResult(Some(tool)) = text.carrier else { return Ok(()) };
    let validator = tool.schemas.get(&tool.schemas.output, OUTPUT, false);
    match (validator, text.body.get("structuredContent")) {
        (None, _) => Ok(()),
        _ if text.body.get("isError").is_some_and(Value::is_true) => Ok(()),
        (Some(_), None) => Err(Refusal::new(
            Defence::Schemas,
            "the tool has an output schema, and its result has no structured content",
        )),
        (Some(validator), content) => check(validator, content, "the result does not fit"),
    }
}

/// Where a marker would break a schema that the result fitted, masks the secrets in their own shape instead.
pub(crate) fn refit(text: &Inbound<'_>, redactor: &Redactor<'_>, edits: &mut Edits) -> Result<(), Refusal> {
    let (Carrier::ToolResult(Some(tool)), Some(content)) = (text.carrier, text.body.get("structuredContent")) else {
        return Ok(());
    };
    if !edits.touch(content) {
        return Ok(());
    }
    let fits = |validator: &Validator, edits: &Edits| {
        Json::parse(edits.apply(content)).is_ok_and(|json| check(validator, Some(json.root()), "").is_ok())
    };
    let validators = [(&tool.schemas.strict_output, true), (&tool.schemas.output, false)].into_iter();
    let mut validators = validators.filter_map(|(cell, formats)| tool.schemas.get(cell, OUTPUT, formats));
    let Some(validator) = validators.find(|it| fits(it, Edits::NONE)).filter(|it| !fits(it, edits)) else {
        return Ok(());
    };
    redactor.mask(content, edits);
    if fits(validator, edits) {
        return Ok(());
    }
    Err(Refusal::new(Defence::Redaction, "the result holds a secret, and would not fit its schema without it"))
}
