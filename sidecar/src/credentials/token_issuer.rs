//! Makes Picket's own tokens, with the key that the control plane last sent.

use parking_lot::Mutex;
use picket_proto::grpc::TokenKey;
use picket_proto::names::{Identity, ProfileName};
use picket_proto::time::Time;
use picket_proto::token::Secret;
use serde::{Deserialize, Serialize};

use super::token_store::{Slot, TokenStore};
use crate::error::UpstreamError;

/// It is stored on the disk under these field names.
#[derive(PartialEq, Serialize, Deserialize)]
struct Key {
    id: String,
    profile: ProfileName,
    #[serde(with = "hex")]
    der: Vec<u8>,
}

pub struct TokenIssuer {
    key: Mutex<Option<Key>>,
}

impl TokenIssuer {
    pub fn new(token_store: &TokenStore) -> Self {
        Self {
            key: Mutex::new(token_store.read(&Slot::of_token_key())),
        }
    }

    /// Stores the key if it is new, which blocks on the disk.
    pub fn set_key(&self, TokenKey { id, der }: TokenKey, profile: &ProfileName, token_store: &TokenStore) {
        let key = Some(Key {
            id,
            profile: profile.clone(),
            der,
        });
        if *self.key.lock() != key {
            token_store.write(&Slot::of_token_key(), key.as_ref());
            *self.key.lock() = key;
        }
    }

    pub fn token(&self, identity: &Identity, server: &str) -> Result<Secret, UpstreamError> {
        let key = self.key.lock();
        let no_key = "the control plane has not sent this sidecar its key yet, and sends none to a joined machine";
        let Key { id, profile, der } = key.as_ref().ok_or_else(|| UpstreamError::NoToken(no_key.into()))?;
        let key = TokenKey {
            id: id.clone(),
            der: der.clone(),
        };
        Ok(picket_oauth::mint(
            &key,
            identity,
            Some(profile.as_str()),
            server,
            Time::from_millis(crate::clock::time()),
        )?)
    }
}
