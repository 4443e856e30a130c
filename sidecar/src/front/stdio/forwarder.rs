//! Forwards a run's messages to standard output, for as long as its caller stays authenticated.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use picket_guard::Refusal;
use picket_mcp::message::{Reply, RpcError, code};
use picket_proto::names::Caller;
use picket_proto::policy::Defence;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::token_file::TokenFile;
use crate::call::Services;
use crate::front::authenticator::Credential;
use crate::handlers::{Frame, Run};
use crate::memory_budget::MemoryReservation;

/// How often the caller's token is checked while a run sends nothing.
const RECHECK_INTERVAL: Duration = Duration::from_secs(5);

/// A response, with the memory that it holds until it is written.
pub type Answer = (String, Option<MemoryReservation>);

pub struct Forwarder {
    pub services: Arc<Services>,
    pub token_file: Arc<TokenFile>,
    pub output: mpsc::Sender<String>,
    /// The caller that began the run.
    pub caller: Caller,
    /// The caller of the client's latest message.
    pub current_caller: Arc<Mutex<Caller>>,
    pub credential: Credential,
    /// Cancelled once the client has gone.
    pub closed: CancellationToken,
}

/// The request that a run answers.
pub struct RequestLabel {
    pub method: String,
    /// As JSON text.
    pub id: String,
}

/// Records a refusal, and returns the error to answer with.
pub fn refuse(services: &Services, caller: Option<&Caller>, method: &str, refusal: &Refusal) -> RpcError {
    services
        .recorder
        .record_rejected_unread(caller, method, refusal.defence, &refusal.reason);
    RpcError::new(code::REFUSED, refusal.to_string())
}

impl Forwarder {
    /// Sends what the run says on the way, and returns its answer. A session's stream of notifications has no `request`.
    pub async fn forward(mut self, mut run: Run, request: Option<RequestLabel>) -> Option<Answer> {
        loop {
            let next = timeout(RECHECK_INTERVAL, run.next());
            let frame = match self.closed.run_until_cancelled(next).await? {
                Ok(frame) => Some(frame?),
                Err(_) => None,
            };
            if let Err(refusal) = self.check_caller().await {
                drop(run);
                let request = request?;
                let error = refuse(&self.services, Some(&self.caller), &request.method, &refusal);
                return Some((Reply::from(error).into_message(&request.id), None));
            }
            match frame {
                Some(Frame::Interim(message)) => self.output.send(message).await.ok()?,
                Some(last) => return Some(last.into_parts()),
                None => {}
            }
        }
    }

    /// The token that began the run must still be valid, or have been renewed for the same caller.
    async fn check_caller(&mut self) -> Result<(), Refusal> {
        let changed = || {
            Refusal::new(
                Defence::Authentication,
                "the caller changed during this request; make it again",
            )
        };
        // Otherwise the run's values would be remembered for a caller that the client no longer is.
        if *self.current_caller.lock() != self.caller {
            return Err(changed());
        }
        if self.credential.is_valid(&*self.services.policy.received()?) {
            return Ok(());
        }
        let (authenticated, credential) = Box::pin(self.token_file.authenticate(&self.services)).await?;
        if authenticated.identity.name != self.caller {
            return Err(changed());
        }
        self.credential = credential;
        Ok(())
    }
}
