//! Takes the sidecar's entry out of a client's settings, and puts servers back, leaving all else as it is.

use anyhow::Context;
use jsonc_parser::cst::CstObject;
use picket_proto::names::ServerName;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toml_edit::Item;

use super::SIDECAR_ENTRY;
use super::edit::{comments_above, put_above, to_cst, with_line_ends_of};
use super::syntax::{self, BOM, Syntax};

/// A server's entry as the settings had it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Removed {
    /// The keys that lead to its table.
    pub table: Vec<String>,
    pub name: String,
    pub entry: Value,
    /// The registry's entry that took its place.
    pub served_as: Option<ServerName>,
}

pub struct Restore<'a> {
    /// The keys that lead to the table that holds the sidecar's entry.
    pub table: &'a [String],
    /// One whose name has been given to another server since is not put back.
    pub removed: &'a [Removed],
}

impl Restore<'_> {
    fn json(&self, file: &str, text: &str) -> anyhow::Result<String> {
        let root = syntax::json(file, text)?;
        let top = root.object_value_or_create();
        let top = top.with_context(|| format!("{file} must hold an object"))?;
        let table = self
            .table
            .iter()
            .try_fold(top.clone(), |object: CstObject, key| object.object_value(key));
        if let Some(own) = table.and_then(|table| table.get(SIDECAR_ENTRY)) {
            own.remove();
        }
        for server in self.removed {
            let table = server
                .table
                .iter()
                .fold(top.clone(), |object, key| object.object_value_or_set(key));
            if table.get(&server.name).is_none() {
                table.append(&server.name, to_cst(&server.entry));
            }
        }
        let allowed = top.object_value("mcp").and_then(|mcp| mcp.array_value("allowed"));
        let names = allowed.map(|allowed| allowed.elements()).unwrap_or_default();
        // An empty list would allow every server.
        if names.len() > 1 && !self.removed.iter().any(|server| server.name == SIDECAR_ENTRY) {
            let is_own = |name: &jsonc_parser::cst::CstNode| name.to_serde_value() == Some(SIDECAR_ENTRY.into());
            if let Some(own) = names.into_iter().find(is_own) {
                own.remove();
            }
        }
        Ok(root.to_string())
    }

    fn toml(&self, file: &str, text: &str) -> anyhow::Result<String> {
        let mut root = syntax::toml(file, text)?;
        let key = self.table.concat();
        let table = root.entry(&key).or_insert(toml_edit::table()).as_table_like_mut();
        let table = table.with_context(|| format!("{file}: `{key}` must be a table"))?;
        let mut comments = table
            .remove(SIDECAR_ENTRY)
            .map(|own| comments_above(&own))
            .unwrap_or_default();
        for server in self.removed {
            let document = toml_edit::ser::to_document(&json!({"entry": server.entry}))?;
            let entry = document.get("entry").cloned().unwrap_or_default();
            let entry = entry.into_table().map_or_else(|other| other, Item::Table);
            if put_above(table.entry(&server.name).or_insert(entry), &comments) {
                comments.clear();
            }
        }
        let end = format!("{comments}{}", root.trailing().as_str().unwrap_or_default());
        root.set_trailing(end);
        Ok(with_line_ends_of(text, &root.to_string()))
    }

    pub fn apply(&self, file: &str, text: &str, syntax: Syntax) -> anyhow::Result<String> {
        let edited = match syntax {
            Syntax::Toml => self.toml(file, text)?,
            Syntax::Json => self.json(file, text)?,
        };
        let bom = if text.starts_with(BOM) { BOM } else { "" };
        Ok(format!("{bom}{edited}"))
    }
}
