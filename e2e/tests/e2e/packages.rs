//! Packages that sidecars fetch, with the real npm and uv, from a registry on loopback.

use std::fs;
use std::path::PathBuf;

use picket_e2e::process::Running;
use tempfile::TempDir;

use crate::own_files::{run, shell};
use crate::*;

const ECOSYSTEMS: [&str; 2] = ["npm", "pypi"];

/// This process's PATH, with uv at its end.
pub fn path_with_uv() -> String {
    let uv = peers::installed("target/peers/venv/bin/uv");
    format!("{}:{}", std::env::var("PATH").unwrap(), uv.parent().unwrap().display())
}

struct PackageRegistry {
    dir: TempDir,
    url: String,
    _process: Running,
}

impl PackageRegistry {
    fn start(packages: &[Value]) -> Self {
        let dir = TempDir::new().unwrap();
        let mut command = peers::command(&peers::python("registry.py"));
        let mut process = Running::start(command.arg(dir.path()), dir.path().join("log"));
        let port = process.wait_for("it listens", |_| {
            fs::read_to_string(dir.path().join("port"))
                .ok()
                .filter(|port| port.ends_with('\n'))
        });
        let registry = Self {
            url: format!("http://127.0.0.1:{}", port.trim()),
            dir,
            _process: process,
        };
        registry.publish(packages);
        registry
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn publish(&self, packages: &[Value]) {
        fs::write(self.path("next.json"), json!(packages).to_string()).unwrap();
        fs::rename(self.path("next.json"), self.path("packages.json")).unwrap();
    }

    fn downloads(&self) -> usize {
        fs::read_to_string(self.path("downloads"))
            .unwrap_or_default()
            .lines()
            .count()
    }

    /// The settings of a machine that uses this registry, and has caches of its own.
    fn settings(&self, machine: &str) -> Vec<(&'static str, String)> {
        let cache = |tool: &str| self.path(&format!("{machine}-{tool}")).display().to_string();
        vec![
            ("npm_config_registry", self.url.clone()),
            ("npm_config_cache", cache("npm")),
            ("UV_DEFAULT_INDEX", format!("{}/simple", self.url)),
            ("UV_CACHE_DIR", cache("uv")),
            ("UV_PYTHON_DOWNLOADS", "never".into()),
            ("PATH", path_with_uv()),
            ("MADE_UP_SECRET", "ENV-MARKER".into()),
        ]
    }

    fn up(&self, registry: Registry) -> Picket {
        let registry = registry.without_flow().profile(json!({"fencing": false}));
        let settings = self.settings("up").into_iter();
        settings
            .fold(registry, |registry, (name, value)| registry.env(name, value))
            .up()
    }

    fn run(&self, picket: &Picket, words: &str) -> Ran {
        Ran::of(picket.command().envs(self.settings("reviewer")).args(words.split(' ')))
    }

    fn sidecar(&self, picket: &Picket, name: &str) -> Sidecar {
        let settings = self.settings(name).into_iter();
        let prelude: String = settings
            .map(|(name, value)| format!("export {name}='{value}'\n"))
            .collect();
        picket.sidecar(name, &prelude, &["--allow-commands"])
    }
}

/// The package `top`, whose program is a shell. `$DEP` there is the file of its dependency.
fn top(ecosystem: &str, version: &str) -> Value {
    let server = shell("export DEP=$(find $(dirname $0)/.. -name dep.txt)");
    let script = format!("#!/bin/bash\n{}", server["command"][2].as_str().unwrap());
    let file = match ecosystem {
        "npm" => "start".into(),
        _ => format!("top-{version}.data/scripts/top"),
    };
    json!({
        "ecosystem": ecosystem, "name": "top", "version": version, "files": {file: script},
        "manifest": {"bin": {"top-server": "start"}, "dependencies": {"dep": "^1"}},
        "metadata": "Requires-Dist: dep\n",
    })
}

fn dep(ecosystem: &str, version: &str, text: &str) -> Value {
    json!({"ecosystem": ecosystem, "name": "dep", "version": version, "files": {"dep.txt": text}})
}

fn entry(ecosystem: &str) -> Value {
    json!({"package": {"ecosystem": ecosystem, "name": "top", "version": "1.0.0"}, "command": ["top"], "sandbox": {}})
}

fn refusal(client: &Client) -> String {
    let reply = client.call("s__run", json!({"code": ":"}));
    reply.complaint().to_owned()
}

fn only_approved_code_runs(ecosystem: &str) {
    let registry = PackageRegistry::start(&[top(ecosystem, "1.0.0"), dep(ecosystem, "1.0.0", "first")]);
    let picket = registry.up(Registry::default().entry("s", entry(ecosystem)));
    let review = registry.run(&picket, "server approve s --yes").success();
    assert_has!(review, "lock lock (new", "+ dep", "Packages in that: 2.");
    let pins = picket.administrator().get("/v1/servers/s")["pins"].to_string();
    assert_lacks!(pins, "127.0.0.1", "localhost");
    let client = picket.client(STATELESS);
    assert_eq!(run(&client, "echo changed > $DEP; cat $DEP"), "first");
    assert_eq!(client.names(), ["s__run"]);
    let keys = picket.path("home/sidecar/identity.json");
    assert_eq!(run(&client, &format!("readable {}", keys.display())), "");

    // Each caller has a process of its own, and none needs the registry.
    let downloads = registry.downloads();
    let file = run(&picket.caller("ana", STATELESS), "realpath $DEP");
    assert_eq!(registry.downloads(), downloads);
    fs::write(&file, "changed on the disk").unwrap();
    assert_eq!(run(&picket.caller("bo", STATELESS), "cat $DEP"), "first");

    // The registry gives other files for a version, with their digest.
    registry.publish(&[top(ecosystem, "1.0.0"), dep(ecosystem, "1.0.0", "swapped")]);
    let other = registry.sidecar(&picket, "other");
    assert_has!(refusal(&other.client(STATELESS)), "does not have the pinned digest");

    registry.publish(&[top(ecosystem, "1.0.0"), dep(ecosystem, "1.1.0", "second")]);
    assert_eq!(run(&client, "cat $DEP"), "first");
    let review = registry.run(&picket, "server review s --yes").success();
    assert_has!(review, "lock lock (changed", "- dep", "+ dep", "1.1.0");
    registry.run(&picket, "server approve s --yes").success();
    assert_eq!(run(&client, "cat $DEP"), "second");
}

#[test]
fn an_npm_package_runs_only_as_it_was_reviewed() {
    only_approved_code_runs("npm");
}

#[test]
fn a_pypi_package_runs_only_as_it_was_reviewed() {
    only_approved_code_runs("pypi");
}

#[test]
fn install_scripts_run_only_once_allowed_and_never_see_pickets_secrets() {
    for ecosystem in ECOSYSTEMS {
        let registry = PackageRegistry::start(&[]);
        let mut picket = registry.up(Registry::default().entry("s", entry(ecosystem)));
        let [seen, token] = [registry.path("seen"), picket.path("home/admin.token")].map(|it| it.display().to_string());
        let script = format!("(echo ran $MADE_UP_SECRET; cat {token}; true) >> {seen}");
        let python = format!("import os; os.system('{script}')\n");
        let mut scripted = dep(ecosystem, "1.0.0", "first");
        scripted["manifest"] = json!({"scripts": {"postinstall": script}});
        // Python runs this file's line whenever it starts.
        scripted["files"]["dep.pth"] = python.clone().into();
        registry.publish(&[top(ecosystem, "1.0.0"), scripted.clone()]);
        let review = registry.run(&picket, "server approve s --yes").success();
        assert_eq!(review.contains("which are not run: dep."), ecosystem == "npm");
        assert_eq!(run(&picket.client(STATELESS), "cat $DEP"), "first");
        if ecosystem == "pypi" {
            scripted["build"] = python.into();
            registry.publish(&[top(ecosystem, "1.0.0"), scripted]);
            assert_has!(
                registry.run(&picket, "server review s --yes").failure(),
                "no usable wheels"
            );
        }
        assert!(!registry.path("seen").exists(), "{ecosystem}");

        let mut allowed = entry(ecosystem);
        allowed["package"]["installScripts"] = true.into();
        picket.apply(|registry| registry.entry("s", allowed));
        assert_eq!(picket.rows("server list")[0]["state"], "changed");
        let review = registry.run(&picket, "server review s --yes").success();
        assert_has!(review, "Warning: Install scripts and builds run");
        let seen = fs::read_to_string(seen).unwrap();
        assert_has!(seen, "ran");
        assert_lacks!(seen, "ENV-MARKER", "picket_admin_");
    }
}

#[test]
fn a_server_stays_listed_while_its_package_comes_and_a_missing_tool_is_named() {
    let registry = PackageRegistry::start(&[top("npm", "1.0.0"), dep("npm", "1.0.0", "first")]);
    let picket = registry.up(Registry::default().entry("s", entry("npm")));
    registry.run(&picket, "server approve s --yes").success();
    fs::write(registry.path("hold"), "").unwrap();
    let slow = registry.sidecar(&picket, "slow");
    let client = slow.client(HANDSHAKE);
    assert_eq!(client.names(), ["s__run"]);
    fs::remove_file(registry.path("hold")).unwrap();
    assert_eq!(run(&client, "cat $DEP"), "first");

    let bare = picket.sidecar("bare", "export PATH=/nonexistent", &["--allow-commands"]);
    assert_has!(refusal(&bare.client(STATELESS)), "`npm`", "install Node.js");
}

#[test]
fn nothing_but_a_registrys_package_is_fetched() {
    let registry = PackageRegistry::start(&[]);
    let picket = registry.up(Registry::default().entry("s", entry("npm")));
    for source in [
        format!("{}/files/dep-1.0.0.tgz", registry.url),
        format!("git+{}/dep.git", registry.url),
        "file:../dep".into(),
    ] {
        let mut package = top("npm", "1.0.0");
        package["manifest"]["dependencies"]["dep"] = source.into();
        registry.publish(&[package, dep("npm", "1.0.0", "first")]);
        assert_has!(registry.run(&picket, "server approve s --yes").failure(), "its package");
    }
    assert_lacks!(fs::read_to_string(registry.path("log")).unwrap(), "dep.git");

    for (key, value, cause) in [
        ("name", "--registry=x", "must be the name of a package on npm"),
        ("name", "owner/repository", "must be the name of a package on npm"),
        ("version", "^1.0.0", "one exact version"),
        ("version", "1.0.0-a.tgz", "one exact version"),
        ("path", "/opt/top", "either `ecosystem`, or `path` and `digest`"),
    ] {
        let mut spec = entry("npm");
        spec["package"][key] = value.into();
        let text = Registry::default().entry("s", spec).text();
        assert_has!(picket.administrator().apply(text).failure(), cause);
    }
    for command in [json!(["/bin/sh"]), json!(["npx", "top"])] {
        let text = Registry::default().entry("s", merged(entry("npm"), json!({"command": command})));
        assert_has!(
            picket.administrator().apply(text.text()).failure(),
            "must start with the package's name"
        );
    }
}

#[test]
fn import_pins_each_spelling_and_connect_knows_it_for_another_person() {
    let mut packages = Vec::new();
    for ecosystem in ECOSYSTEMS {
        packages.extend([
            top(ecosystem, "1.0.0"),
            top(ecosystem, "2.0.0"),
            dep(ecosystem, "1.0.0", "first"),
        ]);
    }
    let registry = PackageRegistry::start(&packages);
    let picket = registry.up(Registry::default());
    let as_user = |user: &str, words: &str| {
        let mut command = picket.command();
        command
            .envs(registry.settings("reviewer"))
            .env("HOME", picket.path(user));
        Ran::of(command.args(words.split(' ')))
    };
    let configure = |user: &str, launcher: &str| {
        picket.write(&format!("{user}/notes/a"), "");
        let home = picket.path(user).display().to_string();
        let line = |words: &str| json!({"command": words.replace('~', &home)});
        let servers = json!({
            "s": line(&format!("{launcher} ~/notes")),
            "old": line("uvx --from top==1.0.0 top --url=http://localhost:8123/x ${workspaceFolder}"),
            "newest": line("uvx top@latest"),
            "wide": line("npx top@1.0.0 ~"),
            "extra": line("uvx --with dep top"),
            "absent": line("npx absent"),
        });
        picket.write(&format!("{user}/.cursor/mcp.json"), json!({"mcpServers": servers}));
    };

    configure("ana", "cmd /c npx -y top");
    let imported = as_user("ana", "import");
    assert_has!(
        imported.stderr,
        "s: it is pinned to top 2.0.0",
        "newest: it is pinned to top 2.0.0",
        "wide: it gets no sandbox, since it needs all of ${userHome}",
        "extra: it stays a command, with no pin and no sandbox, since a `package` has no place for its launcher's --with",
        "absent: it stays a command",
        "old: it works in the project of each window"
    );
    assert_lacks!(imported.stdout, "digest");
    picket.administrator().apply(imported.success()).success();
    let spec = |name: &str| picket.rows(&format!("server show {name}"))[0]["spec"].clone();
    assert_eq!(spec("s")["command"], json!(["top", "${userHome}/notes"]));
    assert_eq!(spec("s")["sandbox"]["write"], json!(["${userHome}/notes"]));
    assert_eq!(
        spec("newest")["package"],
        json!({"ecosystem": "pypi", "name": "top", "version": "2.0.0", "path": "", "digest": ""})
    );
    assert_eq!(spec("old")["package"]["version"], "1.0.0");
    assert_eq!(
        spec("old")["sandbox"],
        json!({"read": [], "write": ["${workspaceFolder}"], "hosts": ["*", "localhost:8123"]})
    );

    as_user("ana", "server approve s --yes").success();
    for (launcher, is_served) in [
        ("npx top@1.0.0", false),
        ("npx top /", false),
        ("npx -y top@latest", true),
    ] {
        configure("bo", launcher);
        let said = as_user("bo", "connect cursor").success();
        assert_eq!(said.contains("serves them: s\n"), is_served, "{launcher}: {said}");
    }
}

#[test]
fn a_sidecar_of_the_first_release_is_sent_its_policy_without_the_servers_that_it_cannot_run() {
    let mut registry = Registry::default().entry("plain", json!({"command": ["server"], "sandbox": {}}));
    for (name, spec) in [
        ("package", entry("npm")),
        ("window", json!({"command": ["server", "${workspaceFolder}"]})),
        (
            "home",
            json!({"command": ["server"], "env": {"DATA": "${userHome}/data"}}),
        ),
        ("folder", json!({"command": ["server"], "cwd": "/srv"})),
        ("web", json!({"command": ["server"], "sandbox": {"hosts": ["*"]}})),
    ] {
        registry = registry.entry(name, spec);
    }
    let picket = registry.up();
    let greeter = crate::flow_registry::Greeter::enrol(&picket);
    let old = greeter.hello(false, None);
    let members = |policy: &picket_proto::grpc::Signed| parse(&policy.statement)["servers"].clone();
    let plain = old.parts.iter().find(|part| parse(part)["name"] == "plain").unwrap();
    let reduced = old.policy.unwrap();
    assert_eq!(members(&reduced), json!([{"part": picket_proto::token::digest(plain)}]));

    let upgraded = greeter.hello(true, Some(&reduced));
    assert_eq!(members(&upgraded.policy.unwrap()).as_array().unwrap().len(), 6);
    assert_eq!(upgraded.parts.len(), 5);
}

#[test]
fn kubernetes_takes_a_package_with_no_path_or_digest() {
    let cluster = Cluster::start();
    let _release = Release::install(&cluster, "");
    let registry = Registry::default().entry("s", entry("npm"));
    cluster.send("apply", registry.text()).success();
    assert_eq!(cluster.get("mcpserver/s")["spec"]["package"]["ecosystem"], "npm");
}
