//! Findings as a SARIF log, for code scanning in CI.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use picket_guard::screening::{RULES, Verdict};
use picket_mcp::json::visible;
use serde_json::{Value, json};

use super::Screened;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// SARIF reads brackets in a message as a link, and braces as a placeholder.
fn inert(text: &str) -> String {
    visible(text).replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]").replace('{', "{{").replace('}', "}}")
}

pub fn log(all: &[Screened]) -> Value {
    let findings =
        all.iter().flat_map(|it| it.findings.iter().zip(&it.lines).map(move |(finding, line)| (it, finding, line)));
    let results = findings.map(|(it, finding, line)| {
        json!({
            "ruleId": finding.rule,
            "level": if finding.verdict == Verdict::Refuse { "error" } else { "warning" },
            "message": {"text": inert(&format!("{} {}: {} \"{}\"", it.kind, it.name, finding.meaning(), finding.span))},
            "locations": [{
                "physicalLocation": {
                    "artifactLocation": {"uri": utf8_percent_encode(&it.file, ESCAPED).to_string()},
                    "region": {"startLine": line},
                },
                "logicalLocations": [{"fullyQualifiedName": format!("{}{}", it.name, finding.path)}],
            }],
        })
    });
    let rules: Value =
        RULES.iter().map(|(id, meaning)| json!({"id": id, "shortDescription": {"text": meaning}})).collect();
    json!({
        "$schema": "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "picket", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "results": results.collect::<Value>(),
        }],
    })
}
