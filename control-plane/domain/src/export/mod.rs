//! The files that the CLI and the console both write. Text from servers and users stays text in each.

pub mod activity;
pub mod direct;
pub mod flows;
pub mod incident;
pub mod markdown;
pub mod sheet;
pub mod suggestions;

use serde_json::Value;

pub fn or_dash(value: Option<impl ToString>) -> String {
    value
        .map(|value| value.to_string())
        .filter(|text| !text.is_empty())
        .unwrap_or_else(|| "-".into())
}

pub fn joined(items: impl IntoIterator<Item = impl ToString>) -> String {
    or_dash(Some(
        items
            .into_iter()
            .map(|item| item.to_string())
            .collect::<Vec<_>>()
            .join(", "),
    ))
}

/// A registry file that is safe to print: a document with a hidden character is written as JSON, which can escape it.
pub fn yaml(documents: &[Value]) -> anyhow::Result<String> {
    let render = |document: &Value| {
        let text = serde_saphyr::to_string(document)?;
        if text.split('\n').all(|line| picket_mcp::json::visible(line) == line) {
            return Ok(text);
        }
        Ok(picket_mcp::json::pretty(picket_mcp::json::Json::parse(document.to_string())?.root()) + "\n")
    };
    Ok(documents
        .iter()
        .map(render)
        .collect::<anyhow::Result<Vec<_>>>()?
        .join("---\n"))
}
