//! The transports that agents connect by: Streamable HTTP, stdio and shims.

mod authenticator;
mod batch;
mod http;
mod listener;
mod login;
mod oidc;
mod proxy;
mod resource;
mod response;
mod serve;
mod shims;
mod stdio;

use picket_mcp::message::{Malformed, Message, RpcError};

pub use listener::Listener;
pub use proxy::Proxy;
pub use serve::{OwnClient, Ready, serve};
pub use shims::ShimServer;
pub use stdio::TokenFile;

use crate::limits;
use crate::memory_budget::{MemoryBudget, MemoryReservation};

fn parse(bytes: Vec<u8>) -> Result<Message, Malformed> {
    limits::offload_if_large(bytes.len(), || Message::parse(bytes))
}

/// Reserves the memory that a request takes until it is answered.
fn reserve_for(memory: &MemoryBudget, request: &Message) -> Result<MemoryReservation, RpcError> {
    memory.reserve((request.size() * limits::REQUEST_COPIES).max(limits::BYTES_PER_CALL))
}
