//! Reads the servers in a client's settings: JSON with comments and trailing commas, or Codex's TOML.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstNode, CstRootNode};
use serde::Deserialize;
use serde_json::Value;
use toml_edit::DocumentMut;

use super::Configured;

pub const BOM: &str = "\u{feff}";
pub const TABLES: [&[&str]; 4] = [&["mcpServers"], &["servers"], &["mcp", "servers"], &["mcp_servers"]];
/// Keys that mean nothing once the sidecar makes the connection.
const IDLE_KEYS: [&str; 8] =
    ["type", "transport", "transportType", "description", "name", "gallery", "version", "startup_timeout_sec"];

/// By its name or, for standard input, by Codex's table.
pub fn is_toml(path: &Path, text: &str) -> bool {
    path.extension().map_or_else(|| text.contains("[mcp_servers"), |extension| extension.eq_ignore_ascii_case("toml"))
}

fn repeated_key(node: &CstNode) -> Option<String> {
    let (mut seen, members) = (BTreeSet::new(), node.as_object().map(|object| object.properties()).unwrap_or_default());
    // People repeat "//" as a comment.
    let own = members
        .iter()
        .filter_map(|member| member.decoded_name())
        .find(|name| name != "//" && !seen.insert(name.clone()));
    own.or_else(|| node.children_exclude_trivia_and_tokens().iter().find_map(repeated_key))
}

pub fn json(file: &str, text: &str) -> anyhow::Result<CstRootNode> {
    let options =
        ParseOptions { allow_missing_commas: false, allow_loose_object_property_names: false, ..Default::default() };
    let root = CstRootNode::parse(text.trim_start_matches(BOM), &options);
    let root = root.map_err(|error| anyhow!("{file}:{}: not JSON: {}", error.line_display(), error.kind()))?;
    match root.value().as_ref().and_then(repeated_key) {
        Some(key) => bail!("{file}: the key {key:?} is given twice in one object; remove one"),
        None => Ok(root),
    }
}

/// The error does not quote the line, which can hold a secret.
pub fn toml(file: &str, text: &str) -> anyhow::Result<DocumentMut> {
    let text = text.trim_start_matches(BOM);
    text.parse().map_err(|error: toml_edit::TomlError| {
        let line =
            1 + text.bytes().take(error.span().map_or(0, |span| span.start)).filter(|byte| *byte == b'\n').count();
        anyhow!("{file}:{line}: not TOML: {}", error.message())
    })
}

pub fn parse(file: &str, text: &str, is_toml: bool) -> anyhow::Result<Value> {
    if is_toml {
        return Ok(toml_edit::de::from_document(toml(file, text)?)?);
    }
    Ok(json(file, text)?.to_serde_value().unwrap_or_else(|| serde_json::json!({})))
}

/// The keys of every client's entries.
#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object with `command` or `url`")]
struct Entry {
    command: Option<String>,
    args: Option<Vec<Value>>,
    env: Option<BTreeMap<String, Value>>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    url: Option<String>,
    #[serde(alias = "http_headers")]
    headers: Option<BTreeMap<String, Value>>,
    env_vars: Vec<String>,
    env_http_headers: BTreeMap<String, String>,
    bearer_token_env_var: Option<String>,
    enabled_tools: Option<BTreeSet<String>>,
    enabled: Option<bool>,
    disabled: bool,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

/// People leave the quotes off a port or a switch.
fn word(value: Value, key: &str) -> anyhow::Result<String> {
    match value {
        Value::String(text) => Ok(text),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => bail!("each of `{key}` must be text"),
    }
}

fn pairs(all: Option<BTreeMap<String, Value>>, key: &str) -> anyhow::Result<BTreeMap<String, String>> {
    all.into_iter()
        .flatten()
        .filter(|(_, value)| !value.is_null())
        .map(|(name, value)| Ok((name, word(value, key)?)))
        .collect()
}

fn server(entry: &Value) -> anyhow::Result<Configured> {
    // The parser's own words would quote the value, which can be a secret.
    let it: Entry = serde_path_to_error::deserialize(entry).map_err(|error| {
        let cause = error.inner().to_string();
        anyhow!("`{}` must be {}", error.path(), cause.rsplit("expected ").next().unwrap_or_default())
    })?;
    let (mut env, mut headers) = (pairs(it.env, "env")?, pairs(it.headers, "headers")?);
    env.extend(it.env_vars.into_iter().map(|name| (name.clone(), format!("${{{name}}}"))));
    headers.extend(it.env_http_headers.into_iter().map(|(header, name)| (header, format!("${{{name}}}"))));
    headers.extend(it.bearer_token_env_var.map(|name| ("Authorization".into(), format!("Bearer ${{{name}}}"))));
    let (program, url) = (it.command.filter(|it| !it.is_empty()), it.url.filter(|it| !it.is_empty()));
    let is_disabled = it.disabled || it.enabled == Some(false);
    ensure!(program.is_some() != url.is_some() || is_disabled, "it needs exactly one of `command` and `url`");
    let arguments = it.args.into_iter().flatten().filter(|_| url.is_none()).map(|it| word(it, "args"));
    let command = program.into_iter().map(Ok).chain(arguments).collect::<anyhow::Result<_>>()?;
    let left = it.others.keys().filter(|key| !IDLE_KEYS.contains(&key.as_str()) && !key.starts_with("//"));
    let notes = left.map(|key| format!("its `{key}` is left out")).collect();
    Ok(Configured { url, command, env, headers, tools: it.enabled_tools, is_disabled, notes, ..Configured::default() })
}

pub fn servers(root: &Value, folder: &Path) -> anyhow::Result<Vec<Configured>> {
    ensure!(root.is_object(), "expected a client's settings, or a server.json");
    let projects = root.get("projects").and_then(Value::as_object).into_iter().flatten();
    let projects = projects.map(|(path, _)| (vec!["projects", path, "mcpServers"], Path::new(path)));
    let mut found = Vec::new();
    for (keys, folder) in TABLES.iter().map(|keys| (keys.to_vec(), folder)).chain(projects) {
        let Some(table) = keys.iter().try_fold(root, Value::get).filter(|table| !table.is_null()) else { continue };
        let entries = table
            .as_object()
            .with_context(|| format!("`{}` must be an object, with a key for each server", keys.join(".")))?;
        for (name, entry) in entries.iter().filter(|(name, _)| !name.starts_with("//")) {
            let it = server(entry).with_context(|| format!("server {name:?}"))?;
            found.push(Configured {
                name: name.clone(),
                table: keys.iter().map(ToString::to_string).collect(),
                folder: folder.into(),
                ..it
            });
        }
    }
    Ok(found)
}
