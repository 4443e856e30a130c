//! What well-formed resources must also satisfy.

use std::collections::{BTreeMap, BTreeSet};

use picket_proto::policy::Settings;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use url::Url;

use super::file::{Document, Source};
use super::resources::{ProfileSpec, Resource, ServerSpec};

/// `__`, `_` and a hash of eight digits, and one letter of the tool's own name.
const ROOM_FOR_A_TOOL: usize = 12;

/// The names already in the registry.
#[derive(Debug, Default)]
pub struct Known {
    pub publishers: BTreeSet<String>,
    pub servers: BTreeSet<String>,
}

/// Every problem with these documents.
pub fn check(documents: &[Document], mut known: Known) -> Vec<String> {
    for document in documents {
        match &document.resource {
            Resource::Publisher(name, _) => known.publishers.insert(name.to_string()),
            Resource::Server(name, _) => known.servers.insert(name.to_string()),
            Resource::Profile(..) => continue,
        };
    }
    let (mut problems, mut seen) = (Vec::new(), BTreeSet::new());
    for Document { resource, source } in documents {
        let mut rules = Rules { source, known: &known, problems: &mut problems };
        let is_first = seen.insert((resource.kind(), resource.name()));
        let twice = format!("{} {} is defined twice", resource.kind(), resource.name());
        rules.require(is_first, &["metadata", "name"], twice);
        match resource {
            Resource::Publisher(_, spec) => rules.filled(&spec.contact, "contact"),
            Resource::Server(_, spec) => rules.server(spec),
            Resource::Profile(_, spec) => rules.profile(spec),
        }
    }
    problems
}

struct Rules<'a> {
    source: &'a Source,
    known: &'a Known,
    problems: &'a mut Vec<String>,
}

impl Rules<'_> {
    fn require(&mut self, holds: bool, path: &[&str], cause: impl std::fmt::Display) {
        if !holds {
            self.problems.push(self.source.problem(path, cause));
        }
    }

    fn filled(&mut self, text: &str, key: &str) {
        self.require(!text.trim().is_empty(), &["spec", key], "must not be empty");
    }

    fn server_exists(&mut self, name: &str, path: &[&str]) {
        let cause = format!("there is no McpServer named {name:?}; add it to this file or apply it first");
        self.require(self.known.servers.contains(name), path, cause);
    }

    fn server(&mut self, spec: &ServerSpec) {
        let publisher = spec.publisher.as_str();
        let cause = format!("there is no Publisher named {publisher:?}; add it to this file or apply it first");
        self.require(self.known.publishers.contains(publisher), &["spec", "publisher"], cause);
        self.filled(&spec.purpose, "purpose");
        self.require(
            spec.url.is_some() == spec.command.is_empty(),
            &["spec"],
            "give exactly one of `url` and `command`",
        );
        match &spec.url {
            Some(url) => self.remote(url, spec),
            None => self.local(spec),
        }
        for name in spec.may_receive.iter().flatten().filter(|name| *name != "*") {
            self.server_exists(name, &["spec", "mayReceive"]);
        }
    }

    fn local(&mut self, spec: &ServerSpec) {
        if let Some(program) = spec.command.first() {
            self.filled(program, "command");
        }
        self.require(spec.tls.is_none(), &["spec", "tls"], "applies only to a `url`");
        self.require(spec.allow_plaintext.is_none(), &["spec", "allowPlaintext"], "applies only to a `url`");
        for name in spec.env.keys() {
            self.require(
                !name.is_empty() && !name.contains(['=', '\0']),
                &["spec", "env", name],
                "not a variable's name",
            );
        }
    }

    fn remote(&mut self, url: &str, spec: &ServerSpec) {
        const AT: &[&str] = &["spec", "url"];
        self.require(spec.env.is_empty(), &["spec", "env"], "applies only to a `command`");
        let Some(url) = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https")) else {
            return self.require(false, AT, "must be an http:// or https:// URL");
        };
        let cause = "must not hold a user or password, since every sidecar of the profile is sent the URL";
        self.require(url.username().is_empty() && url.password().is_none(), AT, cause);
        let is_loopback = picket_mcp::uri::is_loopback(url.host_str().unwrap_or_default());
        let excused = spec.allow_plaintext.as_ref().is_some_and(|reason| !reason.trim().is_empty());
        let cause = "plain HTTP is allowed only on loopback; use https://, or record why in `allowPlaintext`";
        self.require(url.scheme() == "https" || is_loopback || excused, AT, cause);
        let Some(tls) = &spec.tls else { return };
        self.require(url.scheme() == "https", &["spec", "tls"], "applies only to an https:// URL");
        let is_pem =
            |pem: &String| CertificateDer::from_pem_slice(pem.as_bytes()).is_ok() && !pem.contains("PRIVATE KEY");
        self.require(
            tls.ca.as_ref().is_none_or(is_pem),
            &["spec", "tls", "ca"],
            "must be PEM certificates, with no key",
        );
        let is_file_name = |name: &String| !name.is_empty() && !name.starts_with('.') && !name.contains('/');
        let cause = "must be the name of a file in the sidecar's --secrets-dir";
        self.require(tls.client_identity.as_ref().is_none_or(is_file_name), &["spec", "tls", "clientIdentity"], cause);
    }

    fn profile(&mut self, spec: &ProfileSpec) {
        let limit = spec.name_limit.unwrap_or(Settings::default().name_limit);
        self.require(limit <= 128, &["spec", "nameLimit"], "must be at most 128");
        let mut listed = BTreeMap::new();
        for (index, name) in spec.servers.iter().enumerate() {
            let at = &["spec", "servers", &index.to_string()];
            self.server_exists(name.as_str(), at);
            self.require(listed.insert(name, index).is_none(), at, format!("{name} is listed twice"));
            let needed = name.as_str().len() + ROOM_FOR_A_TOOL;
            self.require(needed <= limit, at, format!("the tools of {name} need a `nameLimit` of at least {needed}"));
        }
        for name in spec.tools.keys() {
            self.require(
                listed.contains_key(name),
                &["spec", "tools", name.as_str()],
                "not among this profile's `servers`",
            );
        }
        for (index, origin) in spec.origins.iter().enumerate() {
            let is_origin = Url::parse(origin).is_ok_and(|url| url.origin().ascii_serialization() == *origin);
            let cause = "must be an origin such as https://app.example, with no path";
            self.require(is_origin, &["spec", "origins", &index.to_string()], cause);
        }
        for method in &spec.methods {
            let family = method.split('/').next().unwrap_or_default();
            let core = ["tools", "prompts", "resources", "tasks", "completion", "subscriptions"];
            let cause = format!("{method:?} is not an extension method");
            let is_plain = !method.is_empty() && method.bytes().all(|byte| byte.is_ascii_graphic());
            self.require(is_plain && !core.contains(&family.to_lowercase().as_str()), &["spec", "methods"], cause);
        }
        let lease_is_workable = spec.lease_seconds() >= 3;
        self.require(lease_is_workable, &["spec", "lease"], "must be at least 3s, to leave time for renewing it");
    }
}
