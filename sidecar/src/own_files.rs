//! Which files are Picket's own, and so are hidden from every command.
//!
//! A process knows those that its flags name. It learns of other processes' files from notes, which are symbolic
//! links in the folder `own` inside Picket's folder.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use picket_platform::isolation::{CONFINEMENT, Confinement};
use picket_platform::{files, user};
use picket_proto::token;

const NOTES_FOLDER: &str = "own";
/// The parts of Picket's folders that people move to another disk, leaving a link.
const MOVABLE_PARTS: [&str; 4] = ["postgres", "secrets", "sidecar", "spool"];
/// The most entries that are read from one folder.
const MAX_ENTRIES: usize = 4096;

/// Picket's folder, unless a flag or a variable names another.
pub fn default_folder() -> Option<PathBuf> {
    std::env::home_dir().map(|home| home.join(".picket"))
}

fn from_variable(name: &str) -> Option<PathBuf> {
    std::path::absolute(std::env::var_os(name)?).ok()
}

/// Makes the default folder, so that it can be hidden before anything is put in it.
fn create_default_folder() -> Option<PathBuf> {
    let folder = default_folder()?;
    // Under `sudo`, the home folder can be another user's.
    let is_ours = user::owns(&folder.parent()?.metadata().ok()?);
    if !is_ours {
        return None;
    }
    files::private_dir(&folder).ok()?;
    Some(folder)
}

/// The folders that every command needs, and so must never be hidden.
fn needed_folders() -> impl Iterator<Item = PathBuf> {
    let all = [
        std::env::home_dir(),
        std::env::current_dir().ok(),
        Some(std::env::temp_dir()),
        Some("/tmp".into()),
    ];
    all.into_iter()
        .flatten()
        .filter_map(|folder| folder.canonicalize().ok())
}

/// Whether hiding the real path `path` would hide a folder that every command needs.
fn contains_needed_folder(path: &Path) -> bool {
    needed_folders().any(|needed| needed.starts_with(path))
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .take(MAX_ENTRIES)
        .map(|entry| entry.path())
}

/// Has these paths hidden from the commands of every process that hides `folder`, for as long as they exist.
pub fn note_own_files_in(folder: &Path, paths: &[PathBuf]) -> anyhow::Result<()> {
    if CONFINEMENT == Confinement::Unavailable {
        return Ok(());
    }
    let notes = folder.join(NOTES_FOLDER);
    files::private_dir(&notes)?;
    for note in entries(&notes) {
        let is_dangling = matches!(note.try_exists(), Ok(false));
        if is_dangling {
            _ = fs::remove_file(note);
        }
    }
    for path in paths {
        let path = std::path::absolute(path)?;
        // One run with `--dir .` must not hide somebody's work from every later command.
        let is_needed = path.canonicalize().is_ok_and(|real| contains_needed_folder(&real));
        if is_needed || files::is_process_relative(&path) || path.starts_with(folder) {
            continue;
        }
        let name = format!("{:.32}", token::digest(path.as_os_str().as_encoded_bytes()));
        match files::symlink(&path, &notes.join(name)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            result => result.with_context(|| format!("cannot write in {}", notes.display()))?,
        }
    }
    Ok(())
}

/// As [`note_own_files_in`], for every Picket process of this user.
///
/// A failure is ignored: in a container there is often no home folder, and no other process.
pub fn note_own_files(paths: &[PathBuf]) {
    if let Some(folder) = create_default_folder() {
        _ = note_own_files_in(&folder, paths);
    }
}

/// The files that this process hides from commands.
#[derive(Debug, Clone, Default)]
pub struct OwnFiles {
    given: Vec<PathBuf>,
    /// The same files, held open so that they are found again if they are moved.
    open: Arc<[File]>,
}

impl OwnFiles {
    pub fn new(given: impl IntoIterator<Item = PathBuf>) -> Self {
        let given: Vec<_> = given
            .into_iter()
            .filter_map(|path| std::path::absolute(path).ok())
            .collect();
        // Opening a pipe would wait for a writer.
        let is_plain = |path: &&PathBuf| path.is_dir() || path.is_file();
        // Windows hides nothing, and there an open file can outlast its deletion.
        let can_hide = CONFINEMENT != Confinement::Unavailable;
        let open = given
            .iter()
            .filter(|path| can_hide && is_plain(path))
            .filter_map(|path| File::open(path).ok())
            .collect();
        Self { given, open }
    }

    /// Those that this process's own flags name.
    pub(crate) fn given(&self) -> &[PathBuf] {
        &self.given
    }

    /// Those that are known without reading any note.
    fn known(&self) -> BTreeSet<PathBuf> {
        let moved = self.open.iter().filter_map(|file| files::current_path(file).ok());
        let defaults = [
            create_default_folder().or_else(default_folder),
            from_variable("PICKET_DIR"),
            from_variable("PICKET_WRAPPING_KEY_FILE"),
        ];
        self.given
            .iter()
            .cloned()
            .chain(moved)
            .chain(defaults.into_iter().flatten())
            .collect()
    }

    /// The folders that notes are read from.
    pub(crate) fn note_folders(&self) -> Vec<PathBuf> {
        self.known()
            .iter()
            .filter(|path| path.is_dir())
            .map(|folder| folder.join(NOTES_FOLDER))
            .collect()
    }

    /// All of them, whether they exist yet or not.
    pub(crate) fn paths(&self) -> BTreeSet<PathBuf> {
        let mut paths = self.known();
        for folder in self.note_folders() {
            paths.extend(entries(&folder).filter_map(|note| note.read_link().ok()));
        }
        let moved: Vec<_> = paths.iter().flat_map(|folder| moved_parts(folder)).collect();
        paths.extend(moved);
        paths
    }
}

/// Where the files and parts of `folder` are that have been moved elsewhere, leaving a link.
fn moved_parts(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_part = |path: &Path| path.is_file() || MOVABLE_PARTS.iter().any(|part| path.ends_with(part));
    entries(folder)
        .chain(entries(&folder.join("secrets")))
        .filter(move |path| path.is_symlink() && is_part(path))
        .filter_map(|link| link.canonicalize().ok())
}

/// The folders of `picket up`'s example servers, which hold their data and the link that they are started by.
pub(crate) fn example_folders(paths: &BTreeSet<PathBuf>) -> BTreeSet<PathBuf> {
    let folders = paths.iter().map(|path| path.join("examples"));
    folders
        .filter(|folder| !folder.is_symlink() && folder.join("picket").is_symlink())
        .collect()
}

/// The folders that hold hidden files and nothing else, unless a command's entry `mentions` them.
///
/// A hidden file is visible for a moment when it is replaced, but not if its whole folder is hidden.
pub(crate) fn key_folders(paths: &BTreeSet<PathBuf>, mentions: &[&str]) -> Vec<PathBuf> {
    let real: BTreeSet<_> = paths.iter().filter_map(|path| path.canonicalize().ok()).collect();
    let is_hidden = |entry: PathBuf| entry.canonicalize().is_ok_and(|entry| real.contains(&entry));
    // Kubernetes keeps a volume's files in a folder that it replaces whole, behind a link with this name.
    let holds_only_keys = |folder: &PathBuf| folder.join("..data").is_symlink() || entries(folder).all(is_hidden);
    let is_needed = |folder: &PathBuf| {
        let name = folder.to_string_lossy();
        contains_needed_folder(folder) || mentions.iter().any(|text| text.contains(&*name))
    };
    let folders = paths
        .iter()
        .filter(|path| path.is_file())
        .filter_map(|file| file.parent()?.canonicalize().ok());
    folders
        .filter(|folder| fs::read_dir(folder).is_ok() && holds_only_keys(folder) && !is_needed(folder))
        .collect()
}
