//! The CustomResourceDefinitions, from the types that `picket apply` reads.

use kube::api::{ApiResource, GroupVersionKind};
use picket_domain::registry::{Kind, ProfileSpec, PublisherSpec, ServerSpec, TeamSpec, WebhookSpec};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::status::Status;

pub const GROUP: &str = "picket.dev";
/// Without this the API server drops a key that it does not know, and a misspelt restriction would go unnoticed.
const PRESERVE_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";

/// One CustomResourceDefinition. Objects in a namespace are its team's, and the others are of the whole cluster.
#[derive(Clone, Copy)]
pub(super) struct Definition {
    pub kind: Kind,
    pub is_namespaced: bool,
}

impl Definition {
    pub fn all() -> impl Iterator<Item = Self> {
        let namespaced = Kind::ALL.into_iter().filter(|kind| kind.has_owner());
        let of = |is_namespaced| move |kind| Self { kind, is_namespaced };
        Kind::ALL.into_iter().map(of(false)).chain(namespaced.map(of(true)))
    }

    pub fn resource(self) -> ApiResource {
        let prefix = if self.is_namespaced { "Team" } else { "" };
        ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, "v1", &format!("{prefix}{}", self.kind)))
    }
}

fn schema<T: JsonSchema>() -> Value {
    let generator = SchemaSettings::draft2020_12()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator();
    structural(generator.into_root_schema_for::<T>().as_value())
}

/// Whether it is null, the name of that type, or a schema for it.
fn is_null(value: &Value) -> bool {
    value == "null" || value.is_null() || value.get("type").is_some_and(|kind| kind == "null")
}

/// Reduces a JSON Schema to the structural form that Kubernetes accepts. The control plane checks the rest.
fn structural(schema: &Value) -> Value {
    let list = |key: &str| schema.get(key).and_then(Value::as_array).into_iter().flatten();

    let choices: Vec<_> = list("anyOf")
        .chain(list("oneOf"))
        .filter(|choice| !is_null(choice))
        .collect();
    let kind = list("type")
        .find(|kind| !is_null(kind))
        .or(schema.get("type"))
        .and_then(Value::as_str);
    let words: Vec<_> = list("enum")
        .chain(choices.iter().filter_map(|choice| choice.get("const")))
        .filter(|word| !is_null(word))
        .collect();
    let properties = |all: &[&Value]| -> Map<_, _> {
        let members = all
            .iter()
            .filter_map(|object| object.get("properties")?.as_object())
            .flatten();
        members.map(|(key, member)| (key.clone(), structural(member))).collect()
    };
    let values = schema.get("additionalProperties").filter(|values| values.is_object());
    let mut out = match (kind, &*choices, values, schema.get("items")) {
        // kubectl reads a bare `off` as false.
        _ if words.contains(&&json!("off")) => json!({PRESERVE_UNKNOWN: true}),
        _ if !words.is_empty() => json!({"type": "string", "enum": words}),
        (None, [only], ..) => structural(only),
        (None, ..) => json!({"type": "object", "properties": properties(&choices), PRESERVE_UNKNOWN: true}),
        (Some("object"), _, Some(values), _) => json!({"type": "object", "additionalProperties": structural(values)}),
        (Some("object"), ..) => json!({"type": "object", "properties": properties(&[schema]), PRESERVE_UNKNOWN: true}),
        (Some("array"), _, _, Some(items)) => json!({"type": "array", "items": structural(items)}),
        (Some(kind), ..) => json!({"type": kind}),
    };
    if let Some(out) = out.as_object_mut() {
        for key in ["description", "required"] {
            if let Some(value) = schema.get(key) {
                out.insert(key.into(), value.clone());
            }
        }
    }
    // Kubernetes fills in a default before it looks for the keys that are required.
    for key in list("required").filter_map(Value::as_str) {
        let pointer = format!("/properties/{key}");
        if let Some(default) = schema.pointer(&format!("{pointer}/default"))
            && let Some(Value::Object(property)) = out.pointer_mut(&pointer)
        {
            property.insert("default".into(), default.clone());
        }
    }
    out
}

fn manifest(definition: Definition) -> Value {
    let column = |name: &str, kind: &str, path: &str| json!({"name": name, "type": kind, "jsonPath": path});
    let (spec, mut columns) = match definition.kind {
        Kind::Team => (
            schema::<TeamSpec>(),
            vec![column("Namespaces", "string", ".spec.namespaces")],
        ),
        Kind::Webhook => (
            schema::<WebhookSpec>(),
            vec![column("Format", "string", ".spec.format")],
        ),
        Kind::Publisher => (
            schema::<PublisherSpec>(),
            vec![
                column("Contact", "string", ".spec.contact"),
                column("Domain", "string", ".spec.domain"),
            ],
        ),
        Kind::Server => (
            schema::<ServerSpec>(),
            vec![
                column("State", "string", ".status.state"),
                column("Tools", "integer", ".status.tools"),
                column("Reviews", "integer", ".status.reviews"),
                column("Publisher", "string", ".spec.publisher"),
            ],
        ),
        Kind::Profile => (
            schema::<ProfileSpec>(),
            vec![
                column("Servers", "string", ".spec.servers"),
                column("Accounts", "string", ".spec.serviceAccounts"),
            ],
        ),
    };
    columns.push(column(
        "Sync",
        "string",
        r#".status.conditions[?(@.type=="Synced")].reason"#,
    ));
    columns.push(column("Age", "date", ".metadata.creationTimestamp"));
    let ApiResource { kind, plural, .. } = definition.resource();
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        // Deleting a definition deletes its objects, which withdraws every server.
        "metadata": {"name": format!("{plural}.{GROUP}"), "annotations": {"helm.sh/resource-policy": "keep"}},
        "spec": {
            "group": GROUP,
            "scope": if definition.is_namespaced { "Namespaced" } else { "Cluster" },
            "names": {
                "kind": kind,
                "plural": plural,
                "singular": kind.to_lowercase(),
                "categories": ["picket"],
            },
            "versions": [{
                "name": "v1",
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": columns,
                "schema": {"openAPIV3Schema": {
                    "type": "object",
                    "required": ["spec"],
                    "properties": {"spec": spec, "status": schema::<Status>()},
                }},
            }],
        },
    })
}

pub fn all() -> Vec<Value> {
    Definition::all().map(manifest).collect()
}
