//! One file of the spool.
//!
//! Its first line is `picket-spool 1 CHAIN SEQ HASH`, naming the record before its first. Each line
//! after that is a record's hash, a space and its JSON.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use picket_proto::audit::{Hash, Head};

use crate::files;

const MAGIC: &str = "picket-spool 1 ";

#[derive(Debug, Clone)]
pub struct Segment {
    pub path: PathBuf,
    pub chain: String,
    pub after: Head,
    pub bytes: u64,
    header_bytes: u64,
}

fn hash(text: &str) -> Option<Hash> {
    hex::FromHex::from_hex(text).ok()
}

pub fn line(head: &Head, body: &str) -> Vec<u8> {
    let mut digits = [0; 64];
    _ = hex::encode_to_slice(head.hash, &mut digits);
    [&digits, &b" "[..], body.as_bytes(), b"\n"].concat()
}

impl Segment {
    pub fn create(dir: &Path, chain: &str, after: Head) -> io::Result<(Self, File)> {
        let path = dir.join(format!("{:020}.log", after.seq + 1));
        let header = format!("{MAGIC}{chain} {} {}\n", after.seq, hex::encode(after.hash));
        let (file, bytes) = (files::replace(&path, header.as_bytes())?, header.len() as u64);
        Ok((Self { path, chain: chain.to_owned(), after, bytes, header_bytes: bytes }, file))
    }

    pub fn open(path: PathBuf) -> io::Result<Self> {
        let (file, mut header) = (File::open(&path)?, String::new());
        let header_bytes = BufReader::new(&file).read_line(&mut header)? as u64;
        let parse = || {
            let mut words = header.strip_prefix(MAGIC)?.split_whitespace();
            Some((words.next()?.to_owned(), Head { seq: words.next()?.parse().ok()?, hash: hash(words.next()?)? }))
        };
        let unknown = || io::Error::other(format!("{} is not a spool file that this version can read", path.display()));
        let (chain, after) = parse().ok_or_else(unknown)?;
        Ok(Self { bytes: file.metadata()?.len(), path, chain, after, header_bytes })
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
        let parse = || {
            let (digits, body) = str::from_utf8(&line).ok()?.strip_suffix('\n')?.split_once(' ')?;
            let head = Head { seq: self.head.seq + 1, hash: hash(digits)? };
            (!verify || self.head.after(body.as_bytes()) == head).then(|| (head, body.to_owned()))
        };
        let Some((head, body)) = parse() else { return Ok(None) };
        (self.head, self.offset) = (head, self.offset + length as u64);
        Ok(Some(body))
    }
}
