//! What joined machines reach without Picket, by server or by person.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::model::DirectReport;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum By {
    Server,
    Person,
}

/// What the reports have on one server, or on one person.
#[derive(Default, Serialize)]
pub struct Row {
    pub servers: BTreeSet<String>,
    pub names: BTreeSet<String>,
    pub versions: BTreeSet<String>,
    pub clients: BTreeSet<String>,
    pub people: BTreeSet<String>,
    pub machines: BTreeSet<String>,
}

/// Those with the most people come first.
pub fn rows(reports: &[DirectReport], by: By) -> Vec<Row> {
    let mut rows: BTreeMap<&str, Row> = BTreeMap::new();
    for report in reports {
        for server in &report.servers {
            let key = match by {
                By::Server => server.label(),
                By::Person => &report.person,
            };
            let row = rows.entry(key).or_default();
            row.servers.insert(server.label().into());
            row.names.insert(server.name.clone());
            row.versions.extend(server.version.clone());
            row.clients.insert(server.client.clone());
            row.people.insert(report.person.clone());
            row.machines.insert(report.hostname.clone());
        }
    }
    let mut rows: Vec<_> = rows.into_values().collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.people.len()));
    rows
}
