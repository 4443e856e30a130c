//! The form of a draft in which `npx` or `uvx` has given way to a pinned package in a sandbox.

use std::path::Path;

use picket_domain::registry::ServerSpec;
use picket_proto::policy::{Ecosystem, Package, USER_HOME};
use picket_proto::to_json;

use super::ConfiguredServer;
use super::confinement::{self, Needs};
use super::invocation::Invocation;

pub struct PackageDraft {
    pub invocation: Invocation,
    /// It has no `package` until the version is known.
    pub spec: ServerSpec,
    pub needs_cwd: bool,
    pub notes: Vec<String>,
}

impl ConfiguredServer {
    /// Fails if the launcher would not fetch what the machine's own registry has under that name.
    pub fn check_source(&self, invocation: &Invocation) -> Result<(), String> {
        let is_setting = |name: &&String| {
            let name = name.to_ascii_uppercase();
            ["NPM_CONFIG_", "UV_", "PIP_"]
                .iter()
                .any(|start| name.starts_with(start))
        };
        if let Some(name) = self.env.keys().find(is_setting) {
            return Err(format!("a `package` is fetched without its {name}"));
        }
        let own_files = match invocation.ecosystem {
            Ecosystem::Npm => vec![
                ".npmrc".into(),
                format!("node_modules/{}", invocation.name),
                format!("node_modules/.bin/{}", invocation.name),
            ],
            Ecosystem::Pypi => Vec::new(),
        };
        let is_there = |file: &&String| self.place.folder().is_some_and(|folder| folder.join(file).exists());
        match own_files.iter().find(is_there) {
            Some(file) => Err(format!("its project has its own {file}")),
            None => Ok(()),
        }
    }
}

/// A sandbox has another home folder, so the server could not fill in a `~` itself.
fn without_tilde(word: &str) -> String {
    match word.strip_prefix('~') {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => format!("{USER_HOME}{rest}"),
        _ => word.into(),
    }
}

impl PackageDraft {
    /// `spec` is the entry that would run the launcher.
    pub fn new<'a>(
        invocation: Invocation,
        mut spec: ServerSpec,
        mut needs_cwd: bool,
        secrets: impl Iterator<Item = &'a String>,
        project: Option<&Path>,
    ) -> Self {
        let needs = Needs::of(&invocation.ecosystem.normalized(&invocation.name));
        spec.command = invocation.command.iter().map(|word| without_tilde(word)).collect();
        // The filesystem server uses its working folder only to read its arguments.
        if needs == Needs::Folders
            && let (Some(cwd), [_, only]) = (&spec.cwd, spec.command.as_mut_slice())
            && matches!(only.as_str(), "." | "./")
        {
            only.clone_from(cwd);
            needs_cwd = false;
        }
        if needs != Needs::Unknown && !needs_cwd {
            spec.cwd = None;
        }
        let secrets: Vec<_> = secrets.cloned().collect();
        let note = match confinement::propose(&spec, needs, secrets.iter(), project) {
            Ok(sandbox) => {
                let grant = format!("its sandbox has only {}", to_json(&sandbox));
                spec.sandbox = Some(sandbox);
                match confinement::differences(needs) {
                    Some(difference) => format!("{grant}: {difference}"),
                    None => grant,
                }
            }
            Err(why) => format!("it gets no sandbox, since {why}"),
        };
        let mut notes = vec![note];
        if needs == Needs::Repository && spec.sandbox.is_some() {
            // git looks there for the settings that it is granted. The rest of that folder is not in the sandbox.
            spec.env.entry("HOME".into()).or_insert(USER_HOME.into());
        }
        if needs == Needs::Web {
            spec.env.entry("PATH".into()).or_default();
            notes.push(
                "it simplifies pages as it does without Node.js, since with that on its PATH it would install more \
                 code into its package"
                    .into(),
            );
        }
        Self {
            invocation,
            spec,
            needs_cwd,
            notes,
        }
    }

    /// Finds the exact version, and makes sure that it can be pinned. Returns the entry and the notes on it.
    pub async fn resolve(&self) -> Result<(ServerSpec, Vec<String>), String> {
        let Invocation {
            ecosystem, name, range, ..
        } = &self.invocation;
        let range = match ecosystem {
            Ecosystem::Npm if range.is_empty() => "latest",
            _ => range,
        };
        let lock = picket_sidecar::package::newest(*ecosystem, name, range).await;
        let lock = lock.map_err(|error| error.to_string())?;
        let version = self.invocation.exact_version().unwrap_or(&lock.version);

        let mut notes = vec![format!("it is pinned to {name} {version}, from {ecosystem}")];
        notes.extend(self.notes.clone());
        let scripted = lock.with_install_scripts().join(", ");
        if !scripted.is_empty() {
            notes.push(format!(
                "the install scripts of {scripted} will not run; if it needs them, set `package.installScripts`"
            ));
        }
        let package = Package {
            ecosystem: Some(*ecosystem),
            name: name.clone(),
            version: version.into(),
            install_scripts: false,
            path: String::new(),
            digest: String::new(),
        };
        let spec = ServerSpec {
            package: Some(package),
            // The package states it, and would be out of step after an upgrade.
            version: self.spec.version.clone().filter(|_| self.spec.registry_name.is_some()),
            ..self.spec.clone()
        };
        Ok((spec, notes))
    }
}
