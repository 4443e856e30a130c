//! Proposes a package's sandbox from its arguments and variables.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use picket_domain::registry::ServerSpec;
use picket_proto::policy::{ANY_HOST, Sandbox, USER_HOME, WORKSPACE_FOLDER};
use url::Url;

/// What a server is known to need.
#[derive(Clone, Copy, PartialEq)]
pub enum Needs {
    Nothing,
    /// The folders that it is given, or else the project.
    Folders,
    /// As `Folders`, and the person's name for commits.
    Repository,
    /// The file that its variable names.
    DataFile,
    /// Any public host, and no Node.js.
    Web,
    Unknown,
}

/// The official servers.
const KNOWN: [(&str, Needs); 6] = [
    ("@modelcontextprotocol/server-filesystem", Needs::Folders),
    ("@modelcontextprotocol/server-memory", Needs::DataFile),
    ("@modelcontextprotocol/server-sequential-thinking", Needs::Nothing),
    ("mcp-server-fetch", Needs::Web),
    ("mcp-server-git", Needs::Repository),
    ("mcp-server-time", Needs::Nothing),
];
/// A database writes more files beside its own.
const DATABASES: [&str; 4] = ["db", "sqlite", "sqlite3", "duckdb"];
const PORTS: [(&str, u16); 5] = [
    ("postgres", 5432),
    ("postgresql", 5432),
    ("mysql", 3306),
    ("redis", 6379),
    ("mongodb", 27017),
];
const GIT_SETTINGS: [&str; 2] = [".gitconfig", ".config/git"];

impl Needs {
    pub fn of(package: &str) -> Self {
        let known = KNOWN.iter().find(|(name, _)| *name == package);
        known.map_or(Self::Unknown, |(_, needs)| *needs)
    }
}

/// A word, or the value of a flag that is written with `=`.
fn value_of(word: &str) -> &str {
    match word.split_once('=') {
        Some((flag, value)) if flag.starts_with('-') => value,
        _ => word,
    }
}

/// A path in an entry, and where that is on this machine.
struct GivenPath<'a> {
    written: &'a Path,
    here: PathBuf,
    /// The folder that its variable stands for, in which links are followed.
    base: PathBuf,
}

impl<'a> GivenPath<'a> {
    fn new(text: &'a str, project: Option<&Path>) -> Option<Self> {
        let written = Path::new(text);
        let (base, rest) = match (written.strip_prefix(USER_HOME), written.strip_prefix(WORKSPACE_FOLDER)) {
            (Ok(rest), _) => (std::env::home_dir()?, rest),
            (_, Ok(rest)) => (project?.into(), rest),
            _ if written.is_absolute() => (PathBuf::new(), written),
            _ => return None,
        };
        let here = base.join(rest);
        Some(Self { written, here, base })
    }

    fn parent(&self) -> Option<Self> {
        Some(Self {
            written: self.written.parent()?,
            here: self.here.parent()?.into(),
            base: self.base.clone(),
        })
    }

    /// Its text for a grant, or why no sandbox can have it.
    fn granted(&self) -> Result<String, String> {
        let written = self.written.display();
        let holds_home = std::env::home_dir().is_some_and(|home| home.starts_with(&self.here));
        if holds_home || self.here.parent().is_none() {
            return Err(format!("it needs all of {written}, which holds Picket's own files"));
        }
        let mut below_base = self.here.ancestors().take_while(|path| *path != self.base);
        if below_base.any(Path::is_symlink) {
            return Err(format!("{written} leads through a link; give it the real path"));
        }
        Ok(written.to_string().trim_end_matches('/').into())
    }
}

fn grant_path(sandbox: &mut Sandbox, text: &str, needs: Needs, project: Option<&Path>) -> Result<(), String> {
    if Path::new(text).components().any(|part| part == Component::ParentDir) {
        return Err(format!("{text} has `..` in it; give it the real path"));
    }
    let path = GivenPath::new(text, project);
    // What is missing from this project can be in another.
    if Path::new(text).starts_with(WORKSPACE_FOLDER) && !path.as_ref().is_some_and(|path| path.here.is_dir()) {
        sandbox.write.insert(WORKSPACE_FOLDER.into());
        return Ok(());
    }
    let Some(path) = path else { return Ok(()) };
    let is_data = needs == Needs::DataFile || DATABASES.iter().any(|end| path.here.extension() == Some(end.as_ref()));
    if path.here.is_dir() {
        sandbox.write.insert(path.granted()?);
    } else if path.here.exists() && !is_data {
        sandbox.read.insert(path.granted()?);
    } else if let Some(parent) = path.parent()
        && (is_data || needs == Needs::Unknown)
        && parent.here.is_dir()
        && parent.here.parent().is_some()
    {
        sandbox.write.insert(parent.granted()?);
    }
    Ok(())
}

/// The `HOST:PORT` of a URL. It is named, so that it is reached even if it is private or does not speak HTTP.
fn host_of(text: &str) -> Option<Result<String, String>> {
    let url = Url::parse(text).ok()?;
    let host = url.host_str()?.to_lowercase();
    let usual = PORTS.iter().find(|(scheme, _)| *scheme == url.scheme());
    let port = url.port_or_known_default().or(usual.map(|(_, port)| *port))?;
    if picket_mcp::uri::address(&host).is_some() && !picket_mcp::uri::is_loopback(&host) {
        return Some(Err(format!("a sandbox can be granted a host's name, but not {host}")));
    }
    let is_name = host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_[:]".contains(c));
    is_name.then(|| Ok(format!("{host}:{port}")))
}

/// Leaves out each path that a writable folder covers.
fn without_inner_paths(sandbox: Sandbox) -> Sandbox {
    let is_covered = |path: &Path| sandbox.write.iter().any(|folder| path.starts_with(folder));
    let is_outermost = |path: &&String| !Path::new(path).parent().is_some_and(is_covered);
    let is_apart = |path: &&String| !is_covered(Path::new(path));
    Sandbox {
        read: sandbox.read.iter().filter(is_apart).cloned().collect(),
        write: sandbox.write.iter().filter(is_outermost).cloned().collect(),
        hosts: sandbox.hosts.clone(),
    }
}

/// The sandbox for an entry, or why it would not work in one. `secrets` are the values that were taken out of it.
pub fn propose<'a>(
    spec: &'a ServerSpec,
    needs: Needs,
    secrets: impl Iterator<Item = &'a String>,
    project: Option<&Path>,
) -> Result<Sandbox, String> {
    let arguments = spec.command.iter().skip(1).map(|word| value_of(word));
    let variables = spec
        .env
        .iter()
        .filter(|(name, _)| !matches!(name.as_str(), "PATH" | "HOME"));
    let values: Vec<_> = arguments.chain(variables.map(|(_, value)| value.as_str())).collect();

    let mut sandbox = Sandbox::default();
    for text in &values {
        grant_path(&mut sandbox, text, needs, project)?;
    }
    if let Some(cwd) = &spec.cwd {
        let granted = GivenPath::new(cwd, project).map(|path| path.granted()).transpose()?;
        sandbox.write.insert(granted.unwrap_or_else(|| cwd.clone()));
    }
    if matches!(needs, Needs::Folders | Needs::Repository) && sandbox.write.is_empty() {
        sandbox.write.insert(WORKSPACE_FOLDER.into());
    }
    if needs == Needs::DataFile && sandbox.write.is_empty() {
        return Err(
            "it keeps its data inside its package; set MEMORY_FILE_PATH to a file in a folder of its own".into(),
        );
    }
    if needs == Needs::Repository {
        sandbox
            .read
            .extend(GIT_SETTINGS.map(|file| format!("{USER_HOME}/{file}")));
    }
    if matches!(needs, Needs::Web | Needs::Unknown) {
        let texts = values.iter().copied().chain(secrets.map(String::as_str));
        sandbox.hosts = texts.filter_map(host_of).collect::<Result<BTreeSet<_>, _>>()?;
        sandbox.hosts.insert(ANY_HOST.into());
    }
    Ok(without_inner_paths(sandbox))
}

/// What a server could do in its client, and cannot in the sandbox that is proposed.
pub fn differences(needs: Needs) -> Option<&'static str> {
    match needs {
        Needs::Nothing | Needs::DataFile => None,
        Needs::Folders => Some("it cannot follow a client's roots to any other folder"),
        Needs::Repository => {
            Some("it cannot reach a repository anywhere else, nor one above the folder that a window has open")
        }
        Needs::Web => Some("it cannot reach this machine or a private network, unless `sandbox.hosts` names the host"),
        Needs::Unknown => Some(
            "that is a guess. It will not work if it needs other files, such as a sign-in in your home folder, or a \
             private host, or if it ignores HTTPS_PROXY; add those to its `sandbox`",
        ),
    }
}
