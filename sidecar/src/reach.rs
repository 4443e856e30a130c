//! What this process's own flags let a server's entry use.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use picket_proto::policy::{Entry, SecretRef};

use crate::upstream::Fault;

#[derive(Debug, Clone, Default)]
pub struct Reach {
    pub commands: bool,
    pub secrets_dir: Option<PathBuf>,
    /// Picket's own folders and addresses, which no sandbox's grant opens.
    pub own_folders: Vec<PathBuf>,
    pub own_addresses: Vec<SocketAddr>,
    /// For the sockets by which sandboxes reach their hosts.
    pub scratch: PathBuf,
    /// If any are given, a name is not looked up again: these are its addresses, which have been checked.
    pub addresses: Vec<SocketAddr>,
}

/// An entry's credentials, read for one connection. It cannot be printed.
pub(crate) struct Resolved {
    pub env: BTreeMap<String, String>,
    pub headers: BTreeMap<String, String>,
    pub values: BTreeMap<String, String>,
    /// Everything that must not come back from the server.
    pub secrets: Vec<String>,
}

impl Resolved {
    /// `text` with each `${NAME}` that names a value replaced by it.
    pub fn fill(&self, text: &str) -> String {
        self.values.iter().fold(text.to_owned(), |text, (name, value)| text.replace(&format!("${{{name}}}"), value))
    }
}

impl Reach {
    pub(crate) fn secret(&self, name: &str) -> Result<String, Fault> {
        let dir = self.secrets_dir.as_ref().ok_or_else(|| Fault::other("its credentials need --secrets-dir"))?;
        let text = Path::new(name).file_name().and_then(|name| std::fs::read_to_string(dir.join(name)).ok());
        let text = text.ok_or_else(|| Fault::other(format!("--secrets-dir has no readable file {name}")))?;
        Ok(picket_proto::token::Secret::from(&*text).expose().to_owned())
    }

    pub(crate) fn resolve(&self, entry: &Entry) -> Result<Resolved, Fault> {
        let read = |all: &BTreeMap<String, SecretRef>| -> Result<BTreeMap<_, _>, Fault> {
            all.iter().map(|(name, reference)| Ok((name.clone(), self.secret(&reference.file)?))).collect()
        };
        let (env, headers) = (read(&entry.credentials.env)?, read(&entry.credentials.headers)?);
        let values = read(&entry.credentials.values)?;
        // Of `Bearer TOKEN`, the token alone is what a server would repeat.
        let tokens = headers
            .values()
            .filter_map(|value| value.rsplit(' ').next())
            .chain(env.values().chain(values.values()).map(String::as_str));
        let mut secrets = picket_guard::redaction::written_in(&entry.destination);
        secrets.extend(tokens.filter(|token| token.len() >= 4).map(str::to_owned));
        Ok(Resolved { env, headers, values, secrets })
    }
}
