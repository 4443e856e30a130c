//! A caller who has been authenticated, and the token that they presented.

use std::sync::Arc;

use picket_proto::finding::Findings;
use picket_proto::names::{Caller, Identity};
use picket_proto::policy::Millis;

/// The token that a caller presented. It is kept to be exchanged, and to be kept out of what servers are sent.
pub struct CallerToken {
    pub text: Box<str>,
    /// None for a token of Picket's.
    pub issuer: Option<String>,
    pub expires_at: Millis,
}

/// A caller whose identity has been checked.
#[derive(Clone)]
pub struct AuthenticatedCaller {
    pub identity: Arc<Identity>,
    pub token: Option<Arc<CallerToken>>,
    /// What authentication noticed, such as why a defence in shadow would have refused the caller.
    pub findings: Findings,
}

impl AuthenticatedCaller {
    pub fn local() -> Self {
        Self::named(Caller::local())
    }

    pub fn named(name: Caller) -> Self {
        Self::without_token(name.into())
    }

    pub fn without_token(identity: Identity) -> Self {
        Self {
            identity: Arc::new(identity),
            token: None,
            findings: Findings::new(),
        }
    }
}
