//! One file of the spool.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use picket_platform::files;
use picket_proto::audit::Head;
use picket_proto::spool::{self, Line, Reader};

#[derive(Debug, Clone)]
pub struct Segment {
    pub path: PathBuf,
    /// The number of the record before its first.
    pub after: u64,
    pub bytes: u64,
}

/// A segment's first line.
pub struct Header {
    pub chain: String,
    /// The record before the segment's first.
    pub after: Head,
}

impl Segment {
    pub fn create(dir: &Path, chain: &str, after: Head) -> io::Result<(Self, File)> {
        let path = dir.join(format!("{:020}.log", after.seq + 1));
        let header = spool::header(chain, after);
        let file = files::replace(&path, header.as_bytes())?;
        Ok((
            Self {
                path,
                after: after.seq,
                bytes: header.len() as u64,
            },
            file,
        ))
    }

    /// Oldest first. Their names give their numbers, so a damaged header does not hide a segment.
    pub fn all_in(dir: &Path) -> io::Result<Vec<Self>> {
        let mut segments = Vec::new();
        for entry in fs::read_dir(dir)? {
            let path = entry?.path();
            let first = path
                .file_name()
                .and_then(|name| name.to_str()?.strip_suffix(".log")?.parse::<u64>().ok());
            if let Some(after) = first.and_then(|first| first.checked_sub(1)) {
                segments.push(Self {
                    bytes: path.metadata()?.len(),
                    path,
                    after,
                });
            }
        }
        segments.sort_by_key(|segment| segment.after);
        Ok(segments)
    }

    /// `None` if the header is damaged.
    pub fn header(&self) -> io::Result<Option<Header>> {
        let mut line = Vec::new();
        BufReader::new(File::open(&self.path)?.take(256)).read_until(b'\n', &mut line)?;
        let header = str::from_utf8(&line).ok().and_then(spool::read_header);
        Ok(header
            .filter(|(_, head)| head.seq == self.after)
            .map(|(chain, after)| Header {
                chain: chain.to_owned(),
                after,
            }))
    }

    /// A segment whose file is missing has no records.
    pub fn records(&self) -> io::Result<Records> {
        let file = match File::open(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            file => Some(BufReader::with_capacity(32 << 10, file?)),
        };
        Ok(Records {
            segment: self.after,
            file,
            reader: Reader::default(),
            lines: 0,
            is_torn: false,
        })
    }
}

/// Reads a segment's whole records in order, and skips damaged lines.
pub struct Records {
    /// Its segment's `after`.
    pub segment: u64,
    file: Option<BufReader<File>>,
    reader: Reader,
    lines: u64,
    /// The last line that was read is damaged.
    pub is_torn: bool,
}

impl Records {
    /// Whether its file has since been deleted, or replaced.
    pub fn is_stale(&self) -> bool {
        self.file
            .as_ref()
            .is_none_or(|file| files::is_deleted(file.get_ref()).unwrap_or(false))
    }

    pub fn next(&mut self) -> io::Result<Option<Line<String>>> {
        let Some(file) = &mut self.file else { return Ok(None) };
        let mut line = Vec::new();
        while file.read_until(b'\n', &mut line)? > 0 {
            self.lines += 1;
            let record = self.reader.read(&line);
            self.is_torn = record.is_none() && self.lines > 1;
            if let Some(Line { after, head, body }) = record {
                return Ok(Some(Line {
                    after,
                    head,
                    body: body.to_owned(),
                }));
            }
            line.clear();
        }
        Ok(None)
    }
}
