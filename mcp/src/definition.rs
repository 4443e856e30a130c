//! The kinds of thing that a server defines for the model.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::json::{Kind, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[derive(strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum DefinitionKind {
    Tool,
    Prompt,
    Template,
    /// A server's `instructions` string.
    Instructions,
    /// The revision that a server speaks and the version that it gives. The model never sees it.
    Version,
    /// The versions and digests of a fetched package and its dependencies. The model never sees it.
    Lock,
}

/// How one kind of definition is listed.
#[derive(Debug, Clone, Copy)]
pub struct Listed {
    pub kind: DefinitionKind,
    pub method: &'static str,
    /// The result's array.
    pub member: &'static str,
    /// The server capability that offers it.
    pub capability: &'static str,
}

pub const LISTS: [Listed; 3] = [
    Listed {
        kind: DefinitionKind::Tool,
        method: "tools/list",
        member: "tools",
        capability: "tools",
    },
    Listed {
        kind: DefinitionKind::Prompt,
        method: "prompts/list",
        member: "prompts",
        capability: "prompts",
    },
    Listed {
        kind: DefinitionKind::Template,
        method: "resources/templates/list",
        member: "resourceTemplates",
        capability: "resources",
    },
];

impl DefinitionKind {
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// The member that tells one definition of this kind from another.
    pub fn key(self) -> Option<&'static str> {
        match self {
            Self::Tool | Self::Prompt => Some("name"),
            Self::Template => Some("uriTemplate"),
            Self::Instructions | Self::Version | Self::Lock => None,
        }
    }
}

/// The definitions in a result, a whole response, a bare list of tools, or one tool. `None` if it is none of those.
pub fn found_in(root: Value<'_>) -> Option<Vec<(DefinitionKind, Value<'_>)>> {
    let body = root.get("result").unwrap_or(root);
    if body.kind() == Kind::Array {
        return Some(body.items().map(|tool| (DefinitionKind::Tool, tool)).collect());
    }
    if is_one_tool(body) {
        return Some(vec![(DefinitionKind::Tool, body)]);
    }
    let mut definitions = Vec::new();
    let mut has_list = false;
    for listed in LISTS {
        let Some(list) = body.get(listed.member) else { continue };
        if list.kind() != Kind::Array {
            return None;
        }
        has_list = true;
        definitions.extend(list.items().map(|item| (listed.kind, item)));
    }
    if let Some(instructions) = body.get("instructions")
        && instructions.kind() != Kind::Null
    {
        definitions.push((DefinitionKind::Instructions, instructions));
    }
    if has_list || !definitions.is_empty() {
        Some(definitions)
    } else {
        None
    }
}

fn is_one_tool(body: Value<'_>) -> bool {
    let has = |key: &str| body.get(key).is_some();
    (has("inputSchema") || has("name") && has("description")) && !has("tools")
}
