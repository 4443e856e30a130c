//! Has a server's package fetched and checked before a link connects.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use picket_proto::lock::Lock;
use picket_proto::policy::Package;

use super::Pool;
use crate::error::UpstreamError;
use crate::package::{self, Fetch, Installed};

impl Pool {
    /// None if the entry has no package to fetch. The fetch goes on even if the link that began it is retired.
    pub(in crate::upstream) async fn install(self: &Arc<Self>) -> Result<Option<Installed>, UpstreamError> {
        let package = self.entry.destination.fetched_package();
        let Some(package) = package.filter(|_| self.context.permissions.commands).cloned() else {
            return Ok(None);
        };
        let turn = self.install_turn.clone().lock_owned().await;
        let lock = self.pinned_lock(&package)?;
        let pool = self.clone();
        let task = self.context.tasks.spawn(async move {
            let installed = pool.closed.run_until_cancelled(pool.fetch(&package, lock)).await;
            pool.is_fetching.store(false, Relaxed);
            drop(turn);
            installed.unwrap_or_else(|| Err(UpstreamError::connection_closed()))
        });
        task.await.map_err(UpstreamError::other)?.map(Some)
    }

    fn pinned_lock(&self, package: &Package) -> Result<Lock, UpstreamError> {
        let server = self.policy.lock().server.clone();
        let mut locks = server.locks().filter_map(|pinned| Lock::parse(&pinned.text).ok());
        match (locks.next(), locks.next()) {
            (Some(lock), None) if lock.is_of(package) => Ok(lock),
            _ => Err(UpstreamError::other(format!(
                "no lock of its package is pinned; have a reviewer run `picket server approve {}`",
                self.name
            ))),
        }
    }

    async fn fetch(&self, package: &Package, lock: Lock) -> Result<Installed, UpstreamError> {
        let fetch = Fetch {
            server: &self.name,
            package,
            permissions: &self.context.permissions,
            may_be_exposed: self.may_be_exposed,
        };
        let on_fetch = || {
            tracing::info!("fetching {} {} for {}", package.name, package.version, self.name);
            self.is_fetching.store(true, Relaxed);
            self.retire_connected();
        };
        package::install(fetch, lock, on_fetch).await.map_err(|error| {
            tracing::warn!("{}: {error}", self.name);
            UpstreamError::Other(error.reason)
        })
    }
}
