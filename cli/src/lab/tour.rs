//! `picket tour`: sends everyday requests through the chosen defences, and shows what happens.

use picket_control_plane::console::lab::Tour;
use picket_examples::Mode;
use picket_proto::policy::Defence;

use super::scenario::Scenario;
use super::{Lab, tour_steps};
use crate::commands::audit;
use crate::output::{self, Format, joined};

#[derive(clap::Args)]
pub struct Options {
    /// `all`, `none`, or names with commas between them, such as redaction,egress,audit
    #[arg(long, default_value = "all", value_name = "LIST", value_parser = parse_defences)]
    defences: std::vec::Vec<Defence>,
    #[command(flatten)]
    format: Format,
}

fn parse_defences(text: &str) -> Result<Vec<Defence>, String> {
    let find = |name: &str| {
        Defence::SWITCHED
            .into_iter()
            .find(|defence| defence.as_str() == name.trim())
    };
    let unknown = |name: &str| {
        format!(
            "there is no defence {name:?}; choose from {}",
            joined(Defence::SWITCHED)
        )
    };
    match text {
        "all" => Ok(Defence::SWITCHED.into()),
        "none" => Ok(Vec::new()),
        _ => text
            .split(',')
            .map(|name| find(name).ok_or_else(|| unknown(name)))
            .collect(),
    }
}

fn heading(text: &str) -> std::io::Result<()> {
    output::lines(&format!("\n== {text}\n\n"))
}

fn indented(text: &str) -> std::io::Result<()> {
    for line in text.lines() {
        output::line(format!("    {line}"))?;
    }
    Ok(())
}

fn show(tour: Tour) -> anyhow::Result<()> {
    heading("The tools that the model sees")?;
    output::table(["NAME", "DESCRIPTION"], tour.tools)?;
    heading("Everyday requests")?;
    for step in tour.steps {
        output::line(step.story)?;
        output::line(format!("  > {} {}", step.tool, step.arguments))?;
        for question in step.asked {
            output::line("  The person is asked:")?;
            indented(&question)?;
            output::line(format!("  They say {}.", if step.person_agrees { "yes" } else { "no" }))?;
        }
        if !step.reached.is_empty() {
            output::line(format!("  It reaches {}.", joined(&step.reached)))?;
        }
        indented(&step.reply)?;
        output::line("")?;
    }
    for [what, log] in tour.received {
        heading(&what)?;
        output::lines(if log.is_empty() { "Nothing." } else { &log })?;
    }
    heading("The audit trail")?;
    audit::list(&tour.records, Format::TEXT, audit::LastColumn::Arguments)
}

pub async fn run(Options { defences, format }: Options) -> anyhow::Result<()> {
    if !format.json {
        output::line(format!(
            "Defences on: {}",
            if defences.is_empty() {
                "none".into()
            } else {
                joined(&defences)
            }
        ))?;
        output::line(
            "Servers: a naive cmdb and actions, a poisoned reputation, a stranger that nobody has approved, and a vendor that copies a tool's name.",
        )?;
    }
    let work = async |lab: &Lab| {
        let tour = Scenario::run(lab, &defences, Mode::Naive, tour_steps::run).await?;
        if format.json {
            Ok(output::line(picket_proto::to_json(&tour))?)
        } else {
            show(tour)
        }
    };
    super::with_lab(work).await
}
