//! `picket apply`.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use picket_control_plane::api::{Applied, Apply, Server};
use picket_control_plane::registry::{File, MAX_FILE_BYTES};
use picket_proto::policy::Standing;

use crate::api::Api;
use crate::{output, rollout};

pub fn read(path: &Path) -> anyhow::Result<File> {
    let (name, mut bytes) = (path.display().to_string(), Vec::new());
    let source = std::fs::File::open(if name == "-" { Path::new("/dev/stdin") } else { path });
    let read = source.and_then(|source| source.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes));
    let size = read.with_context(|| format!("cannot read {name}"))?;
    ensure!(size <= MAX_FILE_BYTES, "{name}: larger than the limit of {} MiB", MAX_FILE_BYTES >> 20);
    let text = String::from_utf8(bytes).map_err(|error| {
        let valid = error.as_bytes().iter().take(error.utf8_error().valid_up_to());
        anyhow!("{name}:{}: not UTF-8; save the file as UTF-8", 1 + valid.filter(|byte| **byte == b'\n').count())
    })?;
    Ok(File { name, text })
}

pub async fn send(api: &Api, files: Vec<File>) -> anyhow::Result<Applied> {
    api.post(&["apply"], &Apply { files }).await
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
