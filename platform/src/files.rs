//! Private files and folders, files that are replaced whole or not at all, and the identity of a file.

use std::fs::{File, Metadata, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::sys;

/// Creates a folder that only its owner can enter, and any that are missing above it.
pub fn private_dir(dir: &Path) -> anyhow::Result<()> {
    sys::files::create_private_dir(dir).with_context(|| format!("cannot create {}", dir.display()))
}

/// Options with which a newly created file can be read only by its owner.
pub fn private_options() -> PrivateOptions {
    PrivateOptions(OpenOptions::new())
}

/// The [`OpenOptions`] of a private file.
pub struct PrivateOptions(OpenOptions);

impl PrivateOptions {
    pub fn write(&mut self, write: bool) -> &mut Self {
        self.0.write(write);
        self
    }

    pub fn append(&mut self, append: bool) -> &mut Self {
        self.0.append(append);
        self
    }

    pub fn truncate(&mut self, truncate: bool) -> &mut Self {
        self.0.truncate(truncate);
        self
    }

    pub fn create(&mut self, create: bool) -> &mut Self {
        self.0.create(create);
        self
    }

    pub fn create_new(&mut self, create_new: bool) -> &mut Self {
        self.0.create_new(create_new);
        self
    }

    pub fn open(&mut self, path: impl AsRef<Path>) -> io::Result<File> {
        sys::files::open_private(&mut self.0, path.as_ref())
    }
}

/// Takes a lock that lasts as long as the file is open. `holder` says, for the error, who else would have it.
pub fn lock(path: &Path, holder: &str) -> anyhow::Result<File> {
    // Windows lets nobody truncate a file that is locked.
    let file = File::options().create(true).truncate(false).write(true).open(path);
    let file = file.with_context(|| format!("cannot write {}", path.display()))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => bail!("{} is in use by {holder}", folder_of(path).display()),
        Err(TryLockError::Error(error)) => Err(error).with_context(|| format!("cannot lock {}", path.display())),
    }
}

fn folder_of(path: &Path) -> &Path {
    match path.parent() {
        Some(parent) if !parent.as_os_str().is_empty() => parent,
        _ => Path::new("."),
    }
}

/// Writes a file atomically and durably, so that only its owner can read it. Returns it open at its end.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<File> {
    let mut file = sys::files::private_temporary_file(folder_of(path))?;
    file.write_all(bytes)?;
    file.as_file().sync_data()?;
    let file = sys::files::persist(file, path)?;
    sys::files::sync_dir(folder_of(path))?;
    Ok(file)
}

/// Writes a file as [`replace`] does, and closes it.
pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> anyhow::Result<()> {
    replace(path, bytes.as_ref()).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(())
}

/// Writes a value as JSON.
pub fn save(path: &Path, value: &impl Serialize) -> anyhow::Result<()> {
    write(path, serde_json::to_vec(value)?)
}

/// Reads a file. `None` if there is no such file.
pub fn read(path: &Path) -> anyhow::Result<Option<Vec<u8>>> {
    match std::fs::read(path) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}

/// Reads a value from JSON. `None` if there is no such file.
pub fn load<T: DeserializeOwned>(path: &Path) -> anyhow::Result<Option<T>> {
    let Some(bytes) = read(path)? else { return Ok(None) };
    let value = serde_json::from_slice(&bytes).with_context(|| format!("{} is damaged", path.display()))?;
    Ok(Some(value))
}

/// Removes a file durably, if it exists.
pub fn remove(path: &Path) -> anyhow::Result<()> {
    let result = match std::fs::remove_file(path) {
        Ok(()) => sys::files::sync_dir(folder_of(path)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    };
    result.with_context(|| format!("cannot remove {}", path.display()))
}

/// Renames a folder whose files may be open. On Windows that is not atomic.
pub fn rename_dir(from: &Path, to: &Path) -> io::Result<()> {
    sys::files::rename_dir(from, to)
}

/// A path with its links followed. Unlike `canonicalize`, on Windows it gives the form that other programs can use.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    sys::files::real_path(path)
}

/// Fills `buffer` from `offset`. On Windows that moves the file's position.
pub fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    sys::files::read_exact_at(file, buffer, offset)
}

/// Writes `bytes` at `offset`. On Windows that moves the file's position.
pub fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    sys::files::write_all_at(file, bytes, offset)
}

/// Makes a symbolic link at `link` that leads to `target`. It fails on Windows.
pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    sys::files::symlink(target, link)
}

/// Whether an open file has been deleted or replaced, so that no name leads to it.
pub fn is_deleted(file: &File) -> io::Result<bool> {
    sys::files::is_deleted(file)
}

/// A short path that leads to an open file or folder, wherever that is. It works in this process and in any that
/// inherits the file. Only Linux lets it lead on into a folder.
pub fn descriptor_path(file: &File) -> PathBuf {
    sys::files::descriptor_path(file)
}

/// Where an open file is now, even if it has been moved.
pub fn current_path(file: &File) -> io::Result<PathBuf> {
    sys::files::current_path(file)
}

/// Whether a path means a different file to each process, as `/dev/stdin` does.
pub fn is_process_relative(path: &Path) -> bool {
    sys::files::is_process_relative(path)
}

/// The file that standard output is redirected to, if it is.
pub fn stdout_file() -> Option<PathBuf> {
    sys::files::stdout_file()
}

/// Whether a path is one that a shell gives for a redirection, as in `<(command)`, or is `/dev/stdin`.
pub fn is_redirection(path: &Path) -> bool {
    sys::files::is_redirection(path)
}

/// Tells apart the files that exist at one time. A new file can be given the id of one that has been deleted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FileId(sys::files::Id);

impl FileId {
    pub fn of(file: &Metadata) -> Self {
        Self(sys::files::id(file))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn open_file_can_be_replaced_and_its_folder_renamed() {
        let root = tempfile::tempdir().unwrap();
        let (folder, moved) = (root.path().join("folder"), root.path().join("moved"));
        private_dir(&folder).unwrap();
        let old = replace(&folder.join("file"), b"old").unwrap();
        assert!(!is_deleted(&old).unwrap());
        let mut new = replace(&folder.join("file"), b"new").unwrap();
        assert!(is_deleted(&old).unwrap());

        rename_dir(&folder, &moved).unwrap();
        new.write_all(b"er").unwrap();
        assert_eq!(read(&moved.join("file")).unwrap().unwrap(), b"newer");
        assert!(!folder.exists());
    }
}
