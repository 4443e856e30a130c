//! Edits a client's settings in place, so that comments, order, line ends and all other settings stay as they were.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Context;
use jsonc_parser::cst::{CstInputValue, CstObject};
use serde_json::{Map, Value};
use toml_edit::{Item, Table};

use super::client::Client;
use super::syntax::{self, BOM, Syntax};
use super::{ConfiguredServer, SIDECAR_ENTRY};

/// The keys that say how a client reaches the sidecar. Any others in its entry are the person's, and stay.
const CONNECTION_KEYS: [&str; 9] = [
    "type",
    "command",
    "args",
    "url",
    "httpUrl",
    "serverUrl",
    "headers",
    "http_headers",
    "bearer_token_env_var",
];

pub struct Edit<'a> {
    /// The keys that lead to the table that is to hold `entry`.
    pub table: &'a [&'a str],
    /// The sidecar's entry.
    pub entry: Value,
    pub disabled_tools_key: Option<&'a str>,
    /// These are added to those that the sidecar's entry has switched off already.
    pub disabled_tools: BTreeSet<String>,
    pub remove: Vec<&'a ConfiguredServer>,
}

/// The keys that lead to a client's table of servers.
pub fn server_table(client: Client, path: &Path, servers: &[ConfiguredServer]) -> Vec<&'static str> {
    let nested = vec!["mcp", "servers"];
    match client {
        Client::VsCode if path.ends_with("settings.json") => nested,
        Client::Opencode if servers.iter().any(|server| server.table == nested) => nested,
        // A bare `.mcp.json`, which a table of servers would hide the rest of.
        _ if servers.iter().any(|server| server.table.is_empty()) => Vec::new(),
        _ => vec![client.layout().table],
    }
}

pub fn to_cst(value: &Value) -> CstInputValue {
    match value {
        Value::Array(items) => CstInputValue::Array(items.iter().map(to_cst).collect()),
        Value::Object(members) => CstInputValue::Object(
            members
                .iter()
                .map(|(key, value)| (key.clone(), to_cst(value)))
                .collect(),
        ),
        Value::String(text) => text.as_str().into(),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Null => CstInputValue::Null,
    }
}

pub fn with_line_ends_of(old: &str, edited: &str) -> String {
    let edited = edited.replace("\r\n", "\n");
    if old.contains("\r\n") {
        edited.replace('\n', "\r\n")
    } else {
        edited
    }
}

/// The comments above a TOML table belong to it. They may be about the whole file, so they outlast the table.
pub fn comments_above(entry: &Item) -> String {
    let above = entry.as_table().and_then(|table| table.decor().prefix()?.as_str());
    above.filter(|above| above.contains('#')).unwrap_or_default().into()
}

/// Returns whether the entry is a table, which can have comments above it.
pub fn put_above(entry: &mut Item, comments: &str) -> bool {
    let Some(table) = entry.as_table_mut() else {
        return false;
    };
    if !comments.is_empty() {
        let above = table.decor().prefix().and_then(|above| above.as_str());
        let above = format!("{comments}{}", above.unwrap_or_default());
        table.decor_mut().set_prefix(above);
    }
    true
}

/// Gemini CLI starts only the servers in `mcp.allowed`, if that lists any.
fn allow_sidecar(top: &CstObject) {
    let Some(allowed) = top.object_value("mcp").and_then(|mcp| mcp.array_value("allowed")) else {
        return;
    };
    let names: Vec<_> = allowed
        .elements()
        .iter()
        .filter_map(|name| name.to_serde_value())
        .collect();
    if !names.is_empty() && !names.iter().any(|name| name == SIDECAR_ENTRY) {
        allowed.append(SIDECAR_ENTRY.into());
    }
}

impl Edit<'_> {
    /// The keys to set in the sidecar's entry, given the settings as they are.
    fn keys_to_set(&self, settings: &Value) -> Map<String, Value> {
        let mut keys = self.entry.as_object().cloned().unwrap_or_default();
        if let Some(key) = self.disabled_tools_key
            && !self.disabled_tools.is_empty()
        {
            let old = self
                .table
                .iter()
                .chain(&[SIDECAR_ENTRY, key])
                .try_fold(settings, Value::get);
            let old = old
                .and_then(Value::as_array)
                .into_iter()
                .flatten()
                .filter_map(Value::as_str);
            let all: BTreeSet<_> = old.chain(self.disabled_tools.iter().map(String::as_str)).collect();
            keys.insert(key.into(), all.into_iter().collect());
        }
        keys
    }

    fn json(&self, file: &str, text: &str, keys: &Map<String, Value>) -> anyhow::Result<String> {
        let root = syntax::json(file, text)?;
        let top = root
            .object_value_or_create()
            .with_context(|| format!("{file} must hold an object"))?;
        let table = self
            .table
            .iter()
            .fold(top.clone(), |object, key| object.object_value_or_set(key));
        let own = table.object_value_or_set(SIDECAR_ENTRY);
        for key in CONNECTION_KEYS.into_iter().filter(|key| !keys.contains_key(*key)) {
            if let Some(old) = own.get(key) {
                old.remove();
            }
        }
        for (key, value) in keys {
            match own.get(key) {
                Some(old) if old.to_serde_value().as_ref() == Some(value) => {}
                Some(old) => old.set_value(to_cst(value)),
                None => _ = own.append(key, to_cst(value)),
            }
        }
        allow_sidecar(&top);
        for server in &self.remove {
            let table = server
                .table
                .iter()
                .try_fold(top.clone(), |object: CstObject, key| object.object_value(key));
            if let Some(entry) = table.and_then(|table| table.get(&server.name)) {
                entry.remove();
            }
        }
        Ok(root.to_string())
    }

    fn toml(&self, file: &str, text: &str, keys: &Map<String, Value>) -> anyhow::Result<String> {
        let mut root = syntax::toml(file, text)?;
        let key = self.table.concat();
        let mut implicit_table = Table::new();
        implicit_table.set_implicit(true);
        let table = root.entry(&key).or_insert(implicit_table.into()).as_table_like_mut();
        let table = table.with_context(|| format!("{file}: `{key}` must be a table"))?;
        let own = table
            .entry(SIDECAR_ENTRY)
            .or_insert(Item::Table(Table::new()))
            .as_table_like_mut();
        let own = own.with_context(|| format!("{file}: `{key}.{SIDECAR_ENTRY}` must be a table"))?;
        for key in CONNECTION_KEYS.into_iter().filter(|key| !keys.contains_key(*key)) {
            own.remove(key);
        }
        for (key, item) in toml_edit::ser::to_document(keys)?.iter() {
            own.insert(key, item.clone());
        }
        let removed = self.remove.iter().filter_map(|server| table.remove(&server.name));
        let comments: String = removed.map(|entry| comments_above(&entry)).collect();
        if let Some(own) = table.get_mut(SIDECAR_ENTRY) {
            put_above(own, &comments);
        }
        Ok(with_line_ends_of(text, &root.to_string()))
    }

    pub fn apply(&self, file: &str, text: &str, syntax: Syntax) -> anyhow::Result<String> {
        let keys = self.keys_to_set(&syntax::parse(file, text, syntax)?);
        let edited = match syntax {
            Syntax::Toml => self.toml(file, text, &keys)?,
            Syntax::Json => self.json(file, text, &keys)?,
        };
        Ok(if text.starts_with(BOM) {
            format!("{BOM}{edited}")
        } else {
            edited
        })
    }
}
