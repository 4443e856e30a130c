//! `picket review`: decides on changed definitions, and on settings that would allow more.

use picket_control_plane::clock::time_or_ago;
use picket_control_plane::rest::Nothing;
use picket_domain::model::{
    Applied, ReplayQuery, Review, ReviewDecision, ReviewDetail, ReviewQuery, ReviewState, Revision,
};
use picket_domain::registry::labels::describe;
use picket_guard::screening::Verdict;
use picket_proto::policy::Access;
use picket_proto::time::Time;
use picket_proto::varying::Varying;

use super::{apply, replay};
use crate::api::Api;
use crate::output::{self, Format, field, joined, or_dash};
use crate::reason::Reason;
use crate::rollout;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the open reviews
    List {
        /// Show the newest 1,000, decided or not
        #[arg(long)]
        all: bool,
        /// Only those that this team's reviewers can decide
        #[arg(long, value_name = "TEAM")]
        team: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Show what changed, and what that would have done to recent calls
    Show {
        id: u64,
        /// Replay the calls since this time, or for this long [default: 7d; with --json, none]
        #[arg(long, value_name = "TIME", value_parser = time_or_ago)]
        replay: Option<Time>,
        #[command(flatten)]
        format: Format,
    },
    /// Pin the definition, or put in force the settings, that `show` prints
    Approve {
        id: u64,
        /// Keep the definition that it replaces approved too
        #[arg(long)]
        keep_old: bool,
        /// Whether the tool can change anything [default: by its readOnlyHint]
        #[arg(long, value_name = "read|write")]
        access: Option<Access>,
        /// Let the dates and times in this field change with no review, or else this one word; this is recorded
        #[arg(long, value_name = "FIELD[=WORD]")]
        varies: Vec<Varying>,
        /// Let the model see it though the screen refuses it; this is recorded
        #[arg(long = "override", requires = "reason")]
        overrides: bool,
        #[command(flatten)]
        reason: Reason,
    },
    /// Close the review; what is in force stays so
    Reject {
        id: u64,
        #[command(flatten)]
        reason: Reason,
    },
    /// Undo an approval, and put back what it replaced
    Rollback {
        id: u64,
        #[command(flatten)]
        reason: Reason,
    },
}

impl Command {
    pub async fn run(self, api: &Api) -> anyhow::Result<()> {
        match self {
            Self::List { all, team, format } => {
                let limit = if all { 1000 } else { usize::MAX };
                let reviews: Vec<Review> = api
                    .search(
                        &["reviews"],
                        &ReviewQuery {
                            all,
                            team,
                            server: None,
                        },
                        limit,
                    )
                    .await?;
                let header = ["ID", "SERVER", "KIND", "NAME", "TEAM", "OPENED", "STATE"];
                let empty = "Nothing is waiting for review. What was rejected stays held; --all lists it.";
                format.list(&reviews, empty, header, row)
            }
            Self::Show { id, replay, format } => show_with_replay(api, &id.to_string(), replay, format).await,
            Self::Approve {
                id,
                keep_old,
                overrides,
                access,
                varies,
                reason,
            } => {
                let decision = ReviewDecision {
                    approve: true,
                    keep_old,
                    overrides,
                    access,
                    varies,
                    seen: None,
                };
                decide(api, id, decision, &reason).await
            }
            Self::Reject { id, reason } => decide(api, id, ReviewDecision::default(), &reason).await,
            Self::Rollback { id, reason } => {
                let applied: Applied = api
                    .change(&["reviews", &id.to_string(), "rollback"], &Nothing {}, &reason)
                    .await?;
                output::line(format!("Rolled back review {id}."))?;
                apply::report_and_wait(api, &applied, Format::TEXT).await
            }
        }
    }
}

async fn show_with_replay(api: &Api, id: &str, since: Option<Time>, format: Format) -> anyhow::Result<()> {
    let detail: ReviewDetail = api.get(&["reviews", id]).await?;
    format.one(&detail, show)?;
    if since.is_none() && (format.json || detail.review.state != ReviewState::Open) {
        return Ok(());
    }
    let api = api.patient()?;
    match output::with_progress(
        "replaying",
        api.query(&["reviews", id, "replay"], &ReplayQuery { since }),
    )
    .await
    {
        Ok(replayed) => replay::print(&replayed, format),
        Err(error) if since.is_some() => Err(error),
        Err(error) => {
            output::note(format!("It cannot be replayed: {error}"));
            Ok(())
        }
    }
}

async fn decide(api: &Api, id: u64, decision: ReviewDecision, reason: &Reason) -> anyhow::Result<()> {
    let Revision { revision } = api
        .change(&["reviews", &id.to_string(), "decide"], &decision, reason)
        .await?;
    output::line(format!(
        "{} review {id}.",
        if decision.approve { "Approved" } else { "Rejected" }
    ))?;
    rollout::wait_for_connected(api, revision).await
}

fn row(review: &Review) -> [String; 7] {
    [
        review.id.to_string(),
        or_dash(review.server.as_ref()),
        review.kind.to_string(),
        review.name.clone(),
        or_dash(review.team.as_ref()),
        review.opened_at.to_string(),
        state(review),
    ]
}

fn state(review: &Review) -> String {
    match review.decided_by.as_ref().zip(review.decided_at) {
        Some((by, at)) => format!("{} by {by} at {at}", review.state),
        None => review.state.to_string(),
    }
}

fn show(
    ReviewDetail {
        review,
        previous,
        fields,
        differences,
        diff,
        findings,
        labels,
        new_times,
        mends,
        ..
    }: &ReviewDetail,
) -> std::io::Result<()> {
    field("Review", review.id)?;
    if let Some(server) = &review.server {
        field("Server", server)?;
    }
    field("Of", format!("{} {}", review.kind, review.name))?;
    field("State", state(review))?;
    if let Some(team) = &review.team {
        field("Team", team)?;
    }
    if let Some(audience) = &review.canary {
        field(
            "Canary",
            format!("{audience} first; it can then be promoted with no other review"),
        )?;
    }
    if let Some(why) = review
        .proposal_reason
        .as_ref()
        .filter(|why| review.reason.as_ref() != Some(why))
    {
        field("Proposed for", why)?;
    }
    field("Reason", or_dash(review.reason.as_ref()))?;
    field(
        "Changed",
        if previous.is_some() {
            joined(fields)
        } else {
            "all of it: it is new".into()
        },
    )?;
    if let Some(by) = &review.proposed_by {
        field("Proposed by", by)?;
        field("Allows more", joined(&review.loosened))?;
    } else {
        field("Reported by", joined(&review.reported_by))?;
        field("Screen", Verdict::of(findings).as_str())?;
        for finding in findings {
            output::screen_finding(finding)?;
        }
    }
    for mend in mends {
        field("Mended", mend)?;
    }
    for name in new_times {
        let advice = format!("only a time changed in {name}; to let it, approve with --varies {name}");
        field("Varies", advice)?;
    }
    for change in labels {
        field("Labels", format!("{} ({})", change.tool, describe(&change.new)))?;
        if let Some(old) = change.old.as_ref().filter(|old| **old != change.new) {
            field("", format!("in place of ({})", describe(old)))?;
        }
    }
    if !differences.is_empty() {
        output::line("")?;
        output::side_by_side(differences)?;
    }
    output::lines(&format!("\n{diff}"))
}
