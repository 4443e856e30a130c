//! Checks what each link lists against the policy, and reports the outcome.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use picket_guard::catalog::Catalog;
use picket_mcp::definition::DefinitionKind;
use picket_proto::policy::{ServerPolicy, Settings};
use tokio::time::{Instant, timeout_at};

use super::{Pool, PoolPolicy};
use crate::upstream::channel::Announced;
use crate::upstream::connection::Connection;
use crate::upstream::link::{CheckedConnection, Link, State};
use crate::upstream::listing::Listing;
use crate::upstream::report;

impl Pool {
    /// Checks every link's definitions against a new policy that has the same entry for the server.
    pub fn update(self: &Arc<Self>, settings: &Arc<Settings>, server: &Arc<ServerPolicy>) {
        let mut policy = self.policy.lock();
        let old = std::mem::replace(
            &mut *policy,
            PoolPolicy {
                settings: settings.clone(),
                server: server.clone(),
            },
        );
        if is_same(&old.settings, settings) && is_same(&old.server, server) {
            return;
        }
        self.catalog_of_pins.lock().take();
        self.recheck_seconds.send_replace(settings.recheck_seconds);
        if !old.server.locks().eq(server.locks()) {
            drop(policy);
            return self.restart();
        }
        let known: HashSet<_> = old.server.pins.iter().map(|pin| &pin.definition.fingerprint).collect();
        let pinned = server.pins.iter().map(|pin| &pin.definition.fingerprint);
        let added: HashSet<_> = pinned.filter(|fingerprint| !known.contains(fingerprint)).collect();
        let mut catalogs = HashMap::new();
        for link in self.all_links() {
            let Some(checked) = link.current() else { continue };
            // A reviewer has seen something that this link has not, so the server may have changed unannounced.
            let listed = checked.listing.definitions.iter().map(|live| &live.fingerprint);
            if listed.filter(|fingerprint| added.contains(fingerprint)).count() < added.len() {
                checked.connection.channel().suspect_definitions();
            }
            let build = || Arc::new(Catalog::build(settings, server, &checked.listing.definitions));
            let catalog = catalogs.entry(Arc::as_ptr(&checked.listing)).or_insert_with(build);
            let rechecked = CheckedConnection {
                connection: checked.connection.clone(),
                catalog: catalog.clone(),
                listing: checked.listing.clone(),
                announced: checked.announced,
            };
            link.state.send_replace(State::Up(Arc::new(rechecked)));
        }
        self.report();
    }

    /// What a caller who must sign in first is shown, so that there is a tool to call.
    pub fn catalog_before_sign_in(&self) -> Option<Arc<Catalog>> {
        self.entry
            .auth
            .as_ref()?
            .takes_sign_in()
            .then(|| self.catalog_of_pins())
    }

    /// For showing a server that has not been read. No call goes by it.
    pub fn catalog_of_pins(&self) -> Arc<Catalog> {
        let policy = self.policy.lock();
        let build = || Arc::new(Catalog::of_pins(&policy.settings, &policy.server));
        self.catalog_of_pins.lock().get_or_insert_with(build).clone()
    }

    /// Makes the next call wait for the definitions, as if the server had announced a change.
    pub fn refresh_definitions(&self) {
        for checked in self.all_links().iter().filter_map(|link| link.current()) {
            checked.connection.channel().announce_definitions();
        }
    }

    pub(in crate::upstream) fn pinned_kinds(&self) -> BTreeSet<DefinitionKind> {
        self.policy
            .lock()
            .server
            .pins
            .iter()
            .map(|pin| pin.definition.kind)
            .collect()
    }

    pub(in crate::upstream) fn recheck_interval(&self) -> Duration {
        Duration::from_secs((*self.recheck_seconds.borrow()).into())
    }

    /// Returns when it is time to read the definitions again, by the newest policy's interval.
    pub(in crate::upstream) async fn recheck_due(&self) {
        let since = Instant::now();
        let mut seconds = self.recheck_seconds.subscribe();
        loop {
            let interval = Duration::from_secs((*seconds.borrow_and_update()).into());
            if timeout_at(since + interval, seconds.changed()).await.is_err() {
                return;
            }
        }
    }

    /// Checks a listing that has just been read, and marks its link as up. Returns the copy that is kept.
    pub(in crate::upstream) fn check_listing(
        &self,
        link: &Link,
        connection: &Arc<Connection>,
        listing: Listing,
        announced: Announced,
    ) -> Arc<Listing> {
        let policy = self.policy.lock();
        let links = self.all_links();
        let mut known = links.iter().filter_map(|link| link.current());
        let (catalog, listing) = match known.find(|checked| *checked.listing == listing) {
            Some(same) => (same.catalog.clone(), same.listing.clone()),
            None => {
                let catalog = Catalog::build(&policy.settings, &policy.server, &listing.definitions);
                (Arc::new(catalog), Arc::new(listing))
            }
        };
        let is_as_before = link.current().is_some_and(|before| {
            Arc::ptr_eq(&before.catalog, &catalog) && before.announced.resources == announced.resources
        });
        let checked = CheckedConnection {
            connection: connection.clone(),
            catalog,
            listing: listing.clone(),
            announced,
        };
        link.state.send_replace(State::Up(Arc::new(checked)));
        if !is_as_before {
            self.report();
        }
        listing
    }

    pub(in crate::upstream) fn set_state(&self, link: &Link, state: State) {
        let _policy = self.policy.lock();
        link.state.send_replace(state);
        self.report();
    }

    fn report(&self) {
        self.context.changes.send_replace(());
        let states: Vec<State> = self
            .all_links()
            .iter()
            .map(|link| link.state.borrow().clone())
            .collect();
        if !self.closed.is_cancelled() {
            report::publish(&self.context.reports, &self.name, &self.entry, &states);
        }
    }
}

fn is_same<T: PartialEq>(one: &Arc<T>, other: &Arc<T>) -> bool {
    Arc::ptr_eq(one, other) || one == other
}
