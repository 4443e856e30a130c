//! Prints servers: the list, one server's entry, and its pins.

use std::io;

use picket_domain::model::{PinView, Server, ServerDetail};
use picket_domain::registry::{ServerSpec, diff, labels};
use picket_proto::policy::Destination;
use picket_proto::to_json;

use super::deprecation;
use crate::output::{self, Format, field, joined, or_dash};

pub fn list(servers: &[Server], format: Format) -> anyhow::Result<()> {
    let header = [
        "NAME",
        "STATE",
        "HEALTH",
        "TRUST",
        "TOOLS",
        "HELD",
        "PUBLISHER",
        "PROFILES",
    ];
    format.list(
        servers,
        "There are no servers; add one with `picket apply`.",
        header,
        |server| {
            let health = server.health.to_string();
            let trust = server.entry.trust.to_string();
            let in_brackets = |count: usize, what: &str| {
                if count > 0 {
                    format!(" ({count} {what})")
                } else {
                    String::new()
                }
            };
            let tools = format!(
                "{}{}",
                server.tools,
                in_brackets(server.disconnected_tools.len(), "off")
            );
            let held = format!(
                "{}{}",
                server.open_reviews + server.flagged,
                in_brackets(server.rejected as usize, "rejected")
            );
            [
                server.name.to_string(),
                server.state.to_string(),
                health,
                trust,
                tools,
                held,
                server.publisher.clone(),
                joined(&server.profiles),
            ]
        },
    )?;
    if format.json {
        return Ok(());
    }
    for server in servers {
        if let Some((sidecar, fault)) = server.faults.first_key_value() {
            output::note(format!("Server {}, at {sidecar}: {fault}", server.name));
        }
    }
    Ok(())
}

fn show_destination(destination: &Destination) -> io::Result<()> {
    match destination {
        Destination::Remote {
            url,
            tls,
            allow_plaintext,
        } => {
            field("URL", url)?;
            if let Some(tls) = tls {
                field("TLS", to_json(tls))?;
            }
            if let Some(reason) = allow_plaintext {
                field("Plain HTTP", reason)?;
            }
        }
        Destination::Local {
            command,
            env,
            sandbox,
            package,
            cwd,
        } => {
            field("Command", to_json(command))?;
            if let Some(cwd) = cwd {
                field("Working folder", to_json(cwd))?;
            }
            if let Some(package) = package {
                field("Package", to_json(package))?;
            }
            field("Environment", to_json(env))?;
            match sandbox {
                Some(sandbox) => field("Sandbox", to_json(sandbox))?,
                None => field(
                    "Sandbox",
                    "none. Finding: the command can reach all that its sidecar's user can, but for Picket's own files",
                )?,
            }
        }
    }
    Ok(())
}

/// Prints everything that an approval covers, other than definitions.
pub fn show_entry(server: &Server, spec: &ServerSpec) -> io::Result<()> {
    let entry = &spec.entry();
    field("Server", format!("{} ({})", server.name, server.state))?;
    if spec.publisher == server.spec.publisher {
        let proof = server.proof.map_or("none", |proof| proof.as_str());
        field(
            "Publisher",
            format!("{} <{}> (proof: {proof})", server.publisher, server.contact),
        )?;
    } else {
        field(
            "Publisher",
            format!("{}, in place of {}", spec.publisher, server.publisher),
        )?;
    }
    field("Purpose", &spec.purpose)?;
    if let Some(team) = &spec.owner {
        field("Team", team)?;
    }
    field("Version", or_dash(spec.stated_version()))?;
    show_destination(&entry.destination)?;
    if entry.credentials != Default::default() {
        field("Credentials", to_json(&entry.credentials))?;
    }
    if let Some(auth) = &entry.auth {
        field("Tokens", to_json(auth))?;
    }
    if let Some(scopes) = &entry.scopes {
        field("Scopes", joined(scopes))?;
    }
    field(
        "Trust",
        format!("{}{}", entry.trust, if spec.sensitive { ", sensitive" } else { "" }),
    )?;
    field("Told caller", if entry.identify { "yes" } else { "no" })?;
    let fields = if entry.remember_fields.is_empty() {
        "yes".into()
    } else {
        format!("only {}", joined(&entry.remember_fields))
    };
    field("Remembered", if entry.remember { &fields } else { "no" })?;
    field("May receive", joined(&entry.may_receive))?;
    for (tool, from) in &entry.tools_may_receive {
        field("", format!("tool {tool}: {}", joined(from)))?;
    }
    field("May request", joined(&entry.requests))?;
    if !spec.labels.is_empty() {
        field("Labels set", to_json(&spec.labels))?;
    }
    if !server.disconnected_tools.is_empty() {
        field("Tools off", output::joined(&server.disconnected_tools))?;
    }
    if let Some(disconnect) = &server.disconnect {
        field(
            "Disconnected",
            format!("by {} at {}: {}", disconnect.by, disconnect.at, disconnect.reason),
        )?;
    }
    for (tool, window) in spec.windows() {
        field(
            "Deprecated",
            format!(
                "{}: {}",
                if tool.is_empty() { "all of it" } else { &tool },
                deprecation::describe(&window)
            ),
        )?;
    }
    match server.approved_entry.as_ref().filter(|approved| *approved != entry) {
        Some(old) => output::lines(&format!(
            "\nChanged since its approval:\n{}",
            diff::lines(Some(&old.to_json()), &entry.to_json())
        )),
        None => Ok(()),
    }
}

pub fn show(
    ServerDetail {
        server,
        pins,
        proposal,
        signature,
        scan,
        scan_is_stale,
        exceptions,
        ..
    }: &ServerDetail,
) -> io::Result<()> {
    show_entry(server, &server.spec)?;
    field(
        "Signed",
        or_dash(signature.as_ref().map(|signature| {
            format!(
                "at {}, with key {} ({})",
                signature.signed_at, signature.key, signature.key_state
            )
        })),
    )?;
    field(
        "Scan",
        or_dash(
            scan.as_ref()
                .map(|scan| scan.summary() + if *scan_is_stale { " (stale)" } else { "" }),
        ),
    )?;
    for exception in exceptions {
        field(
            "Exception",
            format!(
                "{} until {}, by {}: {}",
                exception.check, exception.until, exception.granted_by, exception.reason
            ),
        )?;
    }
    if let Some(time) = &server.lapses {
        field(
            "Lapses",
            format!("at {time}, with an exception that its approval rests on"),
        )?;
    }
    if let Some(proposal) = proposal {
        field(
            "Proposed",
            format!("a change by {}, in review {}", proposal.by, proposal.review),
        )?;
    }
    let approval = server.approved_by.as_ref().zip(server.approved_at);
    field("Approved", or_dash(approval.map(|(by, at)| format!("by {by} at {at}"))))?;
    field("Profiles", joined(&server.profiles))?;
    field("Health", server.health)?;
    for (sidecar, fault) in &server.faults {
        field("", format!("{sidecar}: {fault}"))?;
    }
    let Server {
        open_reviews,
        flagged,
        rejected,
        ..
    } = server;
    field(
        "Held",
        format!("{open_reviews} for review, {flagged} by the screen, {rejected} rejected if still offered"),
    )?;
    output::line("")?;
    show_pins(pins)
}

fn show_labels(pins: &[PinView]) -> io::Result<()> {
    if pins.iter().any(|pin| pin.labels.is_some()) {
        output::lines("\nLabels:")?;
    }
    for pin in pins {
        if let Some(labels) = &pin.labels {
            output::line(format!("  {} ({})", pin.name, labels::describe(labels)))?;
        }
    }
    Ok(())
}

fn show_pins(pins: &[PinView]) -> io::Result<()> {
    let rows = pins.iter().map(|pin| {
        let fingerprint = format!("{:.15}", pin.fingerprint.as_str());
        let at = pin.approved_at.to_string();
        [
            pin.kind.to_string(),
            pin.name.clone(),
            pin.access.to_string(),
            fingerprint,
            pin.approved_by.clone(),
            at,
        ]
    });
    output::table(
        ["KIND", "NAME", "ACCESS", "FINGERPRINT", "APPROVED BY", "APPROVED AT"],
        rows,
    )?;
    show_labels(pins)?;
    for pin in pins.iter().filter(|pin| !pin.varies.is_empty()) {
        output::line(format!(
            "May vary in {} {}: {}",
            pin.kind,
            pin.name,
            joined(&pin.varies)
        ))?;
    }
    for pin in pins.iter().filter(|pin| !pin.findings.is_empty()) {
        output::lines(&format!(
            "\nThe screen on {} {}:",
            pin.kind,
            picket_mcp::json::visible(&pin.name)
        ))?;
        for finding in &pin.findings {
            output::screen_finding(finding)?;
        }
        if let Some(by) = &pin.override_by
            && let Some(reason) = &pin.override_reason
        {
            output::line(format!("  Overruled by {by}: {reason}"))?;
        }
    }
    Ok(())
}
