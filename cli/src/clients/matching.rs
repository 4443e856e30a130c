//! Finds the registry's entry for a configured server.

use picket_domain::model::Server;
use picket_domain::registry::{ServerSpec, launcher};
use picket_proto::policy::{Package, WORKSPACE_FOLDER};

use super::draft::Draft;
use super::package::PackageDraft;
use super::variables::with_home_variable;

fn package_name(spec: &ServerSpec) -> Option<String> {
    match &spec.package {
        Some(package) => Some(package.name.clone()),
        None => Some(launcher::fetched(&spec.command)?.name),
    }
}

/// The arguments that a launcher passes on to a package.
fn package_arguments<'a>(command: &'a [String], package: &str) -> &'a [String] {
    let position = command.iter().skip(1).position(|word| word.contains(package));
    position
        .and_then(|position| command.get(position + 2..))
        .unwrap_or_default()
}

/// A command's arguments, with its working folder in place of `.`.
fn arguments_of(spec: &ServerSpec) -> impl Iterator<Item = &String> {
    spec.command.iter().skip(1).map(|word| match &spec.cwd {
        Some(cwd) if word == "." || word == "./" => cwd,
        _ => word,
    })
}

impl PackageDraft {
    fn is_version_of(&self, package: &Package) -> bool {
        let own = &self.invocation;
        package.ecosystem == Some(own.ecosystem)
            && own.ecosystem.normalized(&package.name) == own.ecosystem.normalized(&own.name)
            && own.exact_version().is_none_or(|version| version == package.version)
    }

    /// An entry can name the usual program as the package does, as `mcp-server-git` for `@scope/server-git`.
    fn has_program(&self, program: &str) -> bool {
        let name = &self.invocation.name;
        let own = self.spec.command.first();
        let short_name = name.rsplit('/').next().unwrap_or(name);
        own.is_some_and(|own| own == program || own == name && program.ends_with(short_name))
    }
}

impl Draft {
    /// Whether the texts are the same for this user, in the project that this draft is from.
    fn are_same<'a>(
        &self,
        one: impl IntoIterator<Item = &'a String>,
        other: impl IntoIterator<Item = &'a String>,
    ) -> bool {
        let plain = |word: &String| match &self.project {
            Some(project) => with_home_variable(&word.replace(WORKSPACE_FOLDER, &project.to_string_lossy())),
            None => with_home_variable(word),
        };
        one.into_iter().map(plain).eq(other.into_iter().map(plain))
    }

    /// Whether an entry runs what this draft does.
    pub fn is_run_by(&self, entry: &ServerSpec) -> bool {
        let runs_same_code = match entry.entry().destination.fetched_package() {
            Some(package) => self.is_fetched_by(package, entry),
            None => self.is_pinned_by(entry) || self.has_same_destination(entry),
        };
        runs_same_code && self.has_same_env(entry) && self.has_same_folder(entry)
    }

    /// This draft as a package, if the entry is one that sidecars fetch.
    fn package_like(&self, entry: &ServerSpec) -> Option<&PackageDraft> {
        entry.package.as_ref()?.ecosystem.and(self.package.as_ref())
    }

    fn is_fetched_by(&self, package: &Package, entry: &ServerSpec) -> bool {
        let (Some(own), Some(program)) = (&self.package, entry.command.first()) else {
            return false;
        };
        own.is_version_of(package)
            && own.has_program(program)
            && self.are_same(arguments_of(entry), arguments_of(&own.spec))
    }

    fn has_same_destination(&self, entry: &ServerSpec) -> bool {
        entry.url == self.spec.url
            && entry.package.as_ref().is_none_or(|package| package.ecosystem.is_none())
            && self.are_same(&entry.command, &self.spec.command)
    }

    /// A package may have been given a `HOME` or a `PATH` that the client had no need to set.
    fn has_same_env(&self, entry: &ServerSpec) -> bool {
        let own = &self.spec.env;
        let is_package = self.package_like(entry).is_some();
        let is_compared = |name: &str| !is_package || own.contains_key(name) || !matches!(name, "HOME" | "PATH");
        let theirs = entry.env.iter().filter(|(name, _)| is_compared(name));
        theirs.clone().map(|(name, _)| name).eq(own.keys())
            && self.are_same(theirs.map(|(_, value)| value), own.values())
    }

    fn has_same_folder(&self, entry: &ServerSpec) -> bool {
        let (cwd, needs_cwd) = match self.package_like(entry) {
            Some(package) => (&package.spec.cwd, package.needs_cwd),
            None => (&self.spec.cwd, self.needs_cwd),
        };
        self.are_same(&entry.cwd, cwd) || !needs_cwd && entry.cwd.as_ref().is_none_or(|cwd| cwd == WORKSPACE_FOLDER)
    }

    /// Whether an entry runs this draft's package with its arguments, pinned to a version. Such an entry has another command.
    fn is_pinned_by(&self, entry: &ServerSpec) -> bool {
        let Some(own) = launcher::fetched(&self.spec.command) else {
            return false;
        };
        let arguments = package_arguments(&self.spec.command, &own.name);
        match &entry.package {
            Some(installed) => {
                let last_words = entry.command.iter().rev().take(arguments.len()).rev();
                let has_version = !own.is_exact || own.version.as_ref() == Some(&installed.version);
                own.name == installed.name && has_version && self.are_same(last_words, arguments)
            }
            None => {
                let is_exact =
                    launcher::fetched(&entry.command).is_some_and(|theirs| theirs.is_exact && theirs.name == own.name);
                !own.is_exact && is_exact && self.are_same(package_arguments(&entry.command, &own.name), arguments)
            }
        }
    }

    /// Whether `name` is this draft's name, alone or with a number as in `name-2`.
    fn matches_name(&self, name: &str) -> bool {
        let Some(suffix) = name.strip_prefix(&self.name) else {
            return false;
        };
        // The hyphen parses as a minus sign.
        suffix.is_empty() || suffix.parse::<i8>().is_ok_and(|number| number < 0)
    }

    /// Finds this draft's entry in the registry: one of its name that runs the same thing, however that has been
    /// pinned since, or else one that is the same in all but name.
    pub fn find<'a>(&self, servers: &'a [Server]) -> Option<&'a Server> {
        let package = package_name(&self.spec);
        let in_same_folder = || servers.iter().filter(|server| self.has_same_folder(&server.spec));
        let by_name = in_same_folder().filter(|server| {
            let has_same_package = package.is_some() && package == package_name(&server.spec);
            self.matches_name(server.name.as_str()) && (self.has_same_destination(&server.spec) || has_same_package)
        });
        let by_name = by_name.min_by_key(|server| !self.is_run_by(&server.spec));
        if by_name.is_some() || self.spec.has_credentials() {
            return by_name;
        }
        in_same_folder().find(|server| match self.package_like(&server.spec) {
            Some(_) => self.is_run_by(&server.spec),
            None => self.has_same_destination(&server.spec) && self.has_same_env(&server.spec),
        })
    }
}
