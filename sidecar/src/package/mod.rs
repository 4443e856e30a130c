//! The code that a command runs: locked for a review, fetched once, and checked before each start.
//!
//! ```text
//! review:   lock ──▶ npm | pypi ──▶ a Lock, which is pinned
//! sidecar:  a pinned Lock ──▶ store ──▶ npm | pypi ──▶ Installed ──▶ a LocalCommand
//! ```

mod digest;
mod npm;
mod pypi;
mod store;
mod tool;

use std::path::Path;

use picket_proto::lock::Lock;
use picket_proto::names::ServerName;
use picket_proto::policy::{Ecosystem, Package};
use tokio::time::timeout;

pub(crate) use self::digest::check;
pub use self::digest::digest;
pub(crate) use self::store::{Installed, install};
pub use self::tool::FetchError;
use self::tool::{Scripts, Tools};
use crate::limits::FETCH_TIMEOUT;
use crate::permissions::HostPermissions;

/// The server that a package is fetched for, and what its install scripts are held to.
#[derive(Clone, Copy)]
pub(crate) struct Fetch<'a> {
    pub server: &'a ServerName,
    pub package: &'a Package,
    pub permissions: &'a HostPermissions,
    pub may_be_exposed: bool,
}

impl<'a> Fetch<'a> {
    fn tools(self, folder: &'a Path) -> Tools<'a> {
        let scripts = Scripts {
            server: self.server,
            permissions: self.permissions,
            may_be_exposed: self.may_be_exposed,
        };
        Tools {
            folder,
            scripts: self.package.install_scripts.then_some(scripts),
        }
    }
}

async fn in_time<T>(work: impl Future<Output = Result<T, FetchError>>) -> Result<T, FetchError> {
    let minutes = FETCH_TIMEOUT.as_secs() / 60;
    let late = |_| FetchError::new(format!("its package was not fetched within {minutes} minutes"));
    timeout(FETCH_TIMEOUT, Box::pin(work)).await.map_err(late)?
}

async fn resolve(tools: &Tools<'_>, ecosystem: Ecosystem, name: &str, range: &str) -> Result<Lock, FetchError> {
    if !ecosystem.is_name(name) || !ecosystem.is_range(range) {
        return Err(FetchError::new("it names no package of a registry"));
    }
    match ecosystem {
        Ecosystem::Npm => in_time(npm::resolve(tools, name, range)).await,
        Ecosystem::Pypi => in_time(pypi::resolve(tools, name, range)).await,
    }
}

/// Locks the newest version in `range`, by this machine's registry. None of the package's code is run.
pub async fn newest(ecosystem: Ecosystem, name: &str, range: &str) -> Result<Lock, FetchError> {
    let folder = tempfile::tempdir()?;
    let tools = Tools {
        folder: folder.path(),
        scripts: None,
    };
    resolve(&tools, ecosystem, name, range).await
}

/// Locks an entry's package for a reviewer.
pub(crate) async fn lock(fetch: Fetch<'_>, ecosystem: Ecosystem) -> Result<Lock, FetchError> {
    let Package { name, version, .. } = fetch.package;
    let range = match ecosystem {
        Ecosystem::Npm => version.clone(),
        Ecosystem::Pypi => format!("=={version}"),
    };
    let folder = tempfile::tempdir_in(store::folder_of(fetch)?)?;
    let lock = resolve(&fetch.tools(folder.path()), ecosystem, name, &range).await?;
    // PyPI has several spellings of one version.
    Ok(Lock {
        version: version.clone(),
        ..lock
    })
}
