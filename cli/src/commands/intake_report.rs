//! The intake report, for a terminal and in Markdown.

use std::io;

use picket_domain::export::markdown::{block, table, text};
use picket_domain::registry::gate::{Answer, Exception, Line, Report, Seen, Status};
use picket_domain::registry::{diff, labels};

use crate::output::{self, joined};

fn title(answer: &Answer) -> String {
    format!(
        "{}{}",
        answer.number.map(|number| format!("{number}. ")).unwrap_or_default(),
        answer.question
    )
}

fn evidence_text(line: &Line) -> String {
    match line.status {
        Status::Open => format!("Open: {}", line.text),
        Status::Warning => format!("Warning: {}", line.text),
        _ => line.text.clone(),
    }
}

fn exception_text(exception: &Exception) -> String {
    format!(
        "Exception until {}, granted by {}: {}",
        exception.until, exception.granted_by, exception.reason
    )
}

fn examiner_text(report: &Report) -> String {
    let by = &report.examined_by;
    let at = report.examined_at;
    let settings = if report.strict { "strict" } else { "advisory" };
    format!(
        "Examined by {by} at {at}, under {settings} settings. Submitted by {}.",
        joined(&report.submitted_by)
    )
}

fn totals(report: &Report) -> String {
    let checks_with = |status: Status| joined(report.with(status).map(|answer| answer.check));
    format!(
        "Open: {}. Excepted: {}. With warnings: {}.",
        checks_with(Status::Open),
        checks_with(Status::Excepted),
        checks_with(Status::Warning)
    )
}

fn rejection(seen: &Seen) -> Option<String> {
    let rejection = seen.rejection.as_ref()?;
    let outcome = if seen.stays_held {
        "it stays held"
    } else {
        "this overturns that"
    };
    let reason = rejection
        .reason
        .as_ref()
        .map(|reason| format!(" ({reason})"))
        .unwrap_or_default();
    Some(format!(
        "Rejected by {} at {} in review {}{reason}; {outcome}.",
        rejection.by, rejection.at, rejection.review
    ))
}

pub fn show_definition(seen: &Seen) -> io::Result<()> {
    output::line("")?;
    output::line(format!("{} {} ({}, {})", seen.kind, seen.name, seen.state, seen.access))?;
    if let Some(line) = rejection(seen) {
        output::line(format!("  {line}"))?;
    }
    if let Some(labels) = &seen.labels {
        output::line(format!("  Labels: {}", labels::describe(labels)))?;
    }
    output::lines(&diff::lines(seen.previous.as_deref(), &seen.definition))?;
    for finding in &seen.findings {
        output::screen_finding(finding)?;
    }
    for gap in &seen.schema_gaps {
        output::line(format!("  Note: {gap}"))?;
    }
    for mend in &seen.mends {
        output::line(format!("  Mended for clients: {mend}"))?;
    }
    Ok(())
}

pub fn show(report: &Report) -> io::Result<()> {
    output::line(format!("Intake report on {}", report.server))?;
    output::line(examiner_text(report))?;
    for answer in &report.answers {
        output::lines(&format!(
            "\n{:<9}{} [{}]",
            answer.status.as_str().to_uppercase(),
            title(answer),
            answer.check
        ))?;
        for line in &answer.evidence {
            output::line(format!("{:9}{}", "", evidence_text(line)))?;
            for exhibit_line in line.exhibit.as_deref().unwrap_or_default().lines() {
                output::line(format!("{:9}| {exhibit_line}", ""))?;
            }
        }
        if let Some(exception) = &answer.exception {
            output::line(format!("{:9}{}", "", exception_text(exception)))?;
        }
    }
    output::lines(&format!("\n{}\nReading {}", totals(report), report.seen))
}

/// The report in Markdown. Without `definitions`, it lists only their fingerprints.
pub fn markdown(report: &Report, definitions: &[Seen]) -> String {
    let pretty = |text: &str| block(diff::pretty(text).trim_end());
    let mut parts = vec![
        format!("# Intake report on {}", report.server),
        format!(
            "{} {} Reading `{}`.",
            text(examiner_text(report)),
            totals(report),
            report.seen
        ),
        table(
            ["Question", "Check", "Status"],
            report
                .answers
                .iter()
                .map(|answer| [title(answer), answer.check.to_string(), answer.status.to_string()]),
        ),
    ];
    for answer in &report.answers {
        parts.push(format!("## {} ({})", title(answer), answer.status));
        for line in &answer.evidence {
            parts.push(format!("- {}", text(evidence_text(line))));
            if let Some(exhibit) = &line.exhibit {
                parts.push(block(exhibit));
            }
        }
        if let Some(exception) = &answer.exception {
            parts.push(format!("- {}", text(exception_text(exception))));
        }
    }
    parts.extend([
        "## Entry".into(),
        pretty(&report.spec),
        "## Definitions".into(),
        table(["Kind", "Name", "Fingerprint"], report.pins.clone()),
    ]);
    for seen in definitions {
        parts.push(format!(
            "### {} {} ({}, {})",
            seen.kind,
            text(&seen.name),
            seen.state,
            seen.access
        ));
        if let Some(rejection) = rejection(seen) {
            parts.push(text(rejection));
        }
        if let Some(labels) = &seen.labels {
            parts.push(format!("Labels: {}", text(labels::describe(labels))));
        }
        match &seen.previous {
            Some(old) => parts.push(block(&diff::lines(Some(old), &seen.definition))),
            None => parts.push(pretty(&seen.definition)),
        }
        for mend in &seen.mends {
            parts.push(format!("- Mended for clients: {}", text(mend)));
        }
        for finding in &seen.findings {
            parts.push(format!(
                "- The screen: {} ({}): {}",
                finding.verdict.as_str(),
                text(&finding.rule),
                text(&finding.span)
            ));
        }
    }
    parts
        .iter()
        .map(|part| part.trim_end())
        .collect::<Vec<_>>()
        .join("\n\n")
}
