//! Finds, in a person's own settings for a server, the secrets that its registry entry refers to.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::{Context, bail, ensure};
use picket_domain::registry::ServerSpec;
use picket_proto::identity::is_file_name;
use picket_proto::policy::{Credentials, SecretRef};
use regex::{Captures, Regex};

use super::draft::Draft;

/// A joined machine's secrets, by their files' names.
#[derive(Default)]
pub struct Secrets(pub BTreeMap<String, Supplied>);

pub struct Supplied {
    pub value: String,
    /// The client and the server in whose settings it was found.
    pub source: String,
}

impl Secrets {
    /// Adds all or none. Only the source of a secret can replace it.
    pub(super) fn add(&mut self, values: BTreeMap<String, String>, source: &str) -> anyhow::Result<()> {
        for (file, value) in &values {
            let is_free = self
                .0
                .get(file)
                .is_none_or(|held| held.value == *value || held.source == source);
            ensure!(is_free, "another client or project has another secret for it");
        }
        for (file, value) in values {
            let source = source.to_owned();
            let held = self.0.entry(file).or_insert(Supplied {
                value: String::new(),
                source,
            });
            held.value = value;
        }
        Ok(())
    }
}

/// Each reference, by where its secret goes.
fn slots(credentials: &Credentials) -> BTreeMap<String, &SecretRef> {
    let env = credentials
        .env
        .iter()
        .map(|(name, to)| (format!("variable {name}"), to));
    let headers = credentials.headers.iter();
    let headers = headers.map(|(name, to)| (format!("header {}", name.to_lowercase()), to));
    let values = credentials
        .values
        .iter()
        .map(|(name, to)| (format!("value {name}"), to));
    env.chain(headers).chain(values).collect()
}

/// Fills in variables, as the client would have from the person's environment.
fn filled(value: &str) -> Option<String> {
    static VARIABLE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\$\{(?:env:)?(\w+)\}").ok());
    let filled = VARIABLE.as_ref()?.replace_all(value, |found: &Captures<'_>| {
        let (whole, [name]) = found.extract();
        std::env::var(name).unwrap_or_else(|_| whole.into())
    });
    (!filled.contains("${") && !value.starts_with("Basic base64(")).then(|| filled.into_owned())
}

/// The secrets to store, by their files' names. Fails, saying why, if the sidecar could not do as the client did.
pub(super) fn find(draft: &Draft, entry: &ServerSpec) -> anyhow::Result<BTreeMap<String, String>> {
    let own = slots(&draft.spec.credentials);
    let wanted = slots(&entry.credentials);
    if let Some(extra) = own.keys().find(|slot| !wanted.contains_key(*slot)) {
        ensure!(
            entry.auth.is_some(),
            "its entry has no place for your secret in the {extra}"
        );
    }
    let mut secrets = BTreeMap::new();
    for (slot, reference) in wanted {
        let Some(SecretRef::File { file: own_file }) = own.get(&slot) else {
            continue;
        };
        let file = match reference {
            SecretRef::File { file } if is_file_name(file) && !file.contains(['\\', ':']) => file,
            _ => bail!("its entry takes the {slot} from the {reference}, and a joined machine has only files"),
        };
        let value = draft.secrets.get(own_file).and_then(|value| filled(value));
        let value = value.with_context(|| format!("its {slot} comes from a variable that is not set here"))?;
        secrets.insert(file.clone(), value);
    }
    Ok(secrets)
}
