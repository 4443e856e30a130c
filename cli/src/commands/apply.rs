//! `picket apply`.

use std::path::{Path, PathBuf};

use picket_control_plane::api::{Applied, Apply, Server};
use picket_control_plane::registry::{File, MAX_FILE_BYTES};
use picket_proto::policy::Standing;

use crate::api::Api;
use crate::{output, rollout};

pub fn read(path: &Path) -> anyhow::Result<File> {
    let (name, text) = crate::input::read(path, MAX_FILE_BYTES)?;
    Ok(File { name, text })
}

pub async fn send(api: &Api, files: Vec<File>) -> anyhow::Result<Applied> {
    let applied: Applied = api.post(&["apply"], &Apply { files }).await?;
    applied.warnings.iter().for_each(|warning| output::note(format!("Warning: {warning}")));
    Ok(applied)
}

/// What a server needs before it can be used, if anything.
pub fn advice(server: &Server) -> Option<String> {
    let (name, state) = match server.standing {
        Standing::Approved => return None,
        Standing::Unapproved => (&server.name, "is not approved yet"),
        Standing::Changed => (&server.name, "has changed since its approval, and is held"),
    };
    Some(format!("Server {name} {state}: run `picket server approve {name}`."))
}

pub async fn run(api: &Api, paths: &[PathBuf]) -> anyhow::Result<()> {
    let applied = send(api, paths.iter().map(|path| read(path)).collect::<Result<_, _>>()?).await?;
    for resource in &applied.resources {
        output::line(format!("{} {} {}", resource.kind, resource.name, resource.effect))?;
    }
    let mut servers: Vec<Server> = api.get(&["servers"]).await?;
    servers
        .retain(|server| applied.resources.iter().any(|it| it.kind == "McpServer" && it.name == server.name.as_str()));
    servers.iter().filter_map(advice).for_each(output::note);
    rollout::settle(api, applied.revision).await
}
