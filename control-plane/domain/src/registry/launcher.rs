//! Reads a command that fetches its own code, as `npx`, `uvx` and `docker run` do.

/// A program that fetches code and runs it.
struct Launcher {
    /// The program, and its subcommands.
    words: &'static [&'static str],
    ecosystem: Ecosystem,
}

#[derive(Clone, Copy)]
enum Ecosystem {
    Node,
    Python,
    Container,
}

impl Ecosystem {
    /// The flags whose value names the package.
    fn package_flags(self) -> &'static [&'static str] {
        match self {
            Self::Node => &["-p", "--package"],
            Self::Python => &["--from", "--spec"],
            Self::Container => &[],
        }
    }

    /// The other flags that take a value.
    fn value_flags(self) -> &'static [&'static str] {
        match self {
            Self::Node => NODE_FLAGS,
            Self::Python => PYTHON_FLAGS,
            Self::Container => CONTAINER_FLAGS,
        }
    }

    /// The package or image that a launcher's arguments name.
    fn target(self, arguments: &[String]) -> Option<&str> {
        let mut words = arguments.iter().map(String::as_str);
        while let Some(word) = words.next() {
            if !word.starts_with('-') {
                return Some(word);
            }
            let (flag, value) = word
                .split_once('=')
                .map_or((word, None), |(flag, value)| (flag, Some(value)));
            if self.package_flags().contains(&flag) {
                return value.or_else(|| words.next());
            }
            if self.value_flags().contains(&flag) && value.is_none() {
                words.next();
            }
        }
        None
    }
}

const NODE_FLAGS: &[&str] = &["--registry", "--cache", "--prefix", "-c", "--call", "--node-options"];
const PYTHON_FLAGS: &[&str] = &[
    "--with",
    "-w",
    "--python",
    "-p",
    "--index",
    "--index-url",
    "--default-index",
    "--directory",
    "--env-file",
];
const CONTAINER_FLAGS: &[&str] = &[
    "-e",
    "--env",
    "--env-file",
    "-v",
    "--volume",
    "--mount",
    "-p",
    "--publish",
    "--name",
    "--network",
    "--net",
    "-w",
    "--workdir",
    "-u",
    "--user",
    "--pull",
    "--platform",
    "--entrypoint",
    "-l",
    "--label",
    "--add-host",
    "--cap-add",
    "--cap-drop",
    "-m",
    "--memory",
    "--cpus",
    "--security-opt",
    "--tmpfs",
    "--device",
    "--gpus",
    "--dns",
];
const LAUNCHERS: [Launcher; 10] = [
    Launcher {
        words: &["npx"],
        ecosystem: Ecosystem::Node,
    },
    Launcher {
        words: &["bunx"],
        ecosystem: Ecosystem::Node,
    },
    Launcher {
        words: &["npm", "exec"],
        ecosystem: Ecosystem::Node,
    },
    Launcher {
        words: &["pnpm", "dlx"],
        ecosystem: Ecosystem::Node,
    },
    Launcher {
        words: &["yarn", "dlx"],
        ecosystem: Ecosystem::Node,
    },
    Launcher {
        words: &["uvx"],
        ecosystem: Ecosystem::Python,
    },
    Launcher {
        words: &["uv", "tool", "run"],
        ecosystem: Ecosystem::Python,
    },
    Launcher {
        words: &["pipx", "run"],
        ecosystem: Ecosystem::Python,
    },
    Launcher {
        words: &["docker", "run"],
        ecosystem: Ecosystem::Container,
    },
    Launcher {
        words: &["podman", "run"],
        ecosystem: Ecosystem::Container,
    },
];

#[derive(Debug, Clone, PartialEq)]
pub struct Fetched {
    pub name: String,
    pub version: Option<String>,
    pub is_exact: bool,
    /// An image's digest, which its engine checks.
    pub digest: Option<String>,
}

/// Whether this names one version, with at least so many parts.
pub fn is_exact(version: &str, parts: usize) -> bool {
    version
        .trim_start_matches('v')
        .starts_with(|c: char| c.is_ascii_digit())
        && version.split('.').count() >= parts
        && !version.contains(['*', '|', ',', ' ', '<', '>'])
        && !version.split('.').any(|part| part.eq_ignore_ascii_case("x"))
}

/// What the command fetches, if it is a launcher's and names something that is not on the disk.
pub fn fetched(command: &[String]) -> Option<Fetched> {
    let (ecosystem, arguments) = find_launcher(command)?;
    let named = ecosystem.target(arguments)?;
    if named.starts_with(['/', '.']) {
        return None;
    }
    Some(match ecosystem {
        Ecosystem::Node => package(named, 3),
        Ecosystem::Python => package(named, 1),
        Ecosystem::Container => image(named),
    })
}

/// The first launcher in the command, with its arguments. It may stand behind `env`, or `cmd /c`.
fn find_launcher(command: &[String]) -> Option<(Ecosystem, &[String])> {
    let mut remaining = command;
    while let Some((first, rest)) = remaining.split_first() {
        for launcher in &LAUNCHERS {
            if let Some((program, subcommands)) = launcher.words.split_first()
                && *program == program_name(first)
                && let Some((given, arguments)) = rest.split_at_checked(subcommands.len())
                && given == subcommands
            {
                return Some((launcher.ecosystem, arguments));
            }
        }
        remaining = rest;
    }
    None
}

/// Without its folder, or the extension that Windows gives it.
pub fn program_name(path: &str) -> &str {
    path.rsplit(['/', '\\'])
        .next()
        .unwrap_or(path)
        .trim_end_matches(".cmd")
        .trim_end_matches(".exe")
}

fn image(named: &str) -> Fetched {
    let (tagged, digest) = named
        .split_once('@')
        .map_or((named, None), |(tagged, digest)| (tagged, Some(digest.to_owned())));
    let tag = tagged.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    let (name, version) = tag.map_or((tagged, None), |(name, tag)| (name, Some(tag.to_owned())));
    let is_exact = digest.is_some() || version.as_ref().is_some_and(|version| is_exact(version, 3));
    Fetched {
        name: name.into(),
        version,
        is_exact,
        digest,
    }
}

/// Its version is exact if it has at least `parts` parts.
fn package(named: &str, parts: usize) -> Fetched {
    let end = named
        .char_indices()
        .skip(1)
        .find(|(_, c)| "@=<>~!".contains(*c))
        .map_or(named.len(), |(at, _)| at);
    let (name, version) = named.split_at(end);
    let version = Some(version.trim_start_matches(['@', '='])).filter(|version| !version.is_empty());
    let is_exact = version.is_some_and(|version| is_exact(version, parts));
    Fetched {
        name: name.split('[').next().unwrap_or(name).into(),
        version: version.map(Into::into),
        is_exact,
        digest: None,
    }
}

impl Fetched {
    /// The finding, if what is fetched can be another version at each start.
    pub fn floating(&self) -> Option<String> {
        if self.is_exact {
            return None;
        }
        let version = self.version.as_deref().unwrap_or("latest");
        Some(format!(
            "it fetches {}@{version}, which can be other code at each start",
            self.name
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_launcher_gives_its_package_and_whether_its_version_floats() {
        for (command, expected) in [
            ("npx -y @a/b@latest /tmp", Some(("@a/b", false))),
            (
                "/usr/bin/npx --registry https://r.example -y @a/b@1.2.3",
                Some(("@a/b", true)),
            ),
            ("cmd /c npx.cmd b@1.2", Some(("b", false))),
            ("npx --package=b@^1.2.3 run", Some(("b", false))),
            ("pnpm dlx b", Some(("b", false))),
            ("uvx --python 3.12 b[all]==2026.1", Some(("b", true))),
            ("uv tool run --from b>=1 run", Some(("b", false))),
            (
                "docker run -i --rm -e TOKEN r.example:5000/a/b",
                Some(("r.example:5000/a/b", false)),
            ),
            ("docker run a/b:1@sha256:00", Some(("a/b", true))),
            ("npx /opt/b.tgz", None),
            ("node /opt/b/index.js", None),
            ("docker ps", None),
            ("uvx", None),
        ] {
            let found = fetched(&command.split(' ').map(Into::into).collect::<Vec<_>>());
            assert_eq!(
                found.as_ref().map(|fetched| (&*fetched.name, fetched.is_exact)),
                expected,
                "{command}"
            );
        }
    }
}
