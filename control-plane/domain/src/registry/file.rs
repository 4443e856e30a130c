//! Reads registry files: YAML or JSON in the shape of Kubernetes resources.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use serde_path_to_error::Segment;
use serde_saphyr::Spanned;

use super::Audience;
use super::resources::{Kind, Resource, VERSION_ANNOTATION};
use super::tree::{self, Tree};

pub const MAX_FILE_BYTES: usize = 4 << 20;
const MAX_DOCUMENTS: usize = 10_000;
const CANARY_ANNOTATION: &str = "picket.dev/canary";
const URGENT_ANNOTATION: &str = "picket.dev/urgent";

/// How a profile's change reaches its sidecars.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub enum Pace {
    #[default]
    Plain,
    Canary(Audience),
    /// It goes to all at once, and ends any canary.
    Urgent,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct File {
    /// Used only in error messages.
    pub name: String,
    pub text: String,
}

/// Where a document lies in its file.
#[derive(Debug)]
pub struct Source {
    file: String,
    /// None for a resource that came from no file.
    tree: Option<Spanned<Tree>>,
}

impl Source {
    /// `FILE:LINE: PATH: CAUSE`.
    pub fn problem(&self, path: &[impl AsRef<str>], cause: impl std::fmt::Display) -> String {
        let steps: Vec<&str> = path.iter().map(AsRef::as_ref).collect();
        let at = if steps.is_empty() {
            String::new()
        } else {
            format!("{}: ", steps.join("."))
        };
        let line = self
            .tree
            .as_ref()
            .map(|tree| format!(":{}", tree::line(tree, path)))
            .unwrap_or_default();
        format!("{}{line}: {at}{cause}", self.file)
    }

    fn typed<T: DeserializeOwned>(&self, value: &Value) -> Result<T, String> {
        serde_path_to_error::deserialize(value).map_err(|error| {
            let steps = error.path().iter().filter_map(|segment| match segment {
                Segment::Seq { index } => Some(index.to_string()),
                Segment::Map { key } | Segment::Enum { variant: key } => Some(key.clone()),
                Segment::Unknown => None,
            });
            let cause = error
                .inner()
                .to_string()
                .replace(" field ", " key ")
                .replace("unknown variant", "unknown value");
            let unquoted = cause.ends_with("expected a string")
                && ["integer", "boolean", "floating"]
                    .iter()
                    .any(|kind| cause.contains(kind));
            self.problem(
                &steps.collect::<Vec<_>>(),
                cause + if unquoted { "; put it in quotes" } else { "" },
            )
        })
    }

    fn pace(&self, value: &Value, kind: Kind) -> Result<Pace, String> {
        let annotation = |key: &str| value.get("metadata")?.get("annotations")?.get(key)?.as_str();
        let problem = |key: &str, cause: &str| self.problem(&["metadata", "annotations", key], cause);
        match (annotation(URGENT_ANNOTATION), annotation(CANARY_ANNOTATION)) {
            (_, Some(_)) if kind != Kind::Profile => Err(problem(CANARY_ANNOTATION, "only a Profile has a canary")),
            (Some("true"), _) => Ok(Pace::Urgent),
            (Some("false") | None, None) => Ok(Pace::Plain),
            (Some("false") | None, Some(audience)) => audience
                .parse()
                .map(Pace::Canary)
                .map_err(|cause: String| problem(CANARY_ANNOTATION, &cause)),
            (Some(_), _) => Err(problem(URGENT_ANNOTATION, r#"must be "true" or "false""#)),
        }
    }

    fn document(self, value: &Value) -> Result<Document, String> {
        let resource = match self.typed::<Header>(value)?.kind {
            Kind::Team => self
                .typed(value)
                .map(|whole: Whole<_, _>| Resource::Team(whole.metadata.name, whole.spec))?,
            Kind::Webhook => self
                .typed(value)
                .map(|whole: Whole<_, _>| Resource::Webhook(whole.metadata.name, whole.spec))?,
            Kind::Publisher => self
                .typed(value)
                .map(|whole: Whole<_, _>| Resource::Publisher(whole.metadata.name, whole.spec))?,
            Kind::Server => self
                .typed(value)
                .map(|whole: Whole<_, _>| Resource::Server(whole.metadata.name, whole.spec))?,
            Kind::Profile => self
                .typed(value)
                .map(|whole: Whole<_, _>| Resource::Profile(whole.metadata.name, whole.spec))?,
        };
        let at = ["metadata", "annotations", VERSION_ANNOTATION];
        let version = at
            .iter()
            .try_fold(value, Value::get)
            .and_then(Value::as_str)
            .map(str::parse)
            .transpose();
        let version = version.map_err(|_| self.problem(&at, "must be the number that `picket export` wrote"))?;
        Ok(Document {
            pace: self.pace(value, resource.kind())?,
            resource,
            version,
            source: self,
            is_derived: false,
        })
    }
}

/// A resource that is being applied, and where it came from.
#[derive(Debug)]
pub struct Document {
    pub resource: Resource,
    /// The version that it was edited from, if it says.
    pub version: Option<i64>,
    pub pace: Pace,
    pub source: Source,
    /// Whether Picket made it from specs that it had checked, so that nobody could correct it.
    pub is_derived: bool,
}

impl Document {
    pub fn audience(&self) -> Option<&Audience> {
        match &self.pace {
            Pace::Canary(audience) => Some(audience),
            Pace::Plain | Pace::Urgent => None,
        }
    }

    pub fn derived(resource: Resource) -> Self {
        Self {
            is_derived: true,
            ..resource.into()
        }
    }

    /// Reads an object that Kubernetes holds. Each problem with it starts with `KIND NAME:`.
    pub fn of_object(
        kind: Kind,
        name: &str,
        annotations: &BTreeMap<String, String>,
        spec: &Value,
    ) -> Result<Self, String> {
        let mut annotations = annotations.clone();
        annotations.remove(VERSION_ANNOTATION);
        let metadata = json!({"name": name, "annotations": annotations});
        Source {
            file: format!("{kind} {name}"),
            tree: None,
        }
        .document(&json!({"apiVersion": "picket.dev/v1", "kind": kind, "metadata": metadata, "spec": spec}))
    }
}

impl From<Resource> for Document {
    fn from(resource: Resource) -> Self {
        let source = Source {
            file: format!("{} {}", resource.kind(), resource.name()),
            tree: None,
        };
        Self {
            resource,
            version: None,
            pace: Pace::Plain,
            source,
            is_derived: false,
        }
    }
}

#[derive(Deserialize)]
enum ApiVersion {
    #[serde(rename = "picket.dev/v1")]
    V1,
}

#[derive(Deserialize)]
#[serde(expecting = "a resource with apiVersion, kind, metadata and spec")]
struct Header {
    kind: Kind,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Whole<Name, Spec> {
    #[serde(rename = "apiVersion")]
    _api_version: ApiVersion,
    #[serde(rename = "kind")]
    _kind: Kind,
    metadata: Metadata<Name>,
    spec: Spec,
}

/// What `kubectl` users put beside the name is allowed. Only Picket's own annotations mean anything here.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Metadata<Name> {
    name: Name,
    #[serde(rename = "namespace")]
    _namespace: Option<String>,
    #[serde(rename = "labels")]
    _labels: Option<BTreeMap<String, String>>,
    #[serde(rename = "annotations")]
    _annotations: Option<BTreeMap<String, String>>,
}

/// Every resource in the files, or every problem with them.
pub fn read(files: &[File]) -> Result<Vec<Document>, Vec<String>> {
    let mut documents = Vec::new();
    let mut problems = Vec::new();
    for file in files {
        let trees = match trees(file, Dialect::Strict) {
            Ok(trees) => trees,
            Err(problem) => {
                problems.push(problem);
                continue;
            }
        };
        for tree in trees {
            let value = tree.value.to_value();
            match (Source {
                file: file.name.clone(),
                tree: Some(tree),
            })
            .document(&value)
            {
                Ok(document) => documents.push(document),
                Err(problem) => problems.push(problem),
            }
        }
    }
    if problems.is_empty() {
        Ok(documents)
    } else {
        Err(problems)
    }
}

/// The documents of a file as `kubectl` reads them, for which `yes` is true and `0644` is octal.
pub fn manifests(file: &File) -> Result<Vec<Value>, String> {
    Ok(trees(file, Dialect::Yaml1_1)?
        .iter()
        .map(|tree| tree.value.to_value())
        .collect())
}

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    /// Only `true` and `false` are booleans.
    Strict,
    Yaml1_1,
}

fn trees(file: &File, dialect: Dialect) -> Result<Vec<Spanned<Tree>>, String> {
    if file.text.len() > MAX_FILE_BYTES {
        return Err(format!(
            "{}: larger than the limit of {} MiB",
            file.name,
            MAX_FILE_BYTES >> 20
        ));
    }
    let options = serde_saphyr::options! {
        with_snippet: false,
        strict_booleans: dialect == Dialect::Strict,
        legacy_octal_numbers: dialect == Dialect::Yaml1_1,
        budget: serde_saphyr::budget! { max_documents: MAX_DOCUMENTS, max_nodes: 1_000_000 },
    };
    let trees: Vec<_> = serde_saphyr::from_str_multiple_with_options(&file.text, options).map_err(|error| {
        let cause = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        format!(
            "{}:{}: {cause}",
            file.name,
            error.location().map_or(1, |location| location.line())
        )
    })?;
    if trees.is_empty() {
        Err(format!("{}:1: the file holds no resources", file.name))
    } else {
        Ok(trees)
    }
}
