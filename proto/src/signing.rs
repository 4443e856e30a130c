//! Ed25519 signatures over the control plane's statements.

use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::grpc::Signed;
use crate::policy::{Disconnect, Lease, Manifest, Reconnect};

pub trait Statement: Serialize + DeserializeOwned {
    /// Signed with the text, so that one kind of statement cannot pass for another.
    const PURPOSE: &'static str;
}

impl Statement for Manifest {
    const PURPOSE: &'static str = "picket.v1 policy";
}
impl Statement for Lease {
    const PURPOSE: &'static str = "picket.v1 lease";
}
impl Statement for Disconnect {
    const PURPOSE: &'static str = "picket.v1 disconnect";
}
impl Statement for Reconnect {
    const PURPOSE: &'static str = "picket.v1 reconnect";
}

impl Statement for crate::policy::Ruling {
    const PURPOSE: &'static str = "picket.v1 ruling";
}

#[derive(Debug, thiserror::Error)]
pub enum SigningError {
    #[error("the {0} is not signed by this control plane's key")]
    Signature(&'static str),
    #[error("the {0} cannot be understood by this version: {1}")]
    Content(&'static str, serde_json::Error),
    #[error("the signing key is not a valid Ed25519 key")]
    Key,
}

fn signed_bytes<S: Statement>(statement: &str) -> Vec<u8> {
    [S::PURPOSE, "\n", statement].concat().into_bytes()
}

pub struct SigningKey(Ed25519KeyPair);

impl SigningKey {
    pub fn new_seed() -> [u8; 32] {
        rand::random()
    }

    pub fn from_seed(seed: &[u8]) -> Result<Self, SigningError> {
        Ed25519KeyPair::from_seed_unchecked(seed).map(Self).map_err(|_| SigningError::Key)
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.public_key().as_ref().to_vec())
    }

    pub fn sign<S: Statement>(&self, statement: &S) -> Signed {
        let statement = crate::to_json(statement);
        let signature = self.0.sign(&signed_bytes::<S>(&statement)).as_ref().to_vec();
        Signed { statement, signature }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PublicKey(#[serde(with = "hex")] pub Vec<u8>);

impl PublicKey {
    pub fn open<S: Statement>(&self, signed: &Signed) -> Result<S, SigningError> {
        UnparsedPublicKey::new(&ED25519, &self.0)
            .verify(&signed_bytes::<S>(&signed.statement), &signed.signature)
            .map_err(|_| SigningError::Signature(S::PURPOSE))?;
        serde_json::from_str(&signed.statement).map_err(|error| SigningError::Content(S::PURPOSE, error))
    }
}
