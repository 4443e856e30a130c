//! Reads a server for a reviewer, and pins exactly what they were shown.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

use anyhow::{anyhow, ensure};
use picket_control_plane::api::{Approval, Impact, Revision, SeenDefinition, Server, ServerDetail};
use picket_control_plane::registry::diff;
use picket_guard::screening::{self, Finding, Verdict};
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
    /// The folder that holds the credentials that the entry names [default: DIR/secrets]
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
    /// Let the model see this tool or prompt (or `instructions`) though the screen refuses it; this is recorded
    #[arg(long = "override", requires = "reason", value_name = "NAME")]
    overrides: Vec<String>,
    /// Why the screen is overruled
    #[arg(long, requires = "overrides", value_name = "TEXT")]
    reason: Option<String>,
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
    verdict: Verdict,
    findings: Vec<Finding>,
    /// Whether the model will be kept from it, as things stand.
    flagged: bool,
    /// The parts of its schemas that cannot be enforced.
    schema_gaps: Vec<String>,
}

fn compare_all<'a>(detail: &'a ServerDetail, live: &'a [Definition], marks: &Marks) -> Vec<Seen<'a>> {
    let screener = screening::of_server(live.iter().map(|live| &*live.text));
    live.iter().map(|live| compare(detail, live, screener.findings(&live.text), marks)).collect()
}

fn compare<'a>(detail: &'a ServerDetail, live: &'a Definition, findings: Vec<Finding>, marks: &Marks) -> Seen<'a> {
    let same = detail.pins.iter().find(|pin| pin.fingerprint == live.fingerprint);
    let previous = same.or_else(|| detail.pins.iter().rfind(|pin| pin.kind == live.kind && pin.name == live.name));
    let is_overruled = marks.overrides.contains(&live.name) || same.is_some_and(|pin| pin.override_by.is_some());
    Seen {
        verdict: Verdict::of(&findings),
        flagged: Verdict::of(&findings) == Verdict::Refuse && !is_overruled,
        findings,
        schema_gaps: picket_guard::schemas::gaps(&live.text),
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
    output::lines(&diff::lines(seen.previous, seen.definition))?;
    seen.findings.iter().try_for_each(crate::screen::show)?;
    seen.schema_gaps.iter().try_for_each(|gap| output::line(format!("  Note: {gap}")))
}

/// What a reviewer should have in mind after pages of definitions.
async fn summarise(api: &Api, server: &Server, approval: &Approval, seen: &[Seen<'_>]) -> anyhow::Result<()> {
    output::line("")?;
    for it in seen.iter().filter(|it| it.verdict != Verdict::Pass) {
        let rules = output::joined(it.findings.iter().map(|finding| &finding.rule).collect::<BTreeSet<_>>());
        let (verb, more) = match (it.verdict, it.flagged) {
            (_, true) => ("refuses", "; the model will not see it without --override"),
            (Verdict::Refuse, _) => ("is overruled on", ""),
            _ => ("warns of", ""),
        };
        output::line(format!("The screen {verb} {} {} ({rules}){more}.", it.kind, it.name))?;
    }
    let impacts: Vec<Impact> = api.post(&["servers", server.name.as_str(), "impact"], approval).await?;
    for Impact { profile, before, after, excess, shared_names } in impacts {
        let (tools, tokens) = (
            format!("{} to {} tools", before.tools, after.tools),
            format!("{} to {} tokens", before.tokens, after.tokens),
        );
        output::line(format!("Profile {profile} goes from {tools}, and from about {tokens}."))?;
        excess.iter().try_for_each(|excess| output::line(format!("  It would have {excess}.")))?;
        shared_names
            .iter()
            .try_for_each(|other| output::line(format!("  {other} has the name of one of these tools.")))?;
    }
    Ok(())
}

pub async fn definitions(api: &Api, server: &Server, secrets_dir: Option<PathBuf>) -> anyhow::Result<Vec<Definition>> {
    let secrets_dir = secrets_dir.or_else(|| Some(api.home.join("secrets")));
    let reach = Reach {
        commands: true,
        secrets_dir,
        own_folders: vec![api.home.path().into()],
        own_addresses: api.addresses(),
        scratch: api.home.join("sandboxes"),
    };
    let inspection = picket_sidecar::inspect(&server.name, &server.entry, &reach).await;
    let inspection = inspection.map_err(|fault| anyhow!("cannot read server {}: {fault}", server.name))?;
    inspection.warnings.iter().for_each(|warning| output::note(format!("Warning: {warning}")));
    Ok(inspection.definitions)
}

async fn read(api: &Api, server: &Server, target: &Target) -> anyhow::Result<Vec<Definition>> {
    let is_cleared = server.standing == Standing::Approved && server.disconnect.is_none();
    if let (Destination::Local { command, env, sandbox }, false) = (&server.entry.destination, is_cleared) {
        let how = sandbox.as_ref().map_or("as you, with no sandbox", |_| "in its sandbox");
        output::note(format!("Reading {} runs this on this machine, {how}: {}", server.name, to_json(command)));
        if server.entry.credentials != Default::default() {
            output::note(format!("With these credentials: {}", to_json(&server.entry.credentials)));
        }
        if !env.is_empty() {
            output::note(format!("With these variables: {}", to_json(env)));
        }
        output::confirm("Run it?", target.yes)?;
    } else if server.entry.credentials != Default::default() && !is_cleared {
        output::note(format!(
            "Reading {} sends these to {}: {}",
            server.name,
            server.entry.destination,
            to_json(&server.entry.credentials)
        ));
        output::confirm("Send them?", target.yes)?;
    }
    definitions(api, server, target.secrets_dir.clone()).await
}

pub async fn review(api: &Api, target: &Target, format: Format) -> anyhow::Result<()> {
    let detail: ServerDetail = api.get(&["servers", &target.name]).await?;
    if !format.json {
        show_entry(&detail.server)?;
    }
    let live = read(api, &detail.server, target).await?;
    let seen = compare_all(&detail, &live, &Marks::default());
    seen.iter().try_for_each(|seen| format.one(seen, show))?;
    if format.json {
        Ok(())
    } else {
        summarise(api, &detail.server, &approval(&detail.server, &live, &Marks::default()), &seen).await
    }
}

fn approval(server: &Server, live: &[Definition], marks: &Marks) -> Approval {
    let seen = |live: &Definition| SeenDefinition {
        kind: live.kind,
        text: live.text.to_string(),
        access: marks.of(live),
        override_reason: marks.reason.clone().filter(|_| marks.overrides.contains(&live.name)),
    };
    Approval { entry_fingerprint: server.entry_fingerprint.clone(), definitions: live.iter().map(seen).collect() }
}

/// Approves one of Picket's own examples, with nobody asked.
pub async fn approve_unseen(api: &Api, server: &Server) -> anyhow::Result<Revision> {
    let approval = approval(server, &definitions(api, server, None).await?, &Marks::default());
    api.post(&["servers", server.name.as_str(), "approve"], &approval).await
}

pub async fn approve(api: &Api, target: &Target, marks: &Marks) -> anyhow::Result<()> {
    let detail: ServerDetail = api.get(&["servers", &target.name]).await?;
    let (server, name) = (&detail.server, &target.name);
    show_entry(server)?;
    let live = read(api, server, target).await?;
    for tool in marks.read.iter().chain(&marks.write) {
        ensure!(
            live.iter().any(|it| it.kind == DefinitionKind::Tool && it.name == *tool),
            "{name} has no tool {tool:?}"
        );
    }
    let (seen, approval) = (compare_all(&detail, &live, marks), approval(server, &live, marks));
    for overruled in &marks.overrides {
        let is_refused = seen.iter().any(|it| it.name == overruled && it.verdict == Verdict::Refuse);
        ensure!(is_refused, "the screen refuses nothing of {name} that is named {overruled:?}");
    }
    seen.iter().try_for_each(show)?;
    summarise(api, server, &approval, &seen).await?;
    output::confirm(&format!("Approve {name} with the definitions above?"), target.yes)?;
    let Revision { revision } = api.post(&["servers", name, "approve"], &approval).await?;
    output::line(format!("Approved {name}. Definitions pinned: {}.", live.len()))?;
    if server.disconnect.is_some() {
        output::note(format!("It stays disconnected until `picket reconnect {name}`."));
    }
    if server.profiles.is_empty() {
        output::note("No agent can use it until a Profile lists it in `servers`.");
    }
    rollout::settle(api, revision).await
}
