//! Hides the control plane's keys and database from the commands that other Picket processes start.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use picket_control_plane::Options;

use crate::home::Home;

/// Where Postgres puts its socket unless it is told otherwise.
const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

pub fn hide(home: &Home, options: &Options) {
    let keys = [
        &options.wrapping_key_file,
        &options.previous_wrapping_key_file,
        &options.tls_key,
        &options.governance.webhooks.webhook_secrets_dir,
    ];
    let mut paths: Vec<_> = keys
        .into_iter()
        .flatten()
        .filter(|key| !key.starts_with(home.path()))
        .cloned()
        .collect();
    paths.extend(postgres_access_paths(&options.database_url, |name| {
        std::env::var(name).ok()
    }));
    paths.push(home.path().into());
    // In a container the folder can be read-only, and nothing there starts a command.
    if let Err(error) = home.hide(&paths) {
        tracing::warn!(
            "commands on this machine can read the keys that lie outside {}: {error:#}",
            home.path().display()
        );
    }
}

/// The sockets, keys and password files by which a command could use the database as Picket does.
fn postgres_access_paths(url: &str, variable: impl Fn(&str) -> Option<String>) -> Vec<PathBuf> {
    let hosts = picket_control_plane::host_urls(url).unwrap_or_default();
    hosts.iter().flat_map(|url| host_access_paths(url, &variable)).collect()
}

fn host_access_paths(url: &url::Url, variable: impl Fn(&str) -> Option<String>) -> Vec<PathBuf> {
    let parameter = |names: &[&str]| {
        url.query_pairs()
            .filter(|(name, _)| names.contains(&&**name))
            .last()
            .map(|(_, value)| value.into_owned())
    };
    let in_url = url
        .host_str()
        .map(|host| percent_decode_str(host).decode_utf8_lossy().into_owned());
    let host = parameter(&["host"])
        .or(in_url)
        .or_else(|| variable("PGHOST"))
        .unwrap_or_default();
    let port = parameter(&["port"])
        .or(url.port().map(|port| port.to_string()))
        .or_else(|| variable("PGPORT"));
    let socket = format!(".s.PGSQL.{}", port.as_deref().unwrap_or("5432"));
    let folders = match host.as_str() {
        folder if folder.starts_with('/') => vec![folder],
        // A socket can let this user in with no password, even if Picket itself goes by TCP.
        host if host.is_empty() || picket_mcp::uri::is_loopback(host) => SOCKET_FOLDERS.into(),
        _ => Vec::new(),
    };
    let mut paths: Vec<_> = folders
        .into_iter()
        .map(|folder| Path::new(folder).join(&socket))
        .collect();
    if let Some(key) = parameter(&["sslkey", "ssl-key"]).or_else(|| variable("PGSSLKEY")) {
        paths.push(key.into());
    }
    if let Some(password_file) = variable("PGPASSFILE") {
        paths.push(password_file.into());
    }
    let has_password =
        url.password().is_some() || parameter(&["password"]).is_some() || variable("PGPASSWORD").is_some();
    if !has_password && let Some(user_home) = std::env::home_dir() {
        paths.push(user_home.join(".pgpass"));
    }
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_databases_socket_and_key_are_found_however_they_are_named() {
        let variables = |name: &str| (name == "PGPASSWORD").then(|| "made-up".to_owned());
        for (url, expected) in [
            ("postgres://me@%2Frun%2Fpg:5433/db", &["/run/pg/.s.PGSQL.5433"][..]),
            ("postgres:///db?host=/run/pg&port=6", &["/run/pg/.s.PGSQL.6"]),
            (
                "postgres://localhost/db",
                &["/var/run/postgresql/.s.PGSQL.5432", "/tmp/.s.PGSQL.5432"],
            ),
            ("postgres://db.example.com/db?sslkey=/keys/db.key", &["/keys/db.key"]),
            ("postgres://db.example.com,%2Frun:6/db", &["/run/.s.PGSQL.6"]),
            ("not a URL", &[]),
        ] {
            assert_eq!(
                postgres_access_paths(url, variables),
                expected.iter().map(Path::new).collect::<Vec<_>>(),
                "{url}"
            );
        }
    }
}
