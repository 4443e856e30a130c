//! A person's own machine: a home folder, with stand-ins for its browser, its notifications and its service manager.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::process::{self, Signal};
use crate::{Picket, Piped, Ran, Value, parse, signing_in, until, wait_for};

/// Starts a unit's command as systemd would, with none of the caller's variables.
const SYSTEMCTL: &str = r#"
[ "$2" = restart ] || exit 0
line=$(sed -n 's/^ExecStart=":/"/p' "$HOME/.config/systemd/user/$3")
env -i HOME="$HOME" setsid sh -c "exec $line" </dev/null >/dev/null 2>&1 &
"#;

pub struct Laptop {
    dir: TempDir,
    api_url: String,
}

impl Laptop {
    /// It has no service manager.
    pub fn of(picket: &Picket) -> Self {
        let laptop = Self {
            dir: TempDir::new().unwrap(),
            api_url: picket.text("api_url").into(),
        };
        laptop.program("systemctl", "exit 1");
        laptop.program("browser", "echo \"$1\" >>\"$HOME/links\"");
        laptop.program("notify-send", "echo \"$@\" >>\"$HOME/notifications\"");
        laptop
    }

    pub fn with_systemd(self) -> Self {
        self.program("systemctl", SYSTEMCTL);
        self
    }

    pub fn program(&self, name: &str, script: &str) {
        let name = format!("bin/{name}");
        self.write(&name, format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(self.path(&name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Within the home folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join("a home").join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn write(&self, name: &str, text: impl ToString) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text.to_string()).unwrap();
    }

    /// `picket`, as the person runs it in a terminal.
    pub fn command(&self, words: &str) -> Command {
        let mut command = Picket::command_in(&self.path(""));
        let search_path = format!("{}:{}", self.path("bin").display(), std::env::var("PATH").unwrap());
        command
            .env_remove("PICKET_DIR")
            .env("HOME", self.dir.path().join("a home"))
            .env("PATH", search_path)
            .env("BROWSER", self.path("bin/browser"))
            .args(words.split_whitespace());
        command
    }

    pub fn run(&self, words: &str) -> Ran {
        Ran::of(&mut self.command(words))
    }

    pub fn join(&self, person: &str) -> Ran {
        signing_in(self.command("join").arg(&self.api_url), person)
    }

    pub fn status(&self) -> Value {
        parse(&self.run("status --json").stdout)
    }

    /// Starts the entry for Picket in these JSON settings, as their client would in this folder.
    pub fn start_entry(&self, file: &str, folder: &str, revision: &'static str) -> Piped {
        let settings = parse(&self.read(file));
        let tables = [&settings["mcpServers"], &settings["servers"]];
        let entry = &tables.iter().find(|table| table.is_object()).unwrap()["picket"];
        let mut command = Command::new(entry["command"].as_str().unwrap());
        command
            .args(entry["args"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()))
            .env_clear()
            .env("HOME", self.dir.path().join("a home"))
            .current_dir(self.path(folder));
        Piped::start(&mut command, revision)
    }

    pub fn shim(&self, revision: &'static str) -> Piped {
        Piped::start(&mut self.command("shim"), revision)
    }

    /// The links to approval pages that the browser has been given.
    pub fn pages(&self) -> Vec<String> {
        let links = self.read("links");
        let pages = links.lines().filter(|link| link.contains("/open/"));
        pages.map(Into::into).collect()
    }

    #[track_caller]
    pub fn page(&self, index: usize) -> String {
        wait_for("a page is opened", || self.pages().get(index).cloned())
    }

    /// The ids of this machine's sidecars.
    pub fn sidecars(&self) -> Vec<u32> {
        let own = format!("service --dir {}", self.path(".picket").display());
        let found = Ran::of(Command::new("pgrep").args(["-f", &own])).stdout;
        found.lines().map(|pid| pid.parse().unwrap()).collect()
    }

    pub fn stop_sidecar(&self, with: Signal) {
        for pid in self.sidecars() {
            process::signal(pid, with);
            until("the sidecar has ended", || !process::is_alive(pid));
        }
    }
}

impl Drop for Laptop {
    fn drop(&mut self) {
        for pid in self.sidecars() {
            process::signal(pid, Signal::SIGKILL);
        }
    }
}
