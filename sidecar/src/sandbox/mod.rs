//! Runs a local server in bubblewrap's namespaces, where only what its entry grants exists.
//!
//! ```text
//! sidecar ──▶ sh ──▶ bwrap ──▶ this program (`inside`) ──▶ the server
//!    ▲                               │ one Unix socket for each granted host
//!    └──────────── `hosts` ◀─────────┘
//! ```

mod hosts;
mod inside;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use hosts::Hosts;
pub(crate) use inside::enter_if_asked;
use inside::{FLAG, Orders, SOCKETS, VARIABLE};
use picket_proto::policy::Sandbox;
use tokio::process::Command;

use crate::Reach;
use crate::upstream::Fault;

/// Programs, libraries and the little of `/etc` that they need.
const SYSTEM: [&str; 16] = [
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

fn on_path(program: &str) -> Option<PathBuf> {
    if program.contains('/') {
        return std::path::absolute(program).ok();
    }
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// Makes `path` exist inside, less any of Picket's own folders in it.
fn grant(command: &mut Command, path: &Path, is_writable: bool, own: &[PathBuf]) -> Result<(), Fault> {
    let refused = |why: &str| Fault::other(format!("its sandbox cannot be granted {}: {why}", path.display()));
    let real = path.canonicalize().map_err(|error| refused(&error.to_string()))?;
    let inside: Vec<_> = own.iter().filter_map(|own| own.strip_prefix(&real).ok()).collect();
    // A server that could rename a folder above Picket's would find it unhidden at its next start.
    if own.iter().any(|own| real.starts_with(own)) || is_writable && !inside.is_empty() {
        return Err(refused("that would reach Picket's own files"));
    }
    if real == Path::new("/") || real.starts_with("/proc") {
        return Err(refused("that would reach other processes"));
    }
    command.arg(if is_writable { "--bind" } else { "--ro-bind" }).arg(&real).arg(path);
    for own in inside {
        let cover: &[&str] = if real.join(own).is_dir() { &["--tmpfs"] } else { &["--ro-bind", "/dev/null"] };
        command.args(cover).arg(path.join(own));
    }
    Ok(())
}

/// The command that starts a server in its sandbox. The way to its hosts lasts as long as [`Hosts`].
pub fn command(
    words: &[String],
    env: BTreeMap<String, String>,
    sandbox: &Sandbox,
    reach: &Reach,
) -> Result<(Command, Hosts), Fault> {
    let bwrap = on_path("bwrap")
        .ok_or_else(|| Fault::other("its sandbox needs bubblewrap; install it, so that `bwrap` is on PATH"))?;
    let (program, arguments) = words.split_first().ok_or_else(|| Fault::other("its command is empty"))?;
    let program = on_path(program)
        .ok_or_else(|| Fault::other(format!("cannot find {program}; install it, or correct the command")))?;
    let hosts = Hosts::open(&sandbox.hosts, reach)
        .map_err(|error| Fault::other(format!("its sandbox cannot be set up: {error}")))?;
    let own: Vec<_> = reach
        .own_folders
        .iter()
        .chain(&reach.secrets_dir)
        .chain([&reach.scratch])
        .filter_map(|own| own.canonicalize().ok())
        .collect();

    // `--die-with-parent` watches a thread, and this program's come and go, so a shell stands between.
    let mut command = Command::new("/bin/sh");
    command.env_clear().args(["-c", r#""$@"; exit $?"#, "picket-sandbox"]).arg(bwrap);
    command.args([
        "--unshare-user",
        "--unshare-pid",
        "--unshare-net",
        "--unshare-ipc",
        "--unshare-uts",
        "--new-session",
    ]);
    command.args(["--die-with-parent", "--cap-drop", "ALL", "--cap-add", "CAP_NET_BIND_SERVICE"]);
    command.args(["--tmpfs", "/tmp", "--tmpfs", HOME, "--chdir", HOME]);
    // Whoever may write beside a granted folder could put a link to anywhere in its place.
    for path in sandbox.read.iter().chain(&sandbox.write).map(Path::new) {
        if let Some(real) = path.canonicalize().ok().filter(|real| real != path) {
            return Err(Fault::other(format!(
                "its sandbox cannot be granted {}: it leads to {} by a link",
                path.display(),
                real.display()
            )));
        }
    }
    let read = SYSTEM.iter().map(Path::new).filter(|path| path.exists()).chain(sandbox.read.iter().map(Path::new));
    let mut grants: Vec<_> =
        read.map(|path| (path, false)).chain(sandbox.write.iter().map(|path| (Path::new(path), true))).collect();
    if !grants.iter().any(|(path, _)| program.starts_with(path)) {
        grants.push((&program, false));
    }
    // A folder is mounted before anything inside it.
    grants.sort();
    grants.into_iter().try_for_each(|(path, is_writable)| grant(&mut command, path, is_writable, &own))?;
    command.args(["--proc", "/proc", "--dev", "/dev"]);
    command
        .arg("--ro-bind")
        .arg(hosts.path())
        .arg(SOCKETS)
        .arg("--ro-bind")
        .arg(hosts.path().join("hosts"))
        .arg("/etc/hosts");
    command.arg("--ro-bind").arg(std::env::current_exe().map_err(Fault::other)?).args([HELPER, HELPER, FLAG]);

    // The server's variables travel in one of Picket's, so that none can act on the programs outside.
    let inherited =
        ["PATH", "LANG", "TZ"].into_iter().filter_map(|name| Some((name.to_owned(), std::env::var(name).ok()?)));
    let env = inherited.chain([("HOME".into(), HOME.into())]).chain(env).collect();
    let orders =
        Orders { program: program.clone(), arguments: arguments.to_vec(), env, listeners: hosts.listeners.clone() };
    command.env(VARIABLE, serde_json::to_string(&orders).map_err(Fault::other)?);
    Ok((command, hosts))
}
