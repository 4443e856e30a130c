//! Every route of the REST API, with one file for each area.
//!
//! A route is a path, a summary and a handler. In `ApiRequest<_, Input>`, `Input` is the query of a `GET` or the body
//! of a `POST`. The `_` is the permission, which the compiler infers from the `Authorized` that the service method
//! takes.

mod audit;
mod calls;
mod canaries;
mod fleet;
mod flow;
mod identity;
mod incidents;
mod laptops;
mod mcp_registry;
mod operators;
mod publishers;
mod readings;
mod requests;
mod resources;
mod reviews;
mod servers;
mod webhooks;

use super::table::Table;

pub fn table() -> Table {
    let mut table = Table::default();
    resources::add(&mut table);
    servers::add(&mut table);
    readings::add(&mut table);
    publishers::add(&mut table);
    reviews::add(&mut table);
    requests::add(&mut table);
    canaries::add(&mut table);
    webhooks::add(&mut table);
    calls::add(&mut table);
    flow::add(&mut table);
    audit::add(&mut table);
    incidents::add(&mut table);
    fleet::add(&mut table);
    laptops::add(&mut table);
    operators::add(&mut table);
    identity::add(&mut table);
    mcp_registry::add(&mut table);
    table
}
