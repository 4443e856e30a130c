//! The folder that `up` and `serve` write to, and that other commands find them by.

use std::path::{Path, PathBuf};

use anyhow::Context;
use picket_platform::files;
use picket_proto::token::Secret;

/// The file with the control plane's addresses.
pub const ADDRESSES: &str = "control-plane.json";
pub const ADMIN_TOKEN: &str = "admin.token";
/// The caller's token that `up` makes.
pub const CALLER_TOKEN: &str = "caller.token";
/// The file in which `up` describes what it runs. It holds a [`Running`].
pub const RUNNING: &str = "up.json";
/// The key that encrypts the keys in Postgres, unless `--wrapping-key-file` names another.
pub const WRAPPING_KEY: &str = "wrapping.key";
pub const SECRETS: &str = "secrets";
/// The folder of a joined machine, and the file in it that describes the machine.
pub const LAPTOP: &str = "laptop";
pub const MACHINE: &str = "machine.json";
pub const SESSION: &str = "session.json";

/// An operator's sign-in. Its token goes only to the control plane that gave it.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Session {
    pub api_url: String,
    pub token: Secret,
}

/// The contents of `up.json`.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Running {
    pub mcp_url: String,
    pub mcp_token: Option<Secret>,
    pub api_url: String,
    pub grpc_url: String,
    /// A link that signs the administrator in, until `up` stops.
    pub console_url: String,
    pub sidecar_pid: u32,
    pub control_plane_pid: u32,
}

/// Picket's folder, as an absolute path.
#[derive(Clone)]
pub struct Home(PathBuf);

impl Home {
    pub fn default_path() -> Option<PathBuf> {
        picket_sidecar::default_folder()
    }

    pub fn at(dir: Option<PathBuf>) -> anyhow::Result<Self> {
        let dir = dir
            .or_else(Self::default_path)
            .context("there is no home folder; give --dir")?;
        Ok(Self(std::path::absolute(dir)?))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Hides these files, which hold keys or tokens, from every command that a Picket process of this user starts.
    pub fn hide(&self, paths: &[PathBuf]) -> anyhow::Result<()> {
        picket_sidecar::note_own_files(paths);
        picket_sidecar::note_own_files_in(&self.0, paths)
    }

    /// The API of the control plane that this machine has joined.
    pub fn joined_url(&self) -> anyhow::Result<Option<String>> {
        #[derive(serde::Deserialize)]
        struct Joined {
            url: String,
        }
        Ok(files::load::<Joined>(&self.join(LAPTOP).join(MACHINE))?.map(|joined| joined.url))
    }

    /// Reads the secret in a file. `None` if there is no such file.
    pub fn secret(&self, name: &str) -> anyhow::Result<Option<Secret>> {
        Ok(files::read(&self.join(name))?.map(|bytes| Secret::from(&*String::from_utf8_lossy(&bytes))))
    }

    pub fn save_secret(&self, name: &str, secret: &Secret) -> anyhow::Result<()> {
        files::write(&self.join(name), secret.expose())
    }

    /// The secret in a file, which is made if it is missing.
    pub fn load_or_create_secret(&self, name: &str, kind: &str) -> anyhow::Result<Secret> {
        if let Some(secret) = self.secret(name)? {
            return Ok(secret);
        }
        let secret = Secret::generate(kind);
        self.save_secret(name, &secret)?;
        Ok(secret)
    }
}

/// The operator's token, if the environment gives one.
pub fn token_from_environment() -> Option<Secret> {
    std::env::var("PICKET_TOKEN").ok().as_deref().map(Secret::from)
}
