//! Keeps sign-ins, registered clients and the token key on the disk, encrypted.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Context;
use picket_guard::Disconnects;
use picket_platform::files;
use picket_proto::names::Caller;
use picket_proto::policy::{Auth, Policy};
use picket_proto::sealing::Sealer;
use picket_proto::token::{self, Secret};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::company;
use crate::state::StateDir;

const KEY_FILE: &str = "tokens.key";
const REGISTRATION_FILE: &str = "client";

pub struct TokenStore {
    dir: PathBuf,
    sealer: Sealer,
}

/// One stored file. It can be decrypted only at its own path, and with the `binding` that it was written with.
pub struct Slot {
    path: PathBuf,
    binding: String,
}

impl Slot {
    pub fn of_caller(server: &str, caller: &str, binding: &str) -> Self {
        Self {
            path: Path::new(server).join(token::digest(caller)),
            binding: binding.into(),
        }
    }

    pub fn of_registration(server: &str, binding: String) -> Self {
        Self {
            path: Path::new(server).join(REGISTRATION_FILE),
            binding,
        }
    }

    /// It cannot clash with a server's folder, since no server's name starts with a dot.
    pub fn of_token_key() -> Self {
        Self {
            path: ".key".into(),
            binding: String::new(),
        }
    }

    fn associated_data(&self) -> String {
        format!("{}\n{}", self.path.display(), self.binding)
    }
}

impl TokenStore {
    pub fn open(folder: &StateDir, key_file: Option<&Path>) -> anyhow::Result<Self> {
        let dir = folder.path("tokens");
        let default_key_file = folder.path(KEY_FILE);
        let sealer = match open_sealer(key_file.unwrap_or(&default_key_file)) {
            Err(_) if key_file.is_none() => {
                if dir.exists() {
                    folder.report(format!(
                        "{KEY_FILE} is missing or damaged, so people must sign in to servers again"
                    ));
                }
                files::write(&default_key_file, Secret::generate("key").expose())?;
                return Ok(Self {
                    sealer: open_sealer(&default_key_file)?,
                    dir,
                });
            }
            sealer => sealer?,
        };
        let token_store = Self { dir, sealer };
        // Every sidecar is sent the token key, so its file shows whether the encryption key is right.
        let sample = Slot::of_token_key();
        if folder.is_checked() && token_store.read::<serde::de::IgnoredAny>(&sample).is_none() {
            folder.report(format!(
                "tokens/.key is missing or damaged, or {KEY_FILE} has changed and people must sign in to servers again"
            ));
        }
        Ok(token_store)
    }

    /// A file that cannot be decrypted counts as missing, so the person signs in again.
    pub fn read<T: DeserializeOwned>(&self, slot: &Slot) -> Option<T> {
        let path = self.dir.join(&slot.path);
        let value = self.sealer.open(&slot.associated_data(), std::fs::read(&path).ok()?);
        if value.is_none() {
            tracing::warn!(
                "{} is damaged, or was stored under another key or entry; it is not used",
                path.display()
            );
        }
        value
    }

    /// With no value, the file is removed. A failure is only logged, since what is in memory goes on working.
    pub fn write(&self, slot: &Slot, value: Option<&impl Serialize>) {
        let path = self.dir.join(&slot.path);
        let write = || {
            let Some(value) = value else {
                return files::remove(&path);
            };
            files::private_dir(path.parent().unwrap_or(&self.dir))?;
            files::write(&path, self.sealer.seal(&slot.associated_data(), value)?)
        };
        if let Err(error) = write() {
            tracing::warn!("cannot keep a token in {}: {error:#}", self.dir.display());
        }
    }

    /// Removes the tokens of servers that are disconnected or gone, and of callers that are revoked.
    /// A joined machine's `owner` is in no policy.
    pub fn remove_revoked(&self, policy: &Policy, disconnects: &Disconnects, owner: Option<&Caller>) {
        let mut in_use = HashSet::new();
        for server in &policy.servers {
            let Some(auth) = &server.entry.auth else { continue };
            if disconnects.check_server(server.name.as_str()).is_ok() {
                in_use.insert(server.name.to_string());
                in_use.extend(auth.provider.as_deref().map(company::folder));
            }
        }
        for (folder, dir) in entries(&self.dir).filter(|(_, path)| path.is_dir()) {
            if !in_use.contains(&folder) {
                _ = std::fs::remove_dir_all(dir);
            } else if policy.settings.auth == Auth::Token {
                remove_unlisted_callers(&dir, policy, owner);
            }
        }
    }
}

fn open_sealer(key_file: &Path) -> anyhow::Result<Sealer> {
    std::fs::read(key_file)
        .and_then(|contents| Sealer::new(&contents, "picket.v1 tokens"))
        .with_context(|| format!("cannot use {}", key_file.display()))
}

fn remove_unlisted_callers(server_dir: &Path, policy: &Policy, owner: Option<&Caller>) {
    let listed: HashSet<_> = policy
        .callers
        .values()
        .map(|caller| &caller.name)
        .chain(owner)
        .map(|caller| token::digest(caller.as_str()))
        .collect();
    for (name, path) in entries(server_dir) {
        let is_callers_file = name != REGISTRATION_FILE && !name.starts_with('.');
        if is_callers_file && !listed.contains(&name) {
            _ = std::fs::remove_file(path);
        }
    }
}

/// The name and path of each entry that can be read.
fn entries(dir: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let readable = std::fs::read_dir(dir).into_iter().flatten().flatten();
    readable.map(|entry| (entry.file_name().display().to_string(), entry.path()))
}
