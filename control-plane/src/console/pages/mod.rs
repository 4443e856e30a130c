//! One module for each page: `view` shows it, and `handle_form` takes what its forms post.
//! The private modules are parts of pages.

mod acknowledgements;
pub mod activity;
pub mod approvals;
pub mod audit;
pub mod blast_radius;
mod blast_radius_map;
pub mod catalog;
pub mod change;
pub mod delete;
mod deprecation;
pub mod direct;
pub mod disconnect;
pub mod drills;
mod evidence;
mod examination;
pub mod fleet;
mod history;
pub mod incident;
pub mod incidents;
pub mod intake;
mod labels;
pub mod laptops;
pub mod overview;
pub mod posture;
pub mod profile;
pub mod profiles;
pub mod publisher;
pub mod publishers;
mod replay;
pub mod requests;
pub mod review;
pub mod review_decision;
pub mod reviews;
pub mod server;
pub mod servers;
pub mod submit;
pub mod teams;
pub mod tokens;
pub mod webhooks;

/// What nearly every page uses.
pub(super) mod prelude {
    pub use std::sync::Arc;

    pub use maud::{Markup, html};
    pub use picket_domain::actor::Permission;
    pub use picket_domain::error::{Error, Result};

    pub use crate::console::components::*;
    pub use crate::console::fields::{Fields, url};
    pub use crate::console::forms::*;
    pub use crate::console::layout::Page;
    pub use crate::console::notice::Notice;
    pub use crate::console::reply::Reply;
    pub use crate::console::request::{PageRequest, SignedIn};
    pub use crate::service::can;
}
