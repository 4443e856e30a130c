//! The folders that an entry's variables stand for.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use picket_proto::policy::{Destination, WORKSPACE_FOLDER};
use tempfile::TempDir;

use crate::error::UpstreamError;
use crate::own_files::OwnFiles;

/// A path with its links followed, since no grant may lead through one.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    dunce::canonicalize(path)
}

pub(super) fn home_folder() -> Option<PathBuf> {
    real_path(&std::env::home_dir()?).ok()
}

/// Whether a real path is the root of a disk, or holds the whole home folder.
pub(super) fn is_too_wide(path: &Path) -> bool {
    path.parent().is_none() || home_folder().is_some_and(|home| home.starts_with(path))
}

/// What `${workspaceFolder}` becomes for a client that gives this folder.
pub fn workspace_folder(given: &Path, own_files: &OwnFiles) -> Result<String, UpstreamError> {
    let refused = |why: &str| UpstreamError::BadFolder(why.into());
    let given = dunce::simplified(given);
    // Windows would connect to the machine that a network path names.
    let is_local = given.is_absolute() && !given.to_string_lossy().replace('/', "\\").starts_with(r"\\");
    let real = is_local.then(|| real_path(given).ok()).flatten();
    let real = real
        .filter(|real| real.is_dir())
        .ok_or_else(|| refused("is not a folder on the sidecar's machine"))?;
    if is_too_wide(&real) {
        return Err(refused("holds the whole home folder, or the whole disk"));
    }
    let mut own = own_files.paths().into_iter().filter_map(|path| real_path(&path).ok());
    if own.any(|own| real.starts_with(own)) {
        return Err(refused("is among Picket's own files"));
    }
    // A secret would be filled in for `${NAME}`.
    match real.to_str() {
        Some(folder) if !folder.contains("${") => Ok(folder.into()),
        _ => Err(refused("has a name that cannot be passed on")),
    }
}

/// Stands in for a window's folder while a server is only read. It is removed when this is dropped.
pub struct EmptyProject {
    pub folder: String,
    _temporary: TempDir,
}

impl EmptyProject {
    /// It has the folders that the entry needs in it. It is a git repository too, since some servers exit without one.
    pub fn new(destination: &Destination) -> Result<Self, UpstreamError> {
        let make = || -> io::Result<Self> {
            let temporary = tempfile::Builder::new().prefix("picket-project-").tempdir()?;
            let folder = real_path(temporary.path())?;
            let needed = destination.paths().into_iter();
            let needed = needed.filter_map(|path| Path::new(path).strip_prefix(WORKSPACE_FOLDER).ok());
            for inner in needed.chain([".git/objects", ".git/refs"].map(Path::new)) {
                fs::create_dir_all(folder.join(inner))?;
            }
            fs::write(folder.join(".git/HEAD"), "ref: refs/heads/main\n")?;
            Ok(Self {
                folder: folder.display().to_string(),
                _temporary: temporary,
            })
        };
        make().map_err(|error| UpstreamError::other(format!("no empty folder can be made to read it in: {error}")))
    }
}
