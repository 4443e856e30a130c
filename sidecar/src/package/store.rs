//! Keeps each server's package among Picket's own files, where no other command can see it.
//!
//! `packages/SERVER/files` is the package. `record.json` beside it is written last, and says what those files are.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use picket_platform::files;
use picket_proto::lock::{Contents, Lock};
use picket_proto::{to_json, token};
use serde::{Deserialize, Serialize};

use super::tool::FetchError;
use super::{Fetch, digest, in_time, npm, pypi};
use crate::error::UpstreamError;
use crate::sandbox::LocalCommand;

const LOCK_RETRY: Duration = Duration::from_millis(100);

/// The Node.js or Python that a package was installed for.
#[derive(Serialize, Deserialize)]
pub struct Runtime {
    pub program: PathBuf,
    /// The folder that the program cannot run without.
    pub libraries: Option<PathBuf>,
}

/// How one of a package's programs is started.
pub struct Launch {
    pub words: Vec<PathBuf>,
    /// The folders that go first on its PATH.
    pub search_path: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Record {
    /// A hash of the lock, of whether scripts were run, and of the folder, which installed files refer to.
    source: String,
    /// Of the files, as they were installed.
    digest: String,
    runtime: Runtime,
}

/// A package whose files have just been checked.
pub struct Installed {
    folder: PathBuf,
    lock: Lock,
    runtime: Runtime,
}

/// The folder for all that is kept for one server's package. It is made if it is missing.
pub(super) fn folder_of(fetch: Fetch<'_>) -> Result<PathBuf, FetchError> {
    let store = fetch.permissions.scratch.with_file_name("packages");
    let folder = store.join(fetch.server.as_str());
    files::private_dir(&folder)?;
    Ok(crate::sandbox::real_path(&folder)?)
}

/// Waits until no other process or task is at work in the folder.
async fn take_turn(folder: &Path) -> io::Result<File> {
    let file = File::create(folder.join("in-use"))?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_RETRY).await,
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}

async fn digest_of(folder: &Path) -> io::Result<String> {
    let folder = folder.to_owned();
    tokio::task::spawn_blocking(move || digest(&folder)).await?
}

async fn empty_folder(folder: &Path) -> io::Result<()> {
    let folder = folder.to_owned();
    let emptying = tokio::task::spawn_blocking(move || match fs::remove_dir_all(&folder) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => fs::create_dir(&folder),
    });
    emptying.await?
}

/// Fetches a package, unless it is here and is still as it was installed. `on_fetch` is called before a fetch begins.
pub async fn install(fetch: Fetch<'_>, lock: Lock, on_fetch: impl FnOnce()) -> Result<Installed, FetchError> {
    let own_folder = folder_of(fetch)?;
    let folder = own_folder.join("files");
    let record_path = own_folder.join("record.json");
    let source = token::digest(to_json(&(
        &lock,
        fetch.package.install_scripts,
        folder.to_string_lossy(),
    )));

    let runtime = in_time(async {
        let _turn = take_turn(&own_folder).await?;
        if let Ok(Some(record)) = files::load::<Record>(&record_path)
            && record.source == source
            && record.runtime.program.exists()
        {
            if digest_of(&folder).await.is_ok_and(|found| found == record.digest) {
                return Ok(record.runtime);
            }
            tracing::warn!(
                "the files of {}'s package have changed, so it is fetched again",
                fetch.server
            );
        }

        on_fetch();
        files::remove(&record_path)?;
        empty_folder(&folder).await?;
        let tools = fetch.tools(&folder);
        let runtime = match &lock.contents {
            Contents::Npm(packages) => npm::install(&tools, &lock, packages).await?,
            Contents::Pypi(requirements) => pypi::install(&tools, requirements).await?,
        };
        let record = Record {
            source,
            digest: digest_of(&folder).await?,
            runtime,
        };
        files::save(&record_path, &record)?;
        Ok(record.runtime)
    })
    .await?;
    Ok(Installed { folder, lock, runtime })
}

impl Installed {
    /// Makes a command whose first word names one of the package's programs run that program.
    pub fn apply_to(&self, command: &mut LocalCommand) -> Result<(), UpstreamError> {
        let name = command.words.first().cloned().unwrap_or_default();
        let package = &self.lock.package;
        let launch = match &self.lock.contents {
            Contents::Npm(packages) => npm::launch(&self.folder, &self.runtime, package, packages, &name),
            Contents::Pypi(_) => pypi::launch(&self.folder, &name),
        };
        let Launch { words, search_path } = launch.ok_or_else(|| {
            UpstreamError::other(format!(
                "package {package} has no program {name}; start its `command` with the name of one that it has"
            ))
        })?;
        command
            .words
            .splice(..1, words.iter().map(|word| word.display().to_string()));
        command.search_first(search_path)?;
        command.package_folder = Some(self.folder.clone());
        for path in self.runtime.libraries.iter().chain([&self.runtime.program]) {
            command.let_read(path);
        }
        Ok(())
    }
}
