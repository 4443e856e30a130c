//! File permissions and handles on Windows.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::windows::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use backon::{BlockingRetryable, ConstantBuilder};
use tempfile::NamedTempFile;
use windows_permissions::constants::{SeObjectType, SecurityInformation};
use windows_permissions::utilities::current_process_sid;
use windows_permissions::wrappers::SetNamedSecurityInfo;
use windows_permissions::{LocalBox, SecurityDescriptor};

const RENAME_DELAY: Duration = Duration::from_millis(100);
const RENAME_TRIES: usize = 50;

/// Replaces a file's or folder's access list with one that has this user alone, and inherits nothing.
fn restrict_to_owner(path: &Path) -> io::Result<()> {
    let passes_on = if path.is_dir() { "OICI" } else { "" };
    let list = format!("D:P(A;{passes_on};FA;;;{})", *current_process_sid()?);
    let descriptor: LocalBox<SecurityDescriptor> = list.parse()?;
    SetNamedSecurityInfo(
        // In this form a path may be longer than 260 characters.
        &path.canonicalize()?,
        SeObjectType::SE_FILE_OBJECT,
        SecurityInformation::Dacl | SecurityInformation::ProtectedDacl,
        None,
        None,
        descriptor.dacl(),
        None,
    )
}

pub fn create_private_dir(dir: &Path) -> io::Result<()> {
    if dir.is_dir() {
        return Ok(());
    }
    fs::create_dir_all(dir)?;
    // A folder that was left would pass for private next time.
    restrict_to_owner(dir).inspect_err(|_| _ = fs::remove_dir(dir))
}

pub fn open_private(options: &mut OpenOptions, path: &Path) -> io::Result<File> {
    let file = options.open(path)?;
    restrict_to_owner(path)?;
    Ok(file)
}

pub fn private_temporary_file(folder: &Path) -> io::Result<NamedTempFile> {
    let file = tempfile::Builder::new().append(true).tempfile_in(folder)?;
    restrict_to_owner(file.path())?;
    Ok(file)
}

/// The standard library's `rename` can replace a file that is open, which `tempfile`'s cannot.
pub fn persist(file: NamedTempFile, path: &Path) -> io::Result<File> {
    let (file, temporary) = file.keep()?;
    // It fails while a program that allows no deletion has the old file open, as a virus scanner briefly does.
    let rename = || fs::rename(&temporary, path);
    rename
        .retry(
            ConstantBuilder::new()
                .with_delay(RENAME_DELAY)
                .with_max_times(RENAME_TRIES),
        )
        .when(|error| error.kind() == ErrorKind::PermissionDenied)
        .call()
        .inspect_err(|_| _ = fs::remove_file(&temporary))?;
    file.sync_all()?;
    Ok(file)
}

/// Windows documents no way to sync a folder. NTFS logs its changes in order, and syncs that log with any file.
pub fn sync_dir(_: &Path) -> io::Result<()> {
    Ok(())
}

/// A folder cannot be renamed while a file in it is open, but that file can.
pub fn rename_dir(from: &Path, to: &Path) -> io::Result<()> {
    create_private_dir(to)?;
    for entry in fs::read_dir(from)? {
        let name = entry?.file_name();
        fs::rename(from.join(&name), to.join(&name))?;
    }
    fs::remove_dir(from)
}

pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    dunce::canonicalize(path)
}

pub fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    let is_whole = file.seek_read(buffer, offset)? == buffer.len();
    if is_whole {
        Ok(())
    } else {
        Err(ErrorKind::UnexpectedEof.into())
    }
}

pub fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    let is_whole = file.seek_write(bytes, offset)? == bytes.len();
    if is_whole {
        Ok(())
    } else {
        Err(ErrorKind::WriteZero.into())
    }
}

pub fn symlink(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::Error::new(
        ErrorKind::Unsupported,
        "only an administrator can make a link on Windows",
    ))
}

pub fn is_deleted(file: &File) -> io::Result<bool> {
    Ok(winapi_util::file::information(file)?.number_of_links() == 0)
}

/// No path leads to a handle, so this one leads nowhere.
pub fn descriptor_path(_: &File) -> PathBuf {
    PathBuf::from("<handle>")
}

pub fn current_path(_: &File) -> io::Result<PathBuf> {
    Err(ErrorKind::Unsupported.into())
}

pub fn is_process_relative(_: &Path) -> bool {
    false
}

pub fn stdout_file() -> Option<PathBuf> {
    None
}

pub fn is_redirection(_: &Path) -> bool {
    false
}

/// The time at which the file was made.
pub type Id = u64;

pub fn id(file: &Metadata) -> Id {
    file.creation_time()
}
