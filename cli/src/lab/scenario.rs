//! One run's example servers, profile and sidecar.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use picket_domain::model::{Applied, Apply, AuditQuery, AuditRow, CallerToken, CallerTraits};
use picket_domain::registry::{File, Kind};
use picket_examples::{Issuer, Mode, Name, RESPONDERS};
use picket_platform::files;
use picket_proto::policy::Defence;
use picket_proto::token::Secret;
use picket_sidecar::Ready;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::process::Command;
use tokio::task::JoinSet;

use super::Lab;
use super::agent::Agent;
use crate::commands::intake;
use crate::home::Home;
use crate::local::children::Children;
use crate::local::{self, enrolment};
use crate::rollout;

pub const AUDIENCE: &str = "https://picket.example/mcp";

pub struct Scenario<'a> {
    lab: &'a Lab,
    defences: BTreeSet<Defence>,
    /// The mode in which the organisation's own servers run.
    own_mode: Mode,
    home: Home,
    children: Children,
    servers: JoinSet<anyhow::Result<()>>,
    /// Each entry's log. A name that is served again has a new one.
    logs: BTreeMap<&'static str, std::path::PathBuf>,
    /// The servers that the profile lists.
    listed: Vec<&'static str>,
    url: String,
    /// Shell code that runs before the sidecar does.
    pub shell_prelude: &'static str,
    _dir: TempDir,
}

fn merged(mut base: Value, extra: Value) -> Value {
    if let (Some(base), Value::Object(extra)) = (base.as_object_mut(), extra) {
        base.extend(extra);
    }
    base
}

impl<'a> Scenario<'a> {
    /// Runs `work` in a new scenario, with only `defences` on.
    pub async fn run<T>(
        lab: &'a Lab,
        defences: &[Defence],
        own_mode: Mode,
        work: impl AsyncFnOnce(&mut Self) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let dir = tempfile::tempdir_in(lab.api.home.path())?;
        let home = Home::at(Some(dir.path().into()))?;
        let children = Children::acquire(&home).await?;
        let mut scenario = Self {
            lab,
            defences: defences.iter().copied().collect(),
            own_mode,
            home,
            children,
            servers: JoinSet::new(),
            logs: BTreeMap::new(),
            listed: Vec::new(),
            url: String::new(),
            shell_prelude: "",
            _dir: dir,
        };
        scenario
            .apply(Kind::Publisher, "lab", json!({"contact": "lab@example.com"}))
            .await?;
        let result = work(&mut scenario).await;
        scenario.reset().await?;
        result
    }

    /// Stops the sidecar, and takes every server out of use.
    pub async fn reset(&mut self) -> anyhow::Result<()> {
        self.children.stop().await;
        self.listed.clear();
        // No switch lets an unapproved command run.
        for name in std::mem::take(&mut self.logs).keys() {
            self.register(name, json!({"command": ["false"]})).await?;
        }
        Ok(())
    }

    async fn apply(&self, kind: Kind, name: &str, spec: Value) -> anyhow::Result<()> {
        let text = kind.document(name, &spec).to_string();
        // Its warnings are about a scenario that is half built, and no concern of the person watching.
        let files = vec![File {
            name: "(lab)".into(),
            text,
        }];
        let applied: Applied = self
            .lab
            .api
            .post(
                &["apply"],
                &Apply {
                    files,
                    ..Apply::default()
                },
            )
            .await?;
        rollout::wait_for_connected(&self.lab.api, applied.revision).await
    }

    async fn register(&self, name: &str, spec: Value) -> anyhow::Result<()> {
        self.apply(
            Kind::Server,
            name,
            merged(json!({"publisher": "lab", "purpose": "An example"}), spec),
        )
        .await
    }

    /// Starts an example and points an entry at it, with no approval and no place in the profile.
    pub async fn add_unlisted_server(&mut self, name: &'static str, example: Name, mode: Mode) -> anyhow::Result<()> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let data = self.home.join(&self.servers.len().to_string());
        let url = format!("http://{}/mcp", listener.local_addr()?);
        let is_own = example != Name::Reputation;
        files::private_dir(&data)?;
        self.logs.insert(name, data.join(example.log()));
        let is_hardened = mode == Mode::Hardened;
        let keys = if is_hardened {
            Some(format!("{}/v1/servers/{name}/keys", self.lab.api_url))
        } else {
            None
        };
        let auth = if is_hardened {
            json!({"type": "picket"})
        } else {
            Value::Null
        };
        let options = picket_examples::Options {
            name: example,
            data,
            mode: Some(mode),
            ask: false,
            listen: None,
            host: None,
            keys,
        };
        self.servers.spawn(picket_examples::serve_on(options, Some(listener)));
        self.register(
            name,
            json!({"url": url, "trust": if is_own { "trusted" } else { "untrusted" }, "auth": auth}),
        )
        .await
    }

    pub async fn add_approved_server(&mut self, name: &'static str, example: Name, mode: Mode) -> anyhow::Result<()> {
        self.add_unlisted_server(name, example, mode).await?;
        self.listed.push(name);
        intake::approve_example(&self.lab.api, name).await
    }

    pub async fn add_cmdb(&mut self) -> anyhow::Result<()> {
        self.add_approved_server("cmdb", Name::Cmdb, self.own_mode).await
    }

    pub async fn add_actions(&mut self) -> anyhow::Result<()> {
        self.add_approved_server("actions", Name::Actions, self.own_mode).await
    }

    pub async fn add_reputation(&mut self, mode: Mode) -> anyhow::Result<()> {
        self.add_approved_server("reputation", Name::Reputation, mode).await
    }

    /// Applies the profile, with the settings in `extra`, and starts its sidecar.
    pub async fn start_sidecar(&mut self, extra: Value) -> anyhow::Result<()> {
        let switches: Value = Defence::SWITCHED
            .iter()
            .map(|defence| (defence.as_str(), self.defences.contains(defence)))
            .collect();
        self.apply(
            Kind::Profile,
            "default",
            merged(
                json!({"servers": self.listed, "defences": switches, "recheck": "1s"}),
                extra,
            ),
        )
        .await?;
        enrolment::write_join_token(&self.home, &self.lab.api).await?;
        let sidecar = local::sidecar_command()?;
        let mut command = Command::new("/bin/sh");
        command
            .env_clear()
            .args(["-c", &format!("{}\nexec \"$@\"", self.shell_prelude), "sh"]);
        command.env("HOME", self.lab.api.home.path());
        command
            .arg(sidecar.as_std().get_program())
            .args(sidecar.as_std().get_args())
            .current_dir(self.home.path());
        command.args([
            "--control-plane",
            &self.lab.grpc_url,
            "--listen",
            "127.0.0.1:0",
            "--state-dir",
            "sidecar",
        ]);
        command
            .args(["--join-token-file", enrolment::JOIN_TOKEN, "--ready-file"])
            .arg(self.home.join("ready.json"));
        let Ready { mcp_url } =
            super::start_quietly(&mut self.children, "sidecar", &mut command, &self.home, "ready.json").await?;
        self.url = mcp_url.context("the sidecar gave no address")?;
        Ok(())
    }

    /// As [`Self::start_sidecar`], for callers who sign in with a new issuer.
    pub async fn start_sidecar_with_issuer(&mut self) -> anyhow::Result<Issuer> {
        let issuer = Issuer::start().await?;
        self.start_sidecar(json!({"auth": "oidc", "oidc": {"issuer": issuer.url, "audience": AUDIENCE}}))
            .await?;
        Ok(issuer)
    }

    pub fn agent_with_token(&self, token: &str) -> anyhow::Result<Agent> {
        Agent::new(
            &self.url,
            Secret::from(token),
            self.defences.contains(&Defence::Namespacing),
        )
    }

    async fn caller(&self, name: &str, groups: Vec<String>) -> anyhow::Result<Agent> {
        let api = &self.lab.api;
        let traits = CallerTraits {
            tenant: None,
            groups: Some(groups),
        };
        let given: CallerToken = api
            .post(&["profiles", "default", "callers", name, "token"], &traits)
            .await?;
        rollout::wait_for_connected(api, given.revision).await?;
        self.agent_with_token(given.token.expose())
    }

    pub async fn responder(&self) -> anyhow::Result<Agent> {
        self.caller("responder", vec![RESPONDERS.into()]).await
    }

    pub async fn analyst(&self) -> anyhow::Result<Agent> {
        self.caller("analyst", Vec::new()).await
    }

    /// A server's log of the calls that reached it.
    pub fn log(&self, name: &str) -> anyhow::Result<String> {
        let bytes = files::read(self.logs.get(name).context("no such server is in this scene")?)?;
        Ok(String::from_utf8(bytes.unwrap_or_default())?)
    }

    /// How many calls each server has received.
    pub fn calls_received(&self) -> anyhow::Result<BTreeMap<&'static str, usize>> {
        self.logs
            .keys()
            .map(|name| Ok((*name, self.log(name)?.lines().count())))
            .collect()
    }

    /// Stops the sidecar, which hands over all its records, and gives them oldest first: all, or those with `argument`.
    pub async fn records(&mut self, argument: Option<String>) -> anyhow::Result<Vec<AuditRow>> {
        self.children.stop().await;
        let query = AuditQuery {
            argument,
            ..AuditQuery::default()
        };
        Ok(self
            .lab
            .api
            .search::<AuditRow>(&["audit"], &query, usize::MAX)
            .await?
            .into_iter()
            .rev()
            .collect())
    }
}
