//! The digest of an installed package, which is checked each time that its command is to start.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use crate::error::UpstreamError;

const MAX_FILES: usize = 500_000;

fn file_hash(path: &Path) -> io::Result<String> {
    let mut file = BufReader::with_capacity(64 << 10, File::open(path)?);
    let mut hash = Sha256::new();
    while let bytes @ [_, ..] = file.fill_buf()? {
        hash.update(bytes);
        let read = bytes.len();
        file.consume(read);
    }
    Ok(hex::encode(hash.finalize()))
}

/// The digest of a file is its SHA-256.
/// That of a folder covers the name and contents of each file in it, and where each link points.
pub fn digest(path: &Path) -> io::Result<String> {
    if path.metadata()?.is_file() {
        return Ok(format!("sha256:{}", file_hash(path)?));
    }
    let mut hash = Sha256::new_with_prefix("picket folder 1\0");
    for (count, entry) in WalkDir::new(path)
        .min_depth(1)
        .sort_by_file_name()
        .into_iter()
        .enumerate()
    {
        let entry = entry?;
        if count >= MAX_FILES {
            return Err(io::Error::other(format!("it has more than {MAX_FILES} files")));
        }
        let (kind, contents) = match entry.file_type() {
            kind if kind.is_dir() => continue,
            kind if kind.is_file() => ("file", OsString::from(file_hash(entry.path())?)),
            kind if kind.is_symlink() => ("link", entry.path().read_link()?.into_os_string()),
            _ => ("other", OsString::new()),
        };
        let name = entry.path().strip_prefix(path).map_err(io::Error::other)?.as_os_str();
        for part in [kind.as_bytes(), name.as_encoded_bytes(), contents.as_encoded_bytes()] {
            hash.update(part);
            hash.update(b"\0");
        }
    }
    Ok(format!("sha256:{}", hex::encode(hash.finalize())))
}

/// Fails unless the package at `path` has the pinned digest.
pub(crate) async fn check(path: &str, pinned: &str) -> Result<(), UpstreamError> {
    let owned_path = path.to_owned();
    let hashing = tokio::task::spawn_blocking(move || digest(Path::new(&owned_path)));
    match hashing.await.map_err(UpstreamError::other)? {
        Ok(found) if found == pinned => Ok(()),
        Ok(found) => Err(UpstreamError::other(format!(
            "its package at {path} has digest {found}, not the pinned one, so it was not started"
        ))),
        // The cause's own text could hold a file's name, which the package chooses.
        Err(error) => Err(UpstreamError::other(format!(
            "its package at {path} cannot be read ({})",
            error.kind()
        ))),
    }
}
