//! The code that a command runs, and the names and versions that a registry's packages can have.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::json::is_default;

const MAX_NAME_BYTES: usize = 214;
const MAX_VERSION_BYTES: usize = 100;

/// The code that a command runs. Give `ecosystem` to have it fetched, or `path` and `digest` if it is installed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
// Release 0.1.0 promised these four in every answer, so they are always written.
#[schemars(extend("required" = ["name", "version", "path", "digest"]))]
pub struct Package {
    /// Where each sidecar fetches it from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ecosystem: Option<Ecosystem>,
    pub name: String,
    pub version: String,
    /// Whether fetching it may run install scripts, and build from source.
    #[serde(default, skip_serializing_if = "is_default")]
    pub install_scripts: bool,
    /// The file or folder that holds it, wherever the command runs. Empty, by default, for one that is fetched.
    #[serde(default)]
    pub path: String,
    /// What `picket digest PATH` prints. Empty, by default, for one that is fetched.
    #[serde(default)]
    pub digest: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[derive(strum::Display)]
pub enum Ecosystem {
    #[strum(to_string = "npm")]
    Npm,
    #[strum(to_string = "PyPI")]
    Pypi,
}

/// Whether the text has only ASCII letters and digits, and these marks.
pub(crate) fn is_made_of(text: &str, marks: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}

/// npm takes a version with such an ending for a file's name.
fn is_archive(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    [".tgz", ".tar", ".gz"].iter().any(|end| text.trim_end().ends_with(end))
}

fn is_npm_word(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_') && is_made_of(word, "._-")
}

fn is_npm_version(text: &str) -> bool {
    let core = text.split(['-', '+']).next().unwrap_or_default();
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    core.split('.').count() == 3 && core.split('.').all(is_number) && is_made_of(text, ".+-") && !is_archive(text)
}

impl Ecosystem {
    /// Whether this can only be read as a package's name: not as an option, a URL or a path.
    pub fn is_name(self, name: &str) -> bool {
        let is_alphanumeric = |c: char| c.is_ascii_alphanumeric();
        let is_valid = match (self, name.strip_prefix('@').and_then(|rest| rest.split_once('/'))) {
            (Self::Npm, Some((scope, rest))) => is_npm_word(scope) && is_npm_word(rest),
            (Self::Npm, None) => is_npm_word(name),
            (Self::Pypi, _) => {
                name.starts_with(is_alphanumeric) && name.ends_with(is_alphanumeric) && is_made_of(name, "._-")
            }
        };
        is_valid && name.len() <= MAX_NAME_BYTES
    }

    /// Whether this is one exact version.
    pub fn is_version(self, version: &str) -> bool {
        let is_valid = match self {
            Self::Npm => is_npm_version(version),
            Self::Pypi => version.starts_with(|c: char| c.is_ascii_digit()) && is_made_of(version, ".!+-_"),
        };
        is_valid && version.len() <= MAX_VERSION_BYTES
    }

    /// Whether this can only choose among a registry's versions, as `^1.2`, `latest` and `>=1,<2` do. An empty one
    /// allows any.
    pub fn is_range(self, range: &str) -> bool {
        match self {
            Self::Npm => {
                is_made_of(range, " .+-_^~<>=|*") && !range.trim_start().starts_with('.') && !is_archive(range)
            }
            Self::Pypi => {
                range.is_empty() || range.starts_with(['<', '>', '=', '!', '~']) && is_made_of(range, ".+-_!~<>=,*")
            }
        }
    }

    /// The one spelling of all that name the same package.
    pub fn normalized(self, name: &str) -> String {
        match self {
            Self::Npm => name.into(),
            Self::Pypi => {
                let words: Vec<_> = name.split(['-', '_', '.']).filter(|word| !word.is_empty()).collect();
                words.join("-").to_ascii_lowercase()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_option_url_or_path_passes_for_a_name_a_version_or_a_range() {
        let texts = "--registry=x -e ./a ../a /a a/b file:a github:a/b git+ssh://example.com/a https://example.com/a.tgz \
            @a/../b @a/b/c @a npm:a@1.0.0 a@1 C:\\a ~/a a\nb 1.0.0;a";
        for ecosystem in [Ecosystem::Npm, Ecosystem::Pypi] {
            for text in texts.split(' ') {
                assert!(!ecosystem.is_name(text) && !ecosystem.is_version(text), "{text}");
                assert!(!ecosystem.is_range(text) || text.starts_with('-'), "{text}");
            }
        }
        for text in ["1.0.0-a.tgz", "1.2", "1.x.0", "latest", "^1.0.0", ""] {
            assert!(!Ecosystem::Npm.is_version(text), "{text}");
        }
        assert!(Ecosystem::Npm.is_name("@a/b.js") && Ecosystem::Npm.is_version("1.0.0-rc.1"));
        assert!(Ecosystem::Npm.is_range("^4 || >=5.0.0-0 <6") && !Ecosystem::Npm.is_range("a.tar.gz"));
        assert!(Ecosystem::Pypi.is_name("A_b.c") && Ecosystem::Pypi.is_version("2026.1.post1"));
        assert_eq!(Ecosystem::Pypi.normalized("A_b.-c"), "a-b-c");
    }
}
