//! Confines a command on macOS, by having `sandbox-exec` start it under a profile.
//!
//! The system has only one view of its files and one network. So a sandbox's home is a temporary folder, and it reaches
//! other machines through a proxy on loopback.

mod listener;
mod profile;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use picket_platform::isolation::Hidden;
use picket_proto::policy::Sandbox;
use tempfile::TempDir;
use tokio::process::Command;

use self::listener::Proxy;
use self::profile::{Denied, Granted, Profile};
use super::grants::{Grant, OwnPaths, check_grant, inherited_variables, locate};
use super::launcher::{Argument, LaunchSpec};
use super::{LocalCommand, proxy};
use crate::error::UpstreamError;
use crate::permissions::HostPermissions;

const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

/// Programs, libraries and the little of `/etc` that they need.
const SYSTEM_PATHS: [&str; 20] = [
    "/bin",
    "/sbin",
    "/usr/bin",
    "/usr/lib",
    "/usr/libexec",
    "/usr/sbin",
    "/usr/share",
    "/System/Cryptexes",
    "/System/Library",
    "/System/Volumes/Preboot/Cryptexes",
    "/Library/Apple",
    "/Library/Developer/CommandLineTools",
    "/Library/Frameworks",
    "/private/etc/apache2/mime.types",
    "/private/etc/hosts",
    "/private/etc/localtime",
    "/private/etc/ssl",
    "/private/var/db/dyld",
    "/private/var/db/timezone",
    "/private/var/select",
];
const HOMEBREW_FOLDERS: [&str; 2] = ["/opt/homebrew", "/usr/local"];
/// Not `var`, nor the rest of `etc`, which have services' data and passwords.
const HOMEBREW_PARTS: [&str; 7] = [
    "Cellar",
    "bin",
    "etc/ca-certificates",
    "etc/openssl@3",
    "lib",
    "opt",
    "share",
];

/// What a sandbox needs for as long as it runs.
pub struct Resources {
    _home: TempDir,
    _proxy: Option<Proxy>,
}

/// Where a path leads, or will once it exists.
fn real_path(path: &Path) -> PathBuf {
    let through = |folder: &Path| Some(folder.canonicalize().ok()?.join(path.strip_prefix(folder).ok()?));
    let real = path.ancestors().find_map(through).unwrap_or_else(|| path.into());
    // Joining an empty path leaves a slash at the end.
    real.components().collect()
}

fn denied(hidden: &Hidden, permissions: &HostPermissions) -> Denied {
    // A link is denied as well as its target, so that it cannot be made to lead elsewhere.
    let link = |path: &PathBuf| Some(real_path(path.parent()?).join(path.file_name()?));
    let targets = hidden.paths.iter().map(|path| real_path(path));
    let addresses = permissions.own_addresses.iter();
    let local = addresses.filter(|address| proxy::is_this_machine(address.ip()));
    Denied {
        paths: targets.chain(hidden.paths.iter().filter_map(link)).collect(),
        spared: hidden.spared.iter().map(|path| real_path(path)).collect(),
        ports: local.map(|address| address.port()).collect(),
    }
}

fn system_paths() -> BTreeSet<PathBuf> {
    let mut paths: BTreeSet<_> = SYSTEM_PATHS.iter().map(PathBuf::from).collect();
    for folder in HOMEBREW_FOLDERS {
        paths.extend(HOMEBREW_PARTS.iter().map(|part| Path::new(folder).join(part)));
    }
    paths
}

pub fn hiding_profile(hidden: &Hidden, permissions: &HostPermissions) -> Profile {
    Profile::hiding(&denied(hidden, permissions))
}

/// Runs a program that does nothing under `profile`. That fails, for one, inside another program's sandbox.
pub async fn try_profile(profile: &Profile) -> anyhow::Result<()> {
    let mut trial = Command::new(SANDBOX_EXEC);
    trial
        .args(profile.arguments())
        .arg("/usr/bin/true")
        .env_clear()
        .kill_on_drop(true);
    let output = trial
        .output()
        .await
        .with_context(|| format!("cannot run {SANDBOX_EXEC}"))?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{SANDBOX_EXEC} ended with {}: {}",
        output.status,
        said.trim()
    );
    Ok(())
}

/// Whether a hidden file can really not be read, when it could be before.
async fn check_profile(make: impl Fn(&Denied) -> Profile, folder: &Path) -> anyhow::Result<()> {
    let file = folder.join("file");
    std::fs::write(&file, "")?;
    let hiding = make(&Denied {
        paths: [file.clone()].into(),
        ports: [1].into(),
        ..Denied::default()
    });
    try_profile(&hiding).await?;
    for (profile, is_readable) in [(make(&Denied::default()), true), (hiding, false)] {
        let mut reader = Command::new(SANDBOX_EXEC);
        reader.args(profile.arguments()).arg("/bin/cat").arg(&file);
        let has_read = reader.output().await?.status.success();
        ensure!(
            has_read == is_readable,
            "Seatbelt does not enforce Picket's profile as it is written"
        );
    }
    Ok(())
}

pub async fn check_hiding() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    check_profile(Profile::hiding, &real_path(folder.path())).await
}

pub async fn check_sandbox() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let real = real_path(folder.path());
    let granted = Granted {
        read: system_paths(),
        write: [real.clone()].into(),
        ports: [2].into(),
        uses_tls: true,
    };
    check_profile(|denied| Profile::sandbox(&granted, denied), &real).await
}

/// The same command, under `profile`.
pub fn wrap(profile: &Profile, spec: LaunchSpec) -> LaunchSpec {
    let before = profile.arguments().into_iter().chain(spec.program).map(Argument::Text);
    LaunchSpec {
        program: Some(SANDBOX_EXEC.into()),
        arguments: before.chain(spec.arguments).collect(),
        ..spec
    }
}

fn granted_files(
    sandbox: &Sandbox,
    program: &Path,
    package: Option<&Path>,
    own: &OwnPaths,
) -> Result<Granted, UpstreamError> {
    let mut granted = Granted {
        read: system_paths(),
        ..Granted::default()
    };
    granted.read.extend(package.map(real_path));
    if !package.is_some_and(|package| real_path(program).starts_with(real_path(package))) {
        granted.read.insert(check_grant(program, Grant::Runtime, own)?);
    }
    for path in &sandbox.read {
        granted.read.insert(check_grant(path.as_ref(), Grant::Read, own)?);
    }
    for path in &sandbox.write {
        granted.write.insert(check_grant(path.as_ref(), Grant::Write, own)?);
    }
    Ok(granted)
}

/// The port of a granted host, if the host is this machine.
fn loopback_port(host: &str) -> Option<u16> {
    let (name, port) = host.rsplit_once(':')?;
    port.parse().ok().filter(|_| picket_mcp::uri::is_loopback(name))
}

/// How to start a server in its sandbox.
pub async fn sandboxed(
    command: &LocalCommand,
    sandbox: &Sandbox,
    permissions: &HostPermissions,
    hidden: &Hidden,
) -> Result<(LaunchSpec, Resources), UpstreamError> {
    let cannot_set_up = |error| UpstreamError::other(format!("its sandbox cannot be set up: {error}"));
    let (program, arguments) = command.program_and_arguments()?;
    let program = locate(&program)?;
    let package = command.package_folder.as_deref();
    let own = OwnPaths::new(&hidden.paths, &permissions.own_files);
    let mut granted = granted_files(sandbox, &program, package, &own)?;

    let home = tempfile::tempdir().map_err(cannot_set_up)?;
    let home_path = real_path(home.path());
    granted.write.insert(home_path.clone());
    let mut env: BTreeMap<_, _> = inherited_variables();
    env.extend(["HOME", "TMPDIR"].map(|name| (name.into(), home_path.display().to_string())));

    granted
        .ports
        .extend(sandbox.hosts.iter().filter_map(|host| loopback_port(host)));
    let mut listener = None;
    if sandbox.hosts.iter().any(|host| loopback_port(host).is_none()) {
        let opened = Proxy::open(&sandbox.hosts, permissions).await.map_err(cannot_set_up)?;
        granted.ports.insert(opened.address.port());
        granted.uses_tls = true;
        env.extend(proxy::variables_for(&opened.address.to_string()));
        listener = Some(opened);
    }
    env.extend(
        command
            .env
            .clone()
            .into_iter()
            .filter(|(_, value)| !proxy::names_address(value)),
    );

    let server = LaunchSpec {
        hidden: None,
        program: Some(program.into()),
        arguments: arguments
            .iter()
            .map(|argument| Argument::Text(argument.into()))
            .collect(),
        cwd: Some(command.cwd.clone().unwrap_or(home_path)),
        env: env
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()))
            .collect(),
    };
    let denied = Denied {
        spared: package.map(real_path).into_iter().collect(),
        ..denied(hidden, permissions)
    };
    let profile = Profile::sandbox(&granted, &denied);
    let resources = Resources {
        _home: home,
        _proxy: listener,
    };
    Ok((wrap(&profile, server), resources))
}

#[cfg(test)]
mod tests {
    use picket_platform::files;

    use super::*;

    #[test]
    fn hidden_path_is_denied_where_it_leads_even_before_it_exists() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path().canonicalize().unwrap();
        std::fs::create_dir(root.join("private")).unwrap();
        files::symlink(&root.join("private"), &root.join("var")).unwrap();
        let hidden = Hidden {
            paths: [root.join("var"), root.join("var/later/key")].into(),
            ..Hidden::default()
        };
        let paths = denied(&hidden, &HostPermissions::default()).paths;
        let texts = Vec::from_iter(paths.iter().map(|path| path.to_str().unwrap()));
        let expected = ["private", "private/later/key", "var"].map(|name| format!("{}/{name}", root.display()));
        assert_eq!(texts, expected);
    }

    #[tokio::test]
    async fn sandbox_is_given_its_own_home_and_only_its_granted_port_and_proxy() {
        let sandbox = Sandbox {
            hosts: ["localhost:5432", "localhost:7410", "*"].map(String::from).into(),
            ..Sandbox::default()
        };
        let command = LocalCommand::new(
            &["sh".into(), "-D".into()],
            &BTreeMap::new(),
            None,
            Some(&sandbox),
            None,
        )
        .unwrap();
        let permissions = HostPermissions {
            own_addresses: vec![([127, 0, 0, 1], 7410).into()],
            ..HostPermissions::default()
        };
        let (spec, resources) = sandboxed(&command, &sandbox, &permissions, &Hidden::default())
            .await
            .unwrap();
        let text = |argument: &Argument| match argument {
            Argument::Text(text) | Argument::Opened(text) => text.to_str().unwrap().to_owned(),
        };
        let words = Vec::from_iter(spec.arguments.iter().map(text));
        assert_eq!(
            words[words.len() - 3..],
            ["--", locate("sh".as_ref()).unwrap().to_str().unwrap(), "-D"]
        );

        let variable = |name: &str| spec.env.iter().find(|pair| pair.0 == name).unwrap().1.to_str().unwrap();
        let proxy_port = variable("HTTPS_PROXY").rsplit(':').next().unwrap();
        let allowed = Vec::from_iter(words[1].lines().filter(|rule| rule.starts_with("(allow network")));
        let rule = |port| format!(r#"(allow network-outbound (remote tcp "localhost:{port}"))"#);
        assert_eq!(allowed, [rule("5432"), rule(proxy_port)]);

        let home = Path::new(variable("HOME"));
        assert!(home.is_dir() && spec.cwd.as_deref() == Some(home));
        drop(resources);
        assert!(!home.exists());
    }
}
