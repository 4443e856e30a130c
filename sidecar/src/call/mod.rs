//! The one way to a server. [`pipeline`] lists a call's stages in order, and [`stages`] has one file for each.
//!
//! What passes between a server and a client besides the request and its answer, such as a notification or a sampling
//! request, goes through [`CallContext`], and so through the same `inspect`, `filter` and `remember` stages.

mod approval_queue;
mod consent;
mod context;
mod orders;
pub mod own_approvals;
mod peer;
mod pipeline;
mod quotas;
mod recorder;
mod relay;
mod server_messages;
mod services;
mod sign_in;
mod stages;
mod state;
mod stop;
mod target;
mod telemetry;
mod uris;

pub use approval_queue::ApprovalQueue;
pub use context::CallContext;
pub use peer::Peer;
pub use pipeline::{clear, forward};
pub use quotas::Quotas;
pub use recorder::Recorder;
pub use services::{PipelineState, Services};
pub use sign_in::Account;
pub use stages::reply::Answered;
pub use stages::resolve::Resolved;
pub use stages::route;
pub use state::Call;
pub use stop::{Failure, Recorded, Stop, record_stop};
pub use target::Target;
pub use telemetry::CallTelemetry;
pub use uris::mark_uris;
