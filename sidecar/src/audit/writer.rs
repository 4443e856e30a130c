//! Appends to the spool's newest segment, and keeps the list of its segments.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use picket_platform::files;
use picket_proto::policy::Millis;
use picket_proto::spool::Line;

use super::recovery::{Progress, Recovered, recover};
use super::segment::Segment;
use crate::clock;
use crate::state::{Mark, Slot, StateDir};

/// A file that is deleted when the disk is full, to make room for the outcomes of running calls and for a new segment.
pub const RESERVE_FILE: &str = "spare";
const RESERVE_BYTES: usize = 128 << 10;

pub fn system_time(time: Millis) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(time.try_into().unwrap_or_default())
}

pub struct Writer {
    pub closed: VecDeque<Segment>,
    pub closed_bytes: u64,
    pub current: Segment,
    pub file: Arc<File>,
    pub progress: Progress,
    pub mark: Mark<Progress>,
    /// Set after a failure that leaves no guarantee that a write will reach the disk.
    pub fatal_error: Option<String>,
    /// Set from when the disk is found full until there is room for the reserve file again.
    pub is_disk_full: bool,
}

impl Writer {
    pub fn open(dir: &Path, state_dir: &StateDir) -> io::Result<Self> {
        let mut mark = state_dir.mark(Slot::Spool);
        let Recovered {
            progress,
            mut segments,
            can_append,
        } = recover(dir, mark.found.take(), state_dir)?;
        let (current, file) = match segments.pop_if(|_| can_append) {
            Some(last) => (last.clone(), File::options().read(true).append(true).open(last.path)?),
            None => {
                // A full disk must not keep the sidecar from starting.
                _ = fs::remove_file(dir.join(RESERVE_FILE));
                segments.pop_if(|last| last.after == progress.head.seq);
                Segment::create(dir, &progress.chain, progress.head)?
            }
        };
        mark.set(&progress);
        Ok(Self {
            closed_bytes: segments.iter().map(|segment| segment.bytes).sum(),
            closed: segments.into(),
            current,
            file: file.into(),
            progress,
            mark,
            fatal_error: None,
            is_disk_full: !write_reserve(dir),
        })
    }

    pub fn segments(&self) -> impl DoubleEndedIterator<Item = &Segment> {
        self.closed.iter().chain([&self.current])
    }

    pub fn total_bytes(&self) -> u64 {
        self.closed_bytes + self.current.bytes
    }

    pub fn check_usable(&self) -> io::Result<()> {
        match &self.fatal_error {
            Some(error) => Err(io::Error::other(error.clone())),
            None => Ok(()),
        }
    }

    pub fn check_room(&self, limit: u64) -> io::Result<()> {
        self.check_usable()?;
        if self.is_disk_full {
            return Err(io::Error::other("the spool's disk is full"));
        }
        if self.total_bytes() > limit {
            return Err(io::Error::other(
                "the spool is full of records that the control plane has not taken",
            ));
        }
        Ok(())
    }

    /// Writes the current segment out again if it has been deleted or replaced while it was open.
    pub fn restore_if_unlinked(&mut self, dir: &Path) -> io::Result<()> {
        let metadata = self.file.metadata()?;
        if files::is_deleted(&self.file)? {
            tracing::warn!(
                "{} was deleted or replaced, and is written again",
                self.current.path.display()
            );
            let mut bytes = vec![0; metadata.len() as usize];
            files::read_exact_at(&self.file, &mut bytes, 0)?;
            files::private_dir(dir).map_err(io::Error::other)?;
            self.file = files::replace(&self.current.path, &bytes)?.into();
        }
        Ok(())
    }

    /// Closes the current segment and starts another, unless it is empty.
    pub fn rotate(&mut self, dir: &Path) -> io::Result<()> {
        if self.progress.head.seq != self.current.after {
            self.restore_if_unlinked(dir)?;
            self.file.sync_data()?;
            // Pruning goes by this time, so it must not come from a wall clock that is wrong.
            _ = self.file.set_modified(system_time(clock::time()));
            let (next, file) = Segment::create(dir, &self.progress.chain, self.progress.head)?;
            self.closed_bytes += self.current.bytes;
            self.closed.push_back(std::mem::replace(&mut self.current, next));
            self.file = Arc::new(file);
        }
        Ok(())
    }

    /// Continues under a new chain, which starts with the records that have not been stored. Returns whether all of
    /// those were there.
    pub fn start_chain(&mut self, dir: &Path) -> io::Result<bool> {
        let old_dir = dir.with_extension("old");
        let old = self.progress.clone();
        self.mark.clear()?;
        _ = fs::remove_dir_all(&old_dir);
        files::rename_dir(dir, &old_dir)?;
        files::private_dir(dir).map_err(io::Error::other)?;
        self.progress = Progress {
            is_forked: old.is_forked,
            ..Progress::new_chain()
        };
        let (current, file) = Segment::create(dir, &self.progress.chain, self.progress.head)?;
        self.current = current;
        self.file = file.into();
        self.closed.clear();
        self.closed_bytes = 0;
        self.mark.set(&self.progress);
        for segment in Segment::all_in(&old_dir)? {
            let mut records = segment.records()?;
            while let Some(record) = records.next()? {
                if record.head.seq > old.stored {
                    self.write(&record.body)?;
                }
            }
        }
        self.file.sync_data()?;
        fs::remove_dir_all(old_dir)?;
        Ok(self.progress.head.seq >= old.head.seq.saturating_sub(old.stored))
    }

    /// A reader skips a partial line, so a failed write needs no undoing.
    pub fn write(&mut self, body: &str) -> io::Result<()> {
        let line = Line::new(self.progress.head, body);
        let bytes = line.to_bytes();
        (&*self.file).write_all(&bytes)?;
        self.current.bytes += bytes.len() as u64;
        self.progress.head = line.head;
        self.mark.set(&self.progress);
        Ok(())
    }
}

pub fn is_out_of_space(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// Returns false if the disk is too full for the reserve file.
pub fn write_reserve(dir: &Path) -> bool {
    let path = dir.join(RESERVE_FILE);
    let Err(error) = fs::write(&path, vec![b'.'; RESERVE_BYTES]) else {
        return true;
    };
    _ = fs::remove_file(path);
    !is_out_of_space(&error)
}
