//! Reads a server for a reviewer, and pins exactly what they were shown.

use std::io;
use std::path::PathBuf;

use anyhow::{anyhow, ensure};
use picket_control_plane::api::{Approval, Revision, SeenDefinition, Server, ServerDetail};
use picket_control_plane::registry::diff;
use picket_mcp::definition::DefinitionKind;
use picket_proto::fingerprint::{Definition, Fingerprint};
use picket_proto::policy::{Access, Destination, Standing};
use picket_proto::{to_json, words};
use picket_sidecar::Reach;

use super::server::show_entry;
use crate::api::Api;
use crate::output::{self, Format};
use crate::rollout;

#[derive(clap::Args)]
pub struct Target {
    name: String,
    /// Do not ask before running the server's command, or before approving
    #[arg(long, short)]
    yes: bool,
    /// The folder that holds the client certificate that the entry names
    #[arg(long, value_name = "DIR")]
    secrets_dir: Option<PathBuf>,
}

#[derive(Default, clap::Args)]
pub struct Marks {
    /// Record that this tool changes nothing, whatever it says of itself
    #[arg(long, value_name = "TOOL")]
    read: Vec<String>,
    /// Record that this tool can change something, whatever it says of itself
    #[arg(long, value_name = "TOOL")]
    write: Vec<String>,
}

impl Marks {
    fn of(&self, definition: &Definition) -> Option<Access> {
        let marked = |names: &[String]| definition.kind == DefinitionKind::Tool && names.contains(&definition.name);
        marked(&self.write).then_some(Access::Write).or(marked(&self.read).then_some(Access::Read))
    }
}

words!(Novelty { New = "new", Changed = "changed", Pinned = "pinned" });

/// A live definition beside its pin.
#[derive(serde::Serialize)]
struct Seen<'a> {
    kind: DefinitionKind,
    name: &'a str,
    status: Novelty,
    access: Access,
    fingerprint: &'a Fingerprint,
    /// JSON text.
    definition: &'a str,
    /// JSON text.
    previous: Option<&'a str>,
}

fn compare<'a>(detail: &'a ServerDetail, live: &'a Definition, marks: &Marks) -> Seen<'a> {
    let same = detail.pins.iter().find(|pin| pin.fingerprint == live.fingerprint);
    let previous = same.or_else(|| detail.pins.iter().rfind(|pin| pin.kind == live.kind && pin.name == live.name));
    Seen {
        kind: live.kind,
        name: &live.name,
        status: same.map(|_| Novelty::Pinned).or(previous.map(|_| Novelty::Changed)).unwrap_or(Novelty::New),
        access: marks.of(live).or(same.map(|pin| pin.access)).unwrap_or_else(|| Access::claimed_by(live)),
        fingerprint: &live.fingerprint,
        definition: &live.text,
        previous: previous.map(|pin| pin.definition.as_str()),
    }
}

fn show(seen: &Seen<'_>) -> io::Result<()> {
    output::line("")?;
    output::line(format!("{} {} ({}, {})", seen.kind, seen.name, seen.status, seen.access))?;
    output::lines(&diff::lines(seen.previous, seen.definition))
}

pub async fn definitions(server: &Server, secrets_dir: Option<PathBuf>) -> anyhow::Result<Vec<Definition>> {
    let inspection = picket_sidecar::inspect(&server.name, &server.entry, &Reach { commands: true, secrets_dir }).await;
    let inspection = inspection.map_err(|fault| anyhow!("cannot read server {}: {fault}", server.name))?;
    inspection.warnings.iter().for_each(|warning| output::note(format!("Warning: {warning}")));
    Ok(inspection.definitions)
}

async fn read(server: &Server, target: &Target) -> anyhow::Result<Vec<Definition>> {
    let is_cleared = server.standing == Standing::Approved && server.disconnect.is_none();
    if let (Destination::Local { command, env }, false) = (&server.entry.destination, is_cleared) {
        output::note(format!("Reading {} runs this on this machine, as you: {}", server.name, to_json(command)));
        if !env.is_empty() {
            output::note(format!("With these variables: {}", to_json(env)));
        }
        output::confirm("Run it?", target.yes)?;
    }
    definitions(server, target.secrets_dir.clone()).await
}

pub async fn review(api: &Api, target: &Target, format: Format) -> anyhow::Result<()> {
    let detail: ServerDetail = api.get(&["servers", &target.name]).await?;
    if !format.json {
        show_entry(&detail.server)?;
    }
    let live = read(&detail.server, target).await?;
    live.iter().try_for_each(|live| format.one(&compare(&detail, live, &Marks::default()), show))
}

pub async fn pin(api: &Api, server: &Server, live: &[Definition], marks: &Marks) -> anyhow::Result<Revision> {
    let seen =
        |live: &Definition| SeenDefinition { kind: live.kind, text: live.text.to_string(), access: marks.of(live) };
    let approval =
        Approval { entry_fingerprint: server.entry_fingerprint.clone(), definitions: live.iter().map(seen).collect() };
    api.post(&["servers", server.name.as_str(), "approve"], &approval).await
}

pub async fn approve(api: &Api, target: &Target, marks: &Marks) -> anyhow::Result<()> {
    let detail: ServerDetail = api.get(&["servers", &target.name]).await?;
    let (server, name) = (&detail.server, &target.name);
    show_entry(server)?;
    let live = read(server, target).await?;
    for tool in marks.read.iter().chain(&marks.write) {
        ensure!(
            live.iter().any(|it| it.kind == DefinitionKind::Tool && it.name == *tool),
            "{name} has no tool {tool:?}"
        );
    }
    live.iter().try_for_each(|live| show(&compare(&detail, live, marks)))?;
    output::line("")?;
    output::confirm(&format!("Approve {name} with the definitions above?"), target.yes)?;
    let Revision { revision } = pin(api, server, &live, marks).await?;
    output::line(format!("Approved {name}. Definitions pinned: {}.", live.len()))?;
    if server.disconnect.is_some() {
        output::note(format!("It stays disconnected until `picket reconnect {name}`."));
    }
    if server.profiles.is_empty() {
        output::note("No agent can use it until a Profile lists it in `servers`.");
    }
    rollout::settle(api, revision).await
}
