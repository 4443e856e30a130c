//! `picket up`: Postgres, the control plane and one sidecar, each its own process.

mod seed;
mod welcome;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use picket_control_plane::Addresses;
use picket_control_plane::rest::NewSettings;
use picket_domain::model::{Intake, Server, Settings};
use picket_platform::{files, process, user};
use picket_proto::probe::INTERNAL;
use picket_proto::token::Secret;
use picket_sidecar::Ready;
use tokio::process::Command;

use crate::api::Api;
use crate::commands::apply;
use crate::home::{ADDRESSES, ADMIN_TOKEN, Home, RUNNING, Running};
use crate::local::children::Children;
use crate::local::{self, CONSOLE_KEY_VARIABLE, DATABASE_URL, Endpoints, enrolment, postgres};
use crate::{output, reader, rollout};

const CONTROL_PLANE_GRACE: Duration = Duration::from_secs(2);
const SIDECAR_GRACE: Duration = Duration::from_secs(4);

#[derive(clap::Args)]
pub struct Options {
    /// A registry file to apply on every start; it approves nothing [default: the example servers, approved]
    #[arg(short, long = "file", value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    endpoints: Endpoints,
    /// Whether approval needs every intake answer and a second person, and loosening needs a review
    #[arg(
        long,
        env = "PICKET_INTAKE",
        default_value = "advisory",
        value_name = "strict|advisory"
    )]
    intake: Intake,
    /// POST to this address when a call or a review waits, and as sunsets come
    #[arg(long, env = "PICKET_WEBHOOK_URL", hide_env_values = true, value_name = "URL")]
    webhook_url: Option<String>,
}

pub async fn run(home: &Home, options: Options) -> anyhow::Result<()> {
    local::check_system()?;
    let stop = process::stop_signal()?;
    for (flag, address) in [("--listen", options.endpoints.listen), ("--api", options.endpoints.api)] {
        let advice = "to serve other machines, run `picket serve` and `picket sidecar` with TLS";
        ensure!(
            address.ip().is_loopback(),
            "{flag} {address} is routable, and `up` has no TLS; {advice}"
        );
    }
    files::private_dir(home.path())?;
    let _lock = files::lock(
        &home.join("up.lock"),
        "another `picket up`; stop it, or choose another --dir",
    )?;
    files::remove(&home.join(RUNNING))?;
    let Some(mut children) = stop.run_until_cancelled(Children::acquire(home)).await.transpose()? else {
        return Ok(());
    };
    let serve = async {
        let api = start(home, options, &mut children).await?;
        let options = reader::Options {
            allow_commands: true,
            ..Default::default()
        };
        // The reader's errors are dropped, since `watch` reports a control plane that has ended.
        tokio::select! {
            () = children.watch() => {}
            () = reader::serve(&api, options, |_| ()) => {}
        }
        anyhow::Ok(())
    };
    let result = stop.run_until_cancelled(serve).await.unwrap_or(Ok(()));
    let removed = files::remove(&home.join(RUNNING));
    children.stop().await;
    result?;
    removed
}

/// Starts every part. Returns a client of the API that has the reader's token.
async fn start(home: &Home, options: Options, children: &mut Children) -> anyhow::Result<Api> {
    let registry_files = apply::read(&options.files)?;
    let is_output_private = welcome::make_output_private(home)?;
    let database = match &options.endpoints.database_url {
        Some(url) => url.as_str().into(),
        None => output::with_progress("starting Postgres", postgres::start(home, children)).await?,
    };
    home.save_secret(DATABASE_URL, &database)?;

    let admin_token = home.load_or_create_secret(ADMIN_TOKEN, "admin")?;
    let reader_token = Secret::generate("reader");
    let console_key = Secret::generate("console");
    let mut serve = control_plane_command(home, &options)?;
    serve.env("PICKET_DATABASE_URL", database.expose());
    serve.env("PICKET_READER_TOKEN", reader_token.expose());
    serve.env(CONSOLE_KEY_VARIABLE, console_key.expose());
    let (control_plane_pid, Addresses { api_url, grpc_url }) = local::start_part(
        children,
        "control plane",
        &mut serve,
        CONTROL_PLANE_GRACE,
        &home.join(ADDRESSES),
    )
    .await?;

    let api = Api::new(home, &api_url, admin_token)?;
    seed::registry(home, &api, registry_files, options.intake).await?;
    let has_examples = options.files.is_empty();
    let groups = if has_examples {
        Some(vec![picket_examples::RESPONDERS.into()])
    } else {
        None
    };
    let mcp_token = seed::caller_token(home, &api, groups).await?;

    let (sidecar_pid, Ready { mcp_url }) = start_sidecar(&api, &grpc_url, &options.endpoints, children).await?;
    // After a crash the sidecar starts from the policy that it stored, which the files may have outdated.
    rollout::wait_for_connected(&api, i64::MAX).await?;

    let mcp_url = mcp_url.context("the sidecar gave no address")?;
    let _: Settings = api
        .post(
            &["settings"],
            &NewSettings {
                sidecar_url: mcp_url.clone(),
            },
        )
        .await?;
    let console_url = format!("{api_url}/console/sign-in?key={}", console_key.expose());
    let running = Running {
        mcp_url,
        mcp_token,
        api_url,
        grpc_url,
        console_url,
        sidecar_pid,
        control_plane_pid,
    };
    let servers = api.list::<Server>(&["servers"]).await?;
    files::save(&home.join(RUNNING), &running)?;
    welcome::print(home, &running, &servers, is_output_private)?;
    Api::new(home, &running.api_url, reader_token)
}

/// The command that runs the control plane, without the secrets that `up` makes for it.
fn control_plane_command(home: &Home, options: &Options) -> anyhow::Result<Command> {
    let operator = user::current_name().unwrap_or_else(|| "admin".into());
    let mut serve = local::picket_command("serve")?;
    serve.env_remove("PICKET_TOKEN");
    serve.args(["--api", &options.endpoints.api.to_string()]);
    serve.args(["--grpc", &options.endpoints.grpc.to_string()]);
    serve.args(["--admin-name", &operator]);
    serve.arg("--dir").arg(home.path());
    serve.args(["--intake", options.intake.as_str(), "--open-catalog"]);
    if std::env::var_os("PICKET_ALLOW_PRIVATE").is_none() {
        serve.args(["--allow-private", &INTERNAL.join(",")]);
    }
    if let Some(url) = &options.webhook_url {
        serve.env("PICKET_WEBHOOK_URL", url);
    }
    Ok(serve)
}

/// Returns the sidecar's process id and its address.
async fn start_sidecar(
    api: &Api,
    grpc_url: &str,
    endpoints: &Endpoints,
    children: &mut Children,
) -> anyhow::Result<(u32, Ready)> {
    let home = &api.home;
    enrolment::write_join_token(home, api).await?;
    let ready_file = home.join("sidecar.json");
    let mut sidecar = local::sidecar_command()?;
    sidecar.args(local::sidecar_flags(api, grpc_url)?);
    sidecar.args(["--listen", &endpoints.listen.to_string()]);
    sidecar.arg("--join-token-file").arg(home.join(enrolment::JOIN_TOKEN));
    sidecar.arg("--state-dir").arg(home.join("sidecar"));
    sidecar.arg("--ready-file").arg(&ready_file);
    local::start_part(children, "sidecar", &mut sidecar, SIDECAR_GRACE, &ready_file).await
}
