//! Reads a server for a reviewer, with the code that a sidecar reads it with.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use picket_mcp::capabilities::Capabilities;
use picket_mcp::revision::Revision;
use picket_proto::fingerprint::Definition;
use picket_proto::names::ServerName;
use picket_proto::policy::Entry;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use super::connection::Dial;
use super::{Fault, Reach, listing};
use crate::limits::CONNECT_TIMEOUT;

#[derive(Debug)]
pub struct Inspection {
    pub revision: Revision,
    pub definitions: Vec<Definition>,
    pub warnings: BTreeSet<String>,
}

/// A server can list more for a client that offers more, so it is read twice: offering nothing, and
/// offering everything.
pub async fn inspect(server: &ServerName, entry: &Entry, reach: &Reach) -> Result<Inspection, Fault> {
    let tasks = TaskTracker::new();
    let read = async |offered: Capabilities| {
        let on_stray = Arc::new(|wire: &Arc<super::Wire>, message| wire.decline(&message, "this is only a review"));
        let dial = Dial {
            server,
            destination: &entry.destination,
            credentials: reach.resolve(entry)?,
            offered,
            reach,
            tasks: &tasks,
            on_stray,
        };
        let connection = dial.connect().await?;
        let listing = listing::read(&connection).await?;
        connection.end_session().await;
        Ok((connection.revision, listing))
    };
    let both = async { Ok((read(Capabilities::NONE).await?, read(Capabilities::ALL).await?)) };
    let both = timeout(CONNECT_TIMEOUT, both).await.unwrap_or(Err(Fault::TimedOut(CONNECT_TIMEOUT.as_secs())));
    tasks.close();
    tasks.wait().await;
    let ((revision, mut least), (_, most)) = both?;
    let mut seen = HashSet::new();
    least.definitions.extend(most.definitions);
    least.definitions.retain(|definition| seen.insert(definition.fingerprint.clone()));
    Ok(Inspection { revision, definitions: least.definitions, warnings: &least.warnings | &most.warnings })
}
