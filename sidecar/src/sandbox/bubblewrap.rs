//! The bubblewrap command that gives a server only what its `sandbox` grants.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use picket_proto::policy::Sandbox;
use tokio::process::Command;

use super::LocalCommand;
use super::grants::{Grant, OwnPaths, check_grant, inherited_variables, locate, on_path};
use super::hosts::HostRelays;
use super::inside::{self, SOCKETS};
use super::launcher::{Argument, LaunchSpec};
use crate::error::UpstreamError;
use crate::permissions::HostPermissions;

/// Programs, libraries and the little of `/etc` that they need.
const SYSTEM_PATHS: [&str; 16] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/nsswitch.conf",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
    "/etc/pki/tls/certs",
    "/etc/pki/ca-trust",
    "/etc/mime.types",
    "/etc/os-release",
];
const HOME: &str = "/run/home";
const HELPER: &str = "/run/picket-sandbox";
const NAMESPACES: [&str; 5] = [
    "--unshare-user",
    "--unshare-pid",
    "--unshare-net",
    "--unshare-ipc",
    "--unshare-uts",
];
const TOO_OLD: &str = "this bubblewrap has no --bind-fd, which a `read` or `write` grant needs; install 0.10 or later";

#[derive(Default)]
struct Arguments(Vec<Argument>);

impl Arguments {
    fn add(&mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        self.0.extend(
            arguments
                .into_iter()
                .map(|argument| Argument::Text(argument.as_ref().into())),
        );
        self
    }

    fn bind_read_only(&mut self, source: impl AsRef<OsStr>, target: impl AsRef<OsStr>) {
        self.add(["--ro-bind".as_ref(), source.as_ref(), target.as_ref()]);
    }

    /// What is mounted is the very file that the launcher opens and checks, whatever becomes of its name.
    fn bind_descriptor(&mut self, flag: &str, source: &Path, target: &Path) {
        self.add([flag]);
        self.0.push(Argument::Opened(source.into()));
        self.add([target]);
    }
}

/// Some systems have added it to an older version, so the version does not tell.
async fn lacks_bind_fd(bwrap: &Path) -> bool {
    let help = Command::new(bwrap)
        .arg("--help")
        .env_clear()
        .kill_on_drop(true)
        .output()
        .await;
    help.is_ok_and(|help| help.status.success() && !String::from_utf8_lossy(&help.stdout).contains("--ro-bind-fd"))
}

/// Whether bubblewrap works here.
pub async fn check() -> anyhow::Result<()> {
    let bwrap = on_path("bwrap").context("install bubblewrap")?;
    let mut trial = Command::new(&bwrap);
    trial
        .args(NAMESPACES)
        .args(["--ro-bind", "/", "/", "--proc", "/proc", "/bin/sh", "-c", ":"]);
    let output = trial.output().await.context("cannot run bwrap")?;
    ensure!(
        output.status.success(),
        "allow unprivileged user namespaces: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    ensure!(!lacks_bind_fd(&bwrap).await, TOO_OLD);
    Ok(())
}

/// Makes `path` exist in the sandbox, with any of Picket's own files in it hidden.
fn mount(arguments: &mut Arguments, path: &Path, kind: Grant, own: &OwnPaths) -> Result<(), UpstreamError> {
    let real = if kind == Grant::Package {
        path.into()
    } else {
        check_grant(path, kind, own)?
    };
    match kind {
        Grant::Runtime | Grant::Package => arguments.bind_read_only(&real, path),
        Grant::Read => arguments.bind_descriptor("--ro-bind-fd", &real, path),
        Grant::Write => arguments.bind_descriptor("--bind-fd", &real, path),
    }
    for own_path in own.outermost() {
        let Ok(relative) = own_path.strip_prefix(&real) else {
            continue;
        };
        if real.join(relative).is_dir() {
            arguments.add(["--tmpfs"]).add([path.join(relative)]);
        } else {
            arguments.bind_read_only("/dev/null", path.join(relative));
        }
    }
    Ok(())
}

/// Everything to mount, with each folder before anything inside it.
fn grants<'a>(sandbox: &'a Sandbox, program: &'a Path, package: Option<&'a Path>) -> Vec<(&'a Path, Grant)> {
    let system = SYSTEM_PATHS.iter().map(Path::new).filter(|path| path.exists());
    let mut grants: Vec<_> = system.map(|path| (path, Grant::Runtime)).collect();
    grants.extend(sandbox.read.iter().map(|path| (Path::new(path), Grant::Read)));
    grants.extend(sandbox.write.iter().map(|path| (Path::new(path), Grant::Write)));
    grants.extend(package.map(|path| (path, Grant::Package)));
    if !grants.iter().any(|(path, _)| program.starts_with(path)) {
        grants.push((program, Grant::Runtime));
    }
    grants.sort();
    grants
}

/// The arguments of a shell that runs bubblewrap, which runs the helper in `inside`.
fn shell_arguments(
    bwrap: &Path,
    grants: &[(&Path, Grant)],
    own: &OwnPaths,
    relays: &HostRelays,
) -> Result<Vec<Argument>, UpstreamError> {
    // `--die-with-parent` watches a thread, and this program's threads come and go, so a shell is the parent.
    let mut arguments = Arguments::default();
    arguments
        .add(["-c", r#""$@"; exit $?"#, "picket-sandbox"])
        .add([bwrap])
        .add(NAMESPACES);
    arguments.add([
        "--new-session",
        "--die-with-parent",
        "--cap-drop",
        "ALL",
        "--cap-add",
        "CAP_NET_BIND_SERVICE",
    ]);
    arguments.add(["--tmpfs", "/tmp", "--tmpfs", HOME, "--chdir", HOME]);
    for &(path, kind) in grants {
        mount(&mut arguments, path, kind, own)?;
    }
    arguments.add(["--proc", "/proc", "--dev", "/dev"]);
    arguments.bind_read_only(relays.path(), SOCKETS);
    arguments.bind_read_only(relays.path().join("hosts"), "/etc/hosts");
    arguments.bind_read_only(std::env::current_exe().map_err(UpstreamError::other)?, HELPER);
    arguments.add([HELPER, inside::FLAG]);
    Ok(arguments.0)
}

/// The few variables that a sandboxed server inherits, overridden by its entry's.
fn server_env(from_entry: BTreeMap<String, String>) -> BTreeMap<String, String> {
    let mut env = inherited_variables();
    env.insert("HOME".into(), HOME.into());
    env.extend(from_entry);
    env
}

/// How to start a server in its sandbox. It can reach its hosts for as long as the [`HostRelays`] are kept.
pub async fn launch_spec(
    command: &LocalCommand,
    sandbox: &Sandbox,
    permissions: &HostPermissions,
    own_files: &BTreeSet<PathBuf>,
) -> Result<(LaunchSpec, HostRelays), UpstreamError> {
    let bwrap = on_path("bwrap")
        .ok_or_else(|| UpstreamError::other("its sandbox needs bubblewrap; install it, so that `bwrap` is on PATH"))?;
    let grants_files = !sandbox.read.is_empty() || !sandbox.write.is_empty();
    if grants_files && lacks_bind_fd(&bwrap).await {
        return Err(UpstreamError::other(TOO_OLD));
    }
    let (program, arguments) = command.program_and_arguments()?;
    let program = locate(&program)?;
    let relays = HostRelays::open(&sandbox.hosts, permissions)
        .map_err(|error| UpstreamError::other(format!("its sandbox cannot be set up: {error}")))?;
    let own = OwnPaths::new(own_files, &permissions.own_files);

    let grants = grants(sandbox, &program, command.package_folder.as_deref());
    let shell_arguments = shell_arguments(&bwrap, &grants, &own, &relays)?;

    // The server's variables travel inside one of Picket's, so that none can act on the programs outside.
    let server = inside::ServerSpec {
        program,
        arguments: arguments.to_vec(),
        cwd: command.cwd.clone().unwrap_or_else(|| HOME.into()),
        env: server_env(command.env.clone()),
        listeners: relays.listeners.clone(),
    };
    let server = serde_json::to_string(&server).map_err(UpstreamError::other)?;
    let spec = LaunchSpec {
        hidden: None,
        program: Some("/bin/sh".into()),
        arguments: shell_arguments,
        cwd: None,
        env: vec![(inside::VARIABLE.into(), server.into())],
    };
    Ok((spec, relays))
}
