//! `picket person`: lists the people who have joined machines, and revokes one.

use picket_control_plane::rest::Nothing;
use picket_domain::model::{PersonRevoked, PersonView};

use crate::api::Api;
use crate::output::{self, Format, joined, or_dash};
use crate::reason::RequiredReason;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each person, with their machines
    List(Format),
    /// Disconnect a person everywhere, shut their machines out, and keep them from joining another
    Revoke {
        name: String,
        #[command(flatten)]
        reason: RequiredReason,
    },
}

impl Command {
    pub async fn run(self, api: &Api) -> anyhow::Result<()> {
        match self {
            Self::List(format) => {
                let people: Vec<PersonView> = api.list(&["people"]).await?;
                let header = ["NAME", "PROFILES", "MACHINES", "SIGNED IN", "SEEN"];
                format.list(&people, "Nobody has joined a machine; see `picket join`.", header, row)
            }
            Self::Revoke { name, reason } => {
                let route = ["people", &name, "revoke"];
                let revoked: PersonRevoked = api.change(&route, &Nothing {}, &reason.into()).await?;
                report(&name, &revoked)
            }
        }
    }
}

fn row(person: &PersonView) -> [String; 5] {
    let standing = if person.is_revoked { " (revoked)" } else { "" };
    [
        format!("{}{standing}", person.name),
        joined(&person.profiles),
        joined(&person.machines),
        or_dash(person.signed_in_at),
        or_dash(person.seen_at),
    ]
}

fn report(name: &str, revoked: &PersonRevoked) -> anyhow::Result<()> {
    output::line(format!(
        "Revoked {name}. After `picket reconnect --caller {name}` they can join again."
    ))?;
    if revoked.machines.is_empty() {
        output::note("No machine was theirs to shut out. Check the name against `picket person list`.");
    }
    for machine in &revoked.machines {
        let host = &machine.hostname;
        output::line(match machine.lease_until {
            Some(until) if machine.leased && !machine.connected => {
                format!("{host} is out of reach. It can serve until {until}, or until it next connects.")
            }
            _ => format!("{host} is shut out."),
        })?;
    }
    Ok(())
}
