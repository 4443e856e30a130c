//! Reads a `server.json`, or a page of them from a registry.

use std::collections::BTreeMap;

use anyhow::{Context, bail};
use serde::Deserialize;
use serde_json::Value;

use super::Configured;

#[derive(Debug, Deserialize)]
pub struct Listing {
    pub name: String,
    pub description: String,
    pub version: String,
}

#[derive(Deserialize)]
struct Server {
    #[serde(flatten)]
    listing: Listing,
    remotes: Option<Vec<Transport>>,
    packages: Option<Vec<Package>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Transport {
    r#type: String,
    url: String,
    headers: Vec<Input>,
    variables: BTreeMap<String, Input>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Package {
    registry_type: String,
    registry_base_url: Option<String>,
    identifier: String,
    version: Option<String>,
    transport: Transport,
    runtime_arguments: Vec<Input>,
    package_arguments: Vec<Input>,
    environment_variables: Vec<Input>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Input {
    r#type: String,
    name: Option<String>,
    value_hint: Option<String>,
    value: Option<String>,
    default: Option<String>,
    is_required: bool,
    is_secret: bool,
    variables: BTreeMap<String, Input>,
}

fn filled(template: &str, variables: &BTreeMap<String, Input>) -> String {
    variables
        .iter()
        .fold(template.into(), |text, (name, input)| text.replace(&format!("{{{name}}}"), &input.text(name)))
}

impl Input {
    /// What only a person can give is written as a client's variable.
    fn text(&self, name: &str) -> String {
        self.value.as_ref().or(self.default.as_ref()).map_or_else(
            || format!("${{input:{}}}", name.trim_start_matches('-')),
            |text| filled(text, &self.variables),
        )
    }

    fn pair(&self) -> Option<(String, String)> {
        let name = self.name.as_ref().or(self.value_hint.as_ref()).map_or("value", String::as_str);
        (self.value.is_some() || self.default.is_some() || self.is_required || self.is_secret)
            .then(|| (name.into(), self.text(name)))
    }
}

/// A named argument with nothing else said of it is a switch for a launcher, and an option left unset for a server.
fn words(arguments: &[Input], has_switches: bool) -> Vec<String> {
    let one = |it: &Input| {
        let flag = it.name.clone().filter(|_| it.r#type == "named");
        match it.pair() {
            Some((_, value)) => [flag, Some(value)],
            None => [flag.filter(|_| has_switches && it.value_hint.is_none()), None],
        }
    };
    arguments.iter().flat_map(one).flatten().collect()
}

impl Package {
    fn local(&self) -> Option<Configured> {
        let env: BTreeMap<_, _> = self.environment_variables.iter().filter_map(Input::pair).collect();
        let at = |mark: &str| {
            format!(
                "{}{}",
                self.identifier,
                self.version.as_ref().map(|version| format!("{mark}{version}")).unwrap_or_default()
            )
        };
        let (launcher, named): (&[&str], _) = match (&*self.registry_type, &*self.transport.r#type) {
            ("npm", "stdio") => (&["npx", "-y"], vec![at("@")]),
            ("pypi", "stdio") => (&["uvx"], vec![at("==")]),
            ("oci", "stdio") => {
                let is_tagged = self.identifier.rsplit('/').next().is_some_and(|last| last.contains(':'));
                let passed = env.keys().flat_map(|name| ["-e".into(), name.clone()]);
                (
                    &["docker", "run", "-i", "--rm"],
                    passed.chain([if is_tagged { self.identifier.clone() } else { at(":") }]).collect(),
                )
            }
            _ => return None,
        };
        let launcher = launcher.iter().map(ToString::to_string).collect();
        // On the public registry, the same name can be somebody else's package.
        let is_own =
            |url: &&String| !matches!(url.trim_end_matches('/'), "https://registry.npmjs.org" | "https://pypi.org");
        let source = self.registry_base_url.iter().filter(is_own).filter_map(|url| match &*self.registry_type {
            "npm" => Some(format!("--registry={url}")),
            "pypi" => Some(format!("--default-index={}/simple", url.trim_end_matches('/').trim_end_matches("/simple"))),
            _ => None,
        });
        let (before, after) = (words(&self.runtime_arguments, true), words(&self.package_arguments, false));
        let command = [launcher, source.collect(), before, named, after].concat();
        Some(Configured { command, env, ..Configured::default() })
    }
}

/// A remote is taken before a package, since it runs no code here.
fn server(value: &Value) -> anyhow::Result<Configured> {
    let Server { listing, remotes, packages } =
        serde_path_to_error::deserialize(value.get("server").unwrap_or(value)).context("not a server.json")?;
    let remote = remotes.iter().flatten().min_by_key(|it| it.r#type == "sse").map(|it| Configured {
        url: Some(filled(&it.url, &it.variables)),
        headers: it.headers.iter().filter_map(Input::pair).collect(),
        ..Configured::default()
    });
    let Some(found) = remote.or_else(|| packages.iter().flatten().find_map(Package::local)) else {
        bail!("{} has no remote, and no npm, PyPI or OCI package that speaks on stdio", listing.name);
    };
    let (space, own) = listing.name.split_once('/').unwrap_or(("", &listing.name));
    let name =
        if matches!(own, "mcp" | "server" | "mcp-server") { space.rsplit('.').next().unwrap_or(own) } else { own };
    Ok(Configured { name: name.into(), listing: Some(listing), ..found })
}

/// None if it is not of this format at all.
pub fn read(root: &Value) -> Option<anyhow::Result<Vec<Configured>>> {
    let is_one = |it: &Value| {
        it.get("name").is_some_and(Value::is_string)
            && ["remotes", "packages", "version"].iter().any(|key| it.get(key).is_some())
    };
    match root.get("servers").unwrap_or(root).as_array() {
        Some(all) => Some(all.iter().map(server).collect()),
        None => is_one(root.get("server").unwrap_or(root)).then(|| server(root).map(|it| vec![it])),
    }
}
