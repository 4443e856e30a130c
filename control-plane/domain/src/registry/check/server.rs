//! Checks of a server's spec.

use std::path::Path;

use http::HeaderName;
use picket_mcp::uri;
use picket_proto::names::ServerName;
use picket_proto::policy::{ANY_HOST, Sandbox, SecretRef, USER_HOME, WORKSPACE_FOLDER};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use url::{Host, Url};

use super::Checker;
use crate::registry::ServerSpec;
use crate::registry::loosening::lies_in;

const MAX_HOSTS: usize = 64;

pub(super) const PLAIN_PATH: &str =
    "must be an absolute path or start with ${userHome} or ${workspaceFolder}, and have no `..`";

/// Whether a path names the same place from any working folder.
pub(super) fn is_plain_path(path: &Path) -> bool {
    let has_variable_first = path.starts_with(USER_HOME) || path.starts_with(WORKSPACE_FOLDER);
    // A sidecar's system need not be the control plane's.
    let text = path.to_string_lossy();
    let has_drive = matches!(text.as_bytes(), [letter, b':', b'/' | b'\\', ..] if letter.is_ascii_alphabetic());
    let goes_up = text.split(['/', '\\']).any(|part| part == "..");
    (text.starts_with('/') || has_drive || has_variable_first) && !goes_up
}

/// Whether this is a name in lower case or a loopback address, and a port.
fn is_sandbox_host(text: &str) -> bool {
    let Some((name, port)) = text.rsplit_once(':') else {
        return false;
    };
    let is_host = match Host::parse(name) {
        Ok(Host::Domain(domain)) => domain == name && !name.contains('*'),
        Ok(_) => uri::is_loopback(name),
        Err(_) => false,
    };
    is_host && port.parse::<std::num::NonZeroU16>().is_ok()
}

impl Checker<'_> {
    pub(super) fn server(&mut self, name: &ServerName, spec: &ServerSpec) {
        self.require(
            name.as_str() != picket_guard::search::OWN_NAME,
            &["metadata", "name"],
            "that name is Picket's own",
        );
        let publisher = spec.publisher.as_str();
        let cause = format!("there is no Publisher named {publisher:?}; apply it first, or with this");
        self.require(
            self.known.publishers.contains_key(publisher),
            &["spec", "publisher"],
            cause,
        );
        self.not_empty(&spec.purpose, "purpose");
        self.require(
            spec.url.is_some() == spec.command.is_empty(),
            &["spec"],
            "give exactly one of `url` and `command`",
        );
        match &spec.url {
            Some(url) => self.remote(url, spec),
            None => self.local(spec),
        }
        self.data_flow(name, spec);
        self.labels(name, &spec.labels);
        self.credentials(spec);
        if let Some(auth) = &spec.auth {
            self.server_auth(auth, spec);
        }
    }

    fn data_flow(&mut self, name: &ServerName, spec: &ServerSpec) {
        for name in spec.may_receive.iter().flatten().filter(|name| *name != "*") {
            self.server_exists(name, &["spec", "mayReceive"]);
        }
        for (tool, origins) in &spec.tools_may_receive {
            let at = &["spec", "toolsMayReceive", tool];
            self.tool_exists(name.as_str(), tool, at);
            for origin in origins.iter().filter(|origin| *origin != "*") {
                self.server_exists(origin, at);
            }
        }
        let at = &["spec", "rememberFields"];
        self.require(
            spec.remember_fields.is_empty() || spec.remember != Some(false),
            at,
            "means nothing with `remember: false`",
        );
        self.require(
            spec.remember_fields
                .iter()
                .all(|field| field.contains(char::is_alphanumeric)),
            at,
            "a field needs a name",
        );
    }

    fn credentials(&mut self, spec: &ServerSpec) {
        for (kind, all) in [
            ("env", &spec.credentials.env),
            ("headers", &spec.credentials.headers),
            ("values", &spec.credentials.values),
        ] {
            for (name, secret) in all {
                self.secret(secret, &["spec", "credentials", kind, name]);
            }
        }
        for name in spec.credentials.values.keys() {
            self.placeholder(name, spec);
        }
    }

    /// A secret must not be able to choose the host or the program.
    fn placeholder(&mut self, name: &str, spec: &ServerSpec) {
        let at = &["spec", "credentials", "values", name];
        let mark = format!("${{{name}}}");
        self.require(
            mark != USER_HOME && mark != WORKSPACE_FOLDER,
            at,
            "that name stands for a folder; choose another",
        );
        let url = spec.url.as_deref().unwrap_or_default();
        let path = url
            .find("://")
            .and_then(|start| Some(start + 3 + url.get(start + 3..)?.find(['/', '?'])?));
        let (origin, path) = url.split_at(path.unwrap_or(url.len()));
        let is_used = path.contains(&mark) || spec.command.iter().skip(1).any(|word| word.contains(&mark));
        let is_misplaced =
            origin.contains(&mark) || spec.command.first().is_some_and(|program| program.contains(&mark));
        let cause =
            format!("{mark} must stand in the command's arguments, or in the URL's path or query, and nowhere else");
        self.require(is_used && !is_misplaced, at, cause);
    }

    fn local(&mut self, spec: &ServerSpec) {
        if let Some(program) = spec.command.first() {
            self.not_empty(program, "command");
        }
        self.require(spec.tls.is_none(), &["spec", "tls"], "applies only to a `url`");
        self.require(
            spec.allow_plaintext.is_none(),
            &["spec", "allowPlaintext"],
            "applies only to a `url`",
        );
        self.require(
            spec.credentials.headers.is_empty(),
            &["spec", "credentials", "headers"],
            "applies only to a `url`",
        );
        if let Some(sandbox) = &spec.sandbox {
            self.sandbox(sandbox);
        }
        if let Some(cwd) = &spec.cwd {
            self.working_folder(cwd, spec.sandbox.as_ref());
        }
        for name in spec.env.keys().chain(spec.credentials.env.keys()) {
            self.require(
                !name.is_empty() && !name.contains(['=', '\0']),
                &["spec", "env", name],
                "not a variable's name",
            );
        }
    }

    fn working_folder(&mut self, cwd: &str, sandbox: Option<&Sandbox>) {
        const AT: &[&str] = &["spec", "cwd"];
        self.require(is_plain_path(Path::new(cwd)), AT, PLAIN_PATH);
        let is_granted = sandbox.is_none_or(|sandbox| lies_in(cwd, &(&sandbox.read | &sandbox.write)));
        self.require(
            is_granted,
            AT,
            "must lie in a folder that its sandbox may read or write",
        );
    }

    fn remote(&mut self, url: &str, spec: &ServerSpec) {
        const AT: &[&str] = &["spec", "url"];
        self.require(spec.env.is_empty(), &["spec", "env"], "applies only to a `command`");
        self.require(spec.cwd.is_none(), &["spec", "cwd"], "applies only to a `command`");
        self.require(
            spec.sandbox.is_none(),
            &["spec", "sandbox"],
            "applies only to a `command`",
        );
        self.require(
            spec.package.is_none(),
            &["spec", "package"],
            "applies only to a `command`",
        );
        self.require(
            spec.credentials.env.is_empty(),
            &["spec", "credentials", "env"],
            "applies only to a `command`",
        );
        for name in spec.credentials.headers.keys() {
            let own = [
                "host",
                "accept",
                "connection",
                "content-",
                "transfer-",
                "mcp-",
                "last-event-id",
            ];
            let is_free = name
                .parse()
                .is_ok_and(|name: HeaderName| !own.iter().any(|own| name.as_str().starts_with(own)));
            self.require(
                is_free,
                &["spec", "credentials", "headers", name],
                "not a header that can carry a credential",
            );
        }
        let Some(url) = Url::parse(url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
        else {
            return self.fail(AT, "must be an http:// or https:// URL");
        };
        let cause = "must not hold a user or password, since every sidecar of the profile is sent the URL";
        self.require(url.username().is_empty() && url.password().is_none(), AT, cause);
        let is_loopback = uri::is_loopback(url.host_str().unwrap_or_default());
        let excused = spec
            .allow_plaintext
            .as_ref()
            .is_some_and(|reason| !reason.trim().is_empty());
        let cause = "plain HTTP is allowed only on loopback; use https://, or record why in `allowPlaintext`";
        self.require(url.scheme() == "https" || is_loopback || excused, AT, cause);
        let Some(tls) = &spec.tls else { return };
        self.require(
            url.scheme() == "https",
            &["spec", "tls"],
            "applies only to an https:// URL",
        );
        let is_pem =
            |pem: &String| CertificateDer::from_pem_slice(pem.as_bytes()).is_ok() && !pem.contains("PRIVATE KEY");
        self.require(
            tls.ca.as_ref().is_none_or(is_pem),
            &["spec", "tls", "ca"],
            "must be PEM certificates, with no key",
        );
        if let Some(file) = &tls.client_identity {
            self.secret(
                &SecretRef::File { file: file.clone() },
                &["spec", "tls", "clientIdentity"],
            );
        }
    }

    fn sandbox(&mut self, sandbox: &Sandbox) {
        for (key, path) in sandbox
            .read
            .iter()
            .map(|path| ("read", path))
            .chain(sandbox.write.iter().map(|path| ("write", path)))
        {
            let at = &["spec", "sandbox", key];
            let given = Path::new(path);
            self.require(is_plain_path(given), at, format!("{path:?} {PLAIN_PATH}"));
            // The server could replace the inner path with a link to anywhere.
            let outer = sandbox
                .write
                .iter()
                .find(|outer| given.starts_with(outer) && (key, *outer) != ("write", path));
            self.require(
                outer.is_none(),
                at,
                format!("{path} lies in a folder that it may write; leave it out"),
            );
        }
        let at = &["spec", "sandbox", "hosts"];
        self.require(
            sandbox.hosts.len() <= MAX_HOSTS,
            at,
            format!("at most {MAX_HOSTS} can be granted"),
        );
        for host in &sandbox.hosts {
            let cause = format!(
                "{host:?} must be a name in lower case or a loopback address, and a port, as in api.example.com:443; \
                 or `*` for any public host"
            );
            self.require(host == ANY_HOST || is_sandbox_host(host), at, cause);
        }
    }
}
