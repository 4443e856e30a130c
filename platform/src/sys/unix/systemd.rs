//! A user's service as a systemd user unit.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::Command;

use super::desktop::settings_folder;
use super::tool;
use crate::user_service::UserService;

pub fn install(service: &UserService, search_path: &str) -> io::Result<()> {
    let text = unit_text(service, search_path)?;
    check_manager()?;
    let unit = unit_name(&service.name);
    let folder = unit_folder()?;
    std::fs::create_dir_all(&folder)?;
    std::fs::write(folder.join(&unit), text)?;
    let started = systemctl(&["daemon-reload"])
        .and_then(|()| systemctl(&["enable", &unit]))
        .and_then(|()| systemctl(&["restart", &unit]));
    if started.is_err() {
        _ = remove(&service.name);
    }
    started
}

pub fn remove(name: &str) -> io::Result<()> {
    let unit = unit_name(name);
    let folder = unit_folder()?;
    if !folder.join(&unit).try_exists()? {
        return Ok(());
    }
    let stopped = check_manager().and_then(|()| systemctl(&["disable", "--now", &unit]));
    std::fs::remove_file(folder.join(&unit))?;
    match stopped {
        // With no manager it is not running, but the link that starts it is still there.
        Err(error) if error.kind() == ErrorKind::Unsupported => {
            _ = std::fs::remove_file(folder.join("default.target.wants").join(&unit));
            Ok(())
        }
        stopped => stopped.and_then(|()| systemctl(&["daemon-reload"])),
    }
}

pub fn supervise_if_asked() -> Option<anyhow::Result<()>> {
    None
}

fn systemctl(arguments: &[&str]) -> io::Result<()> {
    tool::run(Command::new("systemctl").arg("--user").args(arguments))
}

fn check_manager() -> io::Result<()> {
    systemctl(&["show-environment"])
        .map_err(|error| io::Error::new(ErrorKind::Unsupported, format!("this user has no systemd: {error}")))
}

fn unit_name(name: &str) -> String {
    format!("{name}.service")
}

fn unit_folder() -> io::Result<PathBuf> {
    let home = std::env::home_dir().ok_or_else(|| io::Error::other("this user has no home folder"))?;
    Ok(settings_folder(&home).join("systemd/user"))
}

/// One word, in which `%` is no specifier.
fn quote(word: &str) -> String {
    let escaped = word.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%");
    format!("\"{escaped}\"")
}

fn unit_text(service: &UserService, search_path: &str) -> io::Result<String> {
    let program = service.program.to_string_lossy();
    if program.contains(['"', '\'', '\\']) {
        let message = format!("systemd cannot start {program}; move it to a path with no quote or backslash");
        return Err(io::Error::new(ErrorKind::InvalidInput, message));
    }
    // The colon keeps `$` as text.
    let mut words = vec![quote(&format!(":{program}"))];
    words.extend(service.arguments.iter().map(|argument| quote(argument)));
    let command = words.join(" ");
    // A backslash at the end would join the next line to this one.
    let description = service.description.trim_end_matches(['\\', ' ']).replace('%', "%%");
    let variable = quote(&format!("PATH={search_path}"));
    // `KillMode=mixed` lets the program stop its own children.
    Ok(format!(
        "[Unit]
Description={description}
StartLimitIntervalSec=0

[Service]
ExecStart={command}
Environment={variable}
Restart=on-failure
RestartSec=5
KillMode=mixed

[Install]
WantedBy=default.target
"
    ))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    fn service(program: PathBuf, arguments: &[&str]) -> UserService {
        UserService {
            name: "picket".into(),
            description: r"100% guarded \".into(),
            program,
            arguments: arguments.iter().map(|argument| (*argument).into()).collect(),
        }
    }

    #[test]
    fn systemd_reads_awkward_words_as_they_were_given() {
        let root = tempfile::tempdir().unwrap();
        let program = root.path().join("R&D 100%h $HOME");
        std::fs::copy("/bin/true", &program).unwrap();
        let arguments = ["a b", "%h", "${HOME}", ";", "", r#"say "x\n""#];
        let text = unit_text(&service(program.clone(), &arguments), "/a b:/%u").unwrap();
        let unit = root.path().join("picket.service");
        std::fs::write(&unit, text).unwrap();

        // At this level it prints each unit as it has understood it.
        let mut verify = Command::new("systemd-analyze");
        verify.arg("verify").arg(&unit).env("SYSTEMD_LOG_LEVEL", "debug");
        let output = verify.output().unwrap();
        let read = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let folder = root.path().display();
        let command =
            format!(r#"Command Line: "{folder}/R&D 100%h \$HOME" "a b" %h "\${{HOME}}" ";" "" "say \"x\\n\"""#);
        for line in [
            &command,
            "Description: 100% guarded\n",
            "Environment: PATH=/a b:/%u\n",
            "Restart: on-failure\n",
        ] {
            assert!(read.contains(line), "{line} is not in {read}");
        }
    }

    #[test]
    fn program_that_systemd_would_refuse_is_refused_first() {
        let error = unit_text(&service("/home/o'neil/picket".into(), &[]), "").unwrap_err();
        assert!(error.to_string().contains("no quote or backslash"), "{error}");
    }
}
