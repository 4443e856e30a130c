//! Hides the files that appear or are replaced while a command runs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};
use picket_platform::files::FileId;
use picket_platform::isolation::{self, Hidden, Namespaces};
use picket_platform::process;
use tokio::process::Command;

use crate::own_files::{self, OwnFiles};

pub const FLAG: &str = "--hide-more";
const VARIABLE: &str = "PICKET_HIDDEN";
/// Paths are passed in batches, since a variable's size is limited.
const PATHS_PER_HELPER: usize = 32;

/// Tells a file from one that has taken its place. A file system can give the new one the same number.
type FileIdentity = (FileId, Option<SystemTime>);

fn identity(path: &Path) -> Option<FileIdentity> {
    path.metadata()
        .ok()
        .map(|file| (FileId::of(&file), file.created().ok()))
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

/// Picket's own files at one moment.
pub(super) struct Snapshot {
    /// With the time that each was last modified.
    note_folders: Vec<(PathBuf, Option<SystemTime>)>,
    files: BTreeMap<PathBuf, Option<FileIdentity>>,
}

impl Snapshot {
    pub fn of(own_files: &OwnFiles) -> Self {
        let note_folders = own_files
            .note_folders()
            .into_iter()
            .map(|path| (path.clone(), modified(&path)))
            .collect();
        let files = own_files
            .paths()
            .into_iter()
            .map(|path| (path.clone(), identity(&path)))
            .collect();
        Self { note_folders, files }
    }

    pub fn paths(&self) -> BTreeSet<PathBuf> {
        self.files.keys().cloned().collect()
    }

    fn is_current(&self) -> bool {
        self.note_folders.iter().all(|(path, time)| modified(path) == *time)
            && self.files.iter().all(|(path, known)| identity(path) == *known)
    }
}

/// How files are kept from a command.
enum Cover {
    /// More can be hidden through these.
    Namespaces(Namespaces),
    /// Whatever is at or in these paths is hidden, and nothing else can be.
    Fixed(BTreeSet<PathBuf>),
}

pub struct HiddenFileWatch {
    own_files: OwnFiles,
    hidden: Snapshot,
    cover: Cover,
}

impl HiddenFileWatch {
    /// How often to look while the command is sent nothing.
    pub const INTERVAL: Duration = Duration::from_millis(100);

    pub(super) fn open(launcher_pid: u32, own_files: &OwnFiles, hidden: Snapshot) -> std::io::Result<Self> {
        Ok(Self {
            own_files: own_files.clone(),
            hidden,
            cover: Cover::Namespaces(Namespaces::open(launcher_pid)?),
        })
    }

    pub(super) fn fixed(paths: BTreeSet<PathBuf>, own_files: &OwnFiles, hidden: Snapshot) -> Self {
        Self {
            own_files: own_files.clone(),
            hidden,
            cover: Cover::Fixed(paths),
        }
    }

    /// Returns once every file is hidden. After an error the command must be ended.
    pub async fn hide_new_files(&mut self) -> anyhow::Result<()> {
        if self.hidden.is_current() {
            return Ok(());
        }
        let now = Snapshot::of(&self.own_files);
        let mut new = Vec::new();
        for (path, identity) in &now.files {
            if identity.is_some() && self.hidden.files.get(path) != Some(identity) {
                new.push(path.clone());
            }
        }
        for paths in new.chunks(PATHS_PER_HELPER) {
            Box::pin(self.hide(paths.iter().cloned().collect())).await?;
        }
        self.hidden = now;
        Ok(())
    }

    async fn hide(&self, paths: BTreeSet<PathBuf>) -> anyhow::Result<()> {
        let namespaces = match &self.cover {
            Cover::Namespaces(namespaces) => namespaces,
            Cover::Fixed(covered) => {
                let is_covered = |path: &PathBuf| covered.iter().any(|outer| path.starts_with(outer));
                ensure!(paths.iter().all(is_covered), "there are new ones since it started");
                return Ok(());
            }
        };
        let hidden = Hidden {
            spared: own_files::example_folders(&paths),
            paths,
            ..Hidden::default()
        };
        let mut helper = Command::from(process::helper(FLAG)?);
        helper.env(VARIABLE, serde_json::to_string(&hidden)?).kill_on_drop(true);
        namespaces.pass_to(&mut helper)?;
        ensure!(helper.status().await?.success(), "the cause is in the log");
        Ok(())
    }
}

pub fn main() -> anyhow::Result<()> {
    let hidden = std::env::var(VARIABLE).context("only a sidecar starts this")?;
    isolation::hide_more(&serde_json::from_str(&hidden)?)
}

#[tokio::test]
async fn fixed_cover_outlasts_a_replaced_file_and_fails_for_a_new_one_elsewhere() {
    let root = tempfile::tempdir().unwrap();
    let [state, token, elsewhere] = ["state", "token", "elsewhere"].map(|name| root.path().join(name));
    std::fs::create_dir(&state).unwrap();
    let own = OwnFiles::new([state.clone(), token.clone()]);
    let snapshot = Snapshot::of(&own);
    let covered = snapshot.paths();
    let mut watch = HiddenFileWatch::fixed(covered, &own, snapshot);

    std::fs::write(&token, "made-up").unwrap();
    watch.hide_new_files().await.unwrap();

    std::fs::write(&elsewhere, "made-up").unwrap();
    own_files::note_own_files_in(&state, &[elsewhere]).unwrap();
    assert!(watch.hide_new_files().await.is_err());
}
