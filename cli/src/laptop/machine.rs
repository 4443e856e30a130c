//! What `picket join` keeps: where the machine has joined, and all that `picket leave` must undo.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use picket_platform::files;
use picket_proto::token;
use serde::{Deserialize, Serialize};

use crate::clients::takeover::Takeover;
use crate::home::{Home, LAPTOP, MACHINE};

pub const NOT_JOINED: &str = "this machine has not joined; run `picket join URL`";

/// A service does not get the variables of the person's shell, so these are kept from `picket join`.
const KEPT_VARIABLES: [&str; 12] = [
    "PATH",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "XDG_RUNTIME_DIR",
    "XDG_CONFIG_HOME",
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
];

/// The settings of proxies and package managers are kept too.
fn is_kept(name: &str) -> bool {
    let name = name.to_uppercase();
    let is_for_packages = ["NPM_CONFIG_", "UV_", "PIP_"]
        .iter()
        .any(|prefix| name.starts_with(prefix));
    KEPT_VARIABLES.contains(&&*name) || is_for_packages || name.ends_with("_PROXY")
}

#[derive(Default, Serialize, Deserialize)]
pub struct Machine {
    /// The control plane's API.
    pub url: String,
    pub fleet_url: String,
    /// The name of the sidecar's state folder. A new identity gets a new one.
    pub state: String,
    pub variables: BTreeMap<String, String>,
    /// Its sidecar is being retired, so shims start none.
    pub is_leaving: bool,
    pub takeovers: Vec<Takeover>,
    /// The files in which `join` has stored secrets from clients' settings, each with where it came from.
    pub secrets: BTreeMap<String, String>,
}

pub fn folder(home: &Home) -> PathBuf {
    home.join(LAPTOP)
}

pub fn secrets_dir(home: &Home) -> PathBuf {
    folder(home).join("secrets")
}

pub fn token_file(home: &Home) -> PathBuf {
    folder(home).join("join.token")
}

pub fn log_file(home: &Home) -> PathBuf {
    folder(home).join("sidecar.log")
}

/// Keeps two runs of `join` or `leave` from crossing.
pub fn lock(home: &Home) -> anyhow::Result<std::fs::File> {
    files::private_dir(home.path())?;
    files::lock(&home.join("laptop.lock"), "another `picket join` or `picket leave`")
}

impl Machine {
    pub fn load(home: &Home) -> anyhow::Result<Option<Self>> {
        files::load(&folder(home).join(MACHINE))
    }

    /// Fails unless the machine has joined and is not leaving.
    pub fn joined(home: &Home) -> anyhow::Result<Self> {
        let machine = Self::load(home)?.context(NOT_JOINED)?;
        ensure!(
            !machine.is_leaving,
            "this machine is leaving; run `picket leave` to finish, or `picket join` to stay"
        );
        Ok(machine)
    }

    pub fn save(&self, home: &Home) -> anyhow::Result<()> {
        files::private_dir(&secrets_dir(home))?;
        files::save(&folder(home).join(MACHINE), self)
    }

    pub fn state_dir(&self, home: &Home) -> PathBuf {
        folder(home).join(&self.state)
    }

    pub fn use_new_state_dir(&mut self) {
        self.state = format!("sidecar-{}", token::random_id::<4>());
    }

    pub fn keep_variables(&mut self) {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        self.variables = std::env::vars_os()
            .filter_map(text)
            .filter(|(name, _)| is_kept(name))
            .collect();
    }

    pub fn remove_state_dir(&self, home: &Home) -> anyhow::Result<()> {
        let dir = self.state_dir(home);
        if dir.exists() {
            std::fs::remove_dir_all(&dir).with_context(|| format!("cannot remove {}", dir.display()))?;
        }
        files::remove(&picket_sidecar::enrolment_note(&dir))
    }

    /// Removes the files that `join` and the sidecar have made, but for the state folder. Others stay.
    pub fn remove(&self, home: &Home) -> anyhow::Result<()> {
        let secrets = self.secrets.keys().map(|name| secrets_dir(home).join(name));
        let log = log_file(home);
        let own = [
            log.with_added_extension("old"),
            log,
            token_file(home),
            folder(home).join(MACHINE),
        ];
        for file in secrets.chain(own) {
            files::remove(&file)?;
        }
        for folder in [secrets_dir(home), folder(home)] {
            _ = std::fs::remove_dir(folder);
        }
        Ok(())
    }
}
