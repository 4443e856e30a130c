//! A user's service as a launchd agent.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::unistd::Uid;

use super::tool;
use crate::user_service::UserService;

/// launchd kills an agent that has not stopped after 20 seconds.
const STOP_TIMEOUT: Duration = Duration::from_secs(25);
const STOP_POLL: Duration = Duration::from_millis(100);

pub fn install(service: &UserService, search_path: &str) -> io::Result<()> {
    launchctl(&["print", &domain()]).map_err(|error| {
        let message = format!("this user is not signed in to the desktop: {error}");
        io::Error::new(ErrorKind::Unsupported, message)
    })?;
    remove(&service.name)?;
    let folder = agent_folder()?;
    let file = folder.join(format!("{}.plist", service.name));
    std::fs::create_dir_all(&folder)?;
    std::fs::write(&file, agent_text(service, search_path))?;
    let started = launchctl(&["enable", &target(&service.name)])
        .and_then(|()| launchctl(&["bootstrap", &domain(), &file.to_string_lossy()]));
    if started.is_err() {
        _ = std::fs::remove_file(file);
    }
    started
}

pub fn remove(name: &str) -> io::Result<()> {
    match std::fs::remove_file(agent_folder()?.join(format!("{name}.plist"))) {
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        result => result?,
    }
    // This fails if the agent is not loaded, and can return before the agent has stopped.
    _ = launchctl(&["bootout", &target(name)]);
    let deadline = Instant::now() + STOP_TIMEOUT;
    while launchctl(&["print", &target(name)]).is_ok() {
        if Instant::now() > deadline {
            return Err(io::Error::other(format!("launchd has not stopped {name}")));
        }
        std::thread::sleep(STOP_POLL);
    }
    Ok(())
}

pub fn supervise_if_asked() -> Option<anyhow::Result<()>> {
    None
}

fn launchctl(arguments: &[&str]) -> io::Result<()> {
    tool::run(Command::new("/bin/launchctl").args(arguments))
}

fn domain() -> String {
    format!("gui/{}", Uid::effective())
}

fn target(name: &str) -> String {
    format!("{}/{name}", domain())
}

fn agent_folder() -> io::Result<PathBuf> {
    let home = std::env::home_dir().ok_or_else(|| io::Error::other("this user has no home folder"))?;
    Ok(home.join("Library/LaunchAgents"))
}

fn string(text: &str) -> String {
    format!("<string>{}</string>", super::desktop::escape_markup(text))
}

fn agent_text(service: &UserService, search_path: &str) -> String {
    let label = string(&service.name);
    let mut words = string(&service.program.to_string_lossy());
    words.extend(service.arguments.iter().map(|argument| string(argument)));
    let search_path = string(search_path);
    // Without `Interactive`, launchd slows the agent's use of the processor and the disk.
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0">
<dict>
  <key>Label</key>{label}
  <key>ProgramArguments</key><array>{words}</array>
  <key>EnvironmentVariables</key><dict><key>PATH</key>{search_path}</dict>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>ProcessType</key><string>Interactive</string>
</dict>
</plist>
"#
    )
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn property_list_reader_gets_awkward_words_as_they_were_given() {
        let words = ["/R&D 100%/$HOME/picket", "</string><string>b", "", "'\"]]>&amp;"];
        let service = UserService {
            name: "picket".into(),
            description: String::new(),
            program: words[0].into(),
            arguments: words[1..].iter().map(|word| (*word).into()).collect(),
        };
        let script = "import json, plistlib, sys; print(json.dumps(plistlib.loads(sys.argv[1].encode())))";
        let mut python = Command::new("python3");
        let output = python
            .args(["-c", script, &agent_text(&service, "/a&b")])
            .output()
            .unwrap();
        let read: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(read["ProgramArguments"], json!(words));
        assert_eq!(read["EnvironmentVariables"], json!({"PATH": "/a&b"}));
        assert_eq!(read["KeepAlive"], json!({"SuccessfulExit": false}));
    }
}
