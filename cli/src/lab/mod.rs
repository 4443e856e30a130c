//! A Picket of its own in a temporary folder, for `cases` and `tour`. It touches no real registry.
//!
//! ```text
//! Lab (Postgres, a control plane) ──▶ Scenario (example servers, a profile, a sidecar) ──▶ Agent
//! ```

mod agent;
mod attack_paths;
mod case;
pub mod cases;
mod flow;
mod owasp;
mod scenario;
pub mod tour;
mod tour_steps;

use std::fs::File;
use std::time::Duration;

use anyhow::Context;
use picket_control_plane::Addresses;
use picket_platform::{files, process};

use crate::api::Api;
use crate::home::{ADDRESSES, ADMIN_TOKEN, Home};
use crate::local::children::Children;
use crate::local::{self, postgres};
use crate::output;

/// How long a part is given to stop.
const GRACE: Duration = Duration::from_secs(4);

/// The Postgres and the control plane that all scenarios share.
pub struct Lab {
    api: Api,
    api_url: String,
    grpc_url: String,
}

/// Runs `work`, and leaves nothing behind, even if it is interrupted.
async fn with_lab(work: impl AsyncFnOnce(&Lab) -> anyhow::Result<()>) -> anyhow::Result<()> {
    local::check_system()?;
    let stop = process::stop_signal()?;
    let dir = tempfile::Builder::new().prefix("picket-lab").tempdir()?;
    let home = Home::at(Some(dir.path().into()))?;
    files::private_dir(home.path())?;
    let mut children = Children::acquire(&home).await?;
    let result = stop
        .run_until_cancelled(async { work(&start(&home, &mut children).await?).await })
        .await;
    children.stop().await;
    result.context("interrupted")?
}

async fn start(home: &Home, children: &mut Children) -> anyhow::Result<Lab> {
    let database = postgres::start(home, children).await?;
    let token = home.load_or_create_secret(ADMIN_TOKEN, "admin")?;
    let mut serve = local::picket_command("serve")?;
    // With a home of its own, it writes nothing in the real one.
    serve
        .env_clear()
        .env("HOME", home.path())
        .env("PICKET_DATABASE_URL", database.expose());
    serve.args(["--intake", "advisory", "--allow-private", "127.0.0.0/8"]);
    serve
        .args(["--api", "127.0.0.1:0", "--grpc", "127.0.0.1:0", "--dir"])
        .arg(home.path());
    let Addresses { api_url, grpc_url } = start_quietly(children, "control plane", &mut serve, home, ADDRESSES).await?;
    Ok(Lab {
        api: Api::new(home, &api_url, token)?,
        api_url,
        grpc_url,
    })
}

/// Starts a part, and shows its log only if it fails to start.
async fn start_quietly<T: serde::de::DeserializeOwned>(
    children: &mut Children,
    name: &str,
    command: &mut tokio::process::Command,
    home: &Home,
    ready_file: &str,
) -> anyhow::Result<T> {
    let log = home.join("log");
    command.stderr(File::create(&log)?);
    match local::start_part(children, name, command, GRACE, &home.join(ready_file)).await {
        Ok((_, ready)) => Ok(ready),
        Err(error) => {
            for line in std::fs::read_to_string(&log).unwrap_or_default().lines() {
                output::note(line);
            }
            Err(error)
        }
    }
}
