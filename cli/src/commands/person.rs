//! `picket person`: lists the people who have joined machines, and revokes one.

use anyhow::ensure;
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
    ensure!(
        !revoked.machines.is_empty(),
        "{name} is disconnected as a caller and cannot join, but has no machine to shut out; check the name against \
         `picket person list`, and undo a mistake with `picket reconnect --caller {name}`"
    );
    output::line(format!(
        "Revoked {name}. After `picket reconnect --caller {name}` they can join again."
    ))?;
    for machine in &revoked.machines {
        let host = &machine.hostname;
        output::line(match machine.lease_until {
            Some(until) if machine.leased => {
                format!(
                    "{host} is shut out as soon as it hears. If it is asleep or offline, it can serve until {until}."
                )
            }
            _ => format!("{host} is shut out."),
        })?;
    }
    Ok(())
}
