//! `picket apply`: sends registry files to the control plane.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use picket_control_plane::clock::time_or_ago;
use picket_domain::model::{Applied, AppliedResource, Apply, Effect, Prune};
use picket_domain::registry::{Audience, File, MAX_FILE_BYTES, ResourceId};
use picket_proto::names::TeamName;
use picket_proto::time::Time;
use walkdir::{DirEntry, WalkDir};

use super::replay;
use crate::api::Api;
use crate::output::{self, Format, joined, or_dash};
use crate::reason::Reason;
use crate::rollout;

#[derive(clap::Args)]
pub struct Options {
    /// A registry file in YAML or JSON, a folder of them, or - for standard input
    #[arg(short, long = "file", required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Show what would change, and for which profiles; change nothing
    #[arg(long)]
    dry_run: bool,
    /// With --dry-run: say what the change would have done to the calls since this time, or for this long
    #[arg(long, requires = "dry_run", num_args = 0..=1, default_missing_value = "7d", value_name = "TIME", value_parser = time_or_ago)]
    replay: Option<Time>,
    /// Send each profile's change first to a share of its sidecars, as 10%, or to a group
    #[arg(long, value_name = "SHARE|GROUP")]
    canary: Option<Audience>,
    /// Send each profile's change to all its sidecars, and end any canary that it has
    #[arg(long, conflicts_with = "canary")]
    urgent: bool,
    /// Also delete the resources that the files lack, of those that you may delete
    #[arg(long)]
    prune: bool,
    /// Prune only what this team owns
    #[arg(long, requires = "prune", value_name = "TEAM")]
    team: Option<TeamName>,
    /// The most resources to prune [default: half of those that could be]
    #[arg(long, requires = "prune", value_name = "N")]
    prune_limit: Option<usize>,
    /// Do not ask before pruning
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    reason: Reason,
    #[command(flatten)]
    format: Format,
}

/// The registry files in a folder and below it, in order. Hidden files and folders are skipped.
fn files_in(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let is_visible = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut found = Vec::new();
    for entry in WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_visible)
    {
        let path = entry?.into_path();
        let extension = path.extension().and_then(|extension| extension.to_str());
        if path.is_file() && matches!(extension, Some("yaml" | "yml" | "json")) {
            found.push(path);
        }
    }
    ensure!(
        !found.is_empty(),
        "{} holds no .yaml, .yml or .json file",
        folder.display()
    );
    Ok(found)
}

/// Reads registry files, and folders of them.
pub fn read(paths: &[PathBuf]) -> anyhow::Result<Vec<File>> {
    let mut files = Vec::new();
    for path in paths {
        let found = if path.is_dir() {
            files_in(path)?
        } else {
            vec![path.clone()]
        };
        for path in found {
            let (name, text) = crate::input::read(&path, MAX_FILE_BYTES)?;
            files.push(File { name, text });
        }
    }
    Ok(files)
}

fn show_warnings(applied: &Applied) {
    for warning in &applied.warnings {
        output::note(format!("Warning: {warning}"));
    }
}

/// Applies files, and prints only the warnings.
pub async fn send(api: &Api, files: Vec<File>) -> anyhow::Result<()> {
    let applied = api
        .post(
            &["apply"],
            &Apply {
                files,
                ..Apply::default()
            },
        )
        .await?;
    show_warnings(&applied);
    Ok(())
}

fn show_effect(resource: &AppliedResource, effect: impl Display) -> io::Result<()> {
    output::line(format!("{} {} {effect}", resource.kind, resource.name))
}

fn show_loosened(resource: &AppliedResource) -> io::Result<()> {
    if !resource.loosened.is_empty() {
        output::line(format!("  It allows more, by: {}", joined(&resource.loosened)))?;
    }
    Ok(())
}

/// Prints what was done to a resource.
fn show_applied(resource: &AppliedResource) -> io::Result<()> {
    match (resource.effect, resource.review) {
        (Effect::Unchanged, _) => return show_effect(resource, "unchanged"),
        (Effect::Waiting, Some(review)) => show_effect(resource, format!("waits in review {review}"))?,
        (Effect::Canary, _) => show_effect(resource, "is in a canary")?,
        (Effect::Waiting, None) => show_effect(resource, "would wait for review")?,
        (effect, _) => show_effect(resource, effect)?,
    }
    if resource.effect == Effect::Waiting {
        show_loosened(resource)?;
    }
    if !resource.tightened.is_empty() {
        output::line(format!("  It allows less at once, by: {}", joined(&resource.tightened)))?;
    }
    Ok(())
}

/// Prints what would be done to a resource.
fn show_dry_run(resource: &AppliedResource) -> io::Result<()> {
    match resource.effect {
        Effect::Unchanged => return show_effect(resource, "unchanged"),
        Effect::Waiting => show_effect(resource, "would wait for review")?,
        Effect::Canary => show_effect(resource, "would be in a canary")?,
        effect => show_effect(resource, format!("would be {effect}"))?,
    }
    show_loosened(resource)?;
    if !resource.tightened.is_empty() {
        output::line(format!(
            "  It would allow less at once, by: {}",
            joined(&resource.tightened)
        ))?;
    }
    for difference in &resource.differences {
        let old = or_dash(difference.old.as_ref());
        let new = or_dash(difference.new.as_ref());
        output::line(format!("  {}: {old} -> {new}", difference.field))?;
    }
    if !resource.profiles.is_empty() {
        output::line(format!("  Profiles reached: {}", joined(&resource.profiles)))?;
    }
    Ok(())
}

/// Says what became of a change to resources, and what must happen next.
pub async fn report_and_wait(api: &Api, applied: &Applied, format: Format) -> anyhow::Result<()> {
    show_warnings(applied);
    for resource in &applied.resources {
        format.one(resource, show_applied)?;
    }
    for AppliedResource {
        name,
        review,
        needs_approval,
        tightened,
        team,
        effect,
        ..
    } in &applied.resources
    {
        let stays = if tightened.is_empty() {
            "stays as it was"
        } else {
            "is only tightened"
        };
        let who = match team {
            Some(team) => format!("a reviewer of team {team}, or of the whole registry,"),
            None => "somebody else".into(),
        };
        if *effect == Effect::Canary {
            output::note(format!(
                "Compare its calls with `picket canary show {name}`, and then promote it or roll it back."
            ));
        }
        match (needs_approval, review) {
            (true, None) => output::note(format!(
                "Server {name} is held until it is approved: run `picket server approve {name}`."
            )),
            (true, Some(_)) => output::note(format!(
                "Server {name} {stays} until {who} runs `picket server approve {name}`."
            )),
            (false, Some(id)) => output::note(format!("{name} {stays} until {who} runs `picket review approve {id}`.")),
            (false, None) => {}
        }
    }
    rollout::wait_for_connected(api, applied.revision).await
}

fn report_dry_run(applied: &Applied, format: Format) -> anyhow::Result<()> {
    show_warnings(applied);
    for resource in &applied.resources {
        format.one(resource, |resource| {
            show_dry_run(resource)?;
            if resource.needs_approval {
                output::line("  It would need approval.")
            } else {
                Ok(())
            }
        })?;
    }
    if let Some(replay) = &applied.replay {
        replay::print(replay, format)?;
    }
    output::note("This was a dry run. Nothing was changed.");
    Ok(())
}

/// Shows what would be pruned and asks about it. The request will then delete exactly that.
async fn confirm_prune(api: &Api, request: &mut Apply) -> anyhow::Result<()> {
    let trial = Apply {
        dry_run: true,
        ..request.clone()
    };
    let Applied { resources, .. } = api.post(&["apply"], &trial).await?;
    let deleted = resources.iter().filter(|resource| resource.effect == Effect::Deleted);
    let doomed: BTreeSet<_> = deleted
        .map(|resource| ResourceId::new(resource.kind, &resource.name))
        .collect();
    if !doomed.is_empty() {
        output::confirm(&format!("Delete {}?", joined(&doomed)), false)?;
    }
    if let Some(prune) = &mut request.prune {
        prune.confirmed = Some(doomed);
    }
    Ok(())
}

pub async fn run(api: &Api, options: Options) -> anyhow::Result<()> {
    let mut request = Apply {
        files: read(&options.files)?,
        dry_run: options.dry_run,
        replay_since: options.replay,
        canary: options.canary,
        urgent: options.urgent,
        prune: options.prune.then_some(Prune {
            team: options.team,
            limit: options.prune_limit,
            confirmed: None,
        }),
    };
    if options.dry_run {
        let api = api.patient()?;
        let applied = output::with_progress("trying it", api.change(&["apply"], &request, &options.reason)).await?;
        return report_dry_run(&applied, options.format);
    }
    if options.prune && !options.yes {
        confirm_prune(api, &mut request).await?;
    }
    let applied = api.change(&["apply"], &request, &options.reason).await?;
    report_and_wait(api, &applied, options.format).await
}
