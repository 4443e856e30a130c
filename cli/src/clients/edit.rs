//! Edits a client's settings in place, so that comments, order, line ends and all other settings stay as they were.

use anyhow::Context;
use jsonc_parser::cst::{CstInputValue, CstObject};
use serde_json::Value;
use toml_edit::{Item, Table};

use super::settings::{self, BOM};
use super::{Configured, OWN_ENTRY};

pub struct Edit<'a> {
    /// The keys that lead to the table that is to hold `entry`.
    pub table: &'a [&'a str],
    /// Strings, and lists and tables of them.
    pub entry: Value,
    pub remove: Vec<&'a Configured>,
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(members) => {
            CstInputValue::Object(members.iter().map(|(key, value)| (key.clone(), input(value))).collect())
        }
        text => text.as_str().unwrap_or_default().into(),
    }
}

impl Edit<'_> {
    fn json(&self, file: &str, text: &str) -> anyhow::Result<String> {
        let root = settings::json(file, text)?;
        let top = root.object_value_or_create().with_context(|| format!("{file} must hold an object"))?;
        let table = self.table.iter().fold(top.clone(), |object, key| object.object_value_or_set(key));
        match table.get(OWN_ENTRY) {
            Some(old) if old.to_serde_value().as_ref() == Some(&self.entry) => {}
            Some(old) => old.set_value(input(&self.entry)),
            None => _ = table.append(OWN_ENTRY, input(&self.entry)),
        }
        for it in &self.remove {
            let table = it.table.iter().try_fold(top.clone(), |object: CstObject, key| object.object_value(key));
            table.and_then(|table| table.get(&it.name)).into_iter().for_each(|entry| entry.remove());
        }
        Ok(root.to_string())
    }

    fn toml(&self, file: &str, text: &str) -> anyhow::Result<String> {
        let (mut root, key) = (settings::toml(file, text)?, self.table.concat());
        let mut unwritten = Table::new();
        unwritten.set_implicit(true);
        let table = root.entry(&key).or_insert(unwritten.into()).as_table_like_mut();
        let table = table.with_context(|| format!("{file}: `{key}` must be a table"))?;
        let own = table.entry(OWN_ENTRY).or_insert(Item::Table(Table::new())).as_table_like_mut();
        let own = own.with_context(|| format!("{file}: `{key}.{OWN_ENTRY}` must be a table"))?;
        ["command", "args", "bearer_token_env_var", "http_headers"]
            .iter()
            .filter(|key| self.entry.get(key).is_none())
            .for_each(|key| _ = own.remove(key));
        toml_edit::ser::to_document(&self.entry)?.iter().for_each(|(key, item)| _ = own.insert(key, item.clone()));
        // The comments above a table belong to it, though they may be about the whole file.
        let mut comments = String::new();
        for gone in self.remove.iter().filter_map(|it| table.remove(&it.name)) {
            comments.extend(
                gone.as_table().and_then(|gone| gone.decor().prefix()?.as_str()).filter(|above| above.contains('#')),
            );
        }
        if let Some(own) = table.get_mut(OWN_ENTRY).and_then(Item::as_table_mut).filter(|_| !comments.is_empty()) {
            let above = own.decor().prefix().and_then(|above| above.as_str()).unwrap_or_default().to_owned();
            own.decor_mut().set_prefix(comments + &above);
        }
        let edited = root.to_string().replace("\r\n", "\n");
        Ok(if text.contains("\r\n") { edited.replace('\n', "\r\n") } else { edited })
    }

    pub fn apply(&self, file: &str, text: &str, is_toml: bool) -> anyhow::Result<String> {
        let edited = if is_toml { self.toml(file, text) } else { self.json(file, text) }?;
        Ok(if text.starts_with(BOM) { format!("{BOM}{edited}") } else { edited })
    }
}
