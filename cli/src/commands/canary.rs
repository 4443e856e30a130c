//! `picket canary`: a profile's change that only some of its sidecars have.

use std::collections::BTreeSet;
use std::io;

use picket_control_plane::rest::Nothing;
use picket_domain::model::{Arm, CanaryDetail, CanaryView, Revision};

use crate::api::Api;
use crate::output::{self, Format, field};
use crate::reason::Reason;
use crate::rollout;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each profile that has one; `picket apply --canary` starts one
    List(Format),
    /// Show the change, and compare the canary's calls with the rest
    Show {
        profile: String,
        #[command(flatten)]
        format: Format,
    },
    /// Give the change to every sidecar
    Promote {
        profile: String,
        #[command(flatten)]
        reason: Reason,
    },
    /// Drop the change
    Rollback {
        profile: String,
        #[command(flatten)]
        reason: Reason,
    },
}

impl Command {
    pub async fn run(self, api: &Api) -> anyhow::Result<()> {
        match self {
            Self::List(format) => {
                let header = ["PROFILE", "SENT TO", "STARTED", "BY"];
                format.list(&api.list(&["canaries"]).await?, "There is no canary.", header, row)
            }
            Self::Show { profile, format } => format.one(&api.get(&["profiles", &profile, "canary"]).await?, show),
            Self::Promote { profile, reason } => end(api, &profile, "promote", "promoted", &reason).await,
            Self::Rollback { profile, reason } => end(api, &profile, "rollback", "rolled back", &reason).await,
        }
    }
}

async fn end(api: &Api, profile: &str, verb: &str, done: &str, reason: &Reason) -> anyhow::Result<()> {
    let Revision { revision } = api
        .change(&["profiles", profile, "canary", verb], &Nothing {}, reason)
        .await?;
    output::line(format!("The canary of profile {profile} is {done}."))?;
    rollout::wait_for_connected(api, revision).await
}

fn row(canary: &CanaryView) -> [String; 4] {
    [
        canary.profile.clone(),
        canary.audience.to_string(),
        canary.started_at.to_string(),
        canary.started_by.clone(),
    ]
}

fn share(count: u64, arm: &Arm) -> String {
    format!("{count} ({:.1}%)", 100.0 * count as f64 / arm.calls.max(1) as f64)
}

fn show(detail: &CanaryDetail) -> io::Result<()> {
    let CanaryDetail {
        about, canary, rest, ..
    } = detail;
    field("Profile", &about.profile)?;
    field("Sent to", &about.audience)?;
    field("Started", format!("{} by {}", about.started_at, about.started_by))?;
    output::line("")?;
    output::side_by_side(&detail.differences)?;
    output::line("")?;
    let both = |name: &str, cell: &dyn Fn(&Arm) -> String| [name.to_owned(), cell(canary), cell(rest)];
    let mut rows = vec![
        both("Sidecars", &|arm| arm.sidecars.to_string()),
        both("Calls", &|arm| arm.calls.to_string()),
        both("Approved by a person", &|arm| share(arm.approved, arm)),
        both("Refused", &|arm| share(arm.refused.values().sum(), arm)),
    ];
    for defence in BTreeSet::from_iter(canary.refused.keys().chain(rest.refused.keys())) {
        rows.push(both(&format!("  by {defence}"), &|arm| {
            share(arm.refused.get(defence).copied().unwrap_or(0), arm)
        }));
    }
    output::table(["", "CANARY", "THE REST"], rows)?;
    if canary.sidecars == 0 {
        output::note(
            "No running sidecar is in this canary. Apply the change again with a larger share, or another group.",
        );
    }
    Ok(())
}
