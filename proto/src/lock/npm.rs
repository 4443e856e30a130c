//! What is kept of npm's `package-lock.json`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{BadLock, Contents, Lock};
use crate::json::is_default;
use crate::package::{Ecosystem, is_made_of};

const FOLDER: &str = "node_modules/";
const STRONG_HASHES: [&str; 3] = ["sha256-", "sha384-", "sha512-"];

/// Each package, by the folder that it is installed in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NpmLock(BTreeMap<String, Locked>);

/// npm's other keys are dropped. One is `hasShrinkwrap`, which would let a package's own lock replace this one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Locked {
    /// Its real name, if it is installed under another.
    #[serde(skip_serializing_if = "is_default")]
    name: Option<String>,
    version: String,
    #[serde(skip_serializing_if = "is_default")]
    integrity: Option<String>,
    /// Set for one that does not come from the registry.
    #[serde(skip_serializing)]
    resolved: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    dependencies: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    optional_dependencies: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    peer_dependencies: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    peer_dependencies_meta: Value,
    #[serde(skip_serializing_if = "is_default")]
    bundle_dependencies: Value,
    /// It lies in another's archive, whose digest covers it.
    #[serde(skip_serializing_if = "is_default")]
    in_bundle: bool,
    #[serde(skip_serializing_if = "is_default")]
    optional: bool,
    #[serde(skip_serializing_if = "is_default")]
    peer: bool,
    #[serde(skip_serializing_if = "is_default")]
    has_install_script: bool,
    #[serde(skip_serializing_if = "is_default")]
    bin: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    os: Value,
    #[serde(skip_serializing_if = "is_default")]
    cpu: Value,
    #[serde(skip_serializing_if = "is_default")]
    libc: Value,
}

/// A range, or another package's name and a range, as in `npm:other@^1`.
fn is_from_registry(wanted: &str) -> bool {
    let Some(alias) = wanted.strip_prefix("npm:") else {
        return Ecosystem::Npm.is_range(wanted);
    };
    match alias.rsplit_once('@').filter(|(name, _)| !name.is_empty()) {
        Some((name, range)) => Ecosystem::Npm.is_name(name) && Ecosystem::Npm.is_range(range),
        None => Ecosystem::Npm.is_name(alias),
    }
}

fn is_strong_digest(integrity: &str) -> bool {
    STRONG_HASHES.iter().any(|hash| {
        integrity
            .strip_prefix(hash)
            .is_some_and(|digest| !digest.is_empty() && is_made_of(digest, "+/="))
    })
}

/// The names of the packages that lead to a folder.
fn names_in(folder: &str) -> impl DoubleEndedIterator<Item = &str> {
    let names: Vec<_> = folder
        .strip_prefix(FOLDER)
        .unwrap_or_default()
        .split("/node_modules/")
        .collect();
    names.into_iter()
}

impl Locked {
    fn check(&self, folder: &str) -> Result<(), String> {
        let mut names = names_in(folder).chain(self.name.as_deref());
        if !names.all(|name| Ecosystem::Npm.is_name(name)) || self.resolved.is_some() {
            return Err("does not come from the registry".into());
        }
        let kinds = [&self.dependencies, &self.optional_dependencies, &self.peer_dependencies];
        for (name, wanted) in kinds.into_iter().flatten() {
            if !is_from_registry(wanted) {
                return Err(format!("takes {name:.100} from git, a URL or a file"));
            }
        }
        if !Ecosystem::Npm.is_version(&self.version) {
            return Err("has no exact version".into());
        }
        let is_covered = match &self.integrity {
            _ if self.in_bundle => names_in(folder).count() > 1,
            Some(integrity) => is_strong_digest(integrity),
            None => false,
        };
        if !is_covered {
            return Err("has no SHA-2 digest in its registry".into());
        }
        Ok(())
    }
}

impl NpmLock {
    /// Reads the `package-lock.json` of a project that depends on `package` alone.
    pub fn read(package: &str, text: &str) -> Result<Lock, BadLock> {
        #[derive(Deserialize)]
        struct File {
            packages: BTreeMap<String, Locked>,
        }
        let File { mut packages } = serde_json::from_str(text)?;
        packages.remove("");
        let lock = Self(packages);
        let version = lock.top(package).map(|top| top.version.clone());
        let lock = Lock {
            package: package.into(),
            version: version.unwrap_or_default(),
            contents: Contents::Npm(lock),
        };
        lock.checked()
    }

    fn top(&self, package: &str) -> Option<&Locked> {
        self.0.get(&format!("{FOLDER}{package}"))
    }

    pub(super) fn check(&self, package: &str, version: &str) -> Result<(), BadLock> {
        for (folder, locked) in &self.0 {
            let name = names_in(folder).next_back().unwrap_or_default();
            locked
                .check(folder)
                .map_err(|why| BadLock(format!("package {name:.214} {why}, so it cannot be pinned")))?;
        }
        match self.top(package) {
            Some(top) if top.version == version && top.name.is_none() => Ok(()),
            _ => Err(BadLock(format!("its lock lacks {package} {version}"))),
        }
    }

    /// The `package.json` of a project that depends on one package.
    pub fn manifest(package: &str, range: &str) -> String {
        json!({"name": "picket-package", "private": true, "dependencies": {package: range}}).to_string()
    }

    /// The `package-lock.json` that goes with [`Self::manifest`].
    pub fn file(&self, package: &str, version: &str) -> String {
        let root = (String::new(), json!({"dependencies": {package: version}}));
        let others = self.0.iter().map(|(folder, locked)| (folder.clone(), json!(locked)));
        let packages: BTreeMap<_, _> = others.chain([root]).collect();
        json!({"name": "picket-package", "lockfileVersion": 3, "requires": true, "packages": packages}).to_string()
    }

    /// The file of one of a package's programs, from the project's folder. The package's own name stands for the one
    /// that `npx` would run.
    pub fn program(&self, package: &str, name: &str) -> Option<String> {
        let programs = &self.top(package)?.bin;
        let usual = || {
            let first = programs.values().next();
            let only = first.filter(|first| programs.values().all(|file| file == *first));
            only.or_else(|| programs.get(package.rsplit('/').next()?))
        };
        let file = if name == package { usual() } else { programs.get(name) }?;
        let stays_inside = !file.contains(['\\', ':']) && file.split('/').all(|part| !matches!(part, "" | ".."));
        stays_inside.then(|| format!("{FOLDER}{package}/{file}"))
    }

    pub(super) fn count(&self) -> usize {
        self.0.len()
    }

    pub(super) fn with_install_scripts(&self) -> Vec<&str> {
        let scripted = self.0.iter().filter(|(_, locked)| locked.has_install_script);
        scripted
            .filter_map(|(folder, _)| names_in(folder).next_back())
            .collect()
    }

    pub(super) fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (folder, locked) in &self.0 {
            let mut words = vec![names_in(folder).collect::<Vec<_>>().join(" > ")];
            words.extend(locked.name.as_ref().map(|name| format!("(which is {name})")));
            words.push(locked.version.clone());
            match &locked.integrity {
                Some(integrity) if !locked.in_bundle => words.push(integrity.clone()),
                _ => words.push("(bundled)".into()),
            }
            if locked.has_install_script {
                words.push("(has an install script)".into());
            }
            lines.push(words.join(" "));
        }
        lines
    }
}
