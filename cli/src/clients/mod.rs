//! MCP clients' own settings: `picket import` reads them, and `picket connect` and `picket join` point them at the sidecar.
//!
//! ```text
//! a file ──▶ settings | server_json ──▶ ConfiguredServer ──▶ draft ──▶ import | handover ──▶ connect ──▶ edit
//! ```

mod caller;
mod client;
mod confinement;
pub mod connect;
mod draft;
mod edit;
mod entry;
mod handover;
pub mod import;
pub mod inventory;
mod invocation;
mod matching;
mod names;
mod package;
mod place;
pub mod restore;
mod secret_extractor;
mod secrets;
mod server_json;
mod settings;
mod sidecar_entry;
pub mod supplied_secrets;
mod switches;
mod syntax;
pub mod takeover;
mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use self::place::Place;
use crate::home::Home;

const MAX_FILE_BYTES: usize = 32 << 20;
/// What `connect` calls the sidecar in a client's settings.
const SIDECAR_ENTRY: &str = "picket";

/// Where the files that `connect` has replaced are kept, oldest first.
fn backups(path: &Path) -> impl Iterator<Item = PathBuf> {
    (1..).map(|number| path.with_added_extension(format!("before-picket-{number}")))
}

/// Hides from commands each default settings file that holds a caller's token, however it got there, and all backups.
pub fn hide_settings_with_tokens(home: &Home) -> anyhow::Result<()> {
    let mut found = Vec::new();
    for path in client::default_settings_files() {
        let Ok(path) = path.canonicalize() else { continue };
        found.extend(backups(&path).take_while(|backup| backup.exists()));
        if path.is_file()
            && crate::input::read(&path, MAX_FILE_BYTES).is_ok_and(|(_, text)| text.contains("picket_caller_"))
        {
            found.push(path);
        }
    }
    home.hide(&found)
}

/// One server as a file has it, with its secrets and its client's variables still in place.
#[derive(Debug, Default)]
struct ConfiguredServer {
    name: String,
    file: String,
    /// The keys that lead to the table that holds it.
    table: Vec<String>,
    place: Place,
    /// Whether the user's settings, or another project's, have it too.
    has_twin: bool,
    url: Option<String>,
    command: Vec<String>,
    env: BTreeMap<String, String>,
    cwd: Option<String>,
    headers: BTreeMap<String, String>,
    /// If given, the only tools that the client uses.
    tools: Option<BTreeSet<String>>,
    disabled_tools: BTreeSet<String>,
    /// A setting outside its entry that restricts it or its tools by name.
    tool_rule: Option<String>,
    is_disabled: bool,
    /// Why no registry entry could do what it does.
    obstacle: Option<String>,
    listing: Option<server_json::Listing>,
    /// What could not be carried over.
    notes: Vec<String>,
}

/// A file's name as messages give it, and its contents.
fn parse(path: &Path) -> anyhow::Result<(String, serde_json::Value)> {
    let (file, text) = crate::input::read(path, MAX_FILE_BYTES)?;
    let root = syntax::parse(&file, &text, syntax::Syntax::of(path, &text))?;
    Ok((file, root))
}

/// Reads the servers in a settings file or a `server.json`.
fn read(path: &Path) -> anyhow::Result<Vec<ConfiguredServer>> {
    let (file, root) = parse(path)?;
    let place = Place::of(path)?;
    let found = server_json::read(&root).unwrap_or_else(|| settings::servers(path, &root, &place));
    let mut servers = found.map_err(|error| anyhow::anyhow!("{file}: {error:#}"))?;
    for server in &mut servers {
        server.file.clone_from(&file);
    }
    switches::apply(path, &root, &mut servers)?;
    Ok(servers)
}
