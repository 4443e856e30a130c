//! CSV that a spreadsheet opens as text.

use picket_mcp::json::visible;

use crate::model::AuditRow;

/// The characters that start a formula, and their full-width forms.
const FORMULA_STARTS: &str = "=+-@\u{ff1d}\u{ff0b}\u{ff0d}\u{ff20}";

/// One line that a spreadsheet takes for text, whichever separator it splits at.
fn cell(text: &str) -> String {
    let mut cell = String::new();
    let mut is_start = true;
    for character in visible(text).chars() {
        if is_start && FORMULA_STARTS.contains(character) {
            cell.push('\'');
        }
        is_start = character == ';' || is_start && (character.is_whitespace() || character == '"');
        cell.push(character);
    }
    cell
}

pub(super) fn given(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

const HEADER: [&str; 15] = [
    "part",
    "time",
    "caller",
    "sidecar",
    "detail",
    "id",
    "server",
    "tool",
    "decision",
    "outcome",
    "arguments",
    "result_bytes",
    "findings",
    "result",
    "defence",
];

pub struct Sheet(csv::Writer<Vec<u8>>);

impl Sheet {
    pub fn new() -> csv::Result<Self> {
        let mut sheet = Self(csv::Writer::from_writer(Vec::new()));
        sheet.row(&HEADER)?;
        Ok(sheet)
    }

    /// Writes a row. Missing cells at the end are left empty.
    pub fn row(&mut self, cells: &[&str]) -> csv::Result<()> {
        self.0.write_record(
            cells
                .iter()
                .chain(&[""; HEADER.len()])
                .take(HEADER.len())
                .map(|text| cell(text)),
        )
    }

    pub fn call(&mut self, part: &str, row: &AuditRow) -> csv::Result<()> {
        self.detailed_call(part, row, row.reason.as_deref().unwrap_or_default())
    }

    /// Writes a call with `detail` in place of its reason.
    pub fn detailed_call(&mut self, part: &str, row: &AuditRow, detail: &str) -> csv::Result<()> {
        let findings: Vec<_> = row.findings.iter().map(ToString::to_string).collect();
        self.row(&[
            part,
            &row.time.exact(),
            &row.caller,
            &row.sidecar,
            detail,
            &row.id,
            row.server.as_deref().unwrap_or_default(),
            row.tool.as_deref().unwrap_or_default(),
            row.decision.as_str(),
            row.outcome.as_deref().unwrap_or_default(),
            &given(row.arguments.as_ref()),
            &given(row.result_bytes),
            &findings.join(", "),
            &given(row.result.as_ref()),
            &given(row.defence.as_ref()),
        ])
    }

    pub fn finish(self) -> anyhow::Result<String> {
        Ok(String::from_utf8(self.0.into_inner()?)?)
    }
}
