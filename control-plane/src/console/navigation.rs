//! The console's sections, and the pages that each has as tabs.

use maud::{Markup, html};
use picket_domain::actor::Permission::{self, Administer, Ask, View};

use super::request::SignedIn;
use crate::service::Waiting;

/// A page's name, its path after `/console`, and what it takes to see it.
type Tab = (&'static str, &'static str, Permission);

struct Section {
    name: &'static str,
    /// The section's link leads to the first that the person may see.
    tabs: &'static [Tab],
    /// How many things wait for a person there.
    waiting: fn(Waiting) -> u64,
}

const fn section(name: &'static str, tabs: &'static [Tab]) -> Section {
    Section {
        name,
        tabs,
        waiting: |_| 0,
    }
}

const SECTIONS: [Section; 11] = [
    section("Overview", &[("Now", "", View), ("Posture", "/posture", View)]),
    Section {
        waiting: |waiting| waiting.approvals,
        ..section("Approvals", &[("Approvals", "/approvals", View)])
    },
    Section {
        waiting: |waiting| waiting.reviews,
        ..section("Reviews", &[("Reviews", "/reviews", View)])
    },
    Section {
        waiting: |waiting| waiting.requests,
        ..section(
            "Requests",
            &[("Asked for", "/requests", Ask), ("Catalog", "/catalog", Ask)],
        )
    },
    section(
        "Servers",
        &[("Registered", "/servers", View), ("Publishers", "/publishers", View)],
    ),
    section("Profiles", &[("Profiles", "/profiles", View)]),
    section(
        "Fleet",
        &[
            ("Sidecars", "/fleet", View),
            ("Laptops", "/laptops", View),
            ("Going round Picket", "/direct", View),
        ],
    ),
    Section {
        waiting: |waiting| waiting.disconnects,
        ..section(
            "Incident",
            &[
                ("Cut off", "/incident", View),
                ("A person's report", "/activity", View),
                ("Drills", "/drills", View),
            ],
        )
    },
    section("Audit", &[("Audit", "/audit", View)]),
    section(
        "Company",
        &[
            ("Teams", "/teams", View),
            ("Tokens", "/tokens", Administer),
            ("Webhooks", "/webhooks", View),
        ],
    ),
    section("Lab", &[("Lab", "/lab", View)]),
];

/// The tab that this request's page is, or lies under.
fn current_path(request: &SignedIn) -> String {
    match request.path.split('/').nth(2) {
        None => String::new(),
        Some("submit") => "/servers".into(),
        Some("disconnects") => "/incident".into(),
        Some(first) => format!("/{first}"),
    }
}

fn visible_tabs<'a>(request: &'a SignedIn, section: &Section) -> impl Iterator<Item = &'static Tab> + use<'a> {
    let exists = |path: &str| path != "/lab" || request.console.local.is_some();
    let tabs = section.tabs.iter();
    tabs.filter(move |(_, path, permission)| exists(path) && request.actor.can(*permission))
}

pub fn sections(request: &SignedIn, waiting: Waiting) -> Markup {
    let current = current_path(request);
    html! {
        nav #sections aria-label="Sections" data-follow {
            @for section in &SECTIONS {
                @if let Some((_, path, _)) = visible_tabs(request, section).next() {
                    @let is_current = section.tabs.iter().any(|(_, path, _)| *path == current);
                    @let count = (section.waiting)(waiting);
                    a href={ "/console" (path) } aria-current=[is_current.then_some("page")] {
                        (section.name)
                        @if count > 0 {
                            " "
                            span.count { (count) }
                        }
                    }
                }
            }
        }
    }
}

/// The tabs of the section, if the page is one of several.
pub fn tabs(request: &SignedIn) -> Markup {
    let here = request.path.trim_start_matches("/console");
    let has_here = |section: &&Section| section.tabs.len() > 1 && section.tabs.iter().any(|(_, path, _)| *path == here);
    html! {
        @if let Some(section) = SECTIONS.iter().find(has_here) {
            nav.tabs aria-label=(section.name) {
                @for (name, path, _) in visible_tabs(request, section) {
                    a href={ "/console" (path) } aria-current=[(*path == here).then_some("true")] { (name) }
                }
            }
        }
    }
}
