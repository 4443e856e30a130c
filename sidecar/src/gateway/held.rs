//! The memory that open requests and unread results may take together.

use picket_mcp::message::{Reply, RpcError};
use tokio::sync::OwnedSemaphorePermit;

use super::{Gateway, busy};
use crate::limits;

/// A share of [`limits::HELD_BYTES`].
pub struct Held(OwnedSemaphorePermit);

impl Held {
    pub(super) fn bytes(&self) -> usize {
        self.0.num_permits()
    }
}

impl Gateway {
    pub fn hold(&self, bytes: usize) -> Result<Held, RpcError> {
        let permit =
            u32::try_from(bytes).ok().and_then(|bytes| self.held_bytes.clone().try_acquire_many_owned(bytes).ok());
        permit
            .map(Held)
            .ok_or_else(|| busy(format_args!("{} MiB of open requests and unread results", limits::HELD_BYTES >> 20)))
    }

    /// Room for a reply until its client has read it. The smallest fit in a socket's buffer, and need none.
    pub(super) fn hold_reply(&self, bytes: usize) -> Result<Option<Held>, RpcError> {
        (bytes > limits::BYTES_PER_CALL).then(|| self.hold(bytes)).transpose()
    }

    /// Makes `held` cover at least `bytes`.
    pub fn hold_more(&self, held: &mut Held, bytes: usize) -> Result<(), RpcError> {
        if bytes > held.0.num_permits() {
            held.0.merge(self.hold(bytes - held.0.num_permits())?.0);
        }
        Ok(())
    }

    /// A reply with its room, or the error that there is none.
    pub(super) fn keep_reply(&self, reply: Reply) -> (Reply, Option<Held>) {
        let (Reply::Result(body) | Reply::Error { body, .. }) = &reply;
        self.hold_reply(body.len()).map_or_else(|busy| (busy.into(), None), |held| (reply, held))
    }
}
