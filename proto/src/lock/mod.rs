//! The exact version and digest of a package and of everything that it depends on.
//!
//! A review pins one as a definition. It holds for every system, and names no registry.

mod npm;
mod pypi;

use picket_mcp::definition::DefinitionKind;
use serde::{Deserialize, Serialize};

pub use self::npm::NpmLock;
pub use self::pypi::PypiLock;
use crate::fingerprint::{BadDefinition, Definition};
use crate::json::to_json;
use crate::package::{Ecosystem, Package};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    pub package: String,
    pub version: String,
    pub contents: Contents,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Contents {
    Npm(NpmLock),
    Pypi(PypiLock),
}

/// Why a package cannot be pinned. It can quote the package's own text.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct BadLock(String);

impl From<serde_json::Error> for BadLock {
    fn from(error: serde_json::Error) -> Self {
        Self(format!("its lock cannot be read: {error}"))
    }
}

impl Lock {
    pub fn parse(text: &str) -> Result<Self, BadLock> {
        let lock: Self = serde_json::from_str(text)?;
        lock.checked()
    }

    /// Fails unless a tool that is given it can fetch only a registry's packages, each with a digest.
    fn checked(self) -> Result<Self, BadLock> {
        let ecosystem = self.ecosystem();
        if !ecosystem.is_name(&self.package) || !ecosystem.is_version(&self.version) {
            return Err(BadLock("its lock is not of one version of a package".into()));
        }
        match &self.contents {
            Contents::Npm(lock) => lock.check(&self.package, &self.version)?,
            Contents::Pypi(lock) => lock.check(&self.package)?,
        }
        Ok(self)
    }

    pub fn ecosystem(&self) -> Ecosystem {
        match self.contents {
            Contents::Npm(_) => Ecosystem::Npm,
            Contents::Pypi(_) => Ecosystem::Pypi,
        }
    }

    pub fn is_of(&self, package: &Package) -> bool {
        package.ecosystem == Some(self.ecosystem()) && package.name == self.package && package.version == self.version
    }

    pub fn to_definition(&self) -> Result<Definition, BadDefinition> {
        Definition::parse(DefinitionKind::Lock, &to_json(self))
    }

    /// How many packages it has, with the one that was asked for.
    pub fn count(&self) -> usize {
        match &self.contents {
            Contents::Npm(lock) => lock.count(),
            Contents::Pypi(lock) => lock.count(),
        }
    }

    /// The packages that say they have an install script. Only npm's do.
    pub fn with_install_scripts(&self) -> Vec<&str> {
        match &self.contents {
            Contents::Npm(lock) => lock.with_install_scripts(),
            Contents::Pypi(_) => Vec::new(),
        }
    }

    /// A line for each package, for a reviewer. Any change to a package's version or digests changes its line.
    pub fn summary(&self) -> String {
        let lines = match &self.contents {
            Contents::Npm(lock) => lock.lines(),
            Contents::Pypi(lock) => lock.lines(),
        };
        let title = format!("{} {}, from {}", self.package, self.version, self.ecosystem());
        format!("{title}\n{}", lines.join("\n"))
    }
}

#[cfg(test)]
mod tests;
