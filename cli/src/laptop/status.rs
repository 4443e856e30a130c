//! `picket status`: whether this machine is guarded, and why a server is missing.

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use anyhow::{Context, ensure};
use picket_proto::laptop::DirectServer;
use picket_sidecar::{ServerState, Status};

use super::machine::{self, Machine};
use super::service;
use crate::home::Home;
use crate::output::{self, Format, field, joined, or_dash};

/// For a sidecar that this command has had to start.
const START_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Options {
    /// Show all that this machine reports about the servers that its clients reach directly
    #[arg(long)]
    reported: bool,
    #[command(flatten)]
    format: Format,
}

pub async fn run(home: &Home, options: Options) -> anyhow::Result<()> {
    let machine = Machine::joined(home)?;
    let state_dir = machine.state_dir(home);
    let mut status = service::status(&state_dir).await;
    if status.is_none() {
        // One that does not answer may be stopping.
        service::wait_for_answer_or_end(&state_dir).await?;
        service::start(home, &machine)?;
        let is_settled = |status: &Status| {
            let is_starting = status
                .servers
                .iter()
                .any(|server| server.state == ServerState::Starting);
            (status.is_connected || status.connection_error.is_some()) && !is_starting
        };
        status = service::wait_for(&state_dir, START_TIMEOUT, is_settled).await;
    }
    let status = status.with_context(|| format!("the sidecar does not start: {}", service::last_words(home)))?;
    if options.reported {
        let header = ["CLIENT", "NAME", "HOST", "PROGRAM", "PACKAGE", "VERSION"];
        let none = "No client is set to reach a server directly.";
        return options.format.list(&status.direct, none, header, direct_row);
    }
    options.format.one(&status, |status| print(home, &machine, status))?;
    ensure!(status.refusal.is_none(), "this machine's calls are being refused");
    Ok(())
}

fn direct_row(server: &DirectServer) -> [String; 6] {
    [
        server.client.clone(),
        server.name.clone(),
        or_dash(server.host.as_ref()),
        or_dash(server.program.as_ref()),
        or_dash(server.package.as_ref()),
        or_dash(server.version.as_ref()),
    ]
}

fn connection(status: &Status) -> String {
    let Some(error) = &status.connection_error else {
        return if status.is_connected { "connected" } else { "connecting" }.into();
    };
    let outlook = match (status.lease_until, status.offline_until) {
        _ if status.refusal.as_ref().is_some_and(|refusal| refusal.contains(error)) => return "refused".into(),
        _ if status.refusal.is_some() => "If the network is up, run `picket join` again.".to_owned(),
        (Some(lease), Some(offline)) => format!("Remote servers stop at {lease}, and local ones at {offline}."),
        (None, Some(offline)) => format!("Remote servers have stopped, and local ones stop at {offline}."),
        (lease, None) => format!("All servers stop at {}.", or_dash(lease)),
    };
    format!("not connected ({error}). {outlook}")
}

pub(super) fn print(home: &Home, machine: &Machine, status: &Status) -> io::Result<()> {
    let person = or_dash(status.person.as_ref());
    let profile = or_dash(status.profile.as_ref());
    output::line(match &status.refusal {
        None => format!("This machine is guarded, as {person} in profile {profile}."),
        Some(refusal) => format!("Every call is refused: {refusal}."),
    })?;
    field("Control plane", format!("{}: {}", machine.url, connection(status)))?;
    if let Some(until) = status.sign_in_until {
        field("Sign-in", format!("until {until}; `picket join` renews it"))?;
    }
    let clients = machine.takeovers.iter().filter(|takeover| takeover.is_in_place());
    field("Clients", joined(clients.map(|takeover| &takeover.client)))?;
    if status.refusal.is_none() {
        print_servers(home, status)?;
    }
    let direct: BTreeSet<_> = status.direct.iter().map(|server| &server.name).collect();
    if !direct.is_empty() {
        field(
            "Not guarded",
            format!(
                "{}. Your settings or a project's reach these directly; see `picket status --reported`",
                joined(direct)
            ),
        )?;
    }
    Ok(())
}

fn print_servers(home: &Home, status: &Status) -> io::Result<()> {
    let named = |state| status.servers.iter().filter(move |server| server.state == state);
    field("Servers", joined(named(ServerState::Ready).map(|server| &server.name)))?;
    if named(ServerState::Starting).next().is_some() {
        field(
            "Starting",
            joined(named(ServerState::Starting).map(|server| &server.name)),
        )?;
    }
    for server in &status.servers {
        let Some(problem) = &server.problem else { continue };
        let label = if server.state == ServerState::Missing {
            "Missing"
        } else {
            "Held"
        };
        let problem = problem.replace("--secrets-dir", &machine::secrets_dir(home).display().to_string());
        field(label, format!("{}: {problem}", server.name))?;
    }
    Ok(())
}
