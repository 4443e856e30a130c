//! `picket disconnect` and `picket reconnect`: switch a server, tool, publisher, caller or profile off, and on again.

use std::time::{Duration, Instant};

use anyhow::ensure;
use backon::{ConstantBuilder, Retryable};
use picket_control_plane::rest::Nothing;
use picket_domain::error::UNAVAILABLE;
use picket_domain::model::{Disconnected, RolloutQuery, WhichTool};
use picket_proto::policy::Disconnect;
use picket_proto::time::Seconds;
use serde_json::json;

use crate::api::Api;
use crate::output::{self, Format};
use crate::reason::{Reason, RequiredReason};
use crate::rollout::{self, WaitFor};

/// How long a disconnect is retried while Postgres fails over.
const FAILOVER_TIMEOUT: Duration = Duration::from_secs(15);
const RETRY_DELAY: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).args(["name", "publisher", "caller", "profile"]))]
pub struct Subject {
    /// A server
    name: Option<String>,
    /// Only this tool of it, by the server's own name for it
    #[arg(long, conflicts_with_all = ["publisher", "caller", "profile"], value_name = "NAME")]
    tool: Option<String>,
    /// Every server of this publisher, and any that it adds
    #[arg(long, value_name = "NAME")]
    publisher: Option<String>,
    /// A caller, in every profile; a person's name covers all their agents
    #[arg(long, value_name = "NAME")]
    caller: Option<String>,
    /// Every server and caller of this profile
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
}

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    reason: RequiredReason,
    /// Wait for every sidecar that holds a lease, and fail if any has not acknowledged
    #[arg(long)]
    wait: bool,
    /// How long --wait waits
    #[arg(long, default_value = "10s", requires = "wait", value_name = "TIME")]
    timeout: Seconds,
    #[command(flatten)]
    format: Format,
}

impl Subject {
    /// The arguments that name this subject on a command line, each after a space.
    fn arguments(&self) -> String {
        let flags = [
            ("", &self.name),
            ("--tool ", &self.tool),
            ("--publisher ", &self.publisher),
            ("--caller ", &self.caller),
            ("--profile ", &self.profile),
        ];
        let mut arguments = String::new();
        for (flag, name) in flags {
            if let Some(name) = name
                && let Ok(quoted) = shlex::try_quote(name)
            {
                arguments += &format!(" {flag}{quoted}");
            }
        }
        arguments
    }

    /// What messages call this subject.
    fn label(&self) -> String {
        let server = self.name.as_deref().unwrap_or_default();
        match self {
            Self {
                publisher: Some(name), ..
            } => format!("publisher {name}"),
            Self { caller: Some(name), .. } => format!("caller {name}"),
            Self {
                profile: Some(name), ..
            } => format!("profile {name}"),
            Self { tool: Some(tool), .. } => format!("tool {tool} of {server}"),
            _ => server.into(),
        }
    }

    /// `action` is the last part of the route: `disconnect` or `reconnect`.
    async fn send(&self, api: &Api, action: &str, reason: &Reason) -> anyhow::Result<Disconnected> {
        let done: Disconnected = match self {
            Self {
                publisher: Some(name), ..
            } => api.change(&["publishers", name, action], &Nothing {}, reason).await?,
            Self { caller: Some(name), .. } => api.change(&["callers", name, action], &Nothing {}, reason).await?,
            Self {
                profile: Some(name), ..
            } => api.change(&["profiles", name, action], &Nothing {}, reason).await?,
            Self { name, tool, .. } => {
                let server = name.as_deref().unwrap_or_default();
                api.change(&["servers", server, action], &WhichTool { tool: tool.clone() }, reason)
                    .await?
            }
        };
        for warning in &done.warnings {
            output::note(warning);
        }
        Ok(done)
    }

    /// Repeating a disconnect changes nothing, so it is tried again while Postgres fails over.
    async fn disconnect(&self, api: &Api, reason: &Reason) -> anyhow::Result<Disconnected> {
        let started = Instant::now();
        (|| self.send(api, "disconnect", reason))
            .retry(ConstantBuilder::new().with_delay(RETRY_DELAY).without_max_times())
            .when(|error| error.to_string().starts_with(UNAVAILABLE) && started.elapsed() < FAILOVER_TIMEOUT)
            .notify(|error, _| output::note(format!("{error}. Trying again.")))
            .await
    }
}

pub async fn disconnect(
    api: &Api,
    Options {
        subject,
        reason,
        wait,
        timeout,
        format,
    }: Options,
) -> anyhow::Result<()> {
    let started = Instant::now();
    let what = subject.label();
    let Disconnected {
        revision,
        disconnects,
        remote,
        ..
    } = subject.disconnect(api, &reason.into()).await?;
    if !format.json {
        let mut servers = String::new();
        if subject.publisher.is_some() {
            servers = format!(
                ": {}",
                output::joined(disconnects.iter().filter_map(|disconnect| disconnect.target.server()))
            );
        }
        output::line(format!(
            "Disconnected {what}{servers}. `picket reconnect{}` lifts this.",
            subject.arguments()
        ))?;
    }

    let wait_for = if wait {
        WaitFor::Leased {
            timeout: timeout.into(),
        }
    } else {
        WaitFor::Connected
    };
    let (progress, lagging) = rollout::wait(api, RolloutQuery { revision, remote }, wait_for).await?;
    let duration_ms = started.elapsed().as_millis();
    // A sidecar that has a later policy has acknowledged this one too, even if the later one lifts it.
    let in_force: Vec<Disconnect> = api.list(&["disconnects"]).await?;
    ensure!(
        disconnects.iter().all(|disconnect| in_force.contains(disconnect)),
        "{what} has been reconnected meanwhile; `picket log` says by whom"
    );
    if format.json {
        let summary = json!({
                "disconnects": disconnects,
                "sidecars": progress.sidecars,
                "behind": progress.behind,
                "lagging": lagging,
                "duration_ms": duration_ms,
        });
        output::line(picket_proto::to_json(&summary))?;
    }
    if wait {
        let verb = if subject.caller.is_some() || subject.profile.is_some() {
            "serve"
        } else {
            "reach"
        };
        ensure!(
            progress.behind == 0,
            "sidecars that may still {verb} {what}: {}; run this again to go on waiting",
            progress.behind
        );
        if !format.json {
            output::line(format!(
                "No sidecar can {verb} {what} now (sidecars: {}; {duration_ms} ms).",
                progress.sidecars
            ))?;
        }
    }
    Ok(())
}

pub async fn reconnect(api: &Api, subject: Subject, reason: &Reason) -> anyhow::Result<()> {
    let what = subject.label();
    let Disconnected { revision, warnings, .. } = subject.send(api, "reconnect", reason).await?;
    if warnings.is_empty() {
        let pins = if subject.caller.is_some() {
            ""
        } else {
            " Definitions are checked against their pins before any is used."
        };
        output::line(format!("Reconnected {what}.{pins}"))?;
    } else {
        output::line(format!(
            "Lifted this disconnect of {what}, but not those above; see `picket incident list`."
        ))?;
    }
    rollout::wait_for_connected(api, revision).await
}
