//! `picket direct`: the servers that joined machines reach without Picket.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, bail};
use picket_domain::export::direct::{By, rows};
use picket_domain::model::{DirectQuery, DirectReport};
use picket_proto::laptop::DirectServer;
use serde_json::{Value, json};

use crate::api::Api;
use crate::clients::import;
use crate::output::{Format, joined, note};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each server and who reaches it, the most used first
    List {
        /// One row for each server, or for each person
        #[arg(long, default_value = "server", value_name = "server|person")]
        by: By,
        #[command(flatten)]
        query: DirectQuery,
        #[command(flatten)]
        format: Format,
    },
    /// Draft the registry file for one, as `picket import` would, for the profile of those who use it most
    Intake {
        /// As `picket direct list` shows it
        server: String,
        /// Where to write the file [default: standard output]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
        /// A remote server's whole address, since machines report only its host [default: https://HOST/mcp]
        #[arg(long, value_name = "URL")]
        url: Option<String>,
        /// A local server's arguments, since machines report none
        #[arg(last = true, value_name = "ARGUMENT")]
        arguments: Vec<String>,
    },
}

fn list(reports: &[DirectReport], by: By, format: Format) -> anyhow::Result<()> {
    let rows = rows(reports, by);
    let none = "No joined machine reports a server that it reaches directly.";
    match by {
        By::Server => format.list(&rows, none, ["SERVER", "CALLED", "VERSIONS", "PEOPLE", "WHO"], |row| {
            [
                joined(&row.servers),
                joined(&row.names),
                joined(&row.versions),
                row.people.len().to_string(),
                joined(&row.people),
            ]
        }),
        By::Person => format.list(&rows, none, ["PERSON", "MACHINES", "CLIENTS", "SERVERS"], |row| {
            [&row.people, &row.machines, &row.clients, &row.servers].map(joined)
        }),
    }
}

/// The server as a client's settings would have it. A machine's report never chooses the program.
fn settings_entry(server: &DirectServer, url: Option<String>, arguments: Vec<String>) -> anyhow::Result<Value> {
    if let Some(host) = &server.host {
        let guess = || {
            note(format!(
                "Its address is taken to be https://{host}/mcp; give --url if it is another."
            ));
            format!("https://{host}/mcp")
        };
        return Ok(json!({"url": url.unwrap_or_else(guess)}));
    }
    let package = server.package.as_ref().filter(|name| !name.starts_with('-'));
    let (launcher, separator): (&[&str], _) = match server.program.as_deref().filter(|_| package.is_some()) {
        Some("npx" | "bunx" | "npm" | "pnpm" | "yarn") => (&["npx", "-y"], "@"),
        Some("uvx" | "uv" | "pipx") => (&["uvx"], "=="),
        Some("docker" | "podman") => (&["docker", "run", "-i", "--rm"], ":"),
        _ => bail!(
            "{} is a program on people's own machines; ask one of them for the output of `picket import`",
            server.name
        ),
    };
    let target: Vec<_> = package.into_iter().chain(&server.version).map(String::as_str).collect();
    let mut words: Vec<_> = launcher.iter().map(ToString::to_string).collect();
    words.push(target.join(separator));
    words.extend(arguments);
    Ok(json!({"command": words}))
}

impl Command {
    pub async fn run(self, api: &Api) -> anyhow::Result<()> {
        match self {
            Self::List { by, query, format } => {
                list(&api.search(&["direct-servers"], &query, usize::MAX).await?, by, format)
            }
            Self::Intake {
                server,
                out,
                url,
                arguments,
            } => {
                let reports: Vec<DirectReport> = api.list(&["direct-servers"]).await?;
                let mut counts = BTreeMap::new();
                for report in &reports {
                    let is_named = |found: &&DirectServer| found.label() == server || found.name == server;
                    for found in report.servers.iter().filter(is_named) {
                        *counts.entry((found, &report.profile)).or_insert(0) += 1;
                    }
                }
                let commonest = counts.into_iter().max_by_key(|(_, count)| *count);
                let ((found, profile), _) =
                    commonest.with_context(|| format!("no machine reports {server:?}; see `picket direct list`"))?;
                let settings = json!({"mcpServers": {&found.name: settings_entry(found, url, arguments)?}});
                let folder = tempfile::tempdir()?;
                let file = folder.path().join("reported.json");
                std::fs::write(&file, settings.to_string())?;
                let mut flags = vec![file.into(), "--profile".into(), profile.into()];
                flags.extend(out.into_iter().flat_map(|out| ["--out".into(), out.into()]));
                import::run(&api.home, super::parse_flags(flags)?).await
            }
        }
    }
}
