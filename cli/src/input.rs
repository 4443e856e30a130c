//! The files that commands are given.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, anyhow, ensure};

/// The file's name, for messages, and its text. `-` is standard input.
pub fn read(path: &Path, limit: usize) -> anyhow::Result<(String, String)> {
    let (name, mut bytes) = (path.display().to_string(), Vec::new());
    let source = std::fs::File::open(if name == "-" { Path::new("/dev/stdin") } else { path });
    let read = source.and_then(|source| source.take(limit as u64 + 1).read_to_end(&mut bytes));
    let size = read.with_context(|| format!("cannot read {name}"))?;
    ensure!(size <= limit, "{name}: larger than the limit of {} MiB", limit >> 20);
    let text = String::from_utf8(bytes).map_err(|error| {
        let valid = error.as_bytes().iter().take(error.utf8_error().valid_up_to());
        anyhow!("{name}:{}: not UTF-8; save the file as UTF-8", 1 + valid.filter(|byte| **byte == b'\n').count())
    })?;
    Ok((name, text))
}

pub fn token(path: &Path) -> anyhow::Result<picket_proto::token::Secret> {
    Ok(read(path, 1 << 20)?.1.as_str().into())
}
