//! `picket server`.

use std::io;

use picket_control_plane::api::{Server, ServerDetail};
use picket_control_plane::registry::diff;
use picket_proto::policy::{Destination, Standing};
use picket_proto::to_json;

use super::intake;
use crate::api::Api;
use crate::output::{self, Format, field, joined, or_dash};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each server, its standing and its health
    List(Format),
    /// Show one server and its pins
    Show {
        name: String,
        #[command(flatten)]
        format: Format,
    },
    /// Connect to a server and show its definitions; this approves nothing
    Review {
        #[command(flatten)]
        target: intake::Target,
        #[command(flatten)]
        format: Format,
    },
    /// Review a server, and pin its entry and the definitions shown
    Approve {
        #[command(flatten)]
        target: intake::Target,
        #[command(flatten)]
        marks: intake::Marks,
    },
}

impl Command {
    pub async fn run(self, api: &Api) -> anyhow::Result<()> {
        match self {
            Self::List(format) => list(&api.get::<Vec<_>>(&["servers"]).await?, format),
            Self::Show { name, format } => format.one(&api.get(&["servers", &name]).await?, show),
            Self::Review { target, format } => intake::review(api, &target, format).await,
            Self::Approve { target, marks } => intake::approve(api, &target, &marks).await,
        }
    }
}

fn state(server: &Server) -> String {
    if server.disconnect.is_some() { "disconnected".into() } else { server.standing.to_string() }
}

fn list(servers: &[Server], format: Format) -> anyhow::Result<()> {
    let header = ["NAME", "STATE", "HEALTH", "TRUST", "TOOLS", "HELD", "PUBLISHER", "PROFILES"];
    format.list(servers, "There are no servers; add one with `picket apply`.", header, |it| {
        let (health, trust) = (it.health.to_string(), it.entry.trust.to_string());
        let (tools, held) = (it.tools.to_string(), (it.open_reviews + it.flagged).to_string());
        [it.name.to_string(), state(it), health, trust, tools, held, it.publisher.clone(), joined(&it.profiles)]
    })?;
    for server in servers.iter().filter(|_| !format.json) {
        server.faults.values().take(1).for_each(|fault| output::note(format!("Server {}: {fault}", server.name)));
    }
    Ok(())
}

/// Everything that an approval covers, other than definitions.
pub fn show_entry(server: &Server) -> io::Result<()> {
    let entry = &server.entry;
    field("Server", format!("{} ({})", server.name, state(server)))?;
    field("Publisher", format!("{} <{}>", server.publisher, server.contact))?;
    field("Purpose", &server.purpose)?;
    match &entry.destination {
        Destination::Remote { url, tls, allow_plaintext } => {
            field("URL", url)?;
            tls.iter().try_for_each(|tls| field("TLS", to_json(tls)))?;
            allow_plaintext.iter().try_for_each(|reason| field("Plain HTTP", reason))?;
        }
        Destination::Local { command, env, sandbox } => {
            field("Command", to_json(command))?;
            field("Environment", to_json(env))?;
            let finding = || "none. Finding: the command can reach all that its sidecar's user can".into();
            field("Sandbox", sandbox.as_ref().map_or_else(finding, to_json))?;
        }
    }
    if entry.credentials != Default::default() {
        field("Credentials", to_json(&entry.credentials))?;
    }
    field("Trust", format!("{}{}", entry.trust, if server.sensitive { ", sensitive" } else { "" }))?;
    field("Told caller", if entry.identify { "yes" } else { "no" })?;
    let fields = if entry.remember_fields.is_empty() {
        "yes".into()
    } else {
        format!("only {}", joined(&entry.remember_fields))
    };
    field("Remembered", if entry.remember { &fields } else { "no" })?;
    field("May receive", joined(&entry.may_receive))?;
    entry.tools_may_receive.iter().try_for_each(|(tool, from)| field("", format!("tool {tool}: {}", joined(from))))?;
    field("May request", joined(&entry.requests))?;
    if let Some(it) = &server.disconnect {
        let at = or_dash(jiff::Timestamp::from_millisecond(it.at).ok().map(output::time));
        field("Disconnected", format!("by {} at {at}: {}", it.by, it.reason))?;
    }
    match server.approved_entry.as_ref().filter(|_| server.standing == Standing::Changed) {
        Some(old) => output::lines(&format!(
            "\nChanged since its approval:\n{}",
            diff::lines(Some(&old.to_json()), &entry.to_json())
        )),
        None => Ok(()),
    }
}

fn show(ServerDetail { server, pins }: &ServerDetail) -> io::Result<()> {
    show_entry(server)?;
    let approval = server.approved_by.as_ref().zip(server.approved_at);
    field("Approved", or_dash(approval.map(|(by, at)| format!("by {by} at {}", output::time(at)))))?;
    field("Profiles", joined(&server.profiles))?;
    field("Health", server.health)?;
    server.faults.iter().try_for_each(|(sidecar, fault)| field("", format!("{sidecar}: {fault}")))?;
    field("Held", format!("{} for review, {} by the screen", server.open_reviews, server.flagged))?;
    output::line("")?;
    let rows = pins.iter().map(|pin| {
        let (fingerprint, at) = (format!("{:.15}", pin.fingerprint.as_str()), output::time(pin.approved_at));
        [pin.kind.to_string(), pin.name.clone(), pin.access.to_string(), fingerprint, pin.approved_by.clone(), at]
    });
    output::table(["KIND", "NAME", "ACCESS", "FINGERPRINT", "APPROVED BY", "APPROVED AT"], rows)?;
    for pin in pins.iter().filter(|pin| !pin.findings.is_empty()) {
        output::lines(&format!("\nThe screen on {} {}:", pin.kind, picket_mcp::json::visible(&pin.name)))?;
        pin.findings.iter().try_for_each(crate::screen::show)?;
        let overruled = pin.override_by.as_ref().zip(pin.override_reason.as_ref());
        overruled.iter().try_for_each(|(by, reason)| output::line(format!("  Overruled by {by}: {reason}")))?;
    }
    Ok(())
}
