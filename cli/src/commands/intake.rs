//! Takes a server through the intake gate, and pins exactly what the reviewer was shown.

use anyhow::{bail, ensure};
use picket_domain::actor::{Actor, Permission};
use picket_domain::model::{Examination, Examine, Reading, Revision, ServerDetail, Settings};
use picket_guard::screening::Verdict;
use picket_mcp::definition::DefinitionKind;
use picket_proto::fingerprint::Definition;
use picket_proto::policy::Access;

use super::intake_report;
use super::server_view::show_entry;
use crate::api::Api;
use crate::output::{self, Format};
use crate::reading::{self, ReadOptions};
use crate::reason::Reason;
use crate::rollout;

#[derive(clap::Args)]
pub struct Target {
    name: String,
    #[command(flatten)]
    read_options: ReadOptions,
    #[command(flatten)]
    annotations: Annotations,
}

#[derive(Default, clap::Args)]
struct Annotations {
    /// Record that this tool changes nothing, whatever it says of itself
    #[arg(long, value_name = "TOOL")]
    read: Vec<String>,
    /// Record that this tool can change something, whatever it says of itself
    #[arg(long, value_name = "TOOL")]
    write: Vec<String>,
    /// Let the model see this tool or prompt (or `instructions`) though the screen refuses it; this is recorded
    #[arg(long = "override", requires = "reason", value_name = "NAME")]
    overrides: Vec<String>,
    /// Pin this definition though a review has rejected it; otherwise it stays held
    #[arg(long, requires = "reason", value_name = "NAME")]
    overturn: Vec<String>,
    #[command(flatten)]
    reason: Reason,
}

impl Annotations {
    fn apply_to(&self, mut reading: Reading) -> anyhow::Result<Reading> {
        for definition in &mut reading.definitions {
            let name = Definition::parse(definition.kind, &definition.text)?.name;
            let marked = |names: &[String]| definition.kind == DefinitionKind::Tool && names.contains(&name);
            definition.access = if marked(&self.write) {
                Some(Access::Write)
            } else if marked(&self.read) {
                Some(Access::Read)
            } else {
                None
            };
            definition.override_reason = if self.overrides.contains(&name) {
                self.reason.text.clone()
            } else {
                None
            };
            definition.overturn = self.overturn.contains(&name);
        }
        Ok(reading)
    }

    /// Fails if a flag names a definition that it cannot apply to.
    fn check(
        &self,
        Examination {
            report, definitions, ..
        }: &Examination,
    ) -> anyhow::Result<()> {
        for tool in self.read.iter().chain(&self.write) {
            let is_offered = definitions
                .iter()
                .any(|definition| definition.kind == DefinitionKind::Tool && definition.name == *tool);
            ensure!(is_offered, "{} has no tool {tool:?}", report.server);
        }
        for name in &self.overrides {
            let is_refused = definitions
                .iter()
                .any(|definition| definition.name == *name && definition.verdict == Verdict::Refuse);
            ensure!(
                is_refused,
                "the screen refuses nothing of {} that is named {name:?}",
                report.server
            );
        }
        for name in self.read.iter().chain(&self.write).chain(&self.overrides) {
            let is_held = definitions
                .iter()
                .any(|definition| definition.name == *name && definition.stays_held);
            ensure!(
                !is_held,
                "{name:?} has been rejected as it now is, so it cannot be marked without --overturn"
            );
        }
        for name in &self.overturn {
            let is_rejected = definitions
                .iter()
                .any(|definition| definition.name == *name && definition.rejection.is_some());
            ensure!(
                is_rejected,
                "{} offers nothing rejected that is named {name:?}",
                report.server
            );
        }
        Ok(())
    }
}

/// Fetches a server and the settings, if the operator has the permission for it. That is checked first, so that no
/// command is run for nothing.
async fn load_server(api: &Api, name: &str, permission: Permission) -> anyhow::Result<(ServerDetail, Settings)> {
    let settings: Settings = api.get(&["settings"]).await?;
    let detail: ServerDetail = api.get(&["servers", name]).await?;
    let actor = Actor {
        name: settings.operator.clone(),
        roles: settings.roles.clone(),
        team_roles: settings.team_roles.clone(),
        ..Actor::default()
    };
    if !actor.can_somewhere(permission) {
        actor.require(permission)?;
    }
    actor.require_for(permission, detail.server.spec.owner.as_ref(), &format!("server {name}"))?;
    Ok((detail, settings))
}

/// Whether the control plane records that this operator has seen a reading.
#[derive(PartialEq)]
enum Remember {
    Yes,
    No,
}

/// Reads the server, and has the control plane check the reading against the intake gate.
async fn examine(
    api: &Api,
    target: &Target,
    detail: &ServerDetail,
    settings: &Settings,
    remember: Remember,
) -> anyhow::Result<(Reading, Examination)> {
    reading::ask_consent(detail, &target.read_options)?;
    let live_reading = reading::read(api, detail, settings, &target.read_options).await?;
    let request = Examine {
        reading: target.annotations.apply_to(live_reading)?,
        remember: remember == Remember::Yes,
    };
    let examination = api.post(&["servers", &target.name, "examine"], &request).await?;
    target.annotations.check(&examination)?;
    Ok((request.reading, examination))
}

fn show(examination: &Examination) -> std::io::Result<()> {
    for definition in &examination.definitions {
        intake_report::show_definition(definition)?;
    }
    output::line("")?;
    intake_report::show(&examination.report)
}

pub async fn review(api: &Api, target: &Target, markdown: bool, format: Format) -> anyhow::Result<()> {
    let (detail, settings) = load_server(api, &target.name, Permission::Prepare).await?;
    if !format.json && !markdown {
        show_entry(&detail.server, detail.candidate())?;
    }
    let (_, examination) = examine(api, target, &detail, &settings, Remember::Yes).await?;
    if format.json {
        for seen in &examination.definitions {
            format.one(seen, intake_report::show_definition)?;
        }
        return format.one(&examination.report, intake_report::show);
    }
    if markdown {
        output::lines(&intake_report::markdown(&examination.report, &examination.definitions))?;
    } else {
        show(&examination)?;
    }
    for obstacle in &examination.obstacles {
        output::note(obstacle);
    }
    Ok(())
}

/// Approves one of Picket's own examples, with nobody asked.
pub async fn approve_example(api: &Api, name: &str) -> anyhow::Result<()> {
    let (detail, settings) = load_server(api, name, Permission::Administer).await?;
    let live_reading = reading::read(api, &detail, &settings, &ReadOptions::default()).await?;
    let reason = Reason::new("one of Picket's own examples");
    api.change::<Revision>(&["servers", name, "approve"], &live_reading, &reason)
        .await?;
    Ok(())
}

pub async fn approve(api: &Api, target: &Target, expected: Option<String>) -> anyhow::Result<()> {
    let name = &target.name;
    let is_unattended = target.read_options.yes;
    let (detail, settings) = load_server(api, name, Permission::Review).await?;
    show_entry(&detail.server, detail.candidate())?;
    let remember = if is_unattended { Remember::No } else { Remember::Yes };
    let (reading, examination) = examine(api, target, &detail, &settings, remember).await?;
    show(&examination)?;
    let Examination {
        report,
        last_seen,
        obstacles,
        definitions,
    } = examination;
    ensure!(
        obstacles.is_empty(),
        "{name} cannot be approved yet:\n{}",
        obstacles.join("\n")
    );
    // With --yes nobody reads what has just been printed, so it must be what they read before.
    match expected.or(last_seen.filter(|_| is_unattended)) {
        Some(seen) if seen != report.seen => {
            bail!(
                "{name} is no longer as it was reviewed, so nothing was approved; run `picket server review \
                 {name}` again"
            )
        }
        None if is_unattended && report.strict => {
            bail!("--yes approves only what you have seen; run `picket server review {name}` first, or give --expect")
        }
        _ => output::confirm(&format!("Approve {name} with the definitions above?"), is_unattended)?,
    }
    let Revision { revision } = api
        .change(&["servers", name, "approve"], &reading, &target.annotations.reason)
        .await?;
    output::line(format!(
        "Approved {name}. Definitions pinned, with its version: {}.",
        report.pins.len()
    ))?;
    for definition in definitions.iter().filter(|definition| definition.stays_held) {
        output::note(format!(
            "What was rejected of {:?} stays held; --overturn would pin it.",
            definition.name
        ));
    }
    if detail.server.disconnect.is_some() {
        output::note(format!("It stays disconnected until `picket reconnect {name}`."));
    }
    if detail.server.profiles.is_empty() {
        output::note(
            "No agent can use it until a Profile lists it in `servers`; `picket review list` shows any that waits to.",
        );
    }
    rollout::wait_for_connected(api, revision).await
}
