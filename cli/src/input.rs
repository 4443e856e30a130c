//! Reads the files that commands are given.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use picket_proto::token::Secret;

/// Returns the file's name, for messages, and its text. `-` is standard input.
pub fn read(path: &Path, limit: usize) -> anyhow::Result<(String, String)> {
    let name = path.display().to_string();
    let mut bytes = Vec::new();
    let most = limit as u64 + 1;
    let read = if name == "-" {
        std::io::stdin().take(most).read_to_end(&mut bytes)
    } else {
        std::fs::File::open(path).and_then(|file| file.take(most).read_to_end(&mut bytes))
    };
    let size = read.with_context(|| format!("cannot read {name}"))?;
    ensure!(size <= limit, "{name}: larger than the limit of {} MiB", limit >> 20);
    let text = String::from_utf8(bytes).map_err(|error| {
        let valid = error.as_bytes().iter().take(error.utf8_error().valid_up_to());
        anyhow!(
            "{name}:{}: not UTF-8; save the file as UTF-8",
            1 + valid.filter(|byte| **byte == b'\n').count()
        )
    })?;
    Ok((name, text))
}

/// Reads a file that holds a token.
pub fn token(path: &Path) -> anyhow::Result<Secret> {
    let (_, text) = read(path, 1 << 20)?;
    Ok(Secret::from(text.as_str()))
}
