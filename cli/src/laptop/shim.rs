//! `picket shim`: what a joined machine's clients start.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use picket_sidecar::Shim;

use super::machine::{self, Machine, NOT_JOINED};
use super::service;
use crate::home::Home;

/// How long a sidecar has to take its lock before another is started.
const START_INTERVAL: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Options {
    /// The client's project, for `${workspaceFolder}` [default: its first root]
    #[arg(long, value_name = "DIR")]
    folder: Option<PathBuf>,
}

pub async fn run(home: &Home, options: Options) -> anyhow::Result<()> {
    let mut started_at: Option<Instant> = None;
    let shim = Shim {
        flags: None,
        folder: options.folder,
    };
    let find_sidecar = || {
        let machine = Machine::load(home)?.context(NOT_JOINED)?;
        if machine.is_leaving {
            // While `picket join` runs, another sidecar is on its way.
            ensure!(machine::lock(home).is_err(), NOT_JOINED);
            return Ok(machine.state_dir(home));
        }
        if started_at.is_none_or(|at| at.elapsed() > START_INTERVAL) {
            started_at = Some(Instant::now());
            service::start(home, &machine)?;
        }
        Ok(machine.state_dir(home))
    };
    shim.run(find_sidecar).await
}
