//! `picket team`: shows teams, and what each owns.

use picket_domain::model::Team;

use crate::api::Api;
use crate::output::{Format, joined};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each team's groups and namespaces, and what it owns
    List(Format),
}

impl Command {
    pub async fn run(self, api: &Api) -> anyhow::Result<()> {
        let Self::List(format) = self;
        let header = ["NAME", "GROUPS", "NAMESPACES", "PUBLISHERS", "SERVERS", "PROFILES"];
        let empty = "There are no teams; an administrator can add one with `picket apply`.";
        format.list(&api.list(&["teams"]).await?, empty, header, row)
    }
}

fn row(team: &Team) -> [String; 6] {
    [
        team.name.to_string(),
        joined(team.spec.groups.keys()),
        joined(&team.spec.namespaces),
        joined(&team.publishers),
        joined(&team.servers),
        joined(&team.profiles),
    ]
}
