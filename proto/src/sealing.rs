//! Encrypts what is kept at rest with AES-256-GCM, under a key that is drawn from a file.

use std::io;
use std::path::Path;

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::hkdf::{HKDF_SHA256, Salt};
use serde::Serialize;
use serde::de::DeserializeOwned;

const MIN_KEY_BYTES: usize = 32;

pub struct Sealer(RandomizedNonceKey);

impl Sealer {
    /// A byte order mark or line end that an editor has added is no part of the key.
    pub fn new(file: &Path, purpose: &str) -> io::Result<Self> {
        let contents = std::fs::read(file)?;
        let secret = contents.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&contents).trim_ascii();
        if secret.len() < MIN_KEY_BYTES {
            return Err(io::Error::other(format!("it needs {MIN_KEY_BYTES} random bytes or more")));
        }
        let (mut bytes, drawn) = ([0; 32], Salt::new(HKDF_SHA256, purpose.as_bytes()).extract(secret));
        let key = drawn.expand(&[], HKDF_SHA256).and_then(|it| it.fill(&mut bytes));
        key.and_then(|()| RandomizedNonceKey::new(&AES_256_GCM, &bytes)).map(Self).map_err(io::Error::other)
    }

    /// It opens only with the same `place`.
    pub fn seal(&self, place: &str, value: &impl Serialize) -> io::Result<Vec<u8>> {
        let mut sealed = serde_json::to_vec(value)?;
        let nonce = self.0.seal_in_place_append_tag(Aad::from(place), &mut sealed).map_err(io::Error::other)?;
        Ok([nonce.as_ref(), &sealed[..]].concat())
    }

    pub fn open<T: DeserializeOwned>(&self, place: &str, mut bytes: Vec<u8>) -> Option<T> {
        let (nonce, sealed) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        serde_json::from_slice(
            self.0.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(place), sealed).ok()?,
        )
        .ok()
    }
}
