//! Runs Picket's parts as child processes on this machine, for `up`, the lab and `connect`.

pub mod children;
pub mod enrolment;
pub mod postgres;

use std::env::consts::EXE_SUFFIX;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{bail, ensure};
use picket_platform::process::{Shutdown, Signal};
use picket_platform::{files, net};
use serde::de::DeserializeOwned;
use tokio::process::Command;

use self::children::{Children, Start};
use crate::api::Api;
use crate::home::SECRETS;

/// The profile of a local sidecar.
pub const PROFILE: &str = "default";
/// The file that holds the URL of the database that `up` uses.
pub const DATABASE_URL: &str = "database.url";
/// The variable in which `up` gives `serve` the key of the console's sign-in link. Nothing else sets it.
pub const CONSOLE_KEY_VARIABLE: &str = "PICKET_UP_CONSOLE_KEY";

#[derive(clap::Args)]
pub struct Endpoints {
    /// Where agents connect; port 0 picks a free one
    #[arg(long, default_value = "127.0.0.1:7410", value_name = "ADDR")]
    pub listen: SocketAddr,
    /// Where the REST API and the console listen
    #[arg(long, default_value = "127.0.0.1:7411", value_name = "ADDR")]
    pub api: SocketAddr,
    /// Where sidecars connect
    #[arg(long, default_value = "127.0.0.1:7412", value_name = "ADDR")]
    pub grpc: SocketAddr,
    /// Use this Postgres database, in place of a private one
    #[arg(long, env = "PICKET_DATABASE_URL", hide_env_values = true, value_name = "URL")]
    pub database_url: Option<String>,
}

/// Refuses a system on which the control plane cannot run, since it reaches Postgres through a local socket.
pub fn check_system() -> anyhow::Result<()> {
    ensure!(
        net::HAS_LOCAL_SOCKETS,
        "the control plane does not run on Windows; run this command on Linux or in WSL"
    );
    Ok(())
}

/// The flags of any sidecar beside `up`. They let it run commands, and name all that those must not reach.
pub fn sidecar_flags(api: &Api, grpc_url: &str) -> anyhow::Result<Vec<String>> {
    let mut flags = vec![
        "--control-plane".into(),
        grpc_url.into(),
        "--allow-commands".into(),
        "--secrets-dir".into(),
        api.home.join(SECRETS).display().to_string(),
        "--hide-dir".into(),
        api.home.path().display().to_string(),
    ];
    let database = api
        .home
        .secret(DATABASE_URL)?
        .and_then(|url| url::Url::parse(url.expose()).ok());
    let mut hidden = api.addresses();
    if let Some(database) = database {
        hidden.extend(database.socket_addrs(|| Some(5432)).unwrap_or_default());
    }
    flags.extend(hidden.iter().map(|address| format!("--hide-address={address}")));
    Ok(flags)
}

/// A command that runs this program again.
pub fn picket_command(subcommand: &str) -> anyhow::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(subcommand);
    Ok(command)
}

/// A command that runs a sidecar. It uses `picket-sidecar` if that is beside this program, since it needs less memory.
pub fn sidecar_command() -> anyhow::Result<Command> {
    let standalone = std::env::current_exe()?.with_file_name(format!("picket-sidecar{EXE_SUFFIX}"));
    let mut command = if standalone.is_file() {
        Command::new(standalone)
    } else {
        picket_command("sidecar")?
    };
    command
        .env_remove("PICKET_TOKEN")
        .env_remove("PICKET_DATABASE_URL")
        .env_remove("PICKET_WEBHOOK_URL")
        .env_remove("PICKET_SIEM_AUTHORIZATION");
    Ok(command)
}

/// Starts one of Picket's parts, and returns its process id and what it wrote to `ready_file`. `grace` is how long it
/// is given to stop.
pub async fn start_part<T: DeserializeOwned>(
    children: &mut Children,
    name: &str,
    command: &mut Command,
    grace: Duration,
    ready_file: &Path,
) -> anyhow::Result<(u32, T)> {
    files::remove(ready_file)?;
    let ready = |id| Ok(files::load(ready_file)?.map(|contents| (id, contents)));
    match children
        .start(
            command,
            Shutdown {
                signal: Signal::Terminate,
                grace,
            },
            ready,
        )
        .await?
    {
        Start::Ready(ready) => Ok(ready),
        Start::Ended(_) => bail!("the {name} did not start, for the reason above"),
    }
}
