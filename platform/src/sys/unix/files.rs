//! File permissions, links and descriptors on Unix.

use std::fs::{DirBuilder, File, Metadata, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::sys::variant::DESCRIPTORS;
pub use crate::sys::variant::current_path;

pub fn create_private_dir(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

pub fn open_private(options: &mut OpenOptions, path: &Path) -> io::Result<File> {
    options.mode(0o600).open(path)
}

pub fn private_temporary_file(folder: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().append(true).tempfile_in(folder)
}

pub fn persist(file: NamedTempFile, path: &Path) -> io::Result<File> {
    Ok(file.persist(path)?)
}

/// Makes the changes to a folder's list of files durable.
pub fn sync_dir(dir: &Path) -> io::Result<()> {
    File::open(dir)?.sync_all()
}

pub fn rename_dir(from: &Path, to: &Path) -> io::Result<()> {
    std::fs::rename(from, to)
}

pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    path.canonicalize()
}

pub fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(buffer, offset)
}

pub fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

pub fn is_deleted(file: &File) -> io::Result<bool> {
    Ok(file.metadata()?.nlink() == 0)
}

pub fn descriptor_path(file: &File) -> PathBuf {
    format!("{DESCRIPTORS}/{}", file.as_raw_fd()).into()
}

pub fn is_process_relative(path: &Path) -> bool {
    ["/proc", "/dev/fd", "/dev/stdin"]
        .iter()
        .any(|prefix| path.starts_with(prefix))
}

pub fn stdout_file() -> Option<PathBuf> {
    Path::new("/dev/stdout")
        .canonicalize()
        .ok()
        .filter(|path| path.is_file())
}

pub fn is_redirection(path: &Path) -> bool {
    path.starts_with("/dev/fd") || path == Path::new("/dev/stdin")
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Id {
    device: u64,
    inode: u64,
}

pub fn id(file: &Metadata) -> Id {
    Id {
        device: file.dev(),
        inode: file.ino(),
    }
}
