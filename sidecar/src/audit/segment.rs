//! One file of the spool.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use picket_proto::audit::Head;
use picket_proto::spool;

use crate::files;

#[derive(Debug, Clone)]
pub struct Segment {
    pub path: PathBuf,
    pub chain: String,
    pub after: Head,
    pub bytes: u64,
    header_bytes: u64,
}

impl Segment {
    pub fn create(dir: &Path, chain: &str, after: Head) -> io::Result<(Self, File)> {
        let path = dir.join(format!("{:020}.log", after.seq + 1));
        let header = spool::header(chain, after);
        let (file, bytes) = (files::replace(&path, header.as_bytes())?, header.len() as u64);
        Ok((Self { path, chain: chain.to_owned(), after, bytes, header_bytes: bytes }, file))
    }

    pub fn open(path: PathBuf) -> io::Result<Self> {
        let (file, mut header) = (File::open(&path)?, String::new());
        let header_bytes = BufReader::new(&file).read_line(&mut header)? as u64;
        let unknown = || io::Error::other(format!("{} is not a spool file that this version can read", path.display()));
        let (chain, after) = spool::read_header(&header).ok_or_else(unknown)?;
        Ok(Self { bytes: file.metadata()?.len(), path, chain: chain.to_owned(), after, header_bytes })
    }

    pub fn records(&self) -> io::Result<Records> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(self.header_bytes))?;
        Ok(Records { reader: BufReader::with_capacity(32 << 10, file), head: self.after, offset: self.header_bytes })
    }
}

/// Reads a segment's records in order, as far as they are whole.
pub struct Records {
    reader: BufReader<File>,
    /// The last record read.
    pub head: Head,
    /// Where the next one starts.
    pub offset: u64,
}

impl Records {
    /// The next record's JSON. With `verify`, one that does not match its hash ends the segment.
    pub fn next(&mut self, verify: bool) -> io::Result<Option<String>> {
        let mut line = Vec::new();
        let length = self.reader.read_until(b'\n', &mut line)?;
        let record = spool::read_line(self.head, &line)
            .filter(|(head, body)| !verify || self.head.after(body.as_bytes()) == *head);
        let Some((head, body)) = record else { return Ok(None) };
        (self.head, self.offset) = (head, self.offset + length as u64);
        Ok(Some(body.to_owned()))
    }
}
