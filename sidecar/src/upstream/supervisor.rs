//! The task behind each link: it connects, has the definitions kept checked, and reconnects.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::announcements;
use super::checker::{self, MIN_READING_INTERVAL};
use super::connection::Connection;
use super::connector::Connector;
use super::link::{Link, MAX_RETRY_DELAY, State};
use super::pool::{Pool, SIDECAR_CALLER};
use crate::backoff::Backoff;
use crate::error::UpstreamError;
use crate::limits;

/// A connection that lasts this long was no crash loop, so the back-off starts afresh.
const STABLE_AFTER: Duration = Duration::from_secs(10);
/// How often a retired connection is asked whether its calls have ended.
const DRAIN_INTERVAL: Duration = Duration::from_millis(100);

/// Runs until the link is stopped, or fails in a way that only its caller can fix.
pub(super) async fn supervise(link: Arc<Link>, pool: Arc<Pool>) {
    let failure = link.stop.run_until_cancelled(keep_connected(&link, &pool)).await;
    link.state.send_replace(State::Down {
        error: failure.unwrap_or_else(UpstreamError::connection_closed),
        attempted_at: Instant::now(),
    });
    pool.remove_link(&link);
}

async fn keep_connected(link: &Arc<Link>, pool: &Arc<Pool>) -> UpstreamError {
    let mut backoff = Backoff::up_to(MAX_RETRY_DELAY);
    loop {
        let attempted_at = Instant::now();
        let Err(error) = run_connection(link, pool).await;
        // Only the caller can fix this, and their next call starts another link.
        if error.is_caller_specific() && link.owner.get().is_some_and(|owner| owner.as_str() != SIDECAR_CALLER) {
            pool.remove_link(link);
            return error;
        }
        if attempted_at.elapsed() > STABLE_AFTER {
            backoff.reset();
        }
        if error == UpstreamError::SessionLost && link.current().is_some() {
            pool.set_state(link, State::Starting { since: Instant::now() });
            sleep(MIN_READING_INTERVAL).await;
            continue;
        }
        pool.set_state(link, State::Down { error, attempted_at });
        link.wait_to_retry(&mut backoff).await;
    }
}

/// Makes one connection, and keeps it checked until it is retired.
async fn run_connection(link: &Arc<Link>, pool: &Arc<Pool>) -> Result<Infallible, UpstreamError> {
    let installed = pool.install().await?;
    let project = pool.stand_in_project(link)?;
    let connector = Connector {
        installed: installed.as_ref(),
        workspace: link
            .folder
            .as_deref()
            .or(project.as_ref().map(|project| project.folder.as_str())),
        ..pool.connector(link)?
    };
    let connected = timeout(limits::CONNECT_TIMEOUT, connector.connect()).await;
    drop(connector);
    drop(installed);
    let connection = Arc::new(connected.unwrap_or(Err(UpstreamError::timed_out(limits::CONNECT_TIMEOUT)))?);
    pool.spawn(attend(connection.clone(), link.stop.clone(), pool.clone()));
    let channel = connection.channel();
    let error = tokio::select! {
        biased;
        error = channel.until_retired() => error,
        error = checker::keep_checked(link, pool, &connection) => error,
    };
    channel.retire(error);
    Err(channel.until_retired().await)
}

/// Listens to a connection, and ends it once its link is stopped, or it is retired and its last call has ended.
async fn attend(connection: Arc<Connection>, stop: CancellationToken, pool: Arc<Pool>) {
    let channel = connection.channel();
    let listen = async {
        announcements::listen(&connection).await;
        std::future::pending::<Infallible>().await
    };
    let drained = async {
        channel.until_retired().await;
        while Arc::strong_count(&connection) > 1 {
            sleep(DRAIN_INTERVAL).await;
        }
    };
    tokio::select! {
        biased;
        () = stop.cancelled() => {}
        _ = channel.until_closed() => {}
        () = drained => {}
        never = listen => match never {},
    }
    channel.close(UpstreamError::connection_closed());
    let is_lost = channel.until_retired().await == UpstreamError::SessionLost;
    // A server that policy has disconnected is sent nothing more, not even the end of its session.
    if !is_lost && !pool.is_closed_by_policy() {
        connection.end_session().await;
    }
}
