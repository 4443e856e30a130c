//! The policy that the sidecar enforces now. `sync` gets it from the control plane.

mod active;
mod current;

pub use active::ActivePolicy;
pub use current::CurrentPolicy;
use picket_guard::Refusal;
use picket_proto::account::ServiceAccount;
use picket_proto::policy::{Defence, Destination, ServerPolicy};

fn no_policy() -> Refusal {
    Refusal::new(
        Defence::Lease,
        "this sidecar has no policy yet, because it has not reached its control plane",
    )
}

fn account_unbound(account: &ServiceAccount) -> Refusal {
    let reason = format!(
        "this profile's `serviceAccounts` no longer has {account}; if another profile has it now, restart the pod"
    );
    Refusal::new(Defence::Lease, reason)
}

fn lease_expired() -> Refusal {
    let reason = "this sidecar's lease has run out or been withdrawn, and its control plane has not renewed it";
    Refusal::new(Defence::Lease, reason)
}

/// Under the offline allowance only local servers are used.
fn check_offline(server: &ServerPolicy) -> Result<(), Refusal> {
    if matches!(server.entry.destination, Destination::Local { .. }) {
        return Ok(());
    }
    let reason = "this machine has been out of touch with its control plane for longer than its lease, \
        so only local servers are used until it is back";
    Err(Refusal::new(Defence::Lease, reason))
}
