//! Keeps each caller's egress memory, and a journal that gives it back after a restart.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use parking_lot::{Mutex, RwLock};
use picket_guard::Keys;
use picket_guard::egress::{Change, MAX_VALUES, Memory, Print};
use picket_proto::names::{Caller, ServerName};
use picket_proto::policy::Settings;
use picket_proto::to_json;
use serde::{Deserialize, Serialize};

use crate::{clock, files};

const JOURNAL_SLACK: u64 = 1 << 20;
const ADVICE: &str = "so untrusted calls need approval; see `picket profile reset-egress`";

/// One line of the journal. With no caller, it applies to every one.
#[derive(Serialize, Deserialize)]
struct Line(Option<Caller>, Change);

struct Journal {
    file: File,
    bytes: u64,
    /// Its size when it was last rewritten.
    base: u64,
    unsynced: bool,
    /// It may lack something that memory has, so nothing more is promised until it is rewritten.
    broken: bool,
}

pub struct Memories {
    pub keys: Keys,
    path: PathBuf,
    callers: Mutex<HashMap<Caller, Arc<RwLock<Memory>>>>,
    /// A loss whose callers are unknown.
    everyone: Option<Change>,
    journal: Mutex<Journal>,
}

impl Memories {
    /// `has_served` says that this folder has been used, so that missing files mean lost values.
    pub fn open(dir: &Path, has_served: bool) -> anyhow::Result<Self> {
        let (key_path, path) = (dir.join("memory.key"), dir.join("memory.jsonl"));
        let key = files::read(&key_path)?.and_then(|bytes| <[u8; 16]>::try_from(bytes).ok());
        let stored = files::read(&path)?.filter(|_| key.is_some());
        let mut lost = has_served && stored.is_none();
        let (now, mut callers, mut everyone) = (clock::wall(), HashMap::<_, Memory>::new(), None);
        // A last line with no newline was never finished, so its result was never delivered.
        for line in stored.iter().flat_map(|bytes| bytes.split_inclusive(|byte| *byte == b'\n')) {
            match serde_json::from_slice(line) {
                Ok(Line(Some(caller), change)) => callers.entry(caller).or_default().apply(&change),
                Ok(Line(None, change)) => everyone = Some(change),
                Err(_) => lost |= line.ends_with(b"\n"),
            }
        }
        if lost {
            tracing::warn!("remembered values were lost, {ADVICE}");
            everyone = Some(Change::Lost { at: now });
        }
        callers.values_mut().for_each(|memory| everyone.iter().for_each(|loss| memory.apply(loss)));
        let callers: HashMap<_, _> =
            callers.into_iter().map(|(caller, memory)| (caller, Arc::new(memory.into()))).collect();
        let journal =
            rewrite(&path, everyone.as_ref(), &callers).with_context(|| format!("cannot write {}", path.display()))?;
        let secret = key.unwrap_or_else(rand::random);
        if key.is_none() {
            files::write(&key_path, secret)?;
        }
        Ok(Self { keys: Keys::new(&secret), path, callers: callers.into(), everyone, journal: journal.into() })
    }

    pub fn of(&self, caller: &Caller) -> Arc<RwLock<Memory>> {
        let fresh = || {
            let mut memory = Memory::default();
            self.everyone.iter().for_each(|loss| memory.apply(loss));
            Arc::new(RwLock::new(memory))
        };
        self.callers.lock().entry(caller.clone()).or_insert_with(fresh).clone()
    }

    /// Keeps values that `origin` returned or, with none, that the caller brought.
    pub fn keep(
        &self,
        caller: &Caller,
        origin: Option<&ServerName>,
        values: Vec<Print>,
        settings: &Settings,
    ) -> io::Result<()> {
        if values.is_empty() {
            return Ok(());
        }
        let (memory, now) = (self.of(caller), clock::wall());
        let mut memory = memory.write();
        let (had_lost, changes) = (memory.has_lost(now, settings), memory.keep(origin, values, now, settings));
        if let Some(origin) = origin.filter(|_| !had_lost && memory.has_lost(now, settings)) {
            tracing::warn!(
                "server {origin} took caller {:?} past {MAX_VALUES} protected values, {ADVICE}",
                caller.as_str()
            );
        }
        drop(memory);
        let text: String = changes.into_iter().map(|change| line(Some(caller), change)).collect();
        let mut journal = self.journal.lock();
        if journal.broken {
            return Err(io::Error::other("an earlier write failed"));
        }
        journal.bytes += text.len() as u64;
        journal.unsynced |= !text.is_empty();
        journal.file.write_all(text.as_bytes()).inspect_err(|_| journal.broken = true)
    }

    /// Syncs the journal, and rewrites it without expired values if it has grown or `sweep` says so.
    pub fn tidy(&self, sweep: bool) -> io::Result<()> {
        let mut journal = self.journal.lock();
        if sweep || journal.broken || journal.bytes > 2 * journal.base + JOURNAL_SLACK {
            let callers = self.callers.lock().clone();
            // The path may already name the new file, which the old handle would miss.
            *journal = rewrite(&self.path, self.everyone.as_ref(), &callers).inspect_err(|_| journal.broken = true)?;
            drop(callers);
            // A caller with nothing of its own left would be given the same memory afresh.
            self.callers.lock().retain(|_, memory| {
                Arc::get_mut(memory)
                    .map(RwLock::get_mut)
                    .is_none_or(|memory| !memory.is_empty() || memory.history().as_slice() != self.everyone.as_slice())
            });
        } else if std::mem::take(&mut journal.unsynced) {
            let file = journal.file.try_clone()?;
            drop(journal);
            file.sync_data()?;
        }
        Ok(())
    }
}

fn line(caller: Option<&Caller>, change: Change) -> String {
    to_json(&Line(caller.cloned(), change)) + "\n"
}

fn rewrite(
    path: &Path,
    everyone: Option<&Change>,
    callers: &HashMap<Caller, Arc<RwLock<Memory>>>,
) -> io::Result<Journal> {
    let mut text: String = everyone.map(|loss| line(None, loss.clone())).unwrap_or_default();
    for (caller, memory) in callers {
        let mut memory = memory.write();
        memory.sweep(clock::wall());
        text.extend(memory.history().into_iter().map(|change| line(Some(caller), change)));
    }
    let bytes = text.len() as u64;
    Ok(Journal { file: files::replace(path, text.as_bytes())?, bytes, base: bytes, unsynced: false, broken: false })
}

#[test]
fn a_caller_is_forgotten_once_nothing_of_theirs_is_left_or_in_use() {
    let dir = tempfile::tempdir().unwrap();
    let memories = Memories::open(dir.path(), false).unwrap();
    let [gone, busy, protected] = ["gone", "busy", "protected"].map(Caller::new);
    let result = picket_mcp::json::Json::parse(r#""202-555-0143""#).unwrap();
    let values = picket_guard::egress::values_in(&memories.keys, result.root());
    let origin = "cmdb".parse().unwrap();
    memories.of(&gone).write().keep(Some(&origin), values.clone(), 0, &Settings::default());
    memories.keep(&protected, Some(&origin), values, &Settings::default()).unwrap();
    let in_use = memories.of(&busy);

    memories.tidy(true).unwrap();
    let callers = memories.callers.lock();
    assert!(!callers.contains_key(&gone) && !callers[&protected].read().is_empty());
    assert!(Arc::ptr_eq(&callers[&busy], &in_use));
}
