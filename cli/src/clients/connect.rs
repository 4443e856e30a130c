//! `picket connect`: points a client's settings at the sidecar.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use picket_platform::files;

use super::client::Client;
use super::edit::{Edit, server_table};
use super::handover::{self, Handover};
use super::sidecar_entry::{self, Request};
use super::syntax::Syntax;
use super::{ConfiguredServer, MAX_FILE_BYTES, SIDECAR_ENTRY};
use crate::api::Api;
use crate::home::{Home, RUNNING};
use crate::input;
use crate::output::{self, joined, note};

#[derive(clap::Args)]
pub struct Options {
    /// claude-desktop, claude-code, cursor, vscode, codex, gemini, windsurf, zed, opencode, cline or jetbrains
    client: Client,
    /// The settings to edit [default: the client's own, in your home folder]
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// The sidecar's MCP address [default: what `up` or the control plane gives]
    #[arg(long, env = "PICKET_SIDECAR_URL", value_name = "URL")]
    sidecar_url: Option<url::Url>,
    /// A file that holds a token from `picket caller token`, or from the profile's issuer [default: the one that `up` made]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// The sidecar's profile
    #[arg(long, default_value = "default", value_name = "NAME")]
    profile: String,
    /// Leave in place the servers that the sidecar now serves
    #[arg(long)]
    keep: bool,
    /// For claude-desktop, which starts a sidecar of its own: that sidecar's flags [default: for the Picket of `up`]
    #[arg(last = true, value_name = "SIDECAR FLAG")]
    sidecar: Vec<String>,
}

/// Writes the settings, after a backup of the old ones. No backup is ever replaced. Both files can hold secrets, so
/// only their owner can read them.
fn save(path: &Path, old: Option<&str>, new: &str) -> anyhow::Result<()> {
    if let Some(old) = old {
        let backup = super::backups(path).find(|place| !place.exists()).unwrap_or_default();
        files::write(&backup, old)?;
        output::line(format!("Kept a backup in {}.", backup.display()))?;
    }
    if let Some(parent) = path.parent() {
        files::private_dir(parent)?;
    }
    files::write(path, new)
}

/// Says which servers were taken out of the settings, and which the client still reaches directly.
fn report_servers(others: &[&ConfiguredServer], removed: &[&ConfiguredServer]) -> anyhow::Result<()> {
    if !removed.is_empty() {
        let names = joined(removed.iter().map(|server| &server.name));
        output::line(format!("Taken out, since the sidecar serves them: {names}"))?;
    }
    let is_removed = |server: &ConfiguredServer| removed.iter().any(|gone| std::ptr::eq(*gone, server));
    let direct: Vec<_> = others
        .iter()
        .filter(|server| !is_removed(server))
        .map(|server| &server.name)
        .collect();
    if !direct.is_empty() {
        note(format!(
            "Still reached directly, with no defence: {}. See `picket import`.",
            joined(direct)
        ));
    }
    Ok(())
}

pub async fn run(home: &Home, options: Options) -> anyhow::Result<()> {
    let client = options.client;
    let running = files::load(&home.join(RUNNING))?;
    let path = options
        .file
        .clone()
        .or_else(|| client.user_file())
        .context("there is no home folder; give --file")?;
    let exists = path.exists();
    // The target of a link is edited, so that a link into somebody's dotfiles stays a link.
    let named = path;
    let path = named.canonicalize().or_else(|_| std::path::absolute(&named))?;
    let (file, old) = if exists {
        input::read(&path, MAX_FILE_BYTES)?
    } else {
        (path.display().to_string(), String::new())
    };
    let syntax = if client == Client::Codex {
        Syntax::Toml
    } else {
        Syntax::Json
    };
    ensure!(
        !exists || syntax == Syntax::of(&path, &old),
        "{file} is not in the format that {client} reads"
    );
    let all = if exists { super::read(&named)? } else { Vec::new() };
    let others: Vec<_> = all
        .iter()
        .filter(|server| server.name != SIDECAR_ENTRY && !server.is_disabled)
        .collect();

    let request = Request {
        client,
        profile: &options.profile,
        sidecar_url: options.sidecar_url.as_ref(),
        token_file: options.token_file.as_deref(),
        sidecar_flags: &options.sidecar,
    };
    let entry = sidecar_entry::build(home, running, &request).await?;
    let has_token = entry.to_string().contains("Bearer ");
    let mut handover = Handover::default();
    if !options.keep && !others.is_empty() {
        let served = async { handover::fetch(&Api::find(home)?, &options.profile, &others).await };
        match served.await {
            Ok(served) => handover = handover::plan(&served, client, &others),
            Err(error) => note(format!(
                "Not compared with a registry, so no server is taken out: {error:#}"
            )),
        }
    }

    let edit = Edit {
        table: &server_table(client, &named, &all),
        entry,
        disabled_tools_key: client.layout().disabled_tools_key,
        disabled_tools: handover.disabled_tools(),
        remove: handover.servers.iter().map(|handed| handed.server).collect(),
    };
    let new = edit.apply(&file, &old, syntax)?;
    if new == old {
        output::line(format!("{file} already points {client} at the sidecar."))?;
    } else {
        save(&path, exists.then_some(&old), &new)?;
        output::line(format!(
            "{file} now points {client} at the sidecar. Restart the client."
        ))?;
    }

    let mut secret_files: Vec<_> = super::backups(&path).take_while(|backup| backup.exists()).collect();
    if has_token {
        secret_files.push(path);
    }
    if let Some(token_file) = &options.token_file
        && token_file.is_file()
    {
        secret_files.push(token_file.clone());
    }
    home.hide(&secret_files)?;

    for text in handover.notes {
        note(text);
    }
    report_servers(&others, &edit.remove)?;
    if has_token && options.file.is_some() {
        note("The file holds a token: keep it out of git.");
    }
    Ok(())
}
