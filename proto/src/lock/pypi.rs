//! Python requirements with hashes, as `uv pip compile --universal --generate-hashes` writes them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{BadLock, Contents, Lock};
use crate::json::{is_default, to_json};
use crate::package::{Ecosystem, is_made_of};
use crate::token;

const HASH_FLAG: &str = "--hash=sha256:";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PypiLock {
    /// The oldest version of Python that it holds for.
    pub python: String,
    requirements: Vec<Requirement>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Requirement {
    name: String,
    version: String,
    /// The systems and versions of Python that need it. Empty for all.
    #[serde(default, skip_serializing_if = "is_default")]
    marker: String,
    /// Of each file of this release, for every system.
    sha256: BTreeSet<String>,
}

impl Requirement {
    /// Reads `NAME==VERSION ; MARKER --hash=sha256:HEX …`.
    fn read(line: &str) -> Self {
        let mut parts = line.split(HASH_FLAG).map(str::trim);
        let head = parts.next().unwrap_or_default();
        let (pinned, marker) = head.split_once(';').unwrap_or((head, ""));
        let (name, version) = pinned.split_once("==").unwrap_or((pinned, ""));
        Self {
            name: name.trim().into(),
            version: version.trim().into(),
            marker: marker.trim().into(),
            sha256: parts.map(Into::into).collect(),
        }
    }

    fn check(&self) -> Result<(), &'static str> {
        if !Ecosystem::Pypi.is_name(&self.name) || !Ecosystem::Pypi.is_version(&self.version) {
            return Err("does not come from the registry");
        }
        let has_option = self.marker.starts_with('-') || self.marker.contains(" -");
        if has_option || !is_made_of(&self.marker, " _.'<>=!~*(),+-") {
            return Err("has a marker that cannot be read");
        }
        let is_hash = |hash: &String| hash.len() == 64 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
        if self.sha256.is_empty() || !self.sha256.iter().all(is_hash) {
            return Err("has no SHA-256 digest in its registry");
        }
        Ok(())
    }

    fn head(&self) -> String {
        let separator = if self.marker.is_empty() { "" } else { " ; " };
        format!("{}=={}{separator}{}", self.name, self.version, self.marker)
    }
}

impl PypiLock {
    /// Reads what uv has compiled for `package`, and for `python` and every later version.
    pub fn read(package: &str, python: &str, text: &str) -> Result<Lock, BadLock> {
        let joined = text.replace("\r\n", "\n").replace("\\\n", " ");
        let lines = joined.lines().map(str::trim);
        let lock = Self {
            python: python.into(),
            requirements: lines
                .filter(|line| !line.is_empty() && !line.starts_with('#'))
                .map(Requirement::read)
                .collect(),
        };
        lock.check(package)?;
        // Older versions of Python can get an older release, and come first.
        let version = lock.releases_of(package).next_back().map(|top| top.version.clone());
        let lock = Lock {
            package: package.into(),
            version: version.unwrap_or_default(),
            contents: Contents::Pypi(lock),
        };
        lock.checked()
    }

    fn releases_of(&self, package: &str) -> impl DoubleEndedIterator<Item = &Requirement> {
        let name = Ecosystem::Pypi.normalized(package);
        self.requirements.iter().filter(move |other| other.name == name)
    }

    pub(super) fn check(&self, package: &str) -> Result<(), BadLock> {
        for requirement in &self.requirements {
            // What follows a name could be a URL with a password in it.
            let name = requirement.name.split([' ', '@', ':']).next().unwrap_or_default();
            requirement
                .check()
                .map_err(|why| BadLock(format!("package {name:.214} {why}, so it cannot be pinned")))?;
        }
        if !Ecosystem::Pypi.is_version(&self.python) {
            return Err(BadLock("its lock names no version of Python".into()));
        }
        match self.releases_of(package).next() {
            Some(_) => Ok(()),
            None => Err(BadLock(format!("its lock lacks {package}"))),
        }
    }

    /// The text of a requirements file.
    pub fn file(&self) -> String {
        let mut text = String::new();
        for requirement in &self.requirements {
            text += &requirement.head();
            for hash in &requirement.sha256 {
                text += &format!(" \\\n    {HASH_FLAG}{hash}");
            }
            text += "\n";
        }
        text
    }

    pub(super) fn count(&self) -> usize {
        let names: BTreeSet<_> = self.requirements.iter().map(|requirement| &requirement.name).collect();
        names.len()
    }

    pub(super) fn lines(&self) -> Vec<String> {
        let mut lines = vec![format!("Python {} or later", self.python)];
        for requirement in &self.requirements {
            let files = requirement.sha256.len();
            let digest = token::digest(to_json(&requirement.sha256));
            lines.push(format!("{} (files: {files}, digest: {digest:.32})", requirement.head()));
        }
        lines
    }
}
