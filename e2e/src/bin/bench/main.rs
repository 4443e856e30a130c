//! Picket's benchmarks, against the real programs. `docs/performance.md` explains each table.
#![allow(
    clippy::unwrap_used,
    clippy::indexing_slicing,
    reason = "a benchmark that cannot run should stop"
)]

mod baseline;
mod calls;
mod changes;
mod company;
mod console;
mod defences;
mod fleet;
mod footprint;
mod growth;
mod load;
mod many;
mod proxies;
mod replay;
mod rig;
mod scanners;
mod tokens;
mod trail;
mod upstream;

use std::path::PathBuf;

use clap::{Parser, Subcommand};

/// With no command, measures calls
#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    calls: calls::Options,
    #[command(flatten)]
    turns: rig::Turns,
}

#[derive(Subcommand)]
enum Command {
    /// A call's CPU beside that of another build of picket-sidecar
    Baseline { program: PathBuf },
    /// What each defence adds to a call
    Defences,
    /// A call's cost by the number of tools, of remembered values and of bytes; large results beside small ones
    Growth,
    /// Writes, beside the disk's own sync time
    Writes,
    /// The sidecar's size, its time to start, and its memory when idle and busy
    Footprint,
    /// The sidecar's memory while callers come and go
    Soak {
        #[arg(default_value_t = 20)]
        minutes: u64,
    },
    /// How the scanners grow with their input
    Scanners,
    /// How long a change takes to reach a sidecar
    Changes,
    /// How long a team's change takes, with 200 teams, 1,000 servers and 10,000 sidecars
    Company,
    /// A replay of a million records
    Replay,
    /// Lists and calls with 200 servers, of which a tenth hang, crash or babble
    Many,
    /// What a caller's JWT adds to a call
    Tokens,
    /// A disconnect across fleets
    Fleet {
        #[arg(default_values_t = [100, 1000, 10_000])]
        sidecars: Vec<usize>,
        /// And across this many real sidecar processes
        #[arg(long, value_name = "SIDECARS")]
        processes: Option<usize>,
    },
    /// Audit intake beside COPY, and a disconnect while intake is saturated
    Intake,
    /// Searches and the incident report over a million records, and then this many millions
    Search { millions: usize },
    /// The console's pages with the examples, and with 1,000 servers, 10,000 sidecars and a million records
    Console,
}

fn main() {
    let Cli { command, calls, turns } = Cli::parse();
    match command {
        None => calls::run(&calls, turns),
        Some(Command::Baseline { program }) => baseline::run(&program, turns),
        Some(Command::Defences) => defences::run(turns),
        Some(Command::Growth) => growth::run(turns),
        Some(Command::Writes) => calls::writes(turns),
        Some(Command::Footprint) => footprint::run(),
        Some(Command::Soak { minutes }) => footprint::soak(minutes),
        Some(Command::Scanners) => scanners::run(),
        Some(Command::Changes) => changes::run(),
        Some(Command::Company) => company::run(),
        Some(Command::Replay) => replay::run(),
        Some(Command::Many) => many::run(),
        Some(Command::Tokens) => tokens::run(turns),
        Some(Command::Fleet { sidecars, processes }) => fleet::run(&sidecars, processes),
        Some(Command::Intake) => trail::intake(),
        Some(Command::Search { millions }) => trail::search(millions),
        Some(Command::Console) => console::run(),
    }
}
