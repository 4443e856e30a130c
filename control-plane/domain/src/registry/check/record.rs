//! Checks of what is kept on record about a publisher, and about a server's package, version and windows.

use std::path::Path;

use picket_proto::names::ServerName;
use picket_proto::policy::{Ecosystem, Package, WORKSPACE_FOLDER, Window};
use url::Host;

use super::Checker;
use super::server::{PLAIN_PATH, is_plain_path};
use crate::registry::{PublisherSpec, ServerSpec, launcher};

fn is_word(text: &str, max_length: usize, marks: &str) -> bool {
    (1..=max_length).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}

impl Checker<'_> {
    pub(super) fn publisher(&mut self, spec: &PublisherSpec) {
        self.not_empty(&spec.contact, "contact");
        let is_domain = |name: &String| {
            matches!(Host::parse(name), Ok(Host::Domain(parsed)) if parsed == *name)
                && name.len() <= 253
                && name.contains('.')
                && name.split('.').all(|label| is_word(label, 63, "-"))
        };
        let cause = "must be a name in lower case, such as example.com, with no scheme, port or path";
        self.require(spec.domain.as_ref().is_none_or(is_domain), &["spec", "domain"], cause);
    }

    pub(super) fn record(&mut self, name: &ServerName, spec: &ServerSpec) {
        if let Some(package) = &spec.package {
            self.package(package, spec);
        }
        if let Some(version) = &spec.version {
            self.version(version, &["spec", "version"]);
        }
        if let Some(shared) = &spec.registry_name {
            self.registry_name(name, shared, spec);
        }
        if let Some(finding) = launcher::fetched(&spec.command).and_then(|fetched| fetched.floating()) {
            self.warn(&["spec", "command"], finding);
        }
        if let Some(window) = &spec.deprecation {
            self.window(window, spec, &["spec", "deprecation"]);
        }
        for (tool, window) in &spec.tool_deprecations {
            let at = &["spec", "toolDeprecations", tool];
            self.require(!tool.is_empty(), at, "a tool needs a name");
            self.tool_exists(name.as_str(), tool, at);
            self.window(window, spec, at);
        }
        let mut texts = spec
            .intake
            .called_by
            .iter()
            .chain(&spec.intake.on_call)
            .chain(&spec.intake.runbook);
        let cause = "an answer must not be empty; leave it out until it is known";
        self.require(texts.all(|text| !text.trim().is_empty()), &["spec", "intake"], cause);
    }

    fn version(&mut self, version: &str, at: &[&str]) {
        let is_exact = is_word(version, 100, ".+-_!") && launcher::is_exact(version, 1);
        self.require(
            is_exact,
            at,
            format!("{version:?} must be one exact version, not a range or a tag"),
        );
    }

    fn package(&mut self, package: &Package, spec: &ServerSpec) {
        let is_installed = !package.path.is_empty() || !package.digest.is_empty();
        match package.ecosystem {
            Some(ecosystem) if !is_installed => self.fetched_package(ecosystem, package, spec),
            None if is_installed => self.installed_package(package, spec),
            _ => self.fail(&["spec", "package"], "give either `ecosystem`, or `path` and `digest`"),
        }
    }

    fn fetched_package(&mut self, ecosystem: Ecosystem, package: &Package, spec: &ServerSpec) {
        let Package { name, version, .. } = package;
        self.require(
            ecosystem.is_name(name),
            &["spec", "package", "name"],
            format!("{name:?} must be the name of a package on {ecosystem}, with no version, URL or path"),
        );
        self.require(
            ecosystem.is_version(version),
            &["spec", "package", "version"],
            format!("{version:?} must be one exact version, not a range or a tag"),
        );
        let Some(program) = spec.command.first() else { return };
        let is_program = program == name || is_word(program, 214, "._-") && !program.starts_with(['.', '-']);
        self.require(
            is_program && launcher::fetched(&spec.command).is_none(),
            &["spec", "command"],
            "must start with the package's name, or the name of one of its programs, and fetch nothing itself",
        );
    }

    fn installed_package(&mut self, package: &Package, spec: &ServerSpec) {
        let at = |key: &'static str| ["spec", "package", key];
        self.require(
            is_word(&package.name, 214, "@/._-:"),
            &at("name"),
            "must be a package's name, in ASCII",
        );
        self.version(&package.version, &at("version"));
        let is_digest = package
            .digest
            .strip_prefix("sha256:")
            .is_some_and(|hex| hex.len() == 64 && hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')));
        self.require(
            is_digest,
            &at("digest"),
            "must be sha256: and 64 hex digits, as `picket digest PATH` prints it",
        );
        let root = Path::new(&package.path);
        self.require(is_plain_path(root), &at("path"), PLAIN_PATH);
        let cause = "cannot depend on the window, since it has one digest";
        self.require(!package.path.contains(WORKSPACE_FOLDER), &at("path"), cause);
        self.require(
            !package.install_scripts,
            &at("installScripts"),
            "applies only with `ecosystem`",
        );
        let mut paths = spec
            .command
            .iter()
            .map(|word| Path::new(word.split_once('=').map_or(&**word, |(_, path)| path)));
        let cause = "the command names nothing in it, so its digest would guard nothing";
        self.require(
            spec.url.is_some() || paths.any(|path| is_plain_path(path) && path.starts_with(root)),
            &at("path"),
            cause,
        );
        let mut writable = spec.sandbox.iter().flat_map(|sandbox| &sandbox.write).map(Path::new);
        let cause = "its sandbox lets the server write there, which would change its digest";
        self.require(
            !writable.any(|path| path.starts_with(root) || root.starts_with(path)),
            &at("path"),
            cause,
        );
    }

    fn registry_name(&mut self, name: &ServerName, shared: &str, spec: &ServerSpec) {
        const AT: &[&str] = &["spec", "registryName"];
        let is_legal = shared
            .split_once('/')
            .is_some_and(|(space, own)| is_word(space, 100, ".-") && is_word(own, 99, "._-"));
        self.require(
            is_legal,
            AT,
            "must be a reversed domain, a slash and a name, as in com.example/weather",
        );
        self.require(
            !shared.starts_with("local."),
            AT,
            "names under `local.` are given by Picket",
        );
        self.require(spec.stated_version().is_some(), AT, "needs a `version`");
        let others = self
            .known
            .servers
            .iter()
            .filter(|(other, summary)| *other != name && summary.registry_name.as_deref() == Some(shared));
        for (other, summary) in others {
            self.require(
                summary.publisher == spec.publisher.as_str(),
                AT,
                format!("it belongs to publisher {}", summary.publisher),
            );
            self.require(
                summary.version.as_deref() != spec.stated_version(),
                AT,
                format!("server {other} is that version of it"),
            );
        }
    }

    fn window(&mut self, window: &Window, spec: &ServerSpec, at: &[&str]) {
        self.require(
            window.notice.is_none_or(|notice| notice <= window.sunset),
            at,
            "its notice must not come after its sunset",
        );
        if let Some((notice, promised)) = window.notice.zip(spec.intake.notice)
            && notice.plus_seconds(promised.0) > window.sunset
        {
            self.warn(at, format!("callers get less notice than the {promised} on record"));
        }
        let Some(replacement) = &window.replacement else { return };
        // The model is shown the replacement, so it must not be free text.
        self.require(
            is_word(replacement, 180, "._-/"),
            at,
            "its replacement must be SERVER or SERVER/TOOL",
        );
        let server = replacement.split(['/', '_']).next().unwrap_or_default();
        if !self.known.servers.contains_key(server) {
            self.warn(at, format!("its replacement names no McpServer: {replacement:?}"));
        }
    }
}
