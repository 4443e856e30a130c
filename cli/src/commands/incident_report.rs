//! `picket incident report` and `activity`: who called a server and what they did next, and what one person did.

use picket_domain::export::{activity, incident};
use picket_domain::model::{Activity, ActivityQuery, AuditQuery, AuditRow, Incident, IncidentQuery};

use crate::api::Api;
use crate::output;

#[derive(Clone, Copy, clap::ValueEnum)]
enum ReportFormat {
    Markdown,
    Json,
    Csv,
}

#[derive(clap::Args)]
struct Layout {
    /// How the report is written
    #[arg(long, default_value = "markdown")]
    format: ReportFormat,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// The most calls to list in each part; the counts cover all
    #[arg(long, default_value_t = 10_000, value_name = "N")]
    limit: usize,
}

impl Layout {
    fn format(&self) -> ReportFormat {
        if self.json { ReportFormat::Json } else { self.format }
    }

    /// One more than the limit shows whether a list is cut short.
    async fn search(&self, api: &Api, query: &AuditQuery) -> anyhow::Result<Vec<AuditRow>> {
        api.search(&["audit"], query, self.limit.saturating_add(1)).await
    }
}

#[derive(clap::Args)]
#[command(mut_args = crate::relative_time::allow)]
pub struct Options {
    /// The server
    name: String,
    #[command(flatten)]
    window: IncidentQuery,
    #[command(flatten)]
    layout: Layout,
}

#[derive(clap::Args)]
#[command(mut_args = crate::relative_time::allow)]
pub struct ActivityOptions {
    #[command(flatten)]
    query: ActivityQuery,
    #[command(flatten)]
    layout: Layout,
}

pub async fn run(api: &Api, Options { name, window, layout }: Options) -> anyhow::Result<()> {
    let gather = async {
        let incident: Incident = api.query(&["servers", &name, "incident"], &window).await?;
        let [calls, writes, later, flows] = incident.searches();
        let found = [
            layout.search(api, &calls).await?,
            layout.search(api, &writes).await?,
            layout.search(api, &later).await?,
            layout.search(api, &flows).await?,
        ];
        anyhow::Ok(incident.report(found, layout.limit))
    };
    let report = output::with_progress("gathering the records", gather).await?;
    let text = match layout.format() {
        ReportFormat::Markdown => incident::markdown(&report)?,
        ReportFormat::Json => picket_proto::to_json(&report),
        ReportFormat::Csv => incident::csv(&report)?,
    };
    Ok(output::lines(&text)?)
}

pub async fn run_activity(api: &Api, ActivityOptions { query, layout }: ActivityOptions) -> anyhow::Result<()> {
    let gather = async {
        let activity: Activity = api.query(&["activity"], &query).await?;
        let calls = layout.search(api, &query.search(activity.until)).await?;
        anyhow::Ok(activity.report(calls, layout.limit))
    };
    let report = output::with_progress("gathering the records", gather).await?;
    let text = match layout.format() {
        ReportFormat::Markdown => activity::markdown(&report)?,
        ReportFormat::Json => picket_proto::to_json(&report),
        ReportFormat::Csv => activity::csv(&report)?,
    };
    Ok(output::lines(&text)?)
}
