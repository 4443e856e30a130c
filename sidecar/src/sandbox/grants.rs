//! What a sandbox may be given, on any system.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use picket_platform::process::find_program;

use crate::error::UpstreamError;
use crate::own_files::OwnFiles;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grant {
    /// Read access to the system's files or the program. Only here may the path be a link.
    Runtime,
    Read,
    Write,
    /// Read access to its own package, which lies among Picket's own files.
    Package,
}

/// Picket's own files, with their links followed.
pub struct OwnPaths {
    all: Vec<PathBuf>,
    /// Those that this process's flags name.
    given: Vec<PathBuf>,
}

impl OwnPaths {
    pub fn new(hidden: &BTreeSet<PathBuf>, own_files: &OwnFiles) -> Self {
        let real = |path: &PathBuf| path.canonicalize().ok();
        Self {
            all: hidden.iter().filter_map(real).collect(),
            given: own_files.given().iter().filter_map(real).collect(),
        }
    }

    /// Those that are not inside another.
    pub fn outermost(&self) -> impl Iterator<Item = &PathBuf> {
        self.all
            .iter()
            .filter(|inner| !self.all.iter().any(|outer| outer != *inner && inner.starts_with(outer)))
    }
}

pub fn on_path(program: impl AsRef<OsStr>) -> Option<PathBuf> {
    find_program(program.as_ref(), std::env::var_os("PATH").as_deref())
}

/// The file of a server's program.
pub fn locate(program: &Path) -> Result<PathBuf, UpstreamError> {
    on_path(program).ok_or_else(|| {
        UpstreamError::other(format!(
            "cannot find {}; install it, or correct the command",
            program.display()
        ))
    })
}

/// The real path of a grant, if it is safe to give.
pub fn check_grant(path: &Path, kind: Grant, own: &OwnPaths) -> Result<PathBuf, UpstreamError> {
    let refused = |why: &str| UpstreamError::other(format!("its sandbox cannot be granted {}: {why}", path.display()));
    let real = path.canonicalize().map_err(|error| refused(&error.to_string()))?;
    // Whoever may write beside a granted folder could put a link to anywhere in its place.
    if kind != Grant::Runtime && real != path {
        return Err(refused(&format!("it leads to {} by a link", real.display())));
    }
    // A server that could rename a folder above Picket's would find it unhidden at its next start.
    let could_rename = kind == Grant::Write && own.given.iter().any(|own| own.starts_with(&real));
    if could_rename || own.all.iter().any(|own| real.starts_with(own)) {
        return Err(refused("that would reach Picket's own files"));
    }
    if real == Path::new("/") || real.starts_with("/proc") {
        return Err(refused("that would reach other processes"));
    }
    Ok(real)
}

/// The few variables that a sandboxed server inherits.
pub fn inherited_variables() -> BTreeMap<String, String> {
    let value_of = |name: &str| Some((name.into(), std::env::var(name).ok()?));
    ["PATH", "LANG", "TZ"].into_iter().filter_map(value_of).collect()
}
