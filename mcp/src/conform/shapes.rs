//! What the specification, and the official SDKs, demand of each kind of definition.

use super::ANY_OBJECT;
use crate::definition::DefinitionKind;
use crate::json::{Kind, Value};

pub enum Shape {
    Any(Kind),
    Passing(fn(Value<'_>) -> bool),
    OneOf(&'static [&'static str]),
    List(&'static Shape),
    Record(&'static [Field]),
    /// A schema's `properties`.
    Properties,
    OutputSchema,
}

/// What follows if a member is missing, or does not fit.
#[derive(Clone, Copy)]
pub enum Missing {
    Allowed,
    /// The object that should hold it is of no use.
    Fatal,
    /// This JSON text stands in.
    Becomes(&'static str),
    /// This other member stands in.
    Copies(&'static str),
}

pub struct Field {
    pub name: &'static str,
    pub shape: Shape,
    pub missing: Missing,
}

const fn optional(name: &'static str, shape: Shape) -> Field {
    required(name, shape, Missing::Allowed)
}

const fn required(name: &'static str, shape: Shape, missing: Missing) -> Field {
    Field { name, shape, missing }
}

const TEXT: Shape = Shape::Any(Kind::String);
const FLAG: Shape = Shape::Any(Kind::Bool);
const NAME: Field = required("name", TEXT, Missing::Fatal);
const TITLE: Field = optional("title", TEXT);
const DESCRIPTION: Field = optional("description", TEXT);
const MIME_TYPE: Field = optional("mimeType", TEXT);
const META: Field = optional("_meta", Shape::Any(Kind::Object));
const ICONS: Field = optional("icons", Shape::List(&Shape::Record(ICON)));
const ICON: &[Field] = &[
    required("src", TEXT, Missing::Fatal),
    MIME_TYPE,
    optional("sizes", Shape::List(&TEXT)),
    optional("theme", Shape::OneOf(&["light", "dark"])),
];

const fn object_schema(untyped: Missing) -> [Field; 4] {
    [
        required("type", Shape::OneOf(&["object"]), untyped),
        optional("$schema", TEXT),
        optional("properties", Shape::Properties),
        optional("required", Shape::List(&TEXT)),
    ]
}

/// Arguments are always an object, so saying so changes nothing.
const INPUT_SCHEMA: &[Field] = &object_schema(Missing::Becomes("\"object\""));
pub const OUTPUT_SCHEMA: &[Field] = &object_schema(Missing::Fatal);

const TOOL_ANNOTATIONS: &[Field] = &[
    TITLE,
    optional("readOnlyHint", FLAG),
    optional("destructiveHint", FLAG),
    optional("idempotentHint", FLAG),
    optional("openWorldHint", FLAG),
];
const EXECUTION: &[Field] = &[optional(
    "taskSupport",
    Shape::OneOf(&["required", "optional", "forbidden"]),
)];
const TOOL: &[Field] = &[
    NAME,
    TITLE,
    DESCRIPTION,
    ICONS,
    META,
    required("inputSchema", Shape::Record(INPUT_SCHEMA), Missing::Becomes(ANY_OBJECT)),
    optional("outputSchema", Shape::OutputSchema),
    optional("annotations", Shape::Record(TOOL_ANNOTATIONS)),
    optional("execution", Shape::Record(EXECUTION)),
];

const ARGUMENT: &[Field] = &[NAME, TITLE, DESCRIPTION, optional("required", FLAG)];
const PROMPT: &[Field] = &[
    NAME,
    TITLE,
    DESCRIPTION,
    ICONS,
    META,
    optional("arguments", Shape::List(&Shape::Record(ARGUMENT))),
];

const ANNOTATIONS: &[Field] = &[
    optional("audience", Shape::List(&Shape::OneOf(&["user", "assistant"]))),
    optional("priority", Shape::Passing(is_fraction)),
    optional("lastModified", Shape::Passing(is_timestamp)),
];

const fn addressed_by(key: &'static str) -> [Field; 9] {
    [
        required(key, TEXT, Missing::Fatal),
        required("name", TEXT, Missing::Copies(key)),
        TITLE,
        DESCRIPTION,
        MIME_TYPE,
        ICONS,
        META,
        optional("size", Shape::Passing(|size| size.as_whole().is_some())),
        optional("annotations", Shape::Record(ANNOTATIONS)),
    ]
}

const TEMPLATE: &[Field] = &addressed_by("uriTemplate");
pub const RESOURCE: &[Field] = &addressed_by("uri");

fn is_fraction(value: Value<'_>) -> bool {
    value
        .raw()
        .parse()
        .is_ok_and(|number: f64| (0.0..=1.0).contains(&number))
}

/// RFC 3339, in the one spelling that the TypeScript SDK takes.
fn is_timestamp(value: Value<'_>) -> bool {
    let text = value.as_str().unwrap_or_default();
    let has = |at: Option<usize>, byte: u8| at.and_then(|at| text.as_bytes().get(at)) == Some(&byte);
    let has_offset = text.ends_with('Z') || has(text.len().checked_sub(3), b':');
    has(Some(10), b'T') && has(Some(16), b':') && has_offset && text.parse::<jiff::Timestamp>().is_ok()
}

pub fn of(kind: DefinitionKind) -> Option<&'static [Field]> {
    match kind {
        DefinitionKind::Tool => Some(TOOL),
        DefinitionKind::Prompt => Some(PROMPT),
        DefinitionKind::Template => Some(TEMPLATE),
        DefinitionKind::Instructions | DefinitionKind::Version | DefinitionKind::Lock => None,
    }
}
