//! The text of Seatbelt profiles. It does no I/O.
//!
//! Seatbelt compares real paths. Of two rules for one operation, the later decides. A rule for a narrow operation, such
//! as `file-read*`, decides before any for a wide one, such as `file*`. So what is denied names every operation that is
//! granted.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const READ: &str = "file-read* file-map-executable process-exec";
const WRITE: &str = "file-write*";

/// What any program needs to start, other than files.
const SANDBOX_BASICS: &str = r#"(deny default)
(allow process-fork)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(allow sysctl-read)
(allow sysctl-write (sysctl-name "kern.tcsm_enable"))
(allow ipc-posix-sem)
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow mach-lookup (global-name "com.apple.system.notification_center"))
(allow file-read* (literal "/") (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
(allow file-read* (literal "/dev/random") (literal "/dev/urandom"))
(allow file-write-data (literal "/dev/null") (subpath "/dev/fd"))"#;

/// These two commands can change a file that is open only for reading.
const NO_WRITING_BY_FCNTL: &str = "(deny system-fcntl (fcntl-command 80 110))";

/// Another process's variables can be read if either the first operation or the second is allowed.
const NO_LOOKING_INTO_PROCESSES: &str = r#"(deny sysctl-read (sysctl-name-regex #"procargs"))
(deny process-info-pidinfo)
(allow process-info-pidinfo (target same-sandbox))
(deny mach-priv-task-port)
(allow mach-priv-task-port (target same-sandbox))"#;

/// What no command may reach.
#[derive(Default)]
pub struct Denied {
    pub paths: BTreeSet<PathBuf>,
    /// Folders inside those paths that are treated as any other folder is.
    pub spared: BTreeSet<PathBuf>,
    /// The ports that Picket listens on, on this machine.
    pub ports: BTreeSet<u16>,
}

/// What a sandbox may reach.
#[derive(Default)]
pub struct Granted {
    pub read: BTreeSet<PathBuf>,
    pub write: BTreeSet<PathBuf>,
    /// Ports on this machine. Seatbelt can name no other host.
    pub ports: BTreeSet<u16>,
    /// Whether it may have the system check a certificate.
    pub uses_tls: bool,
}

/// No path is part of the text. Each is a parameter, so none can be read as a rule.
pub struct Profile {
    rules: Vec<String>,
    /// The values of the parameters `p0`, `p1` and so on.
    paths: Vec<PathBuf>,
}

impl Profile {
    /// For a command with no `sandbox`, which keeps all else that its user has.
    pub fn hiding(denied: &Denied) -> Self {
        let mut profile = Self::starting_with("(allow default)");
        profile.deny(denied);
        profile
    }

    pub fn sandbox(granted: &Granted, denied: &Denied) -> Self {
        let mut profile = Self::starting_with(SANDBOX_BASICS);
        profile.add(NO_WRITING_BY_FCNTL);
        for path in &granted.read {
            let filter = profile.filter("subpath", path);
            profile.add(format!("(allow {READ} {filter})"));
        }
        for path in &granted.write {
            let filter = profile.filter("subpath", path);
            profile.add(format!("(allow {READ} {WRITE} {filter})"));
        }
        for port in granted.ports.difference(&denied.ports) {
            profile.add(format!(r#"(allow network-outbound (remote tcp "localhost:{port}"))"#));
        }
        if granted.uses_tls {
            profile.add(r#"(allow mach-lookup (global-name "com.apple.trustd.agent"))"#);
        }
        profile.deny(denied);
        profile
    }

    /// The arguments of `sandbox-exec` that come before the command.
    pub fn arguments(&self) -> Vec<OsString> {
        let mut arguments = vec!["-p".into(), self.rules.join("\n").into()];
        for (index, path) in self.paths.iter().enumerate() {
            let mut parameter = OsString::from(format!("p{index}="));
            parameter.push(path);
            arguments.extend(["-D".into(), parameter]);
        }
        arguments.push("--".into());
        arguments
    }

    fn starting_with(rules: &str) -> Self {
        Self {
            rules: vec!["(version 1)".into(), rules.into()],
            paths: Vec::new(),
        }
    }

    fn add(&mut self, rule: impl Into<String>) {
        self.rules.push(rule.into());
    }

    fn filter(&mut self, kind: &str, path: &Path) -> String {
        self.paths.push(path.into());
        format!(r#"({kind} (param "p{}"))"#, self.paths.len() - 1)
    }

    /// This must come last.
    fn deny(&mut self, denied: &Denied) {
        for path in &denied.paths {
            let mut filter = self.filter("subpath", path);
            // A hidden file inside a spared folder has a rule of its own.
            for spared in denied.spared.iter().filter(|spared| spared.starts_with(path)) {
                filter = format!(
                    "(require-all {filter} (require-not {}))",
                    self.filter("subpath", spared)
                );
            }
            self.add(format!("(deny file* {READ} {WRITE} {filter})"));
            let socket = self.filter("subpath", path);
            self.add(format!("(deny network-outbound (remote unix-socket {socket}))"));
        }
        // Renaming a folder above a hidden file would take the file out from under its rule.
        let above: BTreeSet<_> = denied.paths.iter().flat_map(|path| path.ancestors().skip(1)).collect();
        for folder in above {
            let filter = self.filter("literal", folder);
            self.add(format!("(deny file-write-unlink {filter})"));
        }
        for port in &denied.ports {
            self.add(format!(r#"(deny network-outbound (remote tcp "localhost:{port}"))"#));
        }
        self.add(NO_LOOKING_INTO_PROCESSES);
        // Programs follow each link on the way to a file, and look at each folder.
        self.add("(allow file-read-metadata)");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paths(paths: &[&str]) -> BTreeSet<PathBuf> {
        paths.iter().map(PathBuf::from).collect()
    }

    /// The rules, with each parameter's value in its place.
    fn filled(profile: &Profile) -> Vec<String> {
        let arguments = profile.arguments();
        let mut text = arguments[1].to_str().unwrap().to_owned();
        for pair in arguments[2..].chunks_exact(2) {
            let (name, value) = pair[1].to_str().unwrap().split_once('=').unwrap();
            text = text.replace(&format!(r#"(param "{name}")"#), value);
        }
        text.lines().map(str::to_owned).collect()
    }

    fn denied() -> Denied {
        Denied {
            paths: paths(&["/Users/ida/.picket", "/Users/ida/.picket/examples/key"]),
            spared: paths(&["/Users/ida/.picket/examples"]),
            ports: [7410].into(),
        }
    }

    #[test]
    fn no_path_changes_the_text() {
        let with = |name: &str| {
            let path = paths(&[&format!("/a{name}")]);
            let granted = Granted {
                read: path.clone(),
                write: path.clone(),
                ..Granted::default()
            };
            let denied = Denied {
                paths: path.clone(),
                spared: path,
                ..Denied::default()
            };
            Profile::sandbox(&granted, &denied).arguments()
        };
        let plain = with("");
        let mut random = fastrand::Rng::with_seed(7);
        let pieces = ["\"", "\\", ")", "(allow default)", "\n", ";", "=", " ", "é", "-D"];
        for _ in 0..200 {
            let name: String = (0..6).map(|_| random.choice(pieces).unwrap()).collect();
            let arguments = with(&name);
            assert_eq!(arguments[1], plain[1]);
            assert_eq!(arguments[3], OsString::from(format!("p0=/a{name}")));
            assert_eq!(arguments.len(), plain.len());
        }
    }

    #[test]
    fn own_files_are_denied_after_every_grant_and_for_every_granted_operation() {
        let granted = Granted {
            read: paths(&["/Users"]),
            write: paths(&["/Users/ida"]),
            ..Granted::default()
        };
        let rules = filled(&Profile::sandbox(&granted, &denied()));
        let position = |start: &str, end: &str| {
            let found = rules
                .iter()
                .position(|rule| rule.starts_with(start) && rule.ends_with(end));
            found.unwrap_or_else(|| panic!("{start} … {end} is not in {rules:#?}"))
        };
        let folder = "(subpath /Users/ida/.picket) (require-not (subpath /Users/ida/.picket/examples))))";
        for grant in [
            position("(allow", "(subpath /Users))"),
            position("(allow", "(subpath /Users/ida))"),
        ] {
            for denial in [
                position("(deny file*", folder),
                position("(deny file*", "/examples/key))"),
            ] {
                assert!(grant < denial);
                for operation in rules[grant]
                    .split(' ')
                    .skip(1)
                    .take_while(|word| !word.starts_with('('))
                {
                    assert!(rules[denial].split(' ').any(|word| word == operation), "{operation}");
                }
            }
        }
        assert!(!rules[position("(allow", "(subpath /Users))")].contains("write"));
        position("(deny file-write-unlink", "(literal /Users/ida))");
    }

    #[test]
    fn own_port_is_closed_even_if_it_is_granted() {
        let granted = Granted {
            ports: [5432, 7410].into(),
            ..Granted::default()
        };
        let about_tcp = |profile| Vec::from_iter(filled(&profile).into_iter().filter(|rule| rule.contains("tcp")));
        let closed = r#"(deny network-outbound (remote tcp "localhost:7410"))"#;
        let open = r#"(allow network-outbound (remote tcp "localhost:5432"))"#;
        assert_eq!(about_tcp(Profile::sandbox(&granted, &denied())), [open, closed]);
        assert_eq!(about_tcp(Profile::hiding(&denied())), [closed]);
    }

    #[test]
    fn empty_grant_allows_no_network_and_each_rule_is_balanced() {
        let rules = filled(&Profile::sandbox(&Granted::default(), &denied()));
        assert_eq!(rules[..2], ["(version 1)", "(deny default)"]);
        for rule in rules {
            assert!(!rule.starts_with("(allow network") && !rule.contains("param"), "{rule}");
            assert_eq!(rule.matches('(').count(), rule.matches(')').count(), "{rule}");
        }
    }
}
