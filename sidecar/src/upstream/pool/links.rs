//! Finds or starts the link for a caller, and retires links that are no longer needed.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use picket_guard::defences::server_requests;
use picket_mcp::capabilities::Capabilities;
use picket_proto::names::Caller;
use picket_proto::policy::Destination;
use tokio::time::timeout;

use super::Pool;
use crate::credentials::Bearer;
use crate::error::UpstreamError;
use crate::upstream::link::{CheckedConnection, Link, LinkHandle, Purpose};
use crate::upstream::supervisor::supervise;
use crate::upstream::user::{Audience, LinkUser};
use crate::{clock, limits, open_files};

impl Pool {
    /// The caller's link, once its definitions have been checked. `root` is the client's first, if it was asked for that.
    pub async fn link_for_call(
        self: &Arc<Self>,
        user: LinkUser<'_>,
        root: Option<&Path>,
    ) -> Result<LinkHandle, UpstreamError> {
        let folder = self.folder_for(user, root)?;
        let link = self.checked_link(user, folder, Purpose::Call).await?;
        link.checked.connection.channel().roots_request.wait().await;
        Ok(link)
    }

    /// As [`Self::link_for_call`], with a shorter wait, so that one slow server does not hold up a merged list.
    pub async fn link_for_list(self: &Arc<Self>, user: LinkUser<'_>) -> Result<LinkHandle, UpstreamError> {
        let mut startup_wait = match self.entry.destination {
            Destination::Local { .. } => limits::LIST_WAIT_LOCAL,
            Destination::Remote { .. } => limits::LIST_WAIT_REMOTE,
        };
        if self.links.lock().iter().any(|link| link.is_failing(startup_wait)) {
            startup_wait = limits::LIST_CHECK_WAIT;
        }
        let folder = match self.folder_for(user, None) {
            Err(UpstreamError::NoFolder) => Some(self.last_folder(user).ok_or(UpstreamError::NoFolder)?),
            folder => folder?,
        };
        self.checked_link(user, folder, Purpose::List { startup_wait }).await
    }

    /// The definitions for a merged list. While the caller's own link is slow to start, another's reading stands in:
    /// it shows only pins, and is no way to make a call.
    pub async fn reading_for_list(
        self: &Arc<Self>,
        user: LinkUser<'_>,
    ) -> Result<Arc<CheckedConnection>, UpstreamError> {
        let mut own = std::pin::pin!(self.link_for_list(user));
        if let Ok(link) = timeout(limits::LIST_CHECK_WAIT, &mut own).await {
            return Ok(link?.checked);
        }
        let offered = self.capabilities_to_offer(user.capabilities);
        // What a server lists for one caller's token is that caller's alone.
        let is_alike = |link: &&Arc<Link>| link.offered == offered && link.bearer.is_none();
        let other = self.all_links().iter().filter(is_alike).find_map(|link| link.current());
        match other {
            Some(checked) => Ok(checked),
            None => Ok(own.await?.checked),
        }
    }

    async fn checked_link(
        self: &Arc<Self>,
        user: LinkUser<'_>,
        folder: Option<String>,
        purpose: Purpose,
    ) -> Result<LinkHandle, UpstreamError> {
        let bearer = self.bearer(user.authenticated);
        if let Some(bearer) = &bearer {
            Box::pin(wait_for_token(bearer, purpose.token_wait())).await?;
        }
        loop {
            let link = self.find_or_start_link(user, folder.as_deref(), bearer.as_ref())?;
            let checked = link.wait_until_checked(purpose).await;
            if link.stop.is_cancelled() && !self.closed.is_cancelled() {
                // It has made room for another link.
                self.remove_link(&link);
                continue;
            }
            if checked.is_err() && link.is_starting() && self.is_fetching.load(Relaxed) {
                return Err(UpstreamError::Fetching);
            }
            let checked = checked?;
            // A link that was shared may have connected again and been given a session.
            if link.serves(user, Some(&checked)) {
                return Ok(LinkHandle { link, checked });
            }
        }
    }

    /// The caller's connection if one is up, without starting one or waiting.
    pub fn current_connection(&self, user: LinkUser<'_>) -> Option<Arc<CheckedConnection>> {
        let offered = self.capabilities_to_offer(user.capabilities);
        let links = self.links.lock();
        links
            .iter()
            .filter(|link| link.offered == offered)
            .filter(|link| link.owner.get().is_none() || link.serves(user, link.current().as_deref()))
            .find_map(|link| link.current())
    }

    /// What the server is told that a client can do. Tasks are offered request by request.
    fn capabilities_to_offer(&self, client: Capabilities) -> Capabilities {
        let allowed = server_requests::allowed(&self.policy.lock().settings, &self.entry);
        (client & allowed).without(Capabilities::TASKS)
    }

    fn find_or_start_link(
        self: &Arc<Self>,
        user: LinkUser<'_>,
        folder: Option<&str>,
        bearer: Option<&Arc<Bearer>>,
    ) -> Result<Arc<Link>, UpstreamError> {
        let caller = user.caller();
        let offered = self.capabilities_to_offer(user.capabilities);
        let mut links = self.links.lock();
        if self.closed.is_cancelled() {
            return Err(UpstreamError::connection_closed());
        }
        let is_alike = |link: &&Arc<Link>| link.offered == offered && link.folder.as_deref() == folder;
        for link in links.iter().filter(is_alike) {
            // The caller claims a link that has no owner yet.
            link.owner.get_or_init(|| caller.clone());
            if link.serves(user, link.current().as_deref()) {
                return Ok(link.clone());
            }
        }
        let audience = Audience::of(offered, folder.is_some(), user.window);
        if audience.is_window() {
            make_room_for_window(&mut links, caller);
        }
        make_room(&mut links)?;
        let link = self.start_link(offered, audience, folder.map(Into::into), bearer.cloned())?;
        link.owner.get_or_init(|| caller.clone());
        links.push(link.clone());
        Ok(link)
    }

    pub(super) fn start_link(
        self: &Arc<Self>,
        offered: Capabilities,
        audience: Audience,
        folder: Option<String>,
        bearer: Option<Arc<Bearer>>,
    ) -> Result<Arc<Link>, UpstreamError> {
        let link = Arc::new(Link::new(offered, audience, folder, bearer, self.closed.child_token()));
        let files = match self.entry.destination {
            Destination::Local { .. } => open_files::PER_LOCAL_LINK,
            Destination::Remote { .. } => open_files::PER_REMOTE_LINK,
        };
        self.context.link_budget.admit(&link, files)?;
        self.spawn(supervise(link.clone(), self.clone()));
        Ok(link)
    }

    /// A copy of the list, so that its lock is not held while the links are used.
    pub(super) fn all_links(&self) -> Vec<Arc<Link>> {
        self.links.lock().clone()
    }

    pub(in crate::upstream) fn remove_link(&self, link: &Arc<Link>) {
        self.links.lock().retain(|other| !Arc::ptr_eq(other, link));
        self.context.changes.send_replace(());
    }

    /// Ends every link, since the code that they run is no longer the approved one.
    pub(super) fn restart(self: &Arc<Self>) {
        retire(&mut self.links.lock(), |_| true);
        self.start_first_link();
        self.context.changes.send_replace(());
    }

    /// Ends each link that is up, since the files that it runs from are to be replaced.
    pub(super) fn retire_connected(&self) {
        retire(&mut self.links.lock(), |link| link.current().is_some());
    }

    /// Ends a caller's sessions, which were opened with a token that is no longer theirs.
    pub fn end_sessions_of(&self, caller: &Caller) {
        retire(&mut self.links.lock(), |link| link.owner.get() == Some(caller));
        self.context.changes.send_replace(());
    }

    /// Drops these callers' tokens, and ends their sessions and processes. A link that others can share stays.
    pub fn disconnect_callers(&self, is_disconnected: impl Fn(&Caller) -> bool) {
        self.retain_callers(|caller| !is_disconnected(caller));
        let is_shared = |link: &Link| link.current().is_some_and(|checked| checked.is_shareable());
        retire(&mut self.links.lock(), |link| {
            link.owner.get().is_some_and(&is_disconnected) && !is_shared(link)
        });
    }

    /// Closes links that have long been idle, or whose window has closed, except the one used last.
    pub fn retire_idle(&self) {
        let mut links = self.links.lock();
        let last_use = links
            .iter()
            .map(|link| link.used_at.load(Relaxed))
            .max()
            .unwrap_or_default();
        let cutoff = clock::uptime() - limits::IDLE_LINK.as_millis() as i64;
        retire(&mut links, |link| {
            let used_at = link.used_at.load(Relaxed);
            is_idle(link) && used_at < last_use && (used_at < cutoff || link.audience.has_left())
        });
    }
}

async fn wait_for_token(bearer: &Arc<Bearer>, max_wait: Duration) -> Result<(), UpstreamError> {
    let Ok(token) = timeout(max_wait, bearer.token()).await else {
        let why = format!(
            "the authorization server did not answer within {} s",
            max_wait.as_secs()
        );
        return Err(UpstreamError::NoToken(why));
    };
    token?;
    Ok(())
}

/// Before a link is added, retires those that are nobody's and, at the limit, the one idle longest.
fn make_room(links: &mut Vec<Arc<Link>>) -> Result<(), UpstreamError> {
    retire(links, |link| {
        link.owner.get().is_none() || is_idle(link) && link.audience.has_left()
    });
    let oldest_use = if links.len() >= limits::LINKS_PER_SERVER {
        links
            .iter()
            .filter(|link| is_idle(link))
            .map(|link| link.used_at.load(Relaxed))
            .min()
    } else {
        None
    };
    let is_longest_idle = |link: &Arc<Link>| is_idle(link) && Some(link.used_at.load(Relaxed)) == oldest_use;
    retire(links, is_longest_idle);
    if links.len() >= limits::LINKS_PER_SERVER {
        return Err(UpstreamError::other(format!(
            "it has reached the limit of {} sessions",
            limits::LINKS_PER_SERVER
        )));
    }
    Ok(())
}

/// At the limit, retires the link of this caller's window that has been idle longest.
fn make_room_for_window(links: &mut Vec<Arc<Link>>, caller: &Caller) {
    let own = || {
        links
            .iter()
            .filter(|link| link.audience.is_window() && link.owner.get() == Some(caller))
    };
    if own().count() < limits::WINDOW_LINKS {
        return;
    }
    let oldest = own()
        .filter(|link| is_idle(link))
        .min_by_key(|link| link.used_at.load(Relaxed));
    let oldest = oldest.map(Arc::as_ptr);
    retire(links, |link| Some(Arc::as_ptr(link)) == oldest);
}

fn is_idle(link: &Arc<Link>) -> bool {
    Arc::strong_count(link) <= Link::IDLE_HOLDERS
}

/// Removes and stops the links that `should_retire` picks.
fn retire(links: &mut Vec<Arc<Link>>, should_retire: impl Fn(&Arc<Link>) -> bool) {
    for link in links.extract_if(.., |link| should_retire(link)) {
        link.stop.cancel();
    }
}
