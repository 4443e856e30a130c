//! A private Postgres, on loopback behind a password.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail};
use picket_platform::files;
use picket_platform::process::{self, Shutdown, Signal};
use picket_platform::user::{self, User};
use picket_proto::token::Secret;
use tokio::process::Command;

use super::children::{Children, Start};
use crate::home::Home;

const FAST_SHUTDOWN: Shutdown = Shutdown {
    signal: Signal::Interrupt,
    grace: Duration::from_secs(2),
};
/// Another program can take a free port before Postgres binds it.
const PORT_ATTEMPTS: usize = 3;
const DEBIAN_ROOT: &str = "/usr/lib/postgresql";

struct Postgres {
    bin: PathBuf,
    dir: PathBuf,
    log: PathBuf,
    run_as: Option<RunAs>,
}

/// Postgres refuses root, so root runs it as another user.
struct RunAs {
    user: User,
    /// That user may be unable to walk the path to Postgres's folder, so Postgres inherits the folder open.
    open_dir: File,
}

impl RunAs {
    fn new(dir: &Path) -> anyhow::Result<Self> {
        let user = User::named("postgres")
            .or_else(|| User::named("nobody"))
            .context("Postgres will not run as root, and there is no user `postgres` or `nobody` to run it as")?;
        user.take_folder(dir)?;
        let open_dir = File::open(dir)?;
        process::share_with_children(&open_dir)?;
        Ok(Self { user, open_dir })
    }
}

/// Starts Postgres, and returns its URL.
pub async fn start(home: &Home, children: &mut Children) -> anyhow::Result<Secret> {
    let dir = home.join("postgres");
    let log = home.join("postgres.log");
    let version = version(home)?;
    let bin = find(version.as_deref())?;
    files::private_dir(&dir)?;
    File::create(&log)?;
    let run_as = if user::is_root() { Some(RunAs::new(&dir)?) } else { None };
    let postgres = Postgres { bin, dir, log, run_as };
    let password = home.load_or_create_secret("postgres/password", "postgres")?;
    if version.is_none() {
        postgres.create(children).await?;
    }
    let port = postgres.run(children).await?;
    Ok(format!(
        "postgres://picket:{}@127.0.0.1:{port}/postgres?sslmode=disable",
        password.expose()
    )
    .as_str()
    .into())
}

/// The version of Postgres that made the data, if there is any data.
pub fn version(home: &Home) -> anyhow::Result<Option<String>> {
    Ok(files::read(&home.join("postgres/data/PG_VERSION"))?
        .map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned()))
}

/// The folder with `initdb`: that of the version which made the data, then any on PATH, then the newest.
pub fn find(version: Option<&str>) -> anyhow::Result<PathBuf> {
    let debian_bin = |version: &str| Path::new(DEBIAN_ROOT).join(version).join("bin");
    let mut folders = Vec::new();
    if let Some(version) = version {
        folders.push(debian_bin(version));
    }
    folders.extend(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()));
    if let Some(newest) = newest_debian_version() {
        folders.push(debian_bin(&newest.to_string()));
    }
    let mut programs = folders.iter().map(|folder| folder.join("initdb"));
    programs
        .find_map(|initdb| Some(initdb.canonicalize().ok()?.parent()?.to_owned()))
        .context(
            "Postgres was not found: `initdb` is neither on PATH nor in /usr/lib/postgresql. Install it (`apt-get \
             install postgresql`, `dnf install postgresql-server`, `brew install postgresql`), or give \
             --database-url",
        )
}

fn newest_debian_version() -> Option<u32> {
    fs::read_dir(DEBIAN_ROOT)
        .ok()?
        .flatten()
        .filter(|entry| entry.path().join("bin/initdb").exists())
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .max()
}

impl Postgres {
    /// A path in its folder, as Postgres can reach it.
    fn path_for_postgres(&self, name: &str) -> PathBuf {
        match &self.run_as {
            Some(run_as) => files::descriptor_path(&run_as.open_dir).join(name),
            None => self.dir.join(name),
        }
    }

    fn command(&self, program: &str, data: &str) -> anyhow::Result<Command> {
        let mut command = Command::new(self.bin.join(program));
        command
            .arg("-D")
            .arg(self.path_for_postgres(data))
            .env_clear()
            // On macOS, Postgres does not start without a locale.
            .env("LC_ALL", "C")
            .current_dir("/");
        command.stderr(File::options().append(true).open(&self.log)?);
        if let Some(RunAs { user, .. }) = &self.run_as {
            user.apply_to(&mut command);
        }
        Ok(command)
    }

    fn log_tail(&self) -> String {
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        format!(
            "{} ends:\n{}",
            self.log.display(),
            lines.split_at(lines.len().saturating_sub(5)).1.join("\n")
        )
    }

    /// Runs `initdb`. The folder is renamed only once it is complete, so an interrupted first start leaves nothing to
    /// repair.
    async fn create(&self, children: &mut Children) -> anyhow::Result<()> {
        let fresh = self.dir.join("data.new");
        if fresh.exists() {
            fs::remove_dir_all(&fresh)?;
        }
        if let Some(RunAs { user, .. }) = &self.run_as {
            user.take_file(&self.dir.join("password"))?;
        }
        let mut initdb = self.command("initdb", "data.new")?;
        initdb.args([
            "--username=picket",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--locale=C",
            "--pwfile",
        ]);
        match children
            .start(initdb.arg(self.path_for_postgres("password")), FAST_SHUTDOWN, |_| {
                Ok(None::<()>)
            })
            .await?
        {
            Start::Ended(status) if status.success() => Ok(fs::rename(fresh, self.dir.join("data"))?),
            _ => bail!("initdb failed; {}", self.log_tail()),
        }
    }

    async fn run(&self, children: &mut Children) -> anyhow::Result<u16> {
        // No earlier child is left, but Postgres would take a zombie or a reused id for one.
        let pid_file = self.dir.join("data/postmaster.pid");
        files::remove(&pid_file)?;
        let ready = |_| {
            Ok(fs::read_to_string(&pid_file)
                .ok()
                .filter(|text| text.lines().any(|line| line.trim() == "ready")))
        };
        for _ in 0..PORT_ATTEMPTS {
            let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
            let mut postgres = self.command("postgres", "data")?;
            postgres.args(["-h", "127.0.0.1", "-p", &port.to_string(), "-k", ""]);
            if let Start::Ready(_) = children.start(&mut postgres, FAST_SHUTDOWN, ready).await? {
                return Ok(port);
            }
        }
        bail!("Postgres did not start; {}", self.log_tail())
    }
}
