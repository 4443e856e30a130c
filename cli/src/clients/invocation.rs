//! Reads a command such as `npx -y NAME ARGS` as a package and one of its programs.

use picket_domain::registry::launcher::program_name;
use picket_proto::policy::Ecosystem;

/// Each launcher's words, and where it fetches from.
const LAUNCHERS: [(&[&str], Ecosystem); 6] = [
    (&["npx"], Ecosystem::Npm),
    (&["npm", "exec"], Ecosystem::Npm),
    (&["pnpm", "dlx"], Ecosystem::Npm),
    (&["uvx"], Ecosystem::Pypi),
    (&["uv", "tool", "run"], Ecosystem::Pypi),
    (&["pipx", "run"], Ecosystem::Pypi),
];
/// These make no difference to a pinned package.
const IDLE_FLAGS: [&str; 10] = [
    "-y",
    "--yes",
    "-q",
    "--quiet",
    "--silent",
    "--isolated",
    "--no-cache",
    "--refresh",
    "--prefer-offline",
    "--prefer-online",
];

#[derive(Debug, PartialEq)]
pub struct Invocation {
    pub ecosystem: Ecosystem,
    pub name: String,
    /// The versions that will do, as the ecosystem writes that. Empty for the newest.
    pub range: String,
    /// The program, which is the package's name for its usual one, and its arguments.
    pub command: Vec<String>,
}

/// Without the `cmd /c` that Windows needs.
fn without_shell(command: &[String]) -> &[String] {
    let is_switch = |word: &&String| {
        ["/c", "/d", "/s"]
            .iter()
            .any(|switch| word.eq_ignore_ascii_case(switch))
    };
    match command.split_first() {
        Some((program, rest)) if program_name(program).eq_ignore_ascii_case("cmd") => {
            rest.split_at(rest.iter().take_while(is_switch).count()).1
        }
        _ => command,
    }
}

/// Splits `NAME@1.2`, `NAME==1.2` or `NAME>=1` into a name and a range.
fn split_range(ecosystem: Ecosystem, named: &str) -> (&str, String) {
    let mut marks = named.char_indices().skip(1).filter(|(_, c)| "@=<>~!".contains(*c));
    let (name, range) = named.split_at(marks.next().map_or(named.len(), |(at, _)| at));
    let range = match (ecosystem, range.strip_prefix('@')) {
        (_, Some("latest")) => String::new(),
        (Ecosystem::Npm, Some(range)) => range.into(),
        (Ecosystem::Pypi, Some(version)) => format!("=={version}"),
        (_, None) => range.into(),
    };
    (name, range)
}

impl Invocation {
    /// None unless the command is a launcher's. The error says why an entry's `package` cannot do the same.
    pub fn read(command: &[String]) -> Option<Result<Self, String>> {
        let (program, rest) = without_shell(command).split_first()?;
        LAUNCHERS.iter().find_map(|(words, ecosystem)| {
            let (name, subcommands) = words.split_first()?;
            let (given, arguments) = rest.split_at_checked(subcommands.len())?;
            let is_this_one = program_name(program) == *name && given == subcommands;
            is_this_one.then(|| Self::of_arguments(*ecosystem, arguments, *name == "npm"))
        })
    }

    /// `npm exec` takes each flag for its own, up to a `--`.
    fn of_arguments(ecosystem: Ecosystem, arguments: &[String], takes_later_flags: bool) -> Result<Self, String> {
        let package_flags = match ecosystem {
            Ecosystem::Npm => ["-p", "--package"],
            Ecosystem::Pypi => ["--from", "--spec"],
        };
        let mut words = arguments.iter().map(String::as_str).peekable();
        let mut package = None;
        let mut has_separator = false;
        while !has_separator && let Some(word) = words.next_if(|word| word.starts_with('-')) {
            let (flag, value) = word
                .split_once('=')
                .map_or((word, None), |(flag, value)| (flag, Some(value)));
            if package_flags.contains(&flag) && package.is_none() {
                package = value.or_else(|| words.next());
            } else if word == "--" {
                has_separator = true;
            } else if !IDLE_FLAGS.contains(&word) {
                return Err(format!("a `package` has no place for its launcher's {flag}"));
            }
        }
        let first = words.next().ok_or("it names no package")?;
        if takes_later_flags && !has_separator && words.next_if_eq(&"--").is_none() && words.peek().is_some() {
            return Err("npm may take some of its arguments; put `--` before them".into());
        }

        let (name, range) = split_range(ecosystem, package.unwrap_or(first));
        if !ecosystem.is_name(name) || !ecosystem.is_range(&range) {
            return Err(format!("it names something other than a plain package on {ecosystem}"));
        }
        let program = if package.is_some() { first } else { name };
        if !ecosystem.is_name(program) {
            return Err("its program is not one of the package's".into());
        }
        Ok(Self {
            ecosystem,
            name: name.into(),
            range,
            command: [program].into_iter().chain(words).map(Into::into).collect(),
        })
    }

    /// Its version, if only one will do.
    pub fn exact_version(&self) -> Option<&str> {
        let version = match self.ecosystem {
            Ecosystem::Npm => &self.range,
            Ecosystem::Pypi => self.range.strip_prefix("==")?,
        };
        self.ecosystem.is_version(version).then_some(version)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(command: &str) -> Option<Result<Invocation, String>> {
        Invocation::read(&command.split(' ').map(Into::into).collect::<Vec<_>>())
    }

    #[test]
    fn each_spelling_gives_its_package_its_versions_and_its_program() {
        for (command, name, range, words) in [
            ("npx -y @a/b /x --flag", "@a/b", "", "@a/b /x --flag"),
            ("cmd /c npx -y @a/b@latest", "@a/b", "", "@a/b"),
            (r"C:\Windows\cmd.exe /d /S /c npx.cmd b@1.2.3 -y", "b", "1.2.3", "b -y"),
            ("/usr/bin/npx --package=b@^1 -- run x", "b", "^1", "run x"),
            ("npm exec --yes b@next -- --port 1", "b", "next", "b --port 1"),
            ("uvx b@1.2 --repository .", "b", "==1.2", "b --repository ."),
            ("uvx.exe -q --from b>=1,<2 run", "b", ">=1,<2", "run"),
            ("uv tool run b@latest", "b", "", "b"),
        ] {
            let found = read(command).unwrap().unwrap();
            assert_eq!(
                (&*found.name, &*found.range, &*found.command.join(" ")),
                (name, range, words)
            );
        }
    }

    #[test]
    fn what_could_fetch_other_code_than_a_package_would_is_not_taken_for_one() {
        for command in [
            "npx --registry=https://example.com b",
            "npx -p a -p b run",
            "npx owner/repository",
            "npx b@github:owner/b",
            "npx ./b",
            "npx -y",
            "npm exec b --port 1",
            "uvx --with c b",
            "uvx --from git+https://example.com/b b",
            "uvx --from b ../run",
            "uvx b[extra]",
        ] {
            assert!(read(command).unwrap().is_err(), "{command}");
        }
        assert_eq!(
            [read("node b.js"), read("uv run b"), read("cmd /c")],
            [None, None, None]
        );
    }
}
