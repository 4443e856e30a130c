//! The sidecar: an agent's only MCP server.
//!
//! ```text
//! agent ──▶ front ──▶ handlers ──▶ call ──▶ upstream ──▶ servers
//!                                  │  ▲
//!                            audit ▼  │ policy
//!                                  sync ◀──gRPC──▶ control plane
//! ```
//!
//! A module imports only from the lines below its own:
//!
//! ```text
//! run, program, gauges
//! front, sync
//! gateway
//! handlers
//! call
//! callers, policy
//! client, upstream
//! package
//! credentials, sandbox
//! network, permissions, audit, memory_budget, open_files
//! state, own_files, lease, limits
//! backoff, caller, clock, error, grpc_status, lines, options, window
//! ```

mod audit;
mod backoff;
mod call;
mod caller;
mod callers;
mod client;
mod clock;
pub mod credentials;
mod error;
mod front;
mod gateway;
mod gauges;
mod grpc_status;
mod handlers;
mod lease;
mod limits;
mod lines;
mod memory_budget;
mod network;
mod open_files;
mod options;
mod own_files;
pub mod package;
mod permissions;
mod policy;
pub mod program;
mod readiness_probe;
mod run;
mod sandbox;
mod state;
mod sync;
mod upstream;
mod window;

pub use error::UpstreamError;
pub use front::Ready;
pub use network::resolve_origin;
pub use options::Options;
pub use own_files::{OwnFiles, default_folder, note_own_files, note_own_files_in};
pub use permissions::HostPermissions;
pub use run::main;
pub use sandbox::{check_hiding, check_sandbox};
pub use state::enrolment_note;
pub use sync::{SimulatedSidecar, registry_of};
pub use upstream::{Inspection, InspectionOptions, inspect, probe};
