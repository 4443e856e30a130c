//! `picket doctor`: checks this machine and the control plane, and changes nothing.

use std::net::TcpListener;
use std::time::Duration;

use anyhow::{Context, ensure};
use picket_control_plane::Addresses;
use picket_domain::model::Settings;
use picket_platform::files;
use picket_platform::isolation::{CONFINEMENT, Confinement};
use tokio::net::TcpStream;
use tokio::process::Command;

use crate::api::{self, Api};
use crate::home::{ADDRESSES, Home, RUNNING};
use crate::local::{self, Endpoints, postgres};
use crate::output::{self, Format, joined};

/// The first version with SQL function bodies and `idle_session_timeout`.
const OLDEST_POSTGRES: u32 = 14;
const MAX_SKEW_SECONDS: u64 = 30;
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    endpoints: Endpoints,
    /// A gRPC address that sidecars on this machine are to reach [default: that of the control plane in --dir]
    #[arg(long, env = "PICKET_CONTROL_PLANE", value_delimiter = ',', value_name = "URL")]
    control_plane: Vec<url::Url>,
    #[command(flatten)]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, serde::Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum Status {
    Ok,
    Wrong,
    /// Picket runs, but without some feature.
    Limited,
    Skipped,
}

/// The outcome of one check.
#[derive(serde::Serialize)]
struct Finding {
    check: &'static str,
    status: Status,
    detail: String,
}

impl Finding {
    fn new(check: &'static str, on_failure: Status, result: anyhow::Result<String>) -> Self {
        match result {
            Ok(detail) => Self {
                check,
                status: Status::Ok,
                detail,
            },
            Err(error) => Self {
                check,
                status: on_failure,
                detail: format!("{error:#}"),
            },
        }
    }

    fn skipped(check: &'static str, why: &str) -> Self {
        Self {
            check,
            status: Status::Skipped,
            detail: why.into(),
        }
    }

    fn show(&self) -> std::io::Result<()> {
        output::line(format!("{:<9}{:<10}{}", self.status, self.check, self.detail))
    }
}

async fn check_database(home: &Home, url: Option<&str>) -> anyhow::Result<String> {
    let (version, data) = match url {
        Some(url) => (picket_control_plane::database_version(url).await?, None),
        None => {
            let data = postgres::version(home)?;
            let printed = Command::new(postgres::find(data.as_deref())?.join("postgres"))
                .arg("--version")
                .output()
                .await?
                .stdout;
            (
                String::from_utf8_lossy(&printed)
                    .replace("postgres (PostgreSQL)", "")
                    .trim()
                    .into(),
                data,
            )
        }
    };
    let major: String = version.chars().take_while(char::is_ascii_digit).collect();
    ensure!(
        major.parse().is_ok_and(|number: u32| number >= OLDEST_POSTGRES),
        "Postgres is version {version}; install {OLDEST_POSTGRES} or later"
    );
    if let Some(data) = data.filter(|data| *data != major) {
        anyhow::bail!(
            "the data in {} is of Postgres {data}, and only {version} was found; install {data}",
            home.path().display()
        );
    }
    Ok(format!("version {version}"))
}

fn check_ports(endpoints: &Endpoints) -> anyhow::Result<String> {
    let flags = [
        ("--listen", endpoints.listen),
        ("--api", endpoints.api),
        ("--grpc", endpoints.grpc),
    ];
    for (flag, address) in flags {
        TcpListener::bind(address)
            .with_context(|| format!("{address} cannot be used; stop what has it, or give `up` another {flag}"))?;
    }
    Ok(format!("{} are free", joined(flags.map(|(_, address)| address))))
}

async fn check_hiding() -> anyhow::Result<String> {
    let advice = match CONFINEMENT {
        Confinement::Namespaces => {
            "a command with no `sandbox` starts only by an exception; allow unprivileged user namespaces"
        }
        Confinement::Seatbelt => "a command with no `sandbox` starts only by an exception",
        Confinement::Unavailable => "a command starts only by an exception",
    };
    picket_sidecar::check_hiding().await.context(advice)?;
    Ok("Picket's own files can be hidden from commands".into())
}

async fn check_sandbox() -> anyhow::Result<String> {
    let advice = match CONFINEMENT {
        Confinement::Namespaces | Confinement::Seatbelt => "a server with a `sandbox` cannot start",
        Confinement::Unavailable => "a server with a `sandbox` starts only by an exception, and then outside it",
    };
    picket_sidecar::check_sandbox().await.context(advice)?;
    let tool = if CONFINEMENT == Confinement::Seatbelt {
        "Seatbelt"
    } else {
        "bubblewrap"
    };
    Ok(format!("{tool} works"))
}

async fn check_grpc(url: &url::Url) -> anyhow::Result<String> {
    let address = format!(
        "{}:{}",
        url.host_str().unwrap_or_default(),
        url.port_or_known_default().unwrap_or_default()
    );
    let connected = tokio::time::timeout(TIMEOUT, TcpStream::connect(&address))
        .await
        .unwrap_or_else(|elapsed| Err(elapsed.into()));
    connected.with_context(|| {
        format!("sidecars cannot reach {address}; check that the control plane runs, and any firewall")
    })?;
    Ok(format!("{address} takes connections"))
}

async fn check_clock(api: &Api) -> anyhow::Result<String> {
    if let Some(fault) = api.sync_time().await? {
        anyhow::bail!("{fault}, so nothing is deleted for its age; run NTP on every machine");
    }
    let skew = (picket_control_plane::clock::wall().millis() - picket_control_plane::clock::now().millis()) / 1000;
    let way = if skew > 0 { "ahead of" } else { "behind" };
    ensure!(
        skew.unsigned_abs() <= MAX_SKEW_SECONDS,
        "this machine's is {} s {way} the registry's time; run NTP on it",
        skew.abs()
    );
    Ok(format!(
        "this machine's, the replica's and Postgres's are within {MAX_SKEW_SECONDS} s of the registry's time"
    ))
}

async fn check_control_plane(home: &Home) -> Vec<Finding> {
    let signed_in = async {
        let api = Api::find(home)?;
        let Settings { operator, roles, .. } = api.get(&["settings"]).await?;
        anyhow::Ok((
            format!("{} knows you as {operator} ({})", api::url(home)?, joined(roles)),
            api,
        ))
    };
    match signed_in.await {
        Ok((detail, api)) => vec![
            Finding::new("api", Status::Wrong, Ok(detail)),
            Finding::new("clock", Status::Wrong, check_clock(&api).await),
        ],
        Err(error) => vec![Finding::new("api", Status::Wrong, Err(error))],
    }
}

async fn check_all(home: &Home, endpoints: &Endpoints, mut grpc_urls: Vec<url::Url>) -> anyhow::Result<Vec<Finding>> {
    const ALREADY_STARTED: &str = "the control plane has been started already";
    const NOT_STARTED: &str = "run `picket up`, or set PICKET_API_URL";

    let has_api_variable = std::env::var_os("PICKET_API_URL").is_some();
    let is_remote = has_api_variable || !grpc_urls.is_empty();
    let is_up = home.join(RUNNING).exists();
    // A stopped `up` leaves its addresses behind, beside its lock file. That is not a fault.
    let is_started = is_up || has_api_variable || (api::url(home).is_ok() && !home.join("up.lock").exists());
    let unsupported = local::check_system().err().map(|error| error.to_string());
    let why_no_up = unsupported.as_deref().unwrap_or(ALREADY_STARTED);
    let needs_up = !is_remote && !is_started && unsupported.is_none();
    if let Some(addresses) = files::load::<Addresses>(&home.join(ADDRESSES))?
        && is_started
        && !is_remote
        && let Ok(url) = addresses.grpc_url.parse()
    {
        grpc_urls.push(url);
    }

    let mut findings = Vec::new();
    if needs_up || is_up || endpoints.database_url.is_some() {
        let result = check_database(home, endpoints.database_url.as_deref()).await;
        findings.push(Finding::new("postgres", Status::Wrong, result));
    } else {
        findings.push(Finding::skipped("postgres", why_no_up));
    }
    if needs_up {
        findings.push(Finding::new("ports", Status::Wrong, check_ports(endpoints)));
    } else {
        findings.push(Finding::skipped("ports", why_no_up));
    }
    findings.push(Finding::new("hiding", Status::Limited, check_hiding().await));
    findings.push(Finding::new("sandbox", Status::Limited, check_sandbox().await));
    for url in &grpc_urls {
        findings.push(Finding::new("grpc", Status::Wrong, check_grpc(url).await));
    }
    if is_started {
        findings.extend(check_control_plane(home).await);
    } else {
        findings.push(Finding::skipped("api", NOT_STARTED));
        findings.push(Finding::skipped("clock", NOT_STARTED));
    }
    Ok(findings)
}

pub async fn run(home: &Home, options: Options) -> anyhow::Result<()> {
    let findings = check_all(home, &options.endpoints, options.control_plane).await?;
    let mut wrong = Vec::new();
    for finding in &findings {
        options.format.one(finding, Finding::show)?;
        if finding.status == Status::Wrong {
            wrong.push(finding.check);
        }
    }
    ensure!(wrong.is_empty(), "fix these: {}", joined(wrong));
    Ok(())
}
