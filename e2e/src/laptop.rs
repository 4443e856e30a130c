//! A person's own machine: a home folder, with stand-ins for its browser, its windows and its notifications.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::process::{self, Signal};
use crate::systemd::Systemd;
use crate::{Picket, Piped, Ran, Value, parse, signing_in, until, wait_for};

/// Keeps each window's text in a file that is named after its process, and waits for a file with the button.
const ZENITY: &str = r#"
cat >"$HOME/window-$$"
echo $$ >>"$HOME/windows"
while [ -e "$HOME/window-$$" ] && [ ! -s "$HOME/button-$$" ]; do sleep 0.05; done
cat "$HOME/button-$$"
"#;

pub struct Laptop {
    systemd: Option<Systemd>,
    dir: TempDir,
    api_url: String,
}

impl Laptop {
    /// It has no service manager.
    pub fn of(picket: &Picket) -> Self {
        let laptop = Self {
            systemd: None,
            dir: TempDir::new().unwrap(),
            api_url: picket.text("api_url").into(),
        };
        laptop.program("systemctl", "exit 1");
        laptop.program("browser", "echo \"$1\" >>\"$HOME/links\"");
        laptop.program("zenity", ZENITY);
        laptop.program("notify-send", "echo \"$@\" >>\"$HOME/notifications\"");
        laptop
    }

    pub fn with_systemd(mut self) -> Self {
        fs::remove_file(self.path("bin/systemctl")).unwrap();
        self.systemd = Some(Systemd::start(
            &self.dir.path().join("a home"),
            &self.dir.path().join("run"),
        ));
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
            .env("XDG_RUNTIME_DIR", self.dir.path().join("run"))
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

    /// The process of each window that has been shown.
    pub fn windows(&self) -> Vec<u32> {
        self.read("windows").lines().map(|pid| pid.parse().unwrap()).collect()
    }

    /// Waits for a window, and returns its text.
    #[track_caller]
    pub fn window(&self, index: usize) -> String {
        let pid = wait_for("a window is shown", || self.windows().get(index).copied());
        self.read(&format!("window-{pid}"))
    }

    pub fn press(&self, index: usize, button: &str) {
        self.window(index);
        self.write(&format!("button-{}", self.windows()[index]), button);
    }

    pub fn systemctl(&self, words: &str) -> Ran {
        let mut command = Command::new("systemctl");
        command.env("XDG_RUNTIME_DIR", self.dir.path().join("run"));
        Ran::of(command.arg("--user").args(words.split_whitespace()))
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
        self.systemd = None;
        for pid in self.sidecars() {
            process::signal(pid, Signal::SIGKILL);
        }
    }
}
