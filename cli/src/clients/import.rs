//! `picket import`: turns clients' settings into a registry file.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use futures_util::StreamExt;
use picket_domain::export;
use picket_domain::model::{Exported, Server, Settings};
use picket_domain::registry::{Kind, ProfileSpec, PublisherSpec, Resource, UNKNOWN_CONTACT};
use picket_platform::files;
use picket_proto::names::{ProfileName, PublisherName};
use picket_proto::to_json;
use serde_json::Value;

use super::draft::Draft;
use super::names::{first_free, server_name};
use super::{ConfiguredServer, SIDECAR_ENTRY, client, place};
use crate::api::Api;
use crate::home::{Home, SECRETS};
use crate::output::{self, Format, note, or_dash};

/// How many packages are looked up at once.
const CONCURRENT_LOOKUPS: usize = 4;

#[derive(clap::Args)]
pub struct Options {
    /// A client's settings, a server.json, or - for standard input [default: every client's, yours and this folder's]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Write the registry file here; it must not exist [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Where the secrets that are taken out are written, one to a file [default: DIR/secrets]
    #[arg(long, value_name = "DIR")]
    secrets_dir: Option<PathBuf>,
    /// The publisher of them all [default: a guess for each, with its contact left to you]
    #[arg(long, value_name = "NAME")]
    publisher: Option<PublisherName>,
    /// The profile that is to list them
    #[arg(long, default_value = "default", value_name = "NAME")]
    profile: ProfileName,
    /// Write nothing; list the servers that are configured but not approved
    #[arg(long, conflicts_with_all = ["out", "secrets_dir", "publisher"])]
    list: bool,
    /// With --list, print one JSON object a line
    #[arg(long, requires = "list")]
    json: bool,
}

/// What the registry holds already.
#[derive(Default)]
struct Registry {
    servers: Vec<Server>,
    resources: Vec<Exported>,
    sidecar_url: String,
}

impl Registry {
    async fn fetch(home: &Home) -> anyhow::Result<Self> {
        let api = Api::find(home)?;
        let Settings { sidecar_url, .. } = api.get(&["settings"]).await?;
        Ok(Self {
            sidecar_url,
            servers: api.list(&["servers"]).await?,
            resources: api.list(&["resources"]).await?,
        })
    }

    fn resource(&self, kind: Kind, name: &str) -> Option<&Exported> {
        self.resources
            .iter()
            .find(|resource| resource.kind == kind && resource.name == name)
    }
}

/// A row of `--list`.
#[derive(serde::Serialize)]
struct Unapproved<'a> {
    name: &'a str,
    file: &'a str,
    /// Its URL or command, with the secrets taken out.
    destination: Option<String>,
    /// Its name in the registry.
    server: Option<String>,
    state: &'static str,
}

fn unapproved<'a>(configured: &'a ConfiguredServer, registry: &Registry) -> Option<Unapproved<'a>> {
    let draft = configured.draft(&server_name(&configured.name)).ok();
    let found = draft.as_ref().and_then(|draft| draft.find(&registry.servers));
    let state = match (&draft, found) {
        (Some(draft), Some(found)) if !draft.is_run_by(&found.spec) => "different",
        (_, Some(found)) => found.state.as_str(),
        (_, None) => "unregistered",
    };
    if state == "approved" {
        return None;
    }
    Some(Unapproved {
        name: &configured.name,
        file: &configured.file,
        destination: draft.map(|draft| draft.spec.entry().destination.to_string()),
        server: found.map(|server| server.name.to_string()),
        state,
    })
}

/// The registry's entry for a configured server, if it has one.
fn find_registered<'a>(configured: &ConfiguredServer, registry: &'a Registry) -> anyhow::Result<Option<&'a Server>> {
    let draft = configured.draft(&server_name(&configured.name))?;
    let Some(found) = draft.find(&registry.servers) else {
        return Ok(None);
    };
    // Two versions from a public registry are separate entries.
    if let Some(listing) = &configured.listing
        && found
            .spec
            .stated_version()
            .is_some_and(|version| version != listing.version)
    {
        return Ok(None);
    }
    Ok(Some(found))
}

/// What two configured servers have alike if one entry serves both.
fn identity(configured: &ConfiguredServer, name: &str) -> String {
    let Ok(draft) = configured.draft(name) else {
        return to_json(&(&configured.url, &configured.command));
    };
    let (spec, package) = match &draft.package {
        Some(package) => (
            &package.spec,
            Some((&package.invocation.name, &package.invocation.range)),
        ),
        None => (&draft.spec, None),
    };
    to_json(&(spec.entry(), package, &draft.secrets))
}

/// Drafts the servers that the registry lacks, each once and under a name that is free.
fn draft_missing<'a>(all: &'a [ConfiguredServer], registry: &Registry) -> Vec<(&'a ConfiguredServer, Draft)> {
    let mut taken: BTreeSet<_> = registry.servers.iter().map(|server| server.name.to_string()).collect();
    taken.insert(SIDECAR_ENTRY.into());
    let mut seen = BTreeSet::new();
    let mut drafts = Vec::new();
    for configured in all {
        let stem = server_name(&configured.name);
        if !seen.insert((stem.clone(), identity(configured, &stem))) {
            continue;
        }
        let name = first_free(&stem, '-', |name| taken.contains(name));
        match (find_registered(configured, registry), configured.draft(&name)) {
            (Err(error), _) | (_, Err(error)) => note(format!("{} is not imported: {error:#}.", configured.name)),
            (Ok(Some(found)), Ok(draft)) if !draft.is_run_by(&found.spec) => note(format!(
                "{} is in the registry as {} ({}), but with another version, other arguments or other variables. \
                 To import it as a server of its own, give it another name in its settings.",
                configured.name, found.name, found.state
            )),
            (Ok(Some(found)), Ok(_)) => note(format!(
                "{} is in the registry as {} ({}).",
                configured.name, found.name, found.state
            )),
            (Ok(None), Ok(draft)) => {
                taken.insert(draft.name.clone());
                drafts.push((configured, draft));
            }
        }
    }
    drafts
}

/// The tools of this server that any client uses. None unless each client that has it lists them.
fn tools_in_use(all: &[ConfiguredServer], server: &ConfiguredServer) -> Option<BTreeSet<String>> {
    let mut tools = BTreeSet::new();
    for copy in all
        .iter()
        .filter(|other| other.url == server.url && other.command == server.command)
    {
        tools.extend(copy.tools.clone()?);
    }
    Some(tools)
}

/// The documents of the registry file: new publishers, the servers, and the profile.
fn documents(
    all: &[ConfiguredServer],
    drafts: &[(&ConfiguredServer, Draft)],
    registry: &Registry,
    options: &Options,
) -> anyhow::Result<Vec<Value>> {
    let old = registry.resource(Kind::Profile, options.profile.as_str());
    let mut profile: ProfileSpec = old
        .map(|old| serde_json::from_value(old.spec.clone()))
        .transpose()?
        .unwrap_or_default();
    let mut publishers = BTreeMap::new();
    let mut servers = Vec::new();
    for (configured, Draft { name, spec, domain, .. }) in drafts {
        let mut spec = spec.clone();
        spec.publisher = options.publisher.clone().unwrap_or(spec.publisher);
        if registry.resource(Kind::Publisher, spec.publisher.as_str()).is_none() {
            let domain = domain.clone().filter(|_| options.publisher.is_none());
            publishers.insert(
                spec.publisher.clone(),
                PublisherSpec {
                    owner: None,
                    contact: UNKNOWN_CONTACT.into(),
                    domain,
                },
            );
        }
        profile.servers.push(name.parse()?);
        if let Some(tools) = tools_in_use(all, configured) {
            note(format!(
                "The profile gives only these tools of {name}: {}",
                output::joined(&tools)
            ));
            profile.tools.insert(name.parse()?, tools);
        }
        servers.push(Resource::Server(name.parse()?, spec.into()));
    }
    let resources = publishers
        .into_iter()
        .map(|(name, spec)| Resource::Publisher(name, spec))
        .chain(servers);
    let profile = Resource::Profile(options.profile.clone(), profile.into()).document(old.map(|old| old.version));
    Ok(resources
        .map(|resource| resource.document(None))
        .chain([profile])
        .collect())
}

/// Writes a draft's secrets, one to a file. A file that is there already is never replaced.
fn save_secrets(draft: &Draft, dir: &Path) -> anyhow::Result<()> {
    for (file, value) in &draft.secrets {
        let path = dir.join(file);
        let has_variable = value.contains("${");
        let outcome = match files::read(&path)? {
            Some(old) if has_variable || old.trim_ascii() == value.trim().as_bytes() => "its secret is already in",
            Some(_) => "another secret than its own has been left in",
            None if has_variable => {
                let variables: Vec<_> = value
                    .split("${")
                    .skip(1)
                    .filter_map(|rest| rest.split(":-").next()?.split('}').next())
                    .collect();
                let form = if value.starts_with("Bearer ") {
                    "`Bearer ` and "
                } else {
                    ""
                };
                &format!("you must write {form}what stands for {} in", variables.join(" and "))
            }
            None => {
                files::private_dir(dir)?;
                files::write(&path, value)?;
                "its secret is now in"
            }
        };
        note(format!("  {}: {outcome} {}", draft.name, path.display()));
    }
    Ok(())
}

/// Whether an entry is Picket's own. The name alone is not enough, since any server could take it.
fn is_sidecar(server: &ConfiguredServer, sidecar_url: Option<&str>) -> bool {
    let is_ours = |url: url::Url| {
        picket_mcp::uri::is_loopback(url.host_str().unwrap_or_default())
            || Some(&*url.origin().ascii_serialization()) == sidecar_url
    };
    let is_own_program = |program: &String| {
        ["picket", "picket-sidecar"]
            .iter()
            .any(|name| Path::new(program).ends_with(name))
    };
    server.name == SIDECAR_ENTRY
        && (server.url.as_ref().is_some_and(|url| url.parse().is_ok_and(is_ours))
            || server.command.first().is_some_and(is_own_program))
}

/// Reads the enabled servers in the given files, or else in the default ones.
fn read_configured(options: &Options, sidecar_url: Option<&str>) -> anyhow::Result<Vec<ConfiguredServer>> {
    let given = &options.files;
    let mut paths = given.clone();
    if given.is_empty() {
        paths = client::default_settings_files();
        // In the home folder, a user's file is the project's too.
        let mut seen = BTreeSet::new();
        paths.retain(|path| path.is_file() && seen.insert(path.canonicalize().ok()));
    }
    ensure!(
        !paths.is_empty(),
        "no client's settings were found in the usual places; name a file"
    );
    let mut all = Vec::new();
    for path in &paths {
        let found = match super::read(path) {
            // One client's bad file must not hold up the others. A list would be wrong without it.
            Err(error) if given.is_empty() && !options.list => {
                note(format!("Nothing is imported from {error:#}"));
                continue;
            }
            found => found?,
        };
        ensure!(
            !found.is_empty() || given.is_empty(),
            "{} lists no MCP servers",
            path.display()
        );
        all.extend(found.into_iter().filter(|server| !is_sidecar(server, sidecar_url)));
    }
    for server in &all {
        if server.is_disabled {
            note(format!("{} is left out: it is switched off.", server.name));
        }
    }
    all.retain(|server| !server.is_disabled);
    place::mark_twins(&mut all);
    Ok(all)
}

fn list_unapproved(all: &[ConfiguredServer], registry: &Registry, format: Format) -> anyhow::Result<()> {
    let rows: Vec<_> = all.iter().filter_map(|server| unapproved(server, registry)).collect();
    let header = ["NAME", "STATE", "FILE", "DESTINATION"];
    format.list(&rows, "Every configured server is approved.", header, |row| {
        [
            row.name.into(),
            row.state.into(),
            row.file.into(),
            or_dash(row.destination.as_ref()),
        ]
    })
}

pub async fn run(home: &Home, options: Options) -> anyhow::Result<()> {
    let registry = Registry::fetch(home).await;
    let sidecar_url = registry.as_ref().ok().map(|registry| registry.sidecar_url.as_str());
    let all = read_configured(&options, sidecar_url)?;
    if options.list {
        return list_unapproved(&all, &registry?, Format { json: options.json });
    }
    let registry = match registry {
        Ok(registry) => registry,
        Err(error) => {
            note(format!(
                "Not compared with a registry, so its Profile lists these servers alone: {error:#}"
            ));
            Registry::default()
        }
    };
    let mut drafts = draft_missing(&all, &registry);
    if drafts.is_empty() {
        note("There is nothing new to import.");
        return Ok(());
    }
    let settling =
        futures_util::stream::iter(&mut drafts).for_each_concurrent(CONCURRENT_LOOKUPS, |(_, draft)| draft.settle());
    output::with_progress("looking up packages", settling).await;
    let text = export::yaml(&documents(&all, &drafts, &registry, &options)?)?;
    match &options.out {
        Some(path) => std::fs::File::create_new(path)
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))?,
        None => std::io::stdout().write_all(text.as_bytes())?,
    }
    note(format!(
        "Configured but not approved: {}",
        output::joined(drafts.iter().map(|(_, draft)| &draft.name))
    ));
    for (configured, draft) in &drafts {
        for text in &draft.notes {
            note(format!("  {}: {text}", draft.name));
        }
        if !configured.disabled_tools.is_empty() {
            let tools = output::joined(&configured.disabled_tools);
            note(format!(
                "  {}: `connect` will keep these tools switched off in your client: {tools}",
                draft.name
            ));
        }
        save_secrets(
            draft,
            &options.secrets_dir.clone().unwrap_or_else(|| home.join(SECRETS)),
        )?;
    }
    note(
        "None of them may ask a client for sampling or elicitation, nor a remote one for roots, until its `requests` says so.",
    );
    let file = options.out.map_or("FILE".into(), |path| path.display().to_string());
    note(format!(
        "Fill in each publisher's contact and each server's purpose, then run `picket apply -f {file}`."
    ));
    Ok(())
}
