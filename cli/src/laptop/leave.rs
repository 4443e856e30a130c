//! `picket leave`: undoes `picket join`.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use picket_platform::files;
use picket_proto::token;
use picket_sidecar::Status;
use serde_json::json;

use super::machine::{self, Machine};
use super::service;
use crate::clients::takeover::Takeover;
use crate::home::Home;
use crate::output::{self, joined};

/// For the sidecar to start, connect, and send its last audit records.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct Options {
    /// Finish even if a client's settings cannot be edited, or the control plane cannot be told
    #[arg(long)]
    force: bool,
}

fn has_handed_over(status: &Status) -> bool {
    status.is_connected && status.unsent_records == 0
}

/// Keeps the servers that could not be put back, since their entries may hold the only copy of a secret.
fn keep_leftovers(home: &Home, takeover: &Takeover) -> anyhow::Result<()> {
    let client = &takeover.client;
    let leftovers = takeover.not_restored();
    if leftovers.is_empty() {
        return Ok(output::line(format!("{client} is as it was. Restart it."))?);
    }
    let file = home.join(&format!("{client}-servers-{}.json", token::random_id::<4>()));
    let all: Vec<_> = leftovers
        .iter()
        .map(|server| json!({&server.name: server.entry}))
        .collect();
    files::write(&file, serde_json::to_string_pretty(&all)?)?;
    output::note(format!(
        "{} could not be put back in {client}, whose settings have gone or changed. Their entries are in {}.",
        joined(leftovers.iter().map(|server| &server.name)),
        file.display()
    ));
    Ok(())
}

/// Puts the clients' settings back. Without `force`, one that cannot be edited stays on record for the next time.
fn restore_clients(home: &Home, machine: &mut Machine, force: bool) -> anyhow::Result<()> {
    let mut failed = Vec::new();
    for takeover in std::mem::take(&mut machine.takeovers) {
        let undone = takeover.undo().inspect_err(|error| output::note(format!("{error:#}")));
        if undone.is_ok() || force {
            keep_leftovers(home, &takeover)?;
        } else {
            failed.push(takeover);
        }
    }
    machine.takeovers = failed;
    machine.save(home)?;
    ensure!(
        machine.takeovers.is_empty(),
        "some settings could not be put back; mend them and run `picket leave` again, or add --force"
    );
    Ok(())
}

/// Stops the sidecar for good. Its state folder is removed if the control plane has all its records, which this returns.
pub(super) async fn retire_sidecar(home: &Home, machine: &Machine) -> anyhow::Result<bool> {
    let state_dir = machine.state_dir(home);
    let mut is_handed_over = true;
    if picket_sidecar::sidecar_of(&state_dir).is_some() {
        service::start(home, machine)?;
        let is_settled = |status: &Status| has_handed_over(status) || status.connection_error.is_some();
        let status = service::wait_for(&state_dir, HANDOVER_TIMEOUT, is_settled).await;
        is_handed_over = status.as_ref().is_some_and(has_handed_over);
    }
    service::stop(&state_dir, true).await?;
    service::uninstall(home)?;
    if is_handed_over {
        machine.remove_state_dir(home)?;
    }
    Ok(is_handed_over)
}

pub async fn run(home: &Home, options: Options) -> anyhow::Result<()> {
    let _lock = machine::lock(home)?;
    let mut machine = Machine::load(home)?.context("this machine has not joined")?;
    restore_clients(home, &mut machine, options.force)?;
    machine.is_leaving = true;
    machine.save(home)?;
    if !retire_sidecar(home, &machine).await? {
        let kept = machine.state_dir(home);
        if !options.force {
            bail!(
                "the clients are back and the sidecar has stopped, but the control plane has not been told. Run \
                 `picket leave` again when it can be reached. If this machine has been shut out, add --force"
            );
        }
        output::note(format!("Audit records that were not sent stay in {}.", kept.display()));
    }
    machine.remove(home)?;
    Ok(output::line(format!("This machine has left {}.", machine.url))?)
}
