//! The servers that clients are set to reach directly, cut down to what a machine may report.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use picket_domain::registry::launcher;
use picket_proto::laptop::{DirectServer, MAX_DIRECT_SERVERS};

use super::ConfiguredServer;
use super::client::{self, Client};
use super::secrets::is_secret;

const MAX_TEXT_BYTES: usize = 200;
const FLAGS_BEFORE_PACKAGE: [&str; 12] = [
    "-y",
    "--yes",
    "-q",
    "--quiet",
    "-p",
    "--package",
    "--from",
    "--spec",
    "-i",
    "--rm",
    "--init",
    "--",
];

/// The text, if it is only letters, digits and these characters, and does not look like a secret.
fn plain(text: &str, others: &str) -> Option<String> {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c));
    let is_usable = is_plain && (1..=MAX_TEXT_BYTES).contains(&text.len()) && !is_secret("", text);
    is_usable.then(|| text.to_owned())
}

/// After a flag that is not known here, the word that seems to be the package may be that flag's value.
fn is_surely_package(command: &[String], name: &str) -> bool {
    let name = name.to_lowercase();
    let before = command
        .iter()
        .take_while(|word| !word.to_lowercase().replace('_', "-").contains(&name.replace('_', "-")));
    before
        .last()
        .is_some_and(|word| !word.starts_with('-') || word.contains('=') || FLAGS_BEFORE_PACKAGE.contains(&&**word))
}

impl ConfiguredServer {
    /// Its program's file name, less any extension.
    fn program_name(&self) -> Option<String> {
        let program = self.command.first().filter(|word| !word.contains('='))?;
        let name = program.rsplit(['/', '\\']).next()?;
        plain(Path::new(name).file_stem()?.to_str()?, "-_.")
    }

    pub(super) fn is_shim(&self) -> bool {
        self.program_name().is_some_and(|name| name == "picket")
            && self.command.get(1).is_some_and(|word| word == "shim")
    }

    fn host(&self) -> Option<String> {
        let url = url::Url::parse(self.url.as_ref()?).ok()?;
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        Some(format!("{:.MAX_TEXT_BYTES$}{port}", url.host_str()?))
    }

    fn to_direct(&self, client: Client) -> DirectServer {
        let mut command = self.command.as_slice();
        if self.program_name().is_some_and(|name| name.eq_ignore_ascii_case("cmd")) {
            command = command.get(2..).unwrap_or_default();
        }
        let program = Self {
            command: command.into(),
            ..Self::default()
        };
        // A launcher can also be given a path or a URL, which is no package's name.
        let package = launcher::fetched(command).filter(|package| !package.name.starts_with(['.', '/', '-']));
        let package = package.filter(|package| is_surely_package(command, &package.name));
        let name = package.as_ref().and_then(|package| plain(&package.name, "-_./@"));
        let version = package.and_then(|package| package.version).filter(|_| name.is_some());
        DirectServer {
            client: client.to_string(),
            name: self.name.chars().take(MAX_TEXT_BYTES / 4).collect(),
            host: self.host(),
            program: program.program_name(),
            package: name,
            version: version.and_then(|version| plain(&version, "-_.+")),
        }
    }
}

fn read(client: Client, file: &Path) -> Vec<DirectServer> {
    let Ok(servers) = super::read(file) else {
        return vec![DirectServer {
            client: client.to_string(),
            name: format!("(settings of {client} that cannot be read)"),
            ..DirectServer::default()
        }];
    };
    let direct = servers.iter().filter(|server| !server.is_disabled && !server.is_shim());
    direct.map(|server| server.to_direct(client)).collect()
}

/// Reads the user's settings, and those of these projects.
pub fn find(projects: &[PathBuf]) -> Vec<DirectServer> {
    let mut found = BTreeSet::new();
    for client in client::clients() {
        let mut files = client.user_files();
        for project in projects {
            files.extend(client.layout().project_files.iter().map(|file| project.join(file)));
        }
        for file in files.iter().filter(|file| file.is_file()) {
            found.extend(read(client, file));
        }
    }
    found.into_iter().take(MAX_DIRECT_SERVERS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_argument_path_or_secret_is_reported_wherever_it_stands() {
        let direct = |url: Option<&str>, line: &str| {
            let server = ConfiguredServer {
                url: url.map(Into::into),
                command: line.split_whitespace().map(Into::into).collect(),
                ..ConfiguredServer::default()
            };
            server.to_direct(Client::Cursor)
        };
        for line in [
            "npx -y pkg MARK",
            "npx -y git+https://user:MARK@git.example/a.git",
            "npx -y https://files.example/MARK.tgz",
            "npx ./MARK",
            "npx /home/MARK/server",
            "npx --token MARK pkg",
            "uvx --from git+https://git.example/MARK tool",
            "uvx --index-password MARK tool",
            "docker run --secret MARK image",
            "TOKEN=MARK node server.js",
            "/home/MARK/bin/server --key MARK",
        ] {
            let reported = picket_proto::to_json(&direct(None, line));
            assert!(!reported.to_uppercase().contains("MARK"), "{line}: {reported}");
        }
        let remote = direct(Some("https://me:MARK@mcp.example:8443/MARK?key=MARK"), "");
        assert_eq!(remote.host.unwrap(), "mcp.example:8443");
        let local = direct(None, "cmd /c npx -y @scope/pkg@1.2.3 MARK");
        let names = [local.program, local.package, local.version].map(Option::unwrap);
        assert_eq!(names, ["npx", "@scope/pkg", "1.2.3"]);
    }
}
