//! Works out the folder that a client starts a server in, and whether one entry can serve every project.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, bail, ensure};
use picket_domain::registry::launcher;

use super::variables::{self, PROJECT_VARIABLES};
use super::{ConfiguredServer, client};

const SCRIPTS: [&str; 7] = ["js", "mjs", "cjs", "ts", "py", "jar", "sh"];
/// Programs that run the code which they are pointed at, or find in their working folder.
const RUNNERS: &str = "bash bun cargo cmd deno dotnet env go java make node npm php pnpm poetry powershell pwsh py ruby \
    sh ts-node tsx uv yarn zsh";
/// These look for a package, and for a registry, in their working folder first.
const LAUNCHERS: [&str; 2] = ["npx", "bunx"];
/// Takes the place of a project's folder while the user's own settings are read.
pub const ANY_PROJECT: &str = "/picket/any-project";
const FOR_EACH_WINDOW: &str = "it depends on the project that each window has open, for its code or its name; \
    give it an absolute path, or move it to a project's settings";

/// How an entry would run a server.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Command,
    Package,
}

/// Whose settings a server is in.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Place {
    /// The user's, which hold for every project.
    User,
    Project(PathBuf),
    /// A file in this folder, where no client would look for it.
    Elsewhere(PathBuf),
    /// A `server.json`.
    #[default]
    Nowhere,
}

impl Place {
    pub fn of(file: &Path) -> std::io::Result<Self> {
        if client::is_user_file(file) {
            return Ok(Self::User);
        }
        let file = normalized(&std::path::absolute(file)?);
        Ok(match client::project_of(&file) {
            Some(project) => Self::Project(project.into()),
            None => Self::Elsewhere(file.parent().unwrap_or(&file).into()),
        })
    }

    /// What `${workspaceFolder}` means.
    pub fn folder(&self) -> Option<&Path> {
        match self {
            Self::Project(folder) | Self::Elsewhere(folder) => Some(folder),
            Self::User | Self::Nowhere => None,
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum WorkingFolder {
    /// Its settings name it, or have a path that is relative to it.
    Needed(PathBuf),
    /// Its client starts it there, though nothing shows that this matters.
    Usual(PathBuf),
    Any,
}

impl WorkingFolder {
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Needed(path) | Self::Usual(path) => Some(path),
            Self::Any => None,
        }
    }
}

/// Without `.` and `..`.
fn normalized(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            part => plain.push(part),
        }
    }
    plain
}

fn starts_with_dot(word: &str) -> bool {
    matches!(
        Path::new(word).components().next(),
        Some(Component::CurDir | Component::ParentDir)
    )
}

fn is_script(word: &str) -> bool {
    SCRIPTS
        .iter()
        .any(|end| Path::new(word).extension() == Some(end.as_ref()))
}

impl ConfiguredServer {
    /// Its words and variables, without the flags that they are the values of.
    fn values(&self) -> impl Iterator<Item = &str> {
        let words = self
            .command
            .iter()
            .map(|word| word.split_once('=').map_or(&**word, |(_, value)| value));
        words.chain(self.env.values().map(String::as_str))
    }

    /// Whether the program, or the script that it is given first, is named from the working folder.
    fn runs_relative_file(&self) -> bool {
        let is_relative = |word: &&String| Path::new(word).is_relative() && !word.starts_with(['$', '-', '@', '~']);
        let program = self.command.first().filter(is_relative);
        let script = self.command.get(1).filter(is_relative);
        program.is_some_and(|program| program.contains('/'))
            || script.is_some_and(|script| is_script(script) && !script.contains("://"))
    }

    fn has_relative_path(&self) -> bool {
        let is_there = |word: &str| {
            let is_path = word.contains(['/', '.']) && Path::new(word).is_relative();
            is_path && self.place.folder().is_some_and(|folder| folder.join(word).exists())
        };
        self.runs_relative_file() || self.values().any(|word| starts_with_dot(word) || is_there(word))
    }

    fn names_project(&self) -> bool {
        let mut texts = self.values().chain(self.cwd.as_deref());
        texts.any(|text| text.contains("${") && PROJECT_VARIABLES.iter().any(|name| text.contains(name)))
    }

    /// Whether the code that it runs could come from the project, so that each project could choose it.
    fn may_run_project_code(&self, form: Form) -> bool {
        let project = self.place.folder().unwrap_or(ANY_PROJECT.as_ref());
        let path_of = |word: &str| PathBuf::from(variables::expand_tilde(&variables::expand(word, Some(project))));
        let is_outside = |word: &str| path_of(word).is_absolute() && !path_of(word).starts_with(project);
        let mut words = self.command.iter().filter(|word| !word.starts_with('-'));
        let Some(program) = words.next() else { return false };
        let is_fetched = launcher::fetched(&self.command).is_some();
        // A package's own name can end as a script's does.
        let mut arguments = words.clone().skip(is_fetched.into());
        if arguments.any(|word| is_script(word) && !word.contains("://") && !is_outside(word)) {
            return true;
        }
        if form == Form::Package {
            return false;
        }
        if program.contains(['/', '\\', '$']) && !is_outside(program) {
            return true;
        }
        let name = launcher::program_name(program);
        let is_runner = name.starts_with("python") || RUNNERS.split_whitespace().any(|runner| runner == name);
        match self.place {
            // The client ran it in every project too.
            Place::User if is_fetched => false,
            _ => (is_runner || LAUNCHERS.contains(&name)) && !words.next().is_some_and(|word| is_outside(word)),
        }
    }

    /// The folder that its entry is to have `${workspaceFolder}` for, if that entry can serve every project.
    pub fn window_project(&self, form: Form) -> Option<&Path> {
        let names_basename = self.values().any(|text| text.contains("workspaceFolderBasename"));
        if self.url.is_some() || names_basename || self.may_run_project_code(form) {
            return None;
        }
        let has_relative_cwd = self.cwd.as_deref().is_some_and(starts_with_dot);
        let depends_on_project = self.names_project() || has_relative_cwd || self.has_relative_path();
        let project = match &self.place {
            Place::User if depends_on_project => return Some(ANY_PROJECT.as_ref()),
            Place::Elsewhere(folder) if self.names_project() => folder,
            Place::Project(folder) => {
                let has_path_in_it = self.values().any(|text| Path::new(text).starts_with(folder));
                (depends_on_project || has_path_in_it || form == Form::Package).then_some(folder)?
            }
            _ => return None,
        };
        let holds_home = std::env::home_dir().is_some_and(|home| home.starts_with(project));
        (!holds_home).then_some(project)
    }

    /// What the client's own variable for the project stands for.
    pub fn project(&self, form: Form) -> Option<&Path> {
        self.place.folder().or_else(|| self.window_project(form))
    }

    fn given_folder(&self, cwd: &str, project: Option<&Path>) -> anyhow::Result<PathBuf> {
        let cwd = variables::expand(&variables::expand_tilde(cwd), project);
        ensure!(!cwd.contains("${"), "its `cwd` is named by a variable");
        let cwd = Path::new(&cwd);
        if cwd.has_root() {
            return Ok(normalized(cwd));
        }
        let folder = normalized(&project.context(FOR_EACH_WINDOW)?.join(cwd));
        ensure!(
            self.place != Place::User || folder.starts_with(ANY_PROJECT),
            FOR_EACH_WINDOW
        );
        Ok(folder)
    }

    pub fn working_folder(&self, form: Form) -> anyhow::Result<WorkingFolder> {
        if self.url.is_some() {
            return Ok(WorkingFolder::Any);
        }
        let project = self.project(form);
        let lacks_project = self.place == Place::User && project.is_none();
        ensure!(!lacks_project || !self.names_project(), FOR_EACH_WINDOW);
        if let Some(cwd) = &self.cwd {
            return Ok(WorkingFolder::Needed(self.given_folder(cwd, project)?));
        }
        let has_own_folder = !self.has_twin || self.window_project(form).is_some();
        Ok(match (&self.place, project, self.has_relative_path()) {
            (Place::User, None, true) => bail!(FOR_EACH_WINDOW),
            (_, Some(project), true) => WorkingFolder::Needed(project.into()),
            (Place::Project(folder), _, false) if has_own_folder => WorkingFolder::Usual(folder.clone()),
            _ => WorkingFolder::Any,
        })
    }
}

/// Marks the servers that are also set up, in the same words, for the user or for another project.
pub fn mark_twins(servers: &mut [ConfiguredServer]) {
    let mut places = BTreeMap::new();
    for server in servers.iter() {
        let key = (server.name.clone(), server.command.clone());
        let (first, is_shared) = places.entry(key).or_insert((server.place.clone(), false));
        *is_shared |= *first != server.place;
    }
    for server in servers {
        let key = (server.name.clone(), server.command.clone());
        server.has_twin = places.get(&key).is_some_and(|(_, is_shared)| *is_shared);
    }
}
