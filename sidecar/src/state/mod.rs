//! The state directory. Any of its files may be missing, truncated, corrupted or an older copy, and none of that may
//! be mistaken for a fresh start.
//!
//! A checksum shows a file that has changed. The [`Mark`]s show one that has lost its end, or gone back in time. Keys,
//! which cannot be recovered any other way, have a spare copy.

pub mod checksum;
mod journal;
mod marks;
mod stopwatch;
mod unsynced;

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, bail};
use parking_lot::Mutex;
use picket_platform::files;
use serde::{Deserialize, Serialize};

pub use journal::{Journal, Opened};
pub use marks::{Mark, Slot};
pub use unsynced::Unsynced;

use crate::clock;
use marks::Marks;

/// The version of everything in the state directory, and of how remembered values are hashed.
const FORMAT: u32 = 2;
/// The first format, which has no marks, spares or checksums. Each file gets them as it is opened.
const UNCHECKED_FORMAT: u32 = 1;
/// An empty file which says that the directory was used and that its files have been lost.
const LOST_MARKER: &str = "lost";
/// These exist once a sidecar has enrolled.
const FILES_AFTER_ENROLMENT: [&str; 6] = [
    LOST_MARKER,
    "tokens/.key",
    "identity.json",
    "identity.json.spare",
    "policy.json",
    "policy.parts",
];
/// These are written after `format`.
const FILES_AFTER_START: [&str; 3] = ["marks", "memory.jsonl", "spool"];

/// Damage that was found, for the log and the audit trail.
#[derive(Debug)]
pub struct Damage {
    pub what: String,
    /// Records may be gone whose numbers are not known.
    pub records_lost: bool,
}

#[derive(Serialize, Deserialize)]
struct RunStatus {
    boot_id: Option<String>,
    has_stopped: bool,
}

/// A file or its spare.
struct FileCopy {
    path: PathBuf,
    bytes: Option<Vec<u8>>,
    rank: Option<u64>,
}

pub struct StateDir {
    dir: PathBuf,
    marks: Marks,
    is_used: bool,
    /// No power cut can have left the marks behind: their run stopped cleanly, or the machine has not restarted since.
    are_marks_complete: bool,
    has_old_marks: AtomicBool,
    format: Option<u32>,
    damage: Mutex<Vec<Damage>>,
    _lock: File,
}

impl StateDir {
    pub fn open(dir: &Path) -> anyhow::Result<Self> {
        let Some(lock) = try_lock(dir)? else {
            bail!(
                "{} is in use by another sidecar; give each its own --state-dir",
                dir.display()
            );
        };
        Self::open_locked(dir, lock)
    }

    /// `lock` is from [`try_lock`].
    pub fn open_locked(dir: &Path, lock: File) -> anyhow::Result<Self> {
        let mut format = read_format(dir)?;
        let has_any = |names: &[&str]| names.iter().any(|name| dir.join(name).exists());
        if !has_any(&FILES_AFTER_ENROLMENT) && enrolment_note(dir).is_file() {
            files::write(&dir.join(LOST_MARKER), "")?;
        }
        let is_used = has_any(&FILES_AFTER_ENROLMENT) || (format.is_none() && has_any(&FILES_AFTER_START));
        if format.is_none() && !is_used {
            files::save(&dir.join("format"), &FORMAT)?;
            format = Some(FORMAT);
        }
        let marks = Marks::open(&dir.join("marks"))?;
        let state_dir = Self {
            is_used: is_used || marks.has(Slot::Policy),
            are_marks_complete: marks
                .mark::<RunStatus>(Slot::Run)
                .found
                .is_some_and(|run| run.has_stopped || run.boot_id == clock::boot_id()),
            has_old_marks: false.into(),
            format,
            dir: dir.into(),
            marks,
            damage: Mutex::default(),
            _lock: lock,
        };
        state_dir.report_damage_found_at_start();
        // On a full disk this can fail, which must not keep the spool from being sent.
        _ = state_dir.mark(Slot::Run).set_durably(&RunStatus {
            boot_id: clock::boot_id(),
            has_stopped: false,
        });
        Ok(state_dir)
    }

    fn report_damage_found_at_start(&self) {
        if self.format.is_none() && self.is_used {
            self.report("the file `format` was missing or damaged, and has been written again");
        }
        if !self.marks.is_intact && self.is_checked() {
            self.report("the file `marks` was missing or damaged, so what it vouched for is taken to be lost");
        }
        let last_run = self.mark::<RunStatus>(Slot::Run).found;
        if last_run.is_some_and(|run| !run.has_stopped && run.boot_id != clock::boot_id()) {
            self.report("the machine went down under the sidecar, so its last second of reads may be unrecorded");
        }
    }

    /// To be called once each file has been opened, and so is in this version's form.
    pub fn save_format(&self) -> anyhow::Result<()> {
        if self.format != Some(FORMAT) {
            files::save(&self.path("format"), &FORMAT)?;
        }
        Ok(())
    }

    /// In a container the directory is a volume with nothing writable beside it, so a failure is no error.
    pub fn note_enrolment(&self, registry: &str) {
        if let Err(error) = files::write(&enrolment_note(&self.dir), registry) {
            tracing::debug!("the loss of {} would go unnoticed: {error:#}", self.dir.display());
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    /// Whether a sidecar has enrolled from it, so that a missing file has been lost.
    pub fn is_used(&self) -> bool {
        self.is_used
    }

    /// Whether its files should also have their checksums, marks and spares.
    pub fn is_checked(&self) -> bool {
        self.is_used && self.format != Some(UNCHECKED_FORMAT)
    }

    pub fn mark<T: Serialize + serde::de::DeserializeOwned>(&self, slot: Slot) -> Mark<T> {
        let mut mark = self.marks.mark(slot);
        if self.has_old_marks.load(Relaxed) {
            mark.found = None;
        }
        mark
    }

    /// Call this for a file that is well ahead of its mark. Unless a power cut can explain that, every mark is ignored
    /// from now on. Returns whether they are.
    pub fn distrust_marks(&self) -> bool {
        if self.are_marks_complete {
            self.has_old_marks.store(true, Relaxed);
            self.report("the file `marks` is an older copy, so what it vouched for is taken to be lost");
        }
        self.are_marks_complete
    }

    pub fn record_clean_stop(&self) {
        _ = self.mark(Slot::Run).set_durably(&RunStatus {
            boot_id: clock::boot_id(),
            has_stopped: true,
        });
    }

    pub fn report(&self, what: impl Into<String>) {
        self.report_damage(Damage {
            what: what.into(),
            records_lost: false,
        });
    }

    pub fn report_damage(&self, damage: Damage) {
        tracing::warn!("in {}, {}", self.dir.display(), damage.what);
        self.damage.lock().push(damage);
    }

    /// What has been reported since the last call.
    pub fn take_damage(&self) -> Vec<Damage> {
        std::mem::take(&mut self.damage.lock())
    }

    /// Reads a file and its spare, returns the one that `rank` puts higher, and repairs the other from it.
    /// `rank` gives `None` for a copy that is unusable; if both are, so does this.
    pub fn best_copy(&self, name: &str, rank: impl Fn(&[u8]) -> Option<u64>) -> anyhow::Result<Option<Vec<u8>>> {
        let read = |path: PathBuf| -> anyhow::Result<FileCopy> {
            let bytes = files::read(&path)?;
            Ok(FileCopy {
                rank: bytes.as_deref().and_then(&rank),
                bytes,
                path,
            })
        };
        let first = read(self.path(name))?;
        let spare = read(spare_of(&first.path))?;
        let (best, other) = if first.rank >= spare.rank {
            (first, spare)
        } else {
            (spare, first)
        };
        if best.rank.is_none() {
            return Ok(None);
        }
        if let Some(bytes) = &best.bytes
            && other.bytes != best.bytes
        {
            if self.is_checked() {
                let other_name = other.path.file_name().unwrap_or_default().display();
                self.report(format!(
                    "{other_name} was missing, damaged or out of date, and is mended from its copy"
                ));
            }
            files::write(&other.path, bytes)?;
        }
        Ok(best.bytes)
    }
}

/// Makes a state directory if it is missing, and locks it. `None` if another sidecar has it.
pub fn try_lock(dir: &Path) -> anyhow::Result<Option<File>> {
    files::private_dir(dir)?;
    let path = dir.join("lock");
    let opened = File::options().write(true).create(true).truncate(false).open(&path);
    let file = opened.with_context(|| format!("cannot write {}", path.display()))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error).with_context(|| format!("cannot lock {}", path.display())),
    }
}

/// The file beside a state directory that has the id of its registry. It outlasts the directory, and so shows its loss.
pub fn enrolment_note(dir: &Path) -> PathBuf {
    let dir = std::path::absolute(dir).unwrap_or_else(|_| dir.into());
    dir.with_added_extension("registry")
}

pub fn spare_of(path: &Path) -> PathBuf {
    path.with_added_extension("spare")
}

/// Writes a file and its spare copy.
pub fn write_with_spare(path: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    files::write(path, bytes)?;
    files::write(&spare_of(path), bytes)
}

/// A later version's files could be misread with no error, and their disconnects or remembered values ignored.
fn read_format(dir: &Path) -> anyhow::Result<Option<u32>> {
    let format = files::read(&dir.join("format"))?.and_then(|bytes| serde_json::from_slice(&bytes).ok());
    if let Some(later) = format.filter(|format| *format > FORMAT) {
        bail!(
            "{} has format {later}, and this sidecar knows {FORMAT}; upgrade it. If no later version has used \
             the folder, delete its file `format`",
            dir.display()
        );
    }
    Ok(format.filter(|format| *format >= UNCHECKED_FORMAT))
}
