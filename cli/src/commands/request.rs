//! `picket catalog` and `picket request`: finding a server, asking for it, and answering.

use std::io;
use std::time::Duration;

use anyhow::ensure;
use picket_control_plane::rest::Nothing;
use picket_domain::model::{
    CatalogEntry, CatalogQuery, NewRequest, RequestDecision, RequestQuery, RequestState, Revision, ServerRequest,
};
use picket_proto::names::{ProfileName, ServerName};

use crate::api::Api;
use crate::output::{self, Format, field, joined, or_dash};
use crate::reason::Reason;
use crate::rollout;

const POLL_INTERVAL: Duration = Duration::from_secs(2);
const MAX_LISTED: usize = 1000;

#[derive(clap::Args)]
pub struct Catalog {
    /// Only those with this in their name, their purpose or a tool's name
    text: Option<String>,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Ask for a server in your profile
    New {
        server: ServerName,
        /// What you need it for
        #[arg(long, value_name = "TEXT")]
        reason: String,
        /// The address or package of a server that is not in the catalog
        #[arg(long, value_name = "TEXT")]
        source: Option<String>,
        /// The profile that is to have it [default: that of your joined machines]
        #[arg(long, value_name = "NAME")]
        profile: Option<ProfileName>,
        /// Wait for the answer; fails unless it is a yes
        #[arg(long)]
        wait: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Show your own requests and, to an operator, everybody's open ones
    List {
        /// Include other people's that are closed
        #[arg(long)]
        all: bool,
        /// Only those that wait for this team's reviewers
        #[arg(long, value_name = "TEAM")]
        team: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Show a request and its answer
    Show {
        id: u64,
        #[command(flatten)]
        format: Format,
    },
    /// Add the server to the profile; it must be approved
    Approve {
        id: u64,
        /// The name under which a new server has been registered, if it is another
        #[arg(long, value_name = "NAME")]
        server: Option<ServerName>,
        #[command(flatten)]
        reason: Reason,
    },
    /// Say no
    Deny {
        id: u64,
        /// Why; the person is shown it
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
    /// Take back a request of your own
    Withdraw { id: u64 },
}

pub async fn catalog(api: &Api, Catalog { text, format }: Catalog) -> anyhow::Result<()> {
    let entries: Vec<CatalogEntry> = api.search(&["catalog"], &CatalogQuery { text }, usize::MAX).await?;
    let empty =
        "No approved server matches. Ask for a new one with `picket request new NAME --source TEXT --reason TEXT`.";
    format.list(
        &entries,
        empty,
        ["NAME", "PURPOSE", "TEAM", "TOOLS", "IN PROFILES", "SUNSET"],
        |entry| {
            [
                entry.name.to_string(),
                entry.purpose.clone(),
                or_dash(entry.owner.as_ref()),
                joined(&entry.tools),
                joined(&entry.profiles),
                or_dash(entry.sunset),
            ]
        },
    )
}

impl Command {
    pub async fn run(self, api: &Api) -> anyhow::Result<()> {
        match self {
            Self::New {
                server,
                reason,
                source,
                profile,
                wait,
                format,
            } => {
                let asked = NewRequest {
                    server,
                    profile,
                    source,
                };
                let made: ServerRequest = api.change(&["requests"], &asked, &Reason::new(&reason)).await?;
                format.one(&made, |made| {
                    output::line(format!("Request {} has gone to {}.", made.id, reviewers(made)))
                })?;
                if wait {
                    return await_answer(api, made, format).await;
                }
                output::note("A joined machine shows the answer when it comes, and so does `picket request list`.");
                Ok(())
            }
            Self::List { all, team, format } => {
                let requests = api
                    .search(&["requests"], &RequestQuery { all, team }, MAX_LISTED)
                    .await?;
                let header = ["ID", "SERVER", "PROFILE", "BY", "TEAM", "STATE", "ANSWER"];
                format.list(&requests, "There is no request.", header, row)
            }
            Self::Show { id, format } => format.one(&api.get(&["requests", &id.to_string()]).await?, show),
            Self::Approve { id, server, reason } => {
                decide(api, id, RequestDecision { approve: true, server }, &reason).await
            }
            Self::Deny { id, reason } => {
                let decision = RequestDecision {
                    approve: false,
                    server: None,
                };
                decide(api, id, decision, &Reason::new(&reason)).await
            }
            Self::Withdraw { id } => {
                api.post::<Revision>(&["requests", &id.to_string(), "withdraw"], &Nothing {})
                    .await?;
                Ok(output::line(format!("Withdrew request {id}."))?)
            }
        }
    }
}

async fn await_answer(api: &Api, mut request: ServerRequest, format: Format) -> anyhow::Result<()> {
    while request.state == RequestState::Open {
        tokio::time::sleep(POLL_INTERVAL).await;
        request = api.get(&["requests", &request.id.to_string()]).await?;
    }
    ensure!(request.state == RequestState::Approved, request.outcome());
    format.one(&request, |request| output::line(request.outcome()))
}

async fn decide(api: &Api, id: u64, decision: RequestDecision, reason: &Reason) -> anyhow::Result<()> {
    let Revision { revision } = api
        .change(&["requests", &id.to_string(), "decide"], &decision, reason)
        .await?;
    output::line(format!(
        "{} request {id}.",
        if decision.approve { "Approved" } else { "Denied" }
    ))?;
    rollout::wait_for_connected(api, revision).await
}

fn reviewers(request: &ServerRequest) -> String {
    match &request.team {
        Some(team) => format!("the reviewers of team {team}"),
        None => "the registry's reviewers".into(),
    }
}

fn row(request: &ServerRequest) -> [String; 7] {
    [
        request.id.to_string(),
        request.server.to_string(),
        request.profile.to_string(),
        request.requested_by.clone(),
        or_dash(request.team.as_ref()),
        request.state.to_string(),
        or_dash(request.answer.as_ref()),
    ]
}

fn show(request: &ServerRequest) -> io::Result<()> {
    field("Request", request.id)?;
    field("Server", &request.server)?;
    if let Some(source) = &request.source {
        field("Source", source)?;
    }
    field("Profile", &request.profile)?;
    field("Asked by", format!("{} at {}", request.requested_by, request.opened_at))?;
    field("Reason", &request.reason)?;
    field("Sent to", reviewers(request))?;
    output::line(request.outcome())
}
