//! `picket join`: signs the person in, enrols this machine, starts its sidecar, and points their clients at it.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use picket_domain::model::{Join, JoinProof, Joined, Served, Unattended};
use picket_platform::files;
use picket_proto::names::ProfileName;
use picket_sidecar::{ServerState, Status};
use url::Url;

use super::machine::{self, Machine};
use super::{leave, service, status};
use crate::api::Api;
use crate::clients::supplied_secrets::{Secrets, Supplied};
use crate::clients::takeover::Plan;
use crate::home::Home;
use crate::input;
use crate::output::{self, note};
use crate::sign_in::{self, SignedIn};

const ENROL_TIMEOUT: Duration = Duration::from_secs(20);
/// For servers to start. A first start may fetch a package.
const SERVERS_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub struct Options {
    /// The control plane's address [default: the one that this machine has joined]
    url: Option<String>,
    /// Which profile, if your groups give several
    #[arg(long, value_name = "NAME")]
    profile: Option<ProfileName>,
    /// For device management: a token from `picket fleet token --laptops`, or - for standard input, in place of a sign-in
    #[arg(long, requires = "person", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// With --token-file: whose machine this is, as the identity provider names them
    #[arg(long, requires = "token_file", value_name = "NAME")]
    person: Option<String>,
    /// The loopback address that the browser comes back to from your identity provider [default: a free port]
    #[arg(long, conflicts_with = "token_file", value_name = "ADDR")]
    callback: Option<SocketAddr>,
}

/// The address in its usual spelling. A bare host means HTTPS, and a link to the console will do.
fn parse_url(text: &str) -> anyhow::Result<Url> {
    let scheme = if text.contains("://") { "" } else { "https://" };
    let url = picket_mcp::uri::safe_url(&format!("{scheme}{text}"));
    let mut url = url.with_context(|| format!("{text:?} is not an address like https://picket.example.com"))?;
    let base = url.path().split("/console").next().unwrap_or_default().to_owned();
    url.set_path(&base);
    url.set_query(None);
    url.set_fragment(None);
    Ok(url)
}

async fn prove_owner(api: &Api, options: &Options) -> anyhow::Result<JoinProof> {
    if let (Some(file), Some(person)) = (&options.token_file, &options.person) {
        return Ok(JoinProof::Unattended(Unattended {
            token: input::token(file)?,
            person: person.clone(),
        }));
    }
    Ok(
        match sign_in::in_browser(api, options.callback, "cannot sign in").await? {
            SignedIn::Token(token) => JoinProof::SignIn(token),
            SignedIn::Code(code) => JoinProof::Code(code),
        },
    )
}

pub async fn run(home: &Home, options: Options) -> anyhow::Result<()> {
    let _lock = machine::lock(home)?;
    let earlier = Machine::load(home)?;
    let given = options.url.as_ref().or(earlier.as_ref().map(|machine| &machine.url));
    let url = parse_url(given.context("give the control plane's address: `picket join https://HOST`")?)?;
    let address = url.as_str().trim_end_matches('/').to_owned();
    if let Some(earlier) = earlier.as_ref().filter(|machine| machine.url != address) {
        bail!("this machine has joined {}; run `picket leave` first", earlier.url);
    }

    let api = Api::new(home, &address, "".into())?;
    let request = Join {
        proof: prove_owner(&api, &options).await?,
        profile: options.profile,
        sidecar: earlier
            .as_ref()
            .and_then(|machine| picket_sidecar::sidecar_of(&machine.state_dir(home))),
    };
    let joined: Joined = api.post(&["join"], &request).await?;

    let mut machine = match earlier {
        Some(earlier) if joined.is_renewal => earlier,
        Some(earlier) => with_new_sidecar(home, earlier).await?,
        None => {
            let mut machine = Machine::default();
            machine.use_new_state_dir();
            machine
        }
    };
    let host = url.host_str().unwrap_or_default();
    let default_fleet_url = format!("https://{host}:{}", joined.fleet_port);
    machine.fleet_url = joined.fleet_url.clone().unwrap_or(default_fleet_url);
    machine.url = address;
    machine.is_leaving = false;
    machine.keep_variables();

    let mut plans = plan_takeovers(home, &mut machine, &joined.served)?;
    if let Err(error) = start_sidecar(home, &machine, &joined).await {
        files::remove(&machine::token_file(home))?;
        let has_enrolled = picket_sidecar::sidecar_of(&machine.state_dir(home)).is_some();
        if machine.takeovers.is_empty() && !has_enrolled {
            leave::retire_sidecar(home, &machine).await?;
            machine.remove(home)?;
        }
        return Err(error.context("no client's settings were changed"));
    }
    keep_what_does_not_run(home, &machine, &mut plans).await?;
    take_over(home, &mut machine, plans)?;
    report(home, &machine).await
}

/// For another person, another profile, or a machine that has been revoked.
async fn with_new_sidecar(home: &Home, mut machine: Machine) -> anyhow::Result<Machine> {
    machine.is_leaving = true;
    machine.save(home)?;
    if !leave::retire_sidecar(home, &machine).await? {
        let kept = machine.state_dir(home);
        note(format!("Audit records that were not sent stay in {}.", kept.display()));
    }
    machine.use_new_state_dir();
    Ok(machine)
}

/// Reads the clients' settings, and stores the secrets that the sidecar needs for their servers.
fn plan_takeovers(home: &Home, machine: &mut Machine, served: &Served) -> anyhow::Result<Vec<Plan>> {
    let mut secrets = Secrets::default();
    for (file, source) in &machine.secrets {
        if let Ok(value) = std::fs::read_to_string(machine::secrets_dir(home).join(file)) {
            let source = source.clone();
            secrets.0.insert(file.clone(), Supplied { value, source });
        }
    }
    for takeover in &machine.takeovers {
        for name in takeover.unserved(served) {
            note(format!(
                "{} no longer has {name}, since your profile does not serve it now.",
                takeover.client
            ));
        }
    }
    let mut plans = Vec::new();
    for plan in Plan::for_each_client(served, &mut secrets) {
        match plan {
            Ok(plan) => plans.push(plan),
            Err(error) => note(format!("{error:#}. That client is left as it is.")),
        }
    }
    for (file, supplied) in &secrets.0 {
        machine.secrets.insert(file.clone(), supplied.source.clone());
    }
    machine.save(home)?;
    for (file, Supplied { value, .. }) in secrets.0 {
        files::write(&machine::secrets_dir(home).join(file), value)?;
    }
    Ok(plans)
}

async fn start_sidecar(home: &Home, machine: &Machine, joined: &Joined) -> anyhow::Result<()> {
    let state_dir = machine.state_dir(home);
    let token_file = machine::token_file(home);
    files::write(&token_file, joined.token.expose())?;
    service::stop(&state_dir, false).await?;
    if !service::install(home)? {
        note("This system has no service manager for you, so the sidecar starts when a client needs it.");
        service::start(home, machine)?;
    }
    let is_enrolled = |status: &Status| status.is_connected && status.refusal.is_none() && !token_file.exists();
    let Some(status) = service::wait_for(&state_dir, ENROL_TIMEOUT, is_enrolled).await else {
        bail!("the sidecar does not start: {}", service::last_words(home));
    };
    if let Some(error) = status.connection_error.as_ref().filter(|_| !status.is_connected) {
        bail!(
            "the sidecar cannot connect to {} ({error}); whoever runs Picket can set that address with --fleet-url",
            machine.fleet_url
        );
    }
    ensure!(
        is_enrolled(&status),
        "the sidecar cannot serve: {}",
        status.refusal.unwrap_or_else(|| service::last_words(home))
    );
    Ok(())
}

/// A server that the sidecar cannot run on this machine stays with its client.
async fn keep_what_does_not_run(home: &Home, machine: &Machine, plans: &mut [Plan]) -> anyhow::Result<()> {
    let is_settled = |status: &Status| {
        let mut starting = status
            .servers
            .iter()
            .filter(|server| server.state == ServerState::Starting);
        !starting.any(|server| plans.iter().any(|plan| plan.waits_for(&server.name)))
    };
    let state_dir = machine.state_dir(home);
    let waiting = service::wait_for(&state_dir, SERVERS_TIMEOUT, is_settled);
    let status = output::with_progress("starting your servers", waiting).await;
    let status = status.with_context(|| format!("the sidecar has stopped: {}", service::last_words(home)))?;
    for server in status.servers {
        let why = match server.state {
            ServerState::Ready => continue,
            ServerState::Starting => "it has not started in time".to_owned(),
            ServerState::Missing => server.problem.unwrap_or_default(),
        };
        for plan in &mut *plans {
            plan.keep(&server.name, &why);
        }
    }
    Ok(())
}

fn take_over(home: &Home, machine: &mut Machine, plans: Vec<Plan>) -> anyhow::Result<()> {
    let program = service::own_program()?.display().to_string();
    let arguments = service::arguments(home, "shim");
    if plans.is_empty() {
        note("No client's settings were found. Run `picket join` again once you have installed one.");
    }
    for plan in plans {
        let before = machine.takeovers.clone();
        // How to undo an edit is on disk before the edit is.
        let edited = plan
            .prepare(&program, &arguments, &mut machine.takeovers)
            .and_then(|edit| {
                machine.save(home)?;
                edit.write()
            });
        match edited {
            Ok(summary) => output::line(summary)?,
            Err(error) => {
                note(format!("{error:#}. That client is left as it is."));
                machine.takeovers = before;
                machine.save(home)?;
            }
        }
        for text in &plan.notes {
            note(text);
        }
    }
    Ok(())
}

async fn report(home: &Home, machine: &Machine) -> anyhow::Result<()> {
    let state_dir = machine.state_dir(home);
    let status = service::status(&state_dir).await;
    let status = status.with_context(|| format!("the sidecar has stopped: {}", service::last_words(home)))?;
    output::line("")?;
    Ok(status::print(home, machine, &status)?)
}
