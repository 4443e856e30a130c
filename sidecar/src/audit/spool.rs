//! The append-only, hash-chained store of records that have yet to be shipped, or were only lately.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Context;
use parking_lot::Mutex;
use picket_proto::audit::{Batch, Head};
use picket_proto::policy::Millis;
use picket_proto::token;
use tokio::sync::Notify;

use super::segment::{Records, Segment};
use crate::{clock, files};

/// A start checks every record of the last segment.
const SEGMENT_BYTES: u64 = 4 << 20;
const BATCH_BYTES: usize = 256 << 10;
/// Stored records are kept this long, so that they can be sent again after a restore from a backup.
const RESEND_WINDOW: Duration = Duration::from_secs(24 * 3600);

/// A file that is given up when the disk is full, for the outcomes of calls under way and for a new segment.
const SPARE: &str = "spare";
const SPARE_BYTES: usize = 128 << 10;

struct Writer {
    closed: VecDeque<Segment>,
    closed_bytes: u64,
    current: Segment,
    file: Arc<File>,
    head: Head,
    /// Why nothing more can be promised to reach the disk.
    broken: Option<String>,
    /// Set from when the disk is found full until there is room for the spare again.
    is_cramped: bool,
}

impl Writer {
    fn has_room(&self, limit: Option<u64>) -> io::Result<()> {
        match (&self.broken, limit) {
            (Some(why), _) => Err(io::Error::other(why.clone())),
            (_, Some(_)) if self.is_cramped => Err(io::Error::other("the spool's disk is full")),
            (_, Some(limit)) if self.closed_bytes + self.current.bytes > limit => {
                Err(io::Error::other("the spool is full of records that the control plane has not taken"))
            }
            _ => Ok(()),
        }
    }

    fn rotate(&mut self, dir: &Path) -> io::Result<()> {
        if self.head != self.current.after {
            self.file.sync_data()?;
            let (next, file) = Segment::create(dir, &self.current.chain, self.head)?;
            self.closed_bytes += self.current.bytes;
            self.closed.push_back(std::mem::replace(&mut self.current, next));
            self.file = Arc::new(file);
        }
        Ok(())
    }

    fn write(&mut self, body: &str) -> io::Result<()> {
        let head = self.head.after(body.as_bytes());
        let line = picket_proto::spool::line(&head, body);
        if let Err(error) = (&*self.file).write_all(&line) {
            // Half a line would hide every record after it.
            self.broken = self.file.set_len(self.current.bytes).err().map(|error| error.to_string());
            return Err(error);
        }
        (self.head, self.current.bytes) = (head, self.current.bytes + line.len() as u64);
        Ok(())
    }
}

fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// Returns false if the disk is too full for it.
fn set_aside(dir: &Path) -> bool {
    let written = fs::write(dir.join(SPARE), vec![b'.'; SPARE_BYTES]);
    !written.inspect_err(|_| _ = fs::remove_file(dir.join(SPARE))).is_err_and(|error| is_full(&error))
}

pub struct Spool {
    dir: PathBuf,
    limit: u64,
    pub chain: String,
    writer: Mutex<Writer>,
    /// The last record known to be on the disk. Holding it is the right to sync.
    synced: tokio::sync::Mutex<u64>,
    pub appended: Notify,
    /// The last record that the control plane has.
    pub stored: tokio::sync::watch::Sender<u64>,
    epoch: AtomicI64,
}

impl Spool {
    pub fn open(dir: &Path, limit: u64) -> anyhow::Result<Arc<Self>> {
        files::private_dir(dir)?;
        let writer = recover(dir).with_context(|| format!("cannot open the audit spool in {}", dir.display()))?;
        let chain = writer.current.chain.clone();
        Ok(Arc::new(Self {
            dir: dir.into(),
            limit,
            chain,
            writer: writer.into(),
            synced: 0.into(),
            appended: Notify::new(),
            stored: Default::default(),
            epoch: 0.into(),
        }))
    }

    pub fn last(&self) -> u64 {
        self.writer.lock().head.seq
    }

    /// `epoch` is when this machine started, by the control plane's clock or a later one.
    pub fn set_clock(&self, epoch: Millis) {
        self.epoch.store(epoch, Relaxed);
    }

    /// A record's time. Setting the clock back cannot hide a call from a search by time.
    pub fn now(&self) -> Millis {
        clock::wall().max(self.epoch.load(Relaxed).saturating_add(clock::uptime()))
    }

    pub fn has_room(&self) -> io::Result<()> {
        self.writer.lock().has_room(Some(self.limit))
    }

    /// Refuses every record from now on, and so every call.
    pub fn condemn(&self, why: &str) {
        self.writer.lock().broken = Some(why.into());
    }

    pub fn is_cramped(&self) -> bool {
        self.writer.lock().is_cramped
    }

    /// Hands one record to the kernel, so that it survives `kill -9`. The outcome of a call that has
    /// run may go `past_limit`.
    pub fn append(&self, body: &str, past_limit: bool) -> io::Result<()> {
        let writer = &mut *self.writer.lock();
        writer.has_room(Some(self.limit).filter(|_| !past_limit))?;
        self.appended.notify_one();
        let is_long = writer.current.bytes > SEGMENT_BYTES.min(self.limit / 8);
        match if is_long { writer.rotate(&self.dir) } else { Ok(()) }.and_then(|()| writer.write(body)) {
            Err(error) if is_full(&error) && !std::mem::replace(&mut writer.is_cramped, true) => {
                _ = fs::remove_file(self.dir.join(SPARE));
                writer.has_room(Some(self.limit).filter(|_| !past_limit)).and_then(|()| writer.write(body))
            }
            result => result,
        }
    }

    /// Waits until everything appended so far is on the disk, and returns the last such record.
    /// Callers that wait together share one sync.
    pub async fn sync(&self) -> io::Result<u64> {
        let wanted = self.last();
        let mut synced = self.synced.lock().await;
        if *synced >= wanted {
            return Ok(*synced);
        }
        let (file, last) = {
            let writer = self.writer.lock();
            writer.broken.as_ref().map_or(Ok(()), |why| Err(io::Error::other(why.clone())))?;
            (writer.file.clone(), writer.head.seq)
        };
        let sync = move || match file.metadata()?.nlink() {
            0 => Err(io::Error::other("the spool's file has been deleted")),
            _ => file.sync_data(),
        };
        // After a failed sync the kernel may have dropped the pages, so a later success proves nothing.
        tokio::task::spawn_blocking(sync)
            .await?
            .inspect_err(|error| self.writer.lock().broken = Some(error.to_string()))?;
        *synced = last;
        Ok(last)
    }

    /// The records after `after`, or from the oldest left, up to `through`. `place` carries the
    /// position from one call to the next.
    pub fn read(&self, place: &mut Option<Records>, after: u64, through: u64) -> io::Result<Batch> {
        let segments = |pick: u64| {
            let writer = self.writer.lock();
            let oldest = writer.closed.front().unwrap_or(&writer.current);
            let holding = writer.closed.iter().chain([&writer.current]).rfind(|segment| segment.after.seq <= pick);
            (oldest.after.seq + 1, holding.unwrap_or(oldest).clone())
        };
        let (oldest, holding) = segments(after);
        let mut records = match place.take().filter(|place| place.head.seq == after && after != holding.after.seq) {
            Some(records) => records,
            None => holding.records()?,
        };
        let damaged =
            |seq: u64| io::Error::other(format!("record {} of {} is damaged", seq + 1, holding.path.display()));
        while records.head.seq < after {
            records.next(false)?.ok_or_else(|| damaged(records.head.seq))?;
        }
        let (mut batch, mut bytes) =
            (Batch { chain: self.chain.clone(), after: records.head, oldest, records: Vec::new() }, 0);
        while records.head.seq < through && bytes < BATCH_BYTES {
            let Some(body) = records.next(false)? else {
                let at_its_end = segments(records.head.seq).1.path != holding.path;
                return if at_its_end || bytes > 0 { Ok(batch) } else { Err(damaged(records.head.seq)) };
            };
            bytes += body.len();
            batch.records.push((body, records.head.hash));
        }
        *place = Some(records);
        Ok(batch)
    }

    /// Removes stored segments that are old, and any that take more than half of the limit, so that
    /// the other half is always free for an outage. On a full disk it removes all that is stored.
    pub fn prune(&self, stored: u64) -> io::Result<()> {
        if !self.is_cramped() {
            return self.prune_to(stored, self.limit / 2);
        }
        self.prune_to(stored, 0)?;
        _ = self.writer.lock().rotate(&self.dir);
        self.prune_to(stored, 0)?;
        self.writer.lock().is_cramped = !set_aside(&self.dir);
        Ok(())
    }

    fn prune_to(&self, stored: u64, bytes: u64) -> io::Result<()> {
        loop {
            let mut writer = self.writer.lock();
            let Some(oldest) = writer.closed.front() else { return Ok(()) };
            let is_stored = writer.closed.get(1).unwrap_or(&writer.current).after.seq <= stored;
            let is_old = || {
                fs::metadata(&oldest.path)
                    .and_then(|file| file.modified())
                    .is_ok_and(|time| time.elapsed().is_ok_and(|age| age > RESEND_WINDOW))
            };
            if !is_stored || writer.closed_bytes + writer.current.bytes <= bytes && !is_old() {
                return Ok(());
            }
            let (path, bytes) = (oldest.path.clone(), oldest.bytes);
            writer.closed.pop_front();
            writer.closed_bytes -= bytes;
            drop(writer);
            fs::remove_file(path)?;
        }
    }
}

/// Finds the last whole record, and cuts off whatever a crash left after it.
fn recover(dir: &Path) -> io::Result<Writer> {
    let mut paths = fs::read_dir(dir)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "log"));
    paths.sort();
    let mut closed = paths.into_iter().map(Segment::open).collect::<io::Result<VecDeque<_>>>()?;
    let mut current = match closed.pop_back() {
        Some(segment) => segment,
        None => Segment::create(dir, &token::random_id::<8>(), Head::default())?.0,
    };
    let mut records = current.records()?;
    while records.next(true)?.is_some() {}
    let file = File::options().append(true).open(&current.path)?;
    if records.offset < current.bytes {
        let copy = current.path.with_extension("torn");
        tracing::warn!(
            "the spool is unreadable after record {}; the file is kept as {}",
            records.head.seq,
            copy.display()
        );
        // A full disk must not keep the sidecar from starting.
        fs::copy(&current.path, &copy)
            .map(drop)
            .or_else(|error| if is_full(&error) { fs::remove_file(copy).or(Ok(())) } else { Err(error) })?;
        file.set_len(records.offset)?;
        current.bytes = records.offset;
    }
    let closed_bytes = closed.iter().map(|segment| segment.bytes).sum();
    Ok(Writer {
        closed,
        closed_bytes,
        current,
        file: Arc::new(file),
        head: records.head,
        broken: None,
        is_cramped: !set_aside(dir),
    })
}
