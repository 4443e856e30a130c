//! The pure stages of a call. The sidecar's `call` module runs them between those that do I/O:
//!
//! ```text
//! route > ADMIT > connect > RESOLVE > INSPECT > meter > approve > record > relay > RECHECK > FILTER > remember > reply
//! ```
//!
//! A stage takes the policy, the caller, the call and the time, and changes none of them. It adds what it notices to
//! `findings`, whether or not it refuses. Each stage lists its defences in order, one to a line.

mod admit;
mod explain;
mod filter;
mod inspect;
mod recheck;
mod resolve;
mod simulate;
#[cfg(test)]
mod tests;

pub use admit::{Admission, admit};
pub use explain::{Explanation, Hypothetical, Prediction, explain};
pub use filter::{Filtered, filter};
pub use inspect::{Concern, Inspection, Verdict, inspect};
pub use recheck::recheck;
pub use resolve::{Lookup, Resolution, resolve};
pub use simulate::{Routed, SimulatedCall, Simulator};
