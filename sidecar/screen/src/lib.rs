//! Finds planted instructions in a server's definitions.

use picket_mcp::json::Value;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    #[default]
    Pass,
    Warn,
    Refuse,
}

impl Verdict {
    /// The worst of these findings.
    pub fn of(findings: &[Finding]) -> Self {
        findings.iter().map(|finding| finding.verdict).max().unwrap_or_default()
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Warn => "warn",
            Self::Refuse => "refuse",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// An id from [`RULES`].
    pub rule: String,
    pub verdict: Verdict,
    /// A JSON pointer to the string, within the definition.
    pub path: String,
    /// Where the match lies in the decoded string as the server wrote it, in characters.
    pub start: usize,
    pub end: usize,
    /// The match as the server wrote it, cut to 300 characters.
    pub span: String,
    /// Where that string starts in the JSON text, in bytes.
    #[serde(skip)]
    pub offset: usize,
}

/// Each rule's id, and one sentence that says what it looks for.
pub const RULES: &[(&str, &str)] = &[];

/// Screens the definitions of one server.
pub struct Screen;

impl Screen {
    /// `definitions` are all of the server's own, whose names it may speak of.
    pub fn new<'a>(_definitions: impl IntoIterator<Item = Value<'a>>) -> Self {
        Self
    }

    /// Reads every key and string of a tool, prompt or template, or the string of instructions.
    pub fn check(&self, _definition: Value<'_>) -> Vec<Finding> {
        Vec::new()
    }
}
