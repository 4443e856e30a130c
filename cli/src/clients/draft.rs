//! Turns a configured server into a registry entry, with each secret replaced by a reference.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use picket_domain::registry::{ServerSpec, launcher};
use picket_proto::policy::WORKSPACE_FOLDER;
use serde_json::json;
use url::Url;

use super::ConfiguredServer;
use super::invocation::Invocation;
use super::names::slug;
use super::package::PackageDraft;
use super::place::{ANY_PROJECT, Form, Place, WorkingFolder};
use super::secret_extractor::SecretExtractor;
use super::secrets::is_secret;
use super::variables::{self, with_home_variable};

/// The headers that the sidecar sets itself.
const OWN_HEADERS: [&str; 4] = ["accept", "content-type", "mcp-protocol-version", "host"];

/// A proposed registry entry.
pub struct Draft {
    pub name: String,
    pub spec: ServerSpec,
    /// Whether an entry with no `cwd` would not do.
    pub needs_cwd: bool,
    /// The publisher's domain, as far as the entry shows it.
    pub domain: Option<String>,
    /// Each secret, by the file that is to hold it. One with `${` in it is for a person to fill in.
    pub secrets: BTreeMap<String, String>,
    pub notes: Vec<String>,
    /// The notes that hold only while it is not a package.
    pub command_notes: Vec<String>,
    /// The same server as a package, if its command is a launcher's.
    pub package: Option<PackageDraft>,
    /// The project whose settings it is from.
    pub project: Option<PathBuf>,
}

/// Whether the command is like `sh -c SCRIPT`, with a secret in the script. All of the script would become the secret,
/// and no reviewer would see what runs.
fn has_secret_in_script(words: &[String]) -> bool {
    words.iter().zip(words.iter().skip(1)).any(|(flag, script)| {
        let is_script_flag = !flag.starts_with("--") && flag.starts_with(['-', '/']) && flag.ends_with('c');
        is_script_flag && script.contains(' ') && is_secret("", script)
    })
}

fn check_program(program: &str) -> anyhow::Result<()> {
    ensure!(!program.contains("${"), "its program is named by a variable");
    ensure!(
        !program.contains('='),
        "its command starts with a variable or has its arguments in it; move them to `env` and `args`"
    );
    let has_secret = program.contains(' ') && is_secret("", program);
    ensure!(
        !program.contains(" --") && !has_secret,
        "its command is one line with a flag or a secret in it; put its arguments in `args`"
    );
    Ok(())
}

/// Whether a URL uses plain HTTP beyond loopback. Fails if the registry cannot take it at all.
fn is_plaintext(url: &str) -> anyhow::Result<bool> {
    let url = Url::parse(url)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && !url.authority().contains('$'))
        .context("its URL is not http:// or https://, or has a variable for its host")?;
    Ok(url.scheme() == "http" && !picket_mcp::uri::is_loopback(url.host_str().unwrap_or_default()))
}

impl ConfiguredServer {
    /// Guesses the publisher's domain, from the server's registry name or else its host.
    fn publisher_domain(&self, url: Option<&str>) -> Option<String> {
        let domain = match self.listing.as_ref().and_then(|listing| listing.name.split_once('/')) {
            Some((namespace, _)) => namespace.rsplit('.').collect::<Vec<_>>().join("."),
            None => Url::parse(url?).ok()?.domain()?.to_owned(),
        };
        Some(domain.to_lowercase()).filter(|domain| domain.contains('.') && !domain.ends_with(".localhost"))
    }

    /// Writes the paths in a text so that they hold for each person and, if the entry can serve them all, each project.
    fn portable(&self, text: &str, form: Form) -> String {
        match self.window_project(form) {
            Some(project) => with_home_variable(&variables::with_variable(text, project, WORKSPACE_FOLDER)),
            None => with_home_variable(text),
        }
    }

    /// Gives the secret variables to `extractor`, and returns the others.
    fn plain_env(&self, extractor: &mut SecretExtractor<'_>, form: Form) -> BTreeMap<&String, String> {
        let mut plain = BTreeMap::new();
        for (variable, value) in &self.env {
            let value = variables::expand(value, self.project(form));
            // A variable that the command names may be a secret, as when the command sends it as a header.
            let is_in_command = self
                .command
                .iter()
                .any(|word| word.contains(&format!("${{{variable}}}")));
            if is_secret(variable, &value) || is_in_command {
                extractor.store_variable(variable, &value);
            } else {
                plain.insert(variable, self.portable(&value, form));
            }
        }
        plain
    }

    /// The exact version that the listing, or else the command, gives.
    fn exact_version(&self, command: &[String]) -> Option<String> {
        let version = match &self.listing {
            Some(listing) => Some(listing.version.clone()),
            None => launcher::fetched(command).filter(|package| package.is_exact)?.version,
        };
        version.filter(|version| launcher::is_exact(version, 1))
    }

    /// Makes the server's entry, or says why it can have none.
    pub fn draft(&self, name: &str) -> anyhow::Result<Draft> {
        let mut draft = self.draft_as(name, Form::Command)?;
        match self.package_draft(name) {
            Some(Ok(package)) => draft.package = Some(package),
            Some(Err(why)) => draft.keep_as_command(&why),
            None => {}
        }
        Ok(draft)
    }

    /// None unless its command is a launcher's.
    fn package_draft(&self, name: &str) -> Option<Result<PackageDraft, String>> {
        let draft = self.draft_as(name, Form::Package).ok()?;
        Some(Invocation::read(&draft.spec.command)?.and_then(|invocation| {
            self.check_source(&invocation)?;
            let secrets = draft.secrets.values();
            Ok(PackageDraft::new(
                invocation,
                draft.spec,
                draft.needs_cwd,
                secrets,
                self.place.folder(),
            ))
        }))
    }

    /// The entry that runs its command as it is. `form` decides only which folders that has.
    fn draft_as(&self, name: &str, form: Form) -> anyhow::Result<Draft> {
        if let Some(obstacle) = &self.obstacle {
            bail!("{obstacle}");
        }
        let folder = self.working_folder(form)?;
        let expand = |text: &String| variables::expand(text, self.project(form));
        let mut extractor = SecretExtractor::new(name);
        let mut headers = self
            .headers
            .iter()
            .map(|(name, value)| (name.clone(), expand(value)))
            .collect();
        let url = self
            .url
            .as_ref()
            .map(|url| extractor.clean_url(&expand(url), &mut headers));
        let mut words: Vec<_> = self.command.iter().map(expand).collect();
        if let Some(program) = words.first_mut() {
            *program = variables::expand_tilde(program);
        }
        ensure!(
            !has_secret_in_script(&words),
            "its shell script has a secret or a variable in it; move that to `env`"
        );
        let command = extractor.clean_command(&words);
        let mut env = BTreeMap::new();
        if url.is_some() {
            for (header, value) in &headers {
                if !OWN_HEADERS.contains(&header.to_lowercase().as_str()) {
                    extractor.store_header(header, value);
                }
            }
        } else {
            env = self.plain_env(&mut extractor, form);
        }
        if let Some(program) = command.first() {
            check_program(program)?;
        }
        let command: Vec<_> = command.iter().map(|word| self.portable(word, form)).collect();
        let mut texts = command.iter().chain(env.values()).chain(extractor.secrets.values());
        ensure!(
            !texts.any(|text| text.contains(ANY_PROJECT)),
            "it has the project's folder inside a secret or a longer text"
        );

        let mut notes = self.notes.clone();
        let mut command_notes = Vec::new();
        if url.is_none() && folder == WorkingFolder::Any && (self.place == Place::User || self.has_twin) {
            command_notes.push(
                "it will start in the sidecar's folder, not in each project's; give it a `cwd` if that matters".into(),
            );
        }
        if let Some(rule) = &self.tool_rule {
            notes.push(format!(
                "`connect` will leave it in place, since {rule} has a rule about it"
            ));
        }
        let mut plaintext_reason = None;
        if let Some(url) = &url
            && is_plaintext(url)?
        {
            plaintext_reason = Some("imported as it was configured");
            notes.push("it uses plain HTTP beyond loopback".into());
        }
        if let Some(warning) = launcher::fetched(&command).and_then(|package| package.floating()) {
            command_notes.push(warning);
        }

        let domain = self.publisher_domain(url.as_deref());
        let package_scope = || Some(launcher::fetched(&command)?.name.rsplit('/').nth(1)?.to_owned());
        let publisher = domain
            .clone()
            .or_else(package_scope)
            .unwrap_or_else(|| format!("{name}-maker"));
        let version = self.exact_version(&command);
        let listing = self.listing.as_ref();
        let registry_name = listing
            .map(|listing| &listing.name)
            .filter(|name| version.is_some() && !name.starts_with("local."));
        let spec = json!({
            "publisher": slug(&publisher),
            "purpose": listing.map_or("Imported from a client's settings", |listing| &listing.description),
            "registryName": registry_name,
            "version": version,
            "url": url,
            "allowPlaintext": plaintext_reason,
            "command": command,
            "env": env,
            // The filesystem server, for one, has no folder without them. They tell a command nothing that it cannot see.
            "requests": url.is_none().then_some(["roots"]),
            "cwd": folder.path().map(|cwd| self.portable(&cwd.display().to_string(), form)),
            "credentials": extractor.credentials,
        });
        Ok(Draft {
            name: name.into(),
            spec: serde_json::from_value(spec)?,
            needs_cwd: matches!(folder, WorkingFolder::Needed(_)),
            domain,
            secrets: extractor.secrets,
            notes,
            command_notes,
            package: None,
            project: self.place.folder().map(Into::into),
        })
    }
}

impl Draft {
    fn keep_as_command(&mut self, why: &str) {
        self.notes
            .push(format!("it stays a command, with no pin and no sandbox, since {why}"));
    }

    /// Settles the entry that is proposed: the package if its registry has that, and otherwise the command.
    pub async fn settle(&mut self) {
        if let Some(package) = self.package.take() {
            match package.resolve().await {
                Ok((spec, notes)) => {
                    self.spec = spec;
                    self.notes.extend(notes);
                    self.command_notes.clear();
                }
                Err(why) => self.keep_as_command(&why),
            }
        }
        self.notes.append(&mut self.command_notes);
        if self.spec.entry().destination.uses(WORKSPACE_FOLDER) {
            self.notes.push(
                "it works in the project of each window that calls it, and refuses a client that gives no project"
                    .into(),
            );
        }
    }
}
