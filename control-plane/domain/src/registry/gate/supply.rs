//! The checks of a server's supply chain.

use std::collections::BTreeSet;

use picket_mcp::definition::DefinitionKind;
use picket_proto::lock::Lock;
use picket_proto::policy::Package;
use picket_proto::to_json;
use url::Url;

use super::{Check, Evidence, Facts, Seen, Status};
use crate::registry::likeness::{is_near, is_near_package};
use crate::registry::scan::LatestScan;
use crate::registry::{ServerSpec, launcher};

/// Another server that is approved, or whose publisher is revoked.
#[derive(Debug, serde::Deserialize)]
pub struct Neighbour {
    pub name: String,
    pub spec: ServerSpec,
    pub domain: Option<String>,
    pub is_revoked: bool,
}

fn package_of(spec: &ServerSpec) -> Option<String> {
    spec.package
        .as_ref()
        .map(|package| package.name.clone())
        .or_else(|| Some(launcher::fetched(&spec.command)?.name))
}

fn host_of(spec: &ServerSpec) -> Option<String> {
    Url::parse(spec.url.as_ref()?).ok()?.domain().map(Into::into)
}

/// The names by which a server could be taken for another.
struct Names<'a> {
    server: &'a str,
    publisher: &'a str,
    domain: Option<&'a String>,
    package: Option<String>,
    host: Option<String>,
}

impl Names<'_> {
    /// Anybody can claim a publisher, so packages and hosts are compared with the same publisher's servers too.
    fn compare_package_and_host(&self, other: &Neighbour, found: &mut BTreeSet<String>) {
        let their_publisher = other.spec.publisher.as_str();
        if let (Some(own), Some(theirs)) = (&self.package, package_of(&other.spec)) {
            if is_near_package(own, &theirs) {
                found.insert(format!(
                    "Its package {own} looks like {theirs}, of server {}.",
                    other.name
                ));
            }
            if *own == theirs && self.publisher != their_publisher {
                found.insert(format!(
                    "Its package {own} is on record as publisher {their_publisher}'s."
                ));
            }
        }
        if let (Some(own), Some(theirs)) = (&self.host, host_of(&other.spec))
            && is_near(own, &theirs)
        {
            found.insert(format!("Its host {own} looks like {theirs}, of server {}.", other.name));
        }
    }

    /// Compares with a server of another publisher.
    fn compare_names(&self, other: &Neighbour, found: &mut BTreeSet<String>) {
        let their_publisher = other.spec.publisher.as_str();
        if is_near(self.server, &other.name) {
            found.insert(format!(
                "Its name looks like server {}, of publisher {their_publisher}.",
                other.name
            ));
        }
        if self.server == their_publisher || is_near(self.server, their_publisher) {
            found.insert(format!("Its name looks like publisher {their_publisher}."));
        }
        if is_near(self.publisher, their_publisher) {
            found.insert(format!(
                "Its publisher {} looks like publisher {their_publisher}.",
                self.publisher
            ));
        }
        let (Some(own), Some(theirs)) = (self.domain, &other.domain) else {
            return;
        };
        if is_near(own, theirs) {
            found.insert(format!(
                "Its publisher's domain {own} looks like {theirs}, of publisher {their_publisher}."
            ));
        }
        if own == theirs && other.is_revoked {
            found.insert(format!(
                "Its publisher has the domain of {their_publisher}, which is revoked."
            ));
        }
    }
}

pub fn names(
    Facts {
        name,
        spec,
        publisher,
        neighbours,
        ..
    }: &Facts<'_>,
    out: &mut Evidence,
) {
    let own = Names {
        server: name.as_str(),
        publisher: spec.publisher.as_str(),
        domain: publisher.spec.domain.as_ref(),
        package: package_of(spec),
        host: host_of(spec),
    };
    let mut found = BTreeSet::new();
    for other in neighbours {
        own.compare_package_and_host(other, &mut found);
        if other.spec.publisher != spec.publisher {
            own.compare_names(other, &mut found);
        }
    }
    for name in [own.package.as_ref(), own.host.as_ref(), own.domain]
        .into_iter()
        .flatten()
    {
        if !name.is_ascii() || name.contains("xn--") {
            found.insert(format!("{name} has letters that can pass for others."));
        }
    }
    if found.is_empty() {
        out.note("No approved server, publisher or package has a name like its own.");
    }
    for text in found {
        out.fail(text);
    }
}

/// The lock of this package among these definitions, if they have exactly one.
pub fn lock_of(package: &Package, definitions: &[Seen]) -> Option<Lock> {
    let mut locks = definitions.iter().filter(|seen| seen.kind == DefinitionKind::Lock);
    match (locks.next(), locks.next()) {
        (Some(seen), None) => Lock::parse(&seen.definition).ok().filter(|lock| lock.is_of(package)),
        _ => None,
    }
}

fn fetched_package(package: &Package, definitions: &[Seen], out: &mut Evidence) {
    let Some(lock) = lock_of(package, definitions) else {
        return out.fail("Its reading has no lock of its package that can be pinned.");
    };
    out.note(format!(
        "Each sidecar fetches {} {} from {}, and checks it against the digests in its lock. Packages in that: {}.",
        package.name,
        package.version,
        lock.ecosystem(),
        lock.count()
    ));
    let scripted = lock.with_install_scripts().join(", ");
    if package.install_scripts {
        out.warn(
            "Install scripts and builds run on each sidecar, outside its sandbox. No digest covers what they fetch.",
        );
    } else if !scripted.is_empty() {
        out.warn(format!("These have install scripts, which are not run: {scripted}."));
    }
}

pub fn package(Facts { spec, definitions, .. }: &Facts<'_>, out: &mut Evidence) {
    let fetched = launcher::fetched(&spec.command);
    if let Some(finding) = fetched.as_ref().and_then(launcher::Fetched::floating) {
        out.fail(format!("Finding: {finding}."));
    }
    match (&spec.package, fetched) {
        _ if spec.url.is_some() => {}
        (
            _,
            Some(launcher::Fetched {
                name,
                digest: Some(digest),
                ..
            }),
        ) => out.note(format!("Its engine checks image {name} against {digest}.")),
        (Some(_), Some(fetched)) => out.fail(format!(
            "It fetches {}, which its package's digest does not cover.",
            fetched.name
        )),
        (Some(package), None) if package.ecosystem.is_some() => fetched_package(package, definitions, out),
        (Some(package), None) => out.note(format!(
            "{} {} at {} is checked against {} before each start.",
            package.name, package.version, package.path, package.digest
        )),
        (None, _) => out.fail("No digest pins the code that it runs. Set `package` in its entry."),
    }
}

pub fn scan(facts: &Facts<'_>, out: &mut Evidence) {
    let advice = format!("Attach one with `picket server scan {} -f FILE`.", facts.name);
    let LatestScan {
        scan,
        is_of_this_release,
    } = match &facts.scan {
        None if facts.spec.url.is_some() => return,
        None => return out.fail(format!("No dependency scan is on record. {advice}")),
        Some(found) => found,
    };
    let worst = if scan.is_serious() {
        Status::Open
    } else {
        Status::Warning
    };
    out.add(
        if scan.counts.is_empty() { Status::Ok } else { worst },
        format!("{}.", scan.summary()),
    );
    for found in scan.worst.iter().take(10) {
        out.note(format!("{}: {} in {}", found.severity, found.id, found.place));
    }
    if !is_of_this_release {
        out.fail(format!("That scan is stale: it was of another release. {advice}"));
    } else if scan.is_stale(facts.scan_lifetime, facts.now) {
        out.fail(format!(
            "That scan is stale: it is more than {} old. {advice}",
            facts.scan_lifetime
        ));
    }
}

pub fn sandbox(Facts { spec, .. }: &Facts<'_>, out: &mut Evidence) {
    match &spec.sandbox {
        _ if spec.url.is_some() => {}
        Some(sandbox) => out.note(format!("Its sandbox grants {}.", to_json(sandbox))),
        None => out.fail(
            "It has no sandbox, so it can reach all that its sidecar's user can, but for Picket's own \
                files. Set `sandbox` in its entry.",
        ),
    }
}

/// Only a sidecar knows whether its system can hide files, so this is never open.
/// It shows an exception that is in force.
pub fn hiding(facts: &Facts<'_>, out: &mut Evidence) {
    if facts.spec.url.is_none()
        && let Some(exception) = facts.exception_from(Check::Hiding)
    {
        out.warn(format!(
            "Until {}, it starts even where Picket's own files cannot be hidden from it, or no sandbox can be made. Granted by {}: {}",
            exception.until, exception.granted_by, exception.reason
        ));
    }
}
