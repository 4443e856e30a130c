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
//! run
//! program, gauges, status, reminders, shim
//! front, sync
//! gateway
//! handlers
//! call
//! callers, policy
//! client, upstream
//! package
//! credentials, sandbox
//! network, permissions, audit, memory_budget, open_files
//! state, own_files, lease, limits, control_socket, options
//! backoff, caller, clock, error, grpc_status, laptop, lines, window
//! ```

mod audit;
mod backoff;
mod call;
mod caller;
mod callers;
mod client;
mod clock;
pub mod control_socket;
pub mod credentials;
mod error;
mod front;
mod gateway;
mod gauges;
mod grpc_status;
mod handlers;
mod laptop;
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
mod reminders;
mod run;
mod sandbox;
mod shim;
mod state;
mod status;
mod sync;
mod upstream;
mod window;

pub use error::UpstreamError;
pub use front::Ready;
pub use laptop::Laptop;
pub use network::resolve_origin;
pub use options::Options;
pub use own_files::{OwnFiles, default_folder, note_own_files, note_own_files_in};
pub use permissions::HostPermissions;
pub use run::main;
pub use sandbox::{check_hiding, check_sandbox};
pub use shim::Shim;
pub use state::{enrolment_note, try_lock};
pub use status::{ServerState, ServerStatus, Status};
pub use sync::{SimulatedSidecar, registry_of, sidecar_of};
pub use upstream::{Inspection, InspectionOptions, inspect, probe};
