//! The OpenAPI document, from the routes' own types.

use axum::http::Method;
use picket_domain::actor::{MAX_REASON_BYTES, Permission};
use picket_domain::model::Paging;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::{Problem, problem};

#[derive(Clone)]
pub struct Route {
    pub method: Method,
    pub path: &'static str,
    pub summary: &'static str,
    pub is_paged: bool,
}

pub struct Document {
    paths: Map<String, Value>,
    schemas: SchemaGenerator,
}

impl Default for Document {
    fn default() -> Self {
        let settings =
            SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
        Self {
            paths: Map::new(),
            schemas: settings.into_generator(),
        }
    }
}

/// Each member of an object's schema, as a parameter of the query. There, a value is left out rather than null.
fn query_parameters(object: Value) -> Vec<Value> {
    let members = object
        .get("properties")
        .and_then(Value::as_object)
        .into_iter()
        .flatten();
    let parameter = |(name, schema): (&String, &Value)| {
        let mut plain = schema.pointer("/anyOf/0").unwrap_or(schema).clone();
        if let Some(plain) = plain.as_object_mut() {
            plain.retain(|_, value| !value.is_null());
            if let Some(kind) = schema.pointer("/type/0") {
                plain.insert("type".into(), kind.clone());
            }
        }
        json!({"name": name, "in": "query", "schema": plain})
    };
    members.map(parameter).collect()
}

/// Adds `reason`, which every `POST` may carry, to a body's schema.
fn add_reason(body: &mut Value) {
    let reason = json!({
        "type": ["string", "null"],
        "minLength": 1,
        "maxLength": MAX_REASON_BYTES,
        "description": "Why, for the log",
    });
    if let Some(body) = body.as_object_mut()
        && let Some(members) = body.entry("properties").or_insert(json!({})).as_object_mut()
    {
        members.insert("reason".into(), reason);
    }
}

/// For example, `get_v1_servers_name`.
fn operation_id(method: &str, path: &str) -> String {
    let segments: Vec<_> = path
        .split('/')
        .skip(1)
        .map(|segment| segment.replace(['{', '}', '.'], "").replace('-', "_"))
        .collect();
    format!("{method}_{}", segments.join("_"))
}

impl Document {
    /// With no permission, the route needs no token.
    pub fn add<Input: JsonSchema, Output: JsonSchema>(
        &mut self,
        route: &Route,
        permission: Option<Permission>,
        is_for_teams: bool,
    ) {
        let input = Input::json_schema(&mut self.schemas);
        let output = self.schemas.subschema_for::<Output>();
        self.describe(route, permission, is_for_teams, input.into(), output.into());
    }

    fn describe(
        &mut self,
        route: &Route,
        permission: Option<Permission>,
        is_for_teams: bool,
        mut input: Value,
        output: Value,
    ) {
        let in_path = route
            .path
            .split('/')
            .filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
        let mut parameters: Vec<_> = in_path
            .map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}))
            .collect();
        if route.is_paged {
            parameters.extend(query_parameters(Paging::json_schema(&mut self.schemas).into()));
        }
        let mut operation = Map::new();
        if route.method == Method::GET {
            parameters.extend(query_parameters(input));
        } else {
            add_reason(&mut input);
            operation.insert(
                "requestBody".into(),
                json!({"content": {"application/json": {"schema": input}}}),
            );
        }
        let method = route.method.as_str().to_lowercase();
        let problem = self.schemas.subschema_for::<Problem>();
        if let Some(permission) = permission {
            operation.insert("x-roles".into(), json!(permission.all_roles()));
            operation.insert("x-for-teams".into(), is_for_teams.into());
        } else {
            operation.insert("security".into(), json!([]));
        }
        let responses = json!({
            "200": {"description": "It was done", "content": {"application/json": {"schema": output}}},
            "default": {"description": "Why it was not", "content": {problem::MEDIA_TYPE: {"schema": problem}}},
        });
        operation.extend([
            ("operationId".into(), operation_id(&method, route.path).into()),
            ("summary".into(), route.summary.into()),
            ("parameters".into(), parameters.into()),
            ("responses".into(), responses),
        ]);
        if let Some(operations) = self.paths.entry(route.path).or_insert(json!({})).as_object_mut() {
            operations.insert(method, operation.into());
        }
    }

    pub fn finish(mut self) -> Value {
        json!({
            "openapi": "3.1.0",
            "info": {"title": "Picket", "version": env!("CARGO_PKG_VERSION")},
            "security": [{"token": []}],
            "paths": self.paths,
            "components": {
                "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
                "schemas": self.schemas.take_definitions(true),
            },
        })
    }
}
