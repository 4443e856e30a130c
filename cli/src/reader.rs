//! `picket reader`: reads servers where the control plane may not, and says what it saw.

use std::time::Duration;

use anyhow::ensure;
use futures_util::StreamExt;
use picket_control_plane::rest::Nothing;
use picket_domain::model::{Claimed, ReadingAnswer, ReadingJob};
use picket_platform::process;
use picket_proto::policy::Destination;
use picket_sidecar::{HostPermissions, InspectionOptions, OwnFiles};

use crate::api::Api;
use crate::reading::{self, AccessOptions};

const POLL: Duration = Duration::from_secs(1);
const MAX_CONCURRENT_READINGS: usize = 4;

#[derive(Default, clap::Args)]
pub struct Options {
    /// Run a server's command when a reviewer asks, though it is not approved yet
    #[arg(long)]
    pub allow_commands: bool,
    #[command(flatten)]
    pub access: AccessOptions,
}

pub async fn run(api: &Api, options: Options) -> anyhow::Result<()> {
    let stop = process::stop_signal()?;
    stop.run_until_cancelled(serve(api, options, |cause| tracing::warn!("{cause}")))
        .await;
    Ok(())
}

/// Claims and answers jobs for ever. `report_error` is called for each new failure of the control plane.
pub async fn serve(api: &Api, options: Options, report_error: fn(&str)) {
    let jobs = futures_util::stream::unfold(String::new(), async |mut last_error| {
        let job = next_job(api, &mut last_error, report_error).await;
        Some((job, last_error))
    });
    // Taken once, so that the folders are found again if a command has them moved.
    let own_files = options.access.own_files(&api.home);
    let answer_job = async |job: ReadingJob| {
        let answer = match read(api, &job, &options, &own_files).await {
            Ok(answer) => answer,
            Err(error) => ReadingAnswer {
                fault: Some(format!("{error:#}")),
                ..ReadingAnswer::default()
            },
        };
        if let Err(error) = api
            .post::<Nothing>(&["readings", &job.id.to_string(), "answer"], &answer)
            .await
        {
            report_error(&error.to_string());
        }
    };
    jobs.for_each_concurrent(MAX_CONCURRENT_READINGS, answer_job).await;
}

/// Polls until there is a job. An error that repeats `last_error` is not reported again.
async fn next_job(api: &Api, last_error: &mut String, report_error: fn(&str)) -> ReadingJob {
    loop {
        match api.post(&["readings", "claim"], &Nothing {}).await {
            Ok(Claimed { job: Some(job) }) => return job,
            Ok(_) => last_error.clear(),
            Err(error) => {
                let message = error.to_string();
                if message != *last_error {
                    report_error(&message);
                    *last_error = message;
                }
            }
        }
        tokio::time::sleep(POLL).await;
    }
}

async fn read(api: &Api, job: &ReadingJob, options: &Options, own_files: &OwnFiles) -> anyhow::Result<ReadingAnswer> {
    let entry = &job.entry;
    let advice = format!("run `picket server review {}` on your own machine", job.server);
    let is_command = matches!(entry.destination, Destination::Local { .. });
    ensure!(
        !is_command || options.allow_commands,
        "the reader was not started with --allow-commands; {advice}"
    );
    let is_personal = entry.auth.as_ref().is_some_and(|auth| auth.flow.is_personal());
    ensure!(!is_personal, "it takes a person's own token; {advice}");
    let permissions = reading::host_permissions(api, entry, &job.allow_private, &options.access).await?;
    let permissions = HostPermissions {
        own_files: own_files.clone(),
        ..permissions
    };
    let token = match &job.token {
        Some(token) => Some(token.clone()),
        None => reading::token::obtain(api, job.server.as_str(), entry, &permissions, &Default::default()).await?,
    };
    let inspection = InspectionOptions {
        token: token.as_ref(),
        may_be_exposed: job.may_be_exposed,
        workspace: None,
    };
    reading::inspect(&job.server, entry, &permissions, inspection).await
}
