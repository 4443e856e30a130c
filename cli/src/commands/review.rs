//! `picket review`.

use picket_control_plane::api::{Review, ReviewDecision, ReviewDetail, Revision};
use picket_guard::screening::Verdict;
use picket_proto::policy::Access;

use crate::api::Api;
use crate::output::{self, Format, field, joined, or_dash};
use crate::rollout;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the open reviews
    List {
        /// Show the newest 1,000, decided or not
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Show what changed
    Show {
        id: u64,
        #[command(flatten)]
        format: Format,
    },
    /// Pin the definition that `show` prints
    Approve {
        id: u64,
        /// Keep the definition that it replaces approved too
        #[arg(long)]
        keep_old: bool,
        /// Whether the tool can change anything [default: by its readOnlyHint]
        #[arg(long, value_name = "read|write")]
        access: Option<Access>,
        /// Let the model see it though the screen refuses it; this is recorded
        #[arg(long = "override", requires = "reason")]
        overrides: bool,
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Close the review; the definition stays held
    Reject {
        id: u64,
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
}

impl Command {
    pub async fn run(self, api: &Api) -> anyhow::Result<()> {
        let (id, decision) = match self {
            Self::List { all, format } => {
                let reviews: Vec<Review> = api.search(&["reviews"], &[("all", all)]).await?;
                let header = ["ID", "SERVER", "KIND", "NAME", "OPENED", "STATUS"];
                return format.list(&reviews, "Nothing is waiting for review.", header, |it| {
                    [
                        it.id.to_string(),
                        it.server.clone(),
                        it.kind.to_string(),
                        it.name.clone(),
                        output::time(it.opened_at),
                        status(it),
                    ]
                });
            }
            Self::Show { id, format } => return format.one(&api.get(&["reviews", &id.to_string()]).await?, show),
            Self::Approve { id, keep_old, overrides, access, reason } => {
                (id, ReviewDecision { approve: true, keep_old, overrides, access, reason })
            }
            Self::Reject { id, reason } => {
                (id, ReviewDecision { approve: false, keep_old: false, overrides: false, access: None, reason })
            }
        };
        let Revision { revision } = api.post(&["reviews", &id.to_string(), "decide"], &decision).await?;
        output::line(format!("{} review {id}.", if decision.approve { "Approved" } else { "Rejected" }))?;
        rollout::settle(api, revision).await
    }
}

fn status(review: &Review) -> String {
    match review.decided_by.as_ref().zip(review.decided_at) {
        Some((by, at)) => format!("{} by {by} at {}", review.status, output::time(at)),
        None => review.status.to_string(),
    }
}

fn show(ReviewDetail { review, previous, fields, diff, findings, .. }: &ReviewDetail) -> std::io::Result<()> {
    field("Review", review.id)?;
    field("Server", &review.server)?;
    field("Definition", format!("{} {}", review.kind, review.name))?;
    field("Status", status(review))?;
    field("Reason", or_dash(review.reason.as_ref()))?;
    field("Reported by", joined(&review.reported_by))?;
    field("Changed", if previous.is_some() { joined(fields) } else { "all of it: it is new".into() })?;
    field("Screen", Verdict::of(findings).as_str())?;
    findings.iter().try_for_each(crate::screen::show)?;
    output::lines(&format!("\n{diff}"))
}
