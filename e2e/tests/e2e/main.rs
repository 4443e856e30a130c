//! Black-box tests. Each runs the real binaries on its own Postgres, and judges by what servers
//! received and what clients got. They are one program so that it is linked once.
#![cfg(test)]

mod approvals;
mod audit;
mod bad_input;
mod catalog;
mod data;
mod fleet;
mod front;
mod up;

use picket_e2e::*;

/// Made up, like every secret here.
const PASSWORD: &str = "made-up-Hunter42x";
const PHONE: &str = "+1 202 555 0199";

/// A server whose `owner` tool returns [`PHONE`].
fn crm(revision: &'static str) -> Fixture {
    let crm = Fixture::http(revision);
    crm.tool("owner", |_| text(json!({"name": "Ida Marchetti", "phone": PHONE}).to_string()));
    crm
}

/// Every client era with every server era.
fn pairings() -> impl Iterator<Item = (&'static str, &'static str)> {
    ERAS.into_iter().flat_map(|client| ERAS.map(|server| (client, server)))
}

/// A server's name for its era.
fn era(revision: &str) -> &'static str {
    if revision == STATELESS { "new" } else { "old" }
}

/// A server of each era, set up alike.
fn both_eras(set_up: impl Fn(&Fixture)) -> impl Fn(&str) -> Fixture {
    let servers = ERAS.map(Fixture::http);
    servers.iter().for_each(set_up);
    move |revision| servers.iter().find(|server| server.revision == revision).unwrap().clone()
}
