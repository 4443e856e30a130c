//! Points a client's settings at a joined machine's shim, and keeps what is needed to undo that.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use picket_domain::model::Served;
use picket_platform::files;
use picket_proto::names::ServerName;
use picket_proto::policy::WORKSPACE_FOLDER;
use picket_proto::token;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::client::{self, Client};
use super::edit::{Edit, server_table};
use super::handover::{self, Handed};
use super::names::server_name;
use super::restore::{Removed, Restore};
use super::supplied_secrets::Secrets;
use super::syntax::{self, Syntax};
use super::{ConfiguredServer, MAX_FILE_BYTES, SIDECAR_ENTRY, supplied_secrets};
use crate::input;
use crate::output::joined;

/// What has been done to one file of settings.
#[derive(Clone, Serialize, Deserialize)]
pub struct Takeover {
    pub client: String,
    path: PathBuf,
    table: Vec<String>,
    removed: Vec<Removed>,
    /// None once the person has changed the file between two joins.
    original: Option<Original>,
    /// The digest of the file as it was last written.
    written: String,
}

#[derive(Clone, Serialize, Deserialize)]
enum Original {
    Missing,
    Text(String),
}

/// A server that is to be taken out of a client's settings.
struct Taken {
    table: Vec<String>,
    name: String,
    entry: ServerName,
    /// Its entry cannot connect until the person signs in, which they are asked to at its first call.
    takes_sign_in: bool,
    disabled_tools: BTreeSet<String>,
}

/// What is to be done to one client's settings.
pub struct Plan {
    client: Client,
    path: PathBuf,
    taken: Vec<Taken>,
    /// Why a server that the profile has is left in place.
    pub notes: Vec<String>,
}

/// New settings that have yet to be written.
pub struct Prepared {
    path: PathBuf,
    /// None if the file is to stay as it is.
    text: Option<String>,
    summary: String,
}

/// The settings of a client that is installed. Its folder shows that, before it has any.
fn settings_of(client: Client) -> Option<PathBuf> {
    let file = client.user_file()?;
    let has_folder = |folder: &Path| folder.is_dir() && Some(folder) != std::env::home_dir().as_deref();
    (file.exists() || file.parent().is_some_and(has_folder)).then_some(file)
}

/// The others start their servers in a folder that has nothing to do with the project.
fn starts_in_project(client: Client) -> bool {
    matches!(
        client,
        Client::ClaudeCode | Client::Codex | Client::Gemini | Client::Opencode | Client::VsCode | Client::Zed
    )
}

fn shim_entry(client: Client, program: &str, arguments: &[String]) -> Value {
    let mut arguments = arguments.to_vec();
    if starts_in_project(client) {
        arguments.extend(["--folder".into(), ".".into()]);
    }
    match client {
        Client::Opencode => json!({"type": "local", "command": ([vec![program.to_owned()], arguments].concat())}),
        Client::ClaudeCode | Client::VsCode => json!({"type": "stdio", "command": program, "args": arguments}),
        _ => json!({"command": program, "args": arguments}),
    }
}

/// A file's name as messages give it, and its text. None if there is no such file.
fn read_text(path: &Path) -> anyhow::Result<Option<(String, String)>> {
    path.exists().then(|| input::read(path, MAX_FILE_BYTES)).transpose()
}

fn read_servers(path: &Path) -> anyhow::Result<Vec<ConfiguredServer>> {
    if path.exists() {
        super::read(path)
    } else {
        Ok(Vec::new())
    }
}

/// The target of a link is edited, so that a link into somebody's dotfiles stays a link.
fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

/// The file keeps its permissions.
fn rewrite(path: &Path, text: &str) -> anyhow::Result<()> {
    let before = path.metadata();
    files::write(path, text)?;
    if let Ok(before) = before {
        std::fs::set_permissions(path, before.permissions())?;
    }
    Ok(())
}

impl Plan {
    /// Adds to `secrets` those that the sidecar needs.
    pub fn for_each_client(served: &Served, secrets: &mut Secrets) -> Vec<anyhow::Result<Self>> {
        let installed = client::clients().filter_map(|client| Some((client, settings_of(client)?)));
        installed
            .map(|(client, path)| Self::new(client, path, served, secrets))
            .collect()
    }

    fn new(client: Client, path: PathBuf, served: &Served, secrets: &mut Secrets) -> anyhow::Result<Self> {
        let all = read_servers(&path)?;
        let is_other = |server: &&ConfiguredServer| server.name != SIDECAR_ENTRY && !server.is_disabled;
        let handover = handover::plan(served, client, &all.iter().filter(is_other).collect::<Vec<_>>());
        let mut plan = Self {
            client,
            path,
            taken: Vec::new(),
            notes: handover.notes,
        };
        for handed in handover.servers {
            let name = &handed.server.name;
            match take(client, handed, served, secrets) {
                Ok(taken) => plan.taken.push(taken),
                Err(why) => plan.notes.push(format!("{name} is left in {client}, since {why}.")),
            }
        }
        Ok(plan)
    }

    /// Whether this entry must be running before the plan can be carried out.
    pub fn waits_for(&self, entry: &str) -> bool {
        self.taken.iter().any(|taken| taken.waits_for(entry))
    }

    /// Leaves with the client the servers that this entry was to serve.
    pub fn keep(&mut self, entry: &str, why: &str) {
        for taken in self.taken.extract_if(.., |taken| taken.waits_for(entry)) {
            self.notes.push(format!(
                "{} is left in {}, since Picket cannot run it here: {why}.",
                taken.name, self.client
            ));
        }
    }

    /// Makes the new settings from the file as it is now, and notes in `takeovers` how to undo them.
    pub fn prepare(
        &self,
        program: &str,
        arguments: &[String],
        takeovers: &mut Vec<Takeover>,
    ) -> anyhow::Result<Prepared> {
        let client = self.client;
        let path = real_path(&self.path);
        let found = read_text(&path)?;
        let original = found
            .as_ref()
            .map_or(Original::Missing, |(_, text)| Original::Text(text.clone()));
        let (file, old) = found.unwrap_or_else(|| (path.display().to_string(), String::new()));
        let syntax = Syntax::of(&self.path, &old);
        let all = read_servers(&self.path)?;
        let table = server_table(client, &self.path, &all);
        let served_as = |server: &ConfiguredServer| {
            let is_same = |taken: &&Taken| taken.name == server.name && taken.table == server.table;
            self.taken.iter().find(is_same).map(|taken| taken.entry.clone())
        };
        let remove: Vec<_> = all.iter().filter(|server| served_as(server).is_some()).collect();
        // An entry from `picket connect` is replaced, and comes back with the rest.
        let replaced = all
            .iter()
            .find(|server| server.name == SIDECAR_ENTRY && server.table == table && !server.is_shim());
        let settings = syntax::parse(&file, &old, syntax)?;
        let removed: Vec<_> = remove
            .iter()
            .copied()
            .chain(replaced)
            .map(|server| as_removed(server, served_as(server), &settings))
            .collect();
        let names = joined(remove.iter().map(|server| &server.name));
        let summary = if remove.is_empty() {
            format!("{client} now uses Picket. Restart it.")
        } else {
            format!("{client} now uses Picket, which has taken over {names}. Restart it.")
        };
        let edit = Edit {
            table: &table,
            entry: shim_entry(client, program, arguments),
            disabled_tools_key: client.layout().disabled_tools_key,
            disabled_tools: self
                .taken
                .iter()
                .flat_map(|taken| taken.disabled_tools.clone())
                .collect(),
            remove,
        };
        let new = edit.apply(&file, &old, syntax)?;

        let earlier = takeovers.iter().position(|takeover| takeover.path == self.path);
        let mut takeover = match earlier {
            Some(index) => takeovers.remove(index),
            None => Takeover {
                client: client.to_string(),
                path: self.path.clone(),
                table: table.iter().map(ToString::to_string).collect(),
                removed: Vec::new(),
                // A shim's entry that is there already, with no record of it, must not come back.
                original: (!all.iter().any(ConfiguredServer::is_shim)).then_some(original),
                written: token::digest(&old),
            },
        };
        takeover.note_edit(&old, &new, removed);
        takeovers.push(takeover);
        Ok(if new == old {
            Prepared {
                path,
                text: None,
                summary: format!("{client} uses Picket already."),
            }
        } else {
            Prepared {
                path,
                text: Some(new),
                summary,
            }
        })
    }
}

impl Taken {
    fn waits_for(&self, entry: &str) -> bool {
        self.entry.as_str() == entry && !self.takes_sign_in
    }
}

/// Fails, saying why, if the sidecar would lack the server's project or this person's secrets for it.
fn take(client: Client, handed: Handed<'_>, served: &Served, secrets: &mut Secrets) -> anyhow::Result<Taken> {
    let server = handed.server;
    let entry = served.servers.iter().find(|entry| entry.name == handed.entry);
    let spec = &entry.context("its entry is gone")?.spec;
    // Cursor offers roots.
    let gives_project = starts_in_project(client) || client == Client::Cursor;
    ensure!(
        gives_project || !spec.entry().destination.uses(WORKSPACE_FOLDER),
        "its entry works on each window's project, and this client names none"
    );
    let supplied = supplied_secrets::find(&server.draft(&server_name(&server.name))?, spec)?;
    secrets.add(supplied, &format!("{client} {:?} {}", server.table, server.name))?;
    Ok(Taken {
        table: server.table.clone(),
        name: server.name.clone(),
        entry: handed.entry,
        takes_sign_in: spec.auth.as_ref().is_some_and(|auth| auth.takes_sign_in()),
        disabled_tools: handed.disabled_tools,
    })
}

fn entry_in<'a>(settings: &'a Value, table: &[String], name: &str) -> Option<&'a Value> {
    table.iter().try_fold(settings, Value::get)?.get(name)
}

fn as_removed(server: &ConfiguredServer, served_as: Option<ServerName>, settings: &Value) -> Removed {
    let entry = entry_in(settings, &server.table, &server.name);
    Removed {
        table: server.table.clone(),
        name: server.name.clone(),
        entry: entry.cloned().unwrap_or_default(),
        served_as,
    }
}

impl Prepared {
    /// Returns a sentence that says what has been done.
    pub fn write(self) -> anyhow::Result<String> {
        if let Some(text) = self.text {
            rewrite(&self.path, &text)?;
        }
        Ok(self.summary)
    }
}

impl Takeover {
    fn note_edit(&mut self, old: &str, new: &str, removed: Vec<Removed>) {
        if token::digest(old) != self.written {
            self.original = None;
        }
        self.written = token::digest(new);
        for server in removed {
            self.removed
                .retain(|other| other.name != server.name || other.table != server.table);
            self.removed.push(server);
        }
    }

    /// Whether the settings still have the shim.
    pub fn is_in_place(&self) -> bool {
        let is_live = |server: &ConfiguredServer| server.is_shim() && !server.is_disabled;
        read_servers(&self.path).is_ok_and(|servers| servers.iter().any(is_live))
    }

    /// The servers that were taken out of the settings, and that this profile does not serve.
    pub fn unserved(&self, served: &Served) -> impl Iterator<Item = &str> {
        let is_served = |name: &ServerName| served.servers.iter().any(|server| server.name == *name);
        let unserved = self
            .removed
            .iter()
            .filter(move |server| server.served_as.as_ref().is_some_and(|name| !is_served(name)));
        unserved.map(|server| &*server.name)
    }

    /// The servers that were taken out, and that the settings do not have as they were.
    pub fn not_restored(&self) -> Vec<&Removed> {
        let settings = super::parse(&self.path).map(|(_, root)| root).unwrap_or_default();
        let is_back = |server: &Removed| entry_in(&settings, &server.table, &server.name) == Some(&server.entry);
        self.removed.iter().filter(|server| !is_back(server)).collect()
    }

    /// A file that nobody has changed since gets its old bytes back. In any other, only Picket's changes are undone.
    pub fn undo(&self) -> anyhow::Result<()> {
        let path = real_path(&self.path);
        let Some((file, text)) = read_text(&path)? else {
            return Ok(());
        };
        let restored = match self.original.as_ref().filter(|_| token::digest(&text) == self.written) {
            Some(Original::Missing) => return files::remove(&path),
            Some(Original::Text(original)) => original.clone(),
            None => {
                let restore = Restore {
                    table: &self.table,
                    removed: &self.removed,
                };
                restore.apply(&file, &text, Syntax::of(&self.path, &text))?
            }
        };
        if restored == text {
            Ok(())
        } else {
            rewrite(&path, &restored)
        }
    }
}
