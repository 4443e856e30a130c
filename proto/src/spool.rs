//! The lines of a spool file.
//!
//! The first is `picket-spool 1 CHAIN SEQ HASH`, naming the record before the file's first. Each line
//! after that is a record's hash, a space and its JSON.

use hex::FromHex;

use crate::audit::{Hash, Head};

const MAGIC: &str = "picket-spool 1 ";

pub fn header(chain: &str, after: Head) -> String {
    format!("{MAGIC}{chain} {} {}\n", after.seq, hex::encode(after.hash))
}

pub fn read_header(line: &str) -> Option<(&str, Head)> {
    let mut words = line.strip_prefix(MAGIC)?.split_whitespace();
    Some((words.next()?, Head { seq: words.next()?.parse().ok()?, hash: Hash::from_hex(words.next()?).ok()? }))
}

pub fn line(head: &Head, body: &str) -> Vec<u8> {
    let mut digits = [0; 64];
    _ = hex::encode_to_slice(head.hash, &mut digits);
    [&digits, &b" "[..], body.as_bytes(), b"\n"].concat()
}

/// The record that follows `before`, if its line is whole. Its hash is as written, not checked.
pub fn read_line(before: Head, line: &[u8]) -> Option<(Head, &str)> {
    let (digits, body) = str::from_utf8(line).ok()?.strip_suffix('\n')?.split_once(' ')?;
    Some((Head { seq: before.seq.checked_add(1)?, hash: Hash::from_hex(digits).ok()? }, body))
}
