//! Reads a server's definitions for a reviewer, with the same code that a sidecar uses.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use picket_mcp::capabilities::Capabilities;
use picket_mcp::definition::LISTS;
use picket_proto::fingerprint::Definition;
use picket_proto::names::ServerName;
use picket_proto::policy::{Destination, Entry, WORKSPACE_FOLDER};
use picket_proto::token::Secret;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use super::channel::RpcChannel;
use super::connector::Connector;
use super::listing::{self, Listing};
use crate::credentials::ResolvedCredentials;
use crate::error::UpstreamError;
use crate::limits::CONNECT_TIMEOUT;
use crate::package::{self, Fetch, FetchError, Installed};
use crate::permissions::HostPermissions;
use crate::sandbox::{self, EmptyProject};

#[derive(Debug)]
pub struct Inspection {
    pub definitions: Vec<Definition>,
    pub warnings: BTreeSet<String>,
}

#[derive(Clone, Copy, Default)]
pub struct InspectionOptions<'a> {
    pub token: Option<&'a Secret>,
    /// Whether an exception lets its command start where Picket's own files cannot be hidden.
    pub may_be_exposed: bool,
    /// What `${workspaceFolder}` stands for. With none, it is an empty project.
    pub workspace: Option<&'a Path>,
}

/// Connects to a server only to read its definitions, and then disconnects.
#[derive(Clone, Copy)]
pub(super) struct OneOffReader<'a> {
    pub server: &'a ServerName,
    pub destination: &'a Destination,
    pub permissions: &'a HostPermissions,
    pub may_be_exposed: bool,
    pub installed: Option<&'a Installed>,
    pub workspace: Option<&'a str>,
    pub time_limit: Duration,
}

/// For a server that limits the rate of requests: 1, 2, 4 and 8 seconds.
fn rate_limit_waits() -> ExponentialBuilder {
    ExponentialBuilder::new().with_max_times(4)
}

impl OneOffReader<'_> {
    pub async fn read(
        &self,
        credentials: ResolvedCredentials,
        offered: Capabilities,
    ) -> Result<Listing, UpstreamError> {
        let tasks = TaskTracker::new();
        let decline = |channel: &Arc<RpcChannel>, message| channel.decline(&message, "this is only a review");
        let read = async {
            let connector = Connector {
                server: self.server,
                destination: self.destination,
                credentials,
                offered,
                permissions: self.permissions,
                may_be_exposed: self.may_be_exposed,
                installed: self.installed,
                workspace: self.workspace,
                tasks: &tasks,
                on_unsolicited: Arc::new(decline),
            };
            let connect = || connector.connect();
            let connection = connect
                .retry(rate_limit_waits())
                .when(UpstreamError::is_rate_limit)
                .await?;
            let read = || {
                let kinds = LISTS.iter().map(|listed| listed.kind).collect();
                listing::read(&connection, listing::Expected { kinds, previous: None })
            };
            let listing = read
                .retry(rate_limit_waits())
                .when(UpstreamError::is_rate_limit)
                .await?;
            connection.end_session().await;
            Ok(listing)
        };
        let listing = timeout(self.time_limit, read)
            .await
            .unwrap_or(Err(UpstreamError::timed_out(self.time_limit)));
        tasks.close();
        tasks.wait().await;
        listing
    }
}

/// Locks the entry's package afresh and installs it, if it is one to fetch. Returns the lock, for the reviewer to pin.
async fn lock_and_install(
    server: &ServerName,
    entry: &Entry,
    permissions: &HostPermissions,
    may_be_exposed: bool,
) -> Result<Option<(Definition, Installed)>, UpstreamError> {
    let package = entry.destination.fetched_package().filter(|_| permissions.commands);
    let Some((package, ecosystem)) = package.and_then(|package| Some((package, package.ecosystem?))) else {
        return Ok(None);
    };
    let fetch = Fetch {
        server,
        package,
        permissions,
        may_be_exposed,
    };
    let failed = |error: FetchError| UpstreamError::other(error);
    let lock = package::lock(fetch, ecosystem).await.map_err(failed)?;
    let definition = lock.to_definition().map_err(UpstreamError::other)?;
    let installed = package::install(fetch, lock, || {}).await.map_err(failed)?;
    Ok(Some((definition, installed)))
}

/// A server can list more for a client that offers more, so it is read twice: offering nothing, and
/// offering everything.
pub async fn inspect(
    server: &ServerName,
    entry: &Entry,
    permissions: &HostPermissions,
    options: InspectionOptions<'_>,
) -> Result<Inspection, UpstreamError> {
    let InspectionOptions {
        token,
        may_be_exposed,
        workspace,
    } = options;
    let workspace = workspace
        .map(|folder| sandbox::workspace_folder(folder, &permissions.own_files))
        .transpose()?;
    let needs_project = workspace.is_none() && entry.destination.uses(WORKSPACE_FOLDER);
    let project = needs_project
        .then(|| EmptyProject::new(&entry.destination))
        .transpose()?;
    let (lock, installed) = lock_and_install(server, entry, permissions, may_be_exposed)
        .await?
        .unzip();
    let reader = OneOffReader {
        server,
        destination: &entry.destination,
        permissions,
        may_be_exposed,
        installed: installed.as_ref(),
        workspace: workspace
            .as_deref()
            .or(project.as_ref().map(|project| project.folder.as_str())),
        time_limit: CONNECT_TIMEOUT,
    };
    let credentials = || ResolvedCredentials::read_with_token(permissions, entry, token);
    let least = reader.read(credentials()?, Capabilities::NONE).await?;
    let most = reader.read(credentials()?, Capabilities::ALL).await?;

    let mut definitions = least.definitions;
    definitions.extend(most.definitions);
    definitions.extend(lock);
    let mut seen = HashSet::new();
    definitions.retain(|definition| seen.insert(definition.fingerprint.clone()));
    Ok(Inspection {
        definitions,
        warnings: &least.warnings | &most.warnings,
    })
}
