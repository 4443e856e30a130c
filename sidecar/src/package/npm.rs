//! Locks, installs and starts a package from npm.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use picket_proto::lock::{Lock, NpmLock};

use super::store::{Launch, Runtime};
use super::tool::{FetchError, Tool, Tools};

const NEEDED: &str = "Node.js, which comes with npm";
/// These override each setting that would run code, or give another tree on another machine.
const FLAGS: [&str; 15] = [
    "--ignore-scripts",
    "--global=false",
    "--dry-run=false",
    "--package-lock=true",
    "--lockfile-version=3",
    "--omit-lockfile-registry-resolved=true",
    "--install-strategy=hoisted",
    "--legacy-peer-deps=false",
    "--include=optional",
    "--include=peer",
    // Fetching from git can run a package's scripts.
    "--git=picket-fetches-nothing-from-git",
    "--no-audit",
    "--no-fund",
    "--no-update-notifier",
    "--loglevel=error",
];

fn npm() -> Result<Tool, FetchError> {
    Ok(Tool::find("npm", NEEDED)?.with_mismatch("EINTEGRITY"))
}

pub async fn resolve(tools: &Tools<'_>, name: &str, range: &str) -> Result<Lock, FetchError> {
    fs::write(tools.folder.join("package.json"), NpmLock::manifest(name, range))?;
    // `npm ci` is not given the last, since it would refuse a registry that keeps its files on another host.
    let arguments = [&["install", "--package-lock-only", "--allow-remote=none"][..], &FLAGS].concat();
    tools.run(&npm()?, &arguments).await?;
    let text = fs::read_to_string(tools.folder.join("package-lock.json"))?;
    Ok(NpmLock::read(name, &text)?)
}

pub async fn install(tools: &Tools<'_>, lock: &Lock, packages: &NpmLock) -> Result<Runtime, FetchError> {
    let npm = npm()?;
    let runtime = find_node(tools).await?;
    let Lock { package, version, .. } = lock;
    fs::write(tools.folder.join("package.json"), NpmLock::manifest(package, version))?;
    fs::write(tools.folder.join("package-lock.json"), packages.file(package, version))?;
    tools.run(&npm, &[&["ci"][..], &FLAGS].concat()).await?;
    // Only now that every digest has been checked.
    if let Some(scripts) = tools.scripts {
        let arguments = ["rebuild", "--ignore-scripts=false", "--loglevel=error"];
        tools.run_scripts(&npm, &arguments, scripts).await?;
    }
    Ok(runtime)
}

/// Node.js itself, since what is on PATH can be a version manager's stand-in.
async fn find_node(tools: &Tools<'_>) -> Result<Runtime, FetchError> {
    let node = Tool::find("node", NEEDED)?;
    let program = PathBuf::from(tools.run(&node, &["--print", "process.execPath"]).await?.trim());
    let prefix = program
        .parent()
        .filter(|folder| folder.ends_with("bin"))
        .and_then(Path::parent);
    let libraries = prefix.and_then(|prefix| prefix.join("lib").canonicalize().ok());
    Ok(Runtime { program, libraries })
}

/// A few packages' programs are binaries, or scripts for a shell.
fn is_for_node(program: &Path) -> bool {
    let mut start = Vec::new();
    _ = File::open(program).and_then(|file| file.take(128).read_to_end(&mut start));
    let start = String::from_utf8_lossy(&start);
    match start.lines().next().filter(|line| line.starts_with("#!")) {
        Some(line) => line.contains("node"),
        None => !start.contains('\0'),
    }
}

/// The script is given to Node.js, so no system's own kind of link or shim is needed.
pub fn launch(folder: &Path, runtime: &Runtime, package: &str, packages: &NpmLock, name: &str) -> Option<Launch> {
    let program = folder.join(packages.program(package, name)?);
    let node = is_for_node(&program).then(|| runtime.program.clone());
    let mut search_path = vec![folder.join("node_modules").join(".bin")];
    search_path.extend(runtime.program.parent().map(Path::to_owned));
    Some(Launch {
        words: node.into_iter().chain([program]).collect(),
        search_path,
    })
}
