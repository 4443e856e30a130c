//! A command as this machine is to run it, with its entry's variables filled in.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use picket_proto::policy::{ANY_HOST, Sandbox, USER_HOME, WORKSPACE_FOLDER};

use super::folders::{home_folder, is_too_wide, real_path};
use super::proxy;
use crate::error::UpstreamError;

pub struct LocalCommand {
    /// The program and its arguments.
    pub words: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: Option<PathBuf>,
    pub sandbox: Option<Sandbox>,
    /// The folder among Picket's own files that holds its package. It stays visible, and a sandbox may only read it.
    pub package_folder: Option<PathBuf>,
}

impl LocalCommand {
    /// Takes each part as the entry has it. `workspace` is a folder that has been checked.
    pub fn new(
        words: &[String],
        env: &BTreeMap<String, String>,
        cwd: Option<&str>,
        sandbox: Option<&Sandbox>,
        workspace: Option<&str>,
    ) -> Result<Self, UpstreamError> {
        let mut filled_env = BTreeMap::new();
        if sandbox.is_some_and(|sandbox| sandbox.hosts.contains(ANY_HOST)) {
            filled_env.extend(proxy::variables());
        }
        for (name, value) in env {
            filled_env.insert(name.clone(), fill(value, workspace)?);
        }
        let words = words.iter().map(|word| fill(word, workspace));
        Ok(Self {
            words: words.collect::<Result<_, _>>()?,
            env: filled_env,
            cwd: cwd.map(|cwd| fill(cwd, workspace)).transpose()?.map(PathBuf::from),
            sandbox: sandbox.map(|sandbox| fill_sandbox(sandbox, workspace)).transpose()?,
            package_folder: None,
        })
    }

    /// Puts these folders at the start of its PATH.
    pub fn search_first(&mut self, folders: Vec<PathBuf>) -> Result<(), UpstreamError> {
        let given = self.env.get("PATH").map(Into::into);
        let rest = given.or_else(|| std::env::var_os("PATH")).unwrap_or_default();
        // An empty part would mean the working folder.
        let rest = std::env::split_paths(&rest).filter(|folder| !folder.as_os_str().is_empty());
        let all = folders.into_iter().chain(rest);
        let path = std::env::join_paths(all).map_err(UpstreamError::other)?;
        self.env.insert("PATH".into(), path.display().to_string());
        Ok(())
    }

    /// Lets its sandbox read a path that its runtime needs, unless that would give it the whole home folder.
    pub fn let_read(&mut self, path: &Path) {
        let Some(sandbox) = &mut self.sandbox else { return };
        let is_granted = lies_in(path, &sandbox.read) || lies_in(path, &sandbox.write);
        if !is_granted && !is_too_wide(path) {
            sandbox.read.insert(path.display().to_string());
        }
    }

    /// Whether its sandbox lets it write in this path, or in a part of it.
    pub fn may_write(&self, path: &Path) -> bool {
        let mut writable = self.sandbox.iter().flat_map(|sandbox| &sandbox.write).map(Path::new);
        writable.any(|granted| granted.starts_with(path) || path.starts_with(granted))
    }

    /// The text in which a path that the command needs could appear.
    pub(super) fn mentions(&self) -> Vec<&str> {
        let grants = self
            .sandbox
            .iter()
            .flat_map(|sandbox| sandbox.read.iter().chain(&sandbox.write));
        let texts = self.words.iter().chain(self.env.values()).chain(grants);
        let cwd = self.cwd.as_ref().and_then(|cwd| cwd.to_str());
        texts.map(String::as_str).chain(cwd).collect()
    }

    pub(super) fn program_and_arguments(&self) -> Result<(PathBuf, &[String]), UpstreamError> {
        let (program, arguments) = self
            .words
            .split_first()
            .ok_or_else(|| UpstreamError::other("its command is empty"))?;
        let program = PathBuf::from(program);
        // A bare name is looked for on PATH.
        match &self.cwd {
            Some(cwd) if program.components().count() > 1 => Ok((cwd.join(program).components().collect(), arguments)),
            _ => Ok((program, arguments)),
        }
    }
}

/// Fills in the home folder.
pub fn with_home(text: &str) -> Result<String, UpstreamError> {
    if !text.contains(USER_HOME) {
        return Ok(text.into());
    }
    match home_folder().as_ref().and_then(|home| home.to_str()) {
        Some(home) => Ok(text.replace(USER_HOME, home)),
        None => Err(UpstreamError::other(format!(
            "its entry uses {USER_HOME}, and this user has no home folder"
        ))),
    }
}

fn fill(text: &str, workspace: Option<&str>) -> Result<String, UpstreamError> {
    let text = with_home(text)?;
    match workspace {
        Some(folder) => Ok(text.replace(WORKSPACE_FOLDER, folder)),
        None if text.contains(WORKSPACE_FOLDER) => Err(UpstreamError::NoFolder),
        None => Ok(text),
    }
}

fn lies_in(path: &Path, folders: &BTreeSet<String>) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}

fn fill_sandbox(sandbox: &Sandbox, workspace: Option<&str>) -> Result<Sandbox, UpstreamError> {
    let mut writable = BTreeSet::new();
    for path in &sandbox.write {
        writable.insert(fill(path, workspace)?);
    }
    // Paths that differ in the entry can lie in one another here. The server could swap the inner one for a link.
    let is_outermost = |path: &&String| {
        !Path::new(path)
            .parent()
            .is_some_and(|parent| lies_in(parent, &writable))
    };
    let write: BTreeSet<_> = writable.iter().filter(is_outermost).cloned().collect();

    let mut read = BTreeSet::new();
    for given in &sandbox.read {
        let filled = fill(given, workspace)?;
        let path = Path::new(&filled);
        // Not everybody has each settings file, and some keep theirs behind a link.
        let is_lacking = given.starts_with(USER_HOME) && !real_path(path).is_ok_and(|real| real == path);
        if is_lacking {
            tracing::info!("a sandbox is not granted {filled}, which is missing or leads through a link");
        } else if !lies_in(path, &write) {
            read.insert(filled);
        }
    }
    Ok(Sandbox {
        read,
        write,
        hosts: sandbox.hosts.clone(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_that_lies_in_a_writable_folder_once_it_is_filled_in_is_left_out() {
        let paths = |all: &[&str]| all.iter().map(ToString::to_string).collect::<BTreeSet<_>>();
        let sandbox = Sandbox {
            read: paths(&["/work/a/docs", "/data"]),
            write: paths(&["/work/a/out", "/work/ab", WORKSPACE_FOLDER]),
            hosts: BTreeSet::new(),
        };
        let filled = fill_sandbox(&sandbox, Some("/work/a")).unwrap();
        assert_eq!(filled.read, paths(&["/data"]));
        assert_eq!(filled.write, paths(&["/work/a", "/work/ab"]));
    }
}
