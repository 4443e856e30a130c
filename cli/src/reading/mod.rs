//! Reads and probes a server for a reviewer, from this machine or through a reader.

pub mod token;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{anyhow, bail};
use ipnet::IpNet;
use picket_domain::model::{AskedReading, NewReading, Reading, ReadingAnswer, SeenDefinition, ServerDetail, Settings};
use picket_proto::fingerprint::Definition;
use picket_proto::names::ServerName;
use picket_proto::policy::{Destination, Entry, Standing};
use picket_proto::{probe, to_json};
use picket_sidecar::{HostPermissions, Inspection, InspectionOptions, OwnFiles, UpstreamError};
use url::Url;

use crate::api::Api;
use crate::home::{Home, SECRETS};
use crate::output;

#[derive(Default, clap::Args)]
pub struct ReadOptions {
    /// Do not ask before running the server's command, or before approving
    #[arg(long, short)]
    pub yes: bool,
    /// Have the control plane's reader connect to the server, in place of this machine
    #[arg(long, conflicts_with_all = ["secrets_dir", "allow_private", "token_file", "callback", "workspace"])]
    reader: bool,
    /// The project that an entry with ${workspaceFolder} is read in [default: an empty one]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    #[command(flatten)]
    access: AccessOptions,
    #[command(flatten)]
    token: token::Options,
}

/// What a reading may use.
#[derive(Default, clap::Args)]
pub struct AccessOptions {
    /// The folder that holds the credentials that the entry names [default: DIR/secrets]
    #[arg(long, value_name = "DIR")]
    secrets_dir: Option<PathBuf>,
    /// A private network that this review may reach, besides those that the control plane allows
    #[arg(long, value_name = "CIDR")]
    allow_private: Vec<IpNet>,
    /// A variable of this process that the entry may name as a secret; give it once for each
    #[arg(long, env = "PICKET_ALLOW_ENV", value_delimiter = ',', value_name = "NAME")]
    allow_env: Vec<String>,
}

impl AccessOptions {
    fn secrets_dir(&self, home: &Home) -> PathBuf {
        self.secrets_dir.clone().unwrap_or_else(|| home.join(SECRETS))
    }

    /// The files to hide from a command that is being read.
    pub fn own_files(&self, home: &Home) -> OwnFiles {
        OwnFiles::new([home.path().into(), self.secrets_dir(home)])
    }
}

/// Asks before an entry that is not approved is run, or is sent a credential, and shows exactly what that will be.
pub fn ask_consent(detail: &ServerDetail, options: &ReadOptions) -> anyhow::Result<()> {
    let server = &detail.server;
    let spec = detail.candidate();
    let name = &server.name;
    let entry = spec.entry();
    let is_approved = spec.standing(server.approved_entry.as_ref()) == Standing::Approved;
    // A package is locked afresh, so its dependencies can be code that nobody has approved.
    let package = entry.destination.fetched_package();
    if is_approved && server.disconnect.is_none() && package.is_none() {
        return Ok(());
    }
    let credentials = to_json(&entry.credentials);
    match &entry.destination {
        Destination::Local {
            command,
            env,
            sandbox,
            cwd,
            ..
        } => {
            let (place, unsandboxed) = if options.reader {
                ("the reader", "with no sandbox")
            } else {
                ("this machine", "as you, with no sandbox")
            };
            let how = if sandbox.is_some() {
                "in its sandbox"
            } else {
                unsandboxed
            };
            output::note(format!(
                "Reading {name} runs this on {place}, {how}: {}",
                to_json(command)
            ));
            if let Some(package) = package {
                output::note(format!(
                    "From package {} {}, with the newest dependencies that it allows.",
                    package.name, package.version
                ));
                if package.install_scripts {
                    output::note("Their install scripts run first, with no sandbox.");
                }
            }
            if let Some(cwd) = cwd {
                output::note(format!("In this folder: {}", to_json(cwd)));
            }
            if spec.has_credentials() {
                output::note(format!("With these credentials: {credentials}"));
            }
            if !env.is_empty() {
                output::note(format!("With these variables: {}", to_json(env)));
            }
            output::confirm("Run it?", options.yes)
        }
        Destination::Remote { url, tls, .. } if spec.has_credentials() => {
            let mut sent = credentials;
            if let Some(file) = tls.as_ref().and_then(|tls| tls.client_identity.as_ref()) {
                sent += &format!(", and the certificate {file}");
            }
            if let Some(auth) = &entry.auth {
                sent += &format!(", and a token that is got with {}", to_json(auth));
            }
            output::note(format!("Reading {name} sends these to {url}: {sent}"));
            output::confirm("Send them?", options.yes)
        }
        Destination::Remote { .. } => Ok(()),
    }
}

/// Resolves a URL's host, and fails if it has a private address that is not allowed.
async fn resolve_allowed(url: &str, allowed: &[IpNet]) -> anyhow::Result<Vec<SocketAddr>> {
    let origin = Url::parse(url)?.origin().ascii_serialization();
    let addresses = picket_sidecar::resolve_origin(&origin).await?;
    if let Some(address) = addresses
        .iter()
        .map(SocketAddr::ip)
        .find(|address| !probe::is_allowed(*address, allowed))
    {
        bail!(
            "the address of {origin}, {address}, is private; if you mean to reach it, add --allow-private {}",
            IpNet::from(address)
        );
    }
    Ok(addresses)
}

/// What a reading of `entry` may use and connect to.
pub async fn host_permissions(
    api: &Api,
    entry: &Entry,
    allow_private: &[String],
    access: &AccessOptions,
) -> anyhow::Result<HostPermissions> {
    let allowed: Vec<_> = allow_private
        .iter()
        .flat_map(|network| network.parse())
        .chain(access.allow_private.clone())
        .collect();
    let mut addresses = Vec::new();
    if let Destination::Remote { url, .. } = &entry.destination {
        addresses = resolve_allowed(url, &allowed).await?;
    }
    if let Some(issuer) = entry.auth.as_ref().and_then(|auth| auth.issuer.as_ref()) {
        resolve_allowed(issuer, &allowed).await?;
    }
    Ok(HostPermissions {
        commands: true,
        variables: access.allow_env.clone(),
        secrets_dir: Some(access.secrets_dir(&api.home)),
        own_files: access.own_files(&api.home),
        own_addresses: api.addresses(),
        scratch: api.home.join("sandboxes"),
        addresses,
    })
}

/// Says what to put in the entry of a server that turns out to want a token.
async fn with_advice(fault: UpstreamError, entry: &Entry, permissions: &HostPermissions) -> anyhow::Error {
    if matches!(fault, UpstreamError::Status(401))
        && entry.auth.is_none()
        && let Some(keys) = picket_sidecar::credentials::required_auth(entry, permissions).await
    {
        return anyhow!(
            "{fault}. It names an authorization server; if you trust that, add `auth: {{type: sign-in, \
             {keys}}}` to its entry"
        );
    }
    fault.into()
}

/// Connects to a server, and returns its definitions and the probes' results.
pub async fn inspect(
    name: &ServerName,
    entry: &Entry,
    permissions: &HostPermissions,
    options: InspectionOptions<'_>,
) -> anyhow::Result<ReadingAnswer> {
    let Inspection {
        definitions, warnings, ..
    } = match picket_sidecar::inspect(name, entry, permissions, options).await {
        Ok(inspection) => inspection,
        Err(fault) => return Err(with_advice(fault, entry, permissions).await),
    };
    let seen = |definition: Definition| SeenDefinition {
        kind: definition.kind,
        text: definition.text.to_string(),
        access: None,
        override_reason: None,
        overturn: false,
    };
    let probes = picket_sidecar::probe(name, entry, permissions, options.token).await?;
    Ok(ReadingAnswer {
        definitions: definitions.into_iter().map(seen).collect(),
        probes,
        warnings: warnings.into_iter().collect(),
        fault: None,
    })
}

/// Asks a reader to read a server, and waits. Returns the reading and its warnings.
async fn read_through_reader(api: &Api, name: &str, spec_digest: String) -> anyhow::Result<(Reading, Vec<String>)> {
    let mut asked: AskedReading = api
        .post(&["servers", name, "readings"], &NewReading { spec_digest })
        .await?;
    loop {
        match (asked.reading, asked.fault) {
            (Some(reading), _) => return Ok((reading, asked.warnings)),
            (_, Some(fault)) => bail!(fault),
            _ => tokio::time::sleep(Duration::from_millis(200)).await,
        }
        asked = api.get(&["readings", &asked.id.to_string()]).await?;
    }
}

/// Reads a server, and prints any warnings.
pub async fn read(
    api: &Api,
    detail: &ServerDetail,
    settings: &Settings,
    options: &ReadOptions,
) -> anyhow::Result<Reading> {
    let name = &detail.server.name;
    let entry = detail.candidate().entry();
    let spec_digest = detail.spec_digest.clone();
    let reading = async {
        if options.reader {
            return output::with_progress(
                "waiting for the reader",
                read_through_reader(api, name.as_str(), spec_digest),
            )
            .await;
        }
        let permissions = host_permissions(api, &entry, &settings.allow_private, &options.access).await?;
        let token = token::obtain(api, name.as_str(), &entry, &permissions, &options.token).await?;
        let workspace = options.workspace.as_ref().map(std::path::absolute).transpose()?;
        let inspection = InspectionOptions {
            token: token.as_ref(),
            may_be_exposed: detail.may_be_exposed,
            workspace: workspace.as_deref(),
        };
        let ReadingAnswer {
            definitions,
            probes,
            warnings,
            ..
        } = output::with_progress("reading the server", inspect(name, &entry, &permissions, inspection)).await?;
        Ok((
            Reading {
                spec_digest,
                definitions,
                probes,
            },
            warnings,
        ))
    };
    let is_in_cluster = !options.reader && entry.destination.to_string().contains(".svc");
    let advice = if is_in_cluster {
        "; for one inside a cluster, add --reader"
    } else {
        ""
    };
    let (reading, warnings) = reading
        .await
        .map_err(|error| anyhow!("cannot read server {name}: {error:#}{advice}"))?;
    for warning in &warnings {
        output::note(format!("Warning: {warning}"));
    }
    Ok(reading)
}
