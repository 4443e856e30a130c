//! `picket incident`: lists disconnects, reports on a server or a person, and runs drills.

use anyhow::ensure;
use picket_domain::model::{Drill, NewDrill};
use picket_proto::policy::Disconnect;

use super::incident_report;
use crate::api::Api;
use crate::output::{self, Format, field, or_dash};
use crate::reason::Reason;
use crate::rollout;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show everything that is disconnected
    List(Format),
    /// Say who called a server, with what, what they did next, and which credentials to rotate
    Report(incident_report::Options),
    /// Say what one person or agent read, from where, and what they sent where
    Activity(incident_report::ActivityOptions),
    /// Disconnect a canary on every sidecar, record the time, and let it back; fails if that was too slow
    Drill {
        #[command(flatten)]
        drill: NewDrill,
        #[command(flatten)]
        reason: Reason,
        #[command(flatten)]
        format: Format,
    },
    /// Show past drills, newest first
    Drills(Format),
}

impl Command {
    pub async fn run(self, api: &Api) -> anyhow::Result<()> {
        match self {
            Self::List(format) => {
                let mut all: Vec<Disconnect> = api.list(&["disconnects"]).await?;
                all.sort_by_key(|disconnect| std::cmp::Reverse(disconnect.at));
                format.list(
                    &all,
                    "Nothing is disconnected.",
                    ["SINCE", "WHAT", "BY", "REASON"],
                    |disconnect| {
                        [
                            disconnect.at.to_string(),
                            disconnect.target.to_string(),
                            disconnect.by.clone(),
                            disconnect.reason.clone(),
                        ]
                    },
                )
            }
            Self::Report(options) => incident_report::run(api, options).await,
            Self::Activity(options) => incident_report::run_activity(api, options).await,
            Self::Drill { drill, reason, format } => {
                let drill: Drill = api.change(&["drills"], &drill, &reason).await?;
                format.one(&drill, show)?;
                rollout::wait_for_connected(api, i64::MAX).await?;
                ensure!(
                    drill.sidecars > 0,
                    "every lease ended before its sidecar acknowledged the drill"
                );
                ensure!(drill.passed, "the drill missed its target");
                Ok(())
            }
            Self::Drills(format) => {
                let header = ["TIME", "BY", "SERVER", "SIDECARS", "99%", "ALL", "RESULT"];
                format.list(
                    &api.list(&["drills"]).await?,
                    "There has been no drill; run `picket incident drill`.",
                    header,
                    |drill: &Drill| {
                        [
                            drill.at.to_string(),
                            drill.by.clone(),
                            or_dash(drill.server.as_ref()),
                            drill.sidecars.to_string(),
                            duration(drill.p99_ms),
                            duration(drill.all_ms),
                            result(drill).into(),
                        ]
                    },
                )
            }
        }
    }
}

fn duration(ms: Option<u32>) -> String {
    ms.map_or("over 10 s".into(), |ms| format!("{ms} ms"))
}

fn result(drill: &Drill) -> &'static str {
    if drill.passed { "passed" } else { "missed" }
}

fn show(drill: &Drill) -> std::io::Result<()> {
    field("Sidecars", drill.sidecars)?;
    field(
        "99% off in",
        format!("{} (target {} ms)", duration(drill.p99_ms), Drill::P99_MS),
    )?;
    field(
        "All off in",
        format!("{} (target {} ms)", duration(drill.all_ms), Drill::ALL_MS),
    )?;
    if drill.server.is_some() {
        field("Its callers", output::joined(&drill.callers))?;
    }
    field("Result", result(drill))?;
    for sidecar in &drill.lagging {
        output::line(rollout::describe(sidecar))?;
    }
    Ok(())
}
