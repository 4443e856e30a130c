//! Builds the entry by which a client reaches the sidecar.

use std::path::Path;

use anyhow::{Context, ensure};
use picket_control_plane::rest::NewJoinToken;
use picket_domain::model::{Profile, Settings, Token};
use picket_proto::policy::Auth;
use picket_proto::time::Seconds;
use serde_json::{Map, Value, json};

use super::caller::{self, Deployment};
use super::client::Client;
use crate::api::Api;
use crate::home::{Home, Running};
use crate::{input, local};

const TOKEN_FLAG: &str = "--caller-token-file";
const DESKTOP_FLAG: &str = "--ask-on-desktop";
const JOIN_TOKEN_LIFETIME: Seconds = Seconds(7 * 86_400);

/// What `picket connect` was told about the sidecar.
pub struct Request<'a> {
    pub client: Client,
    pub profile: &'a str,
    pub sidecar_url: Option<&'a url::Url>,
    pub token_file: Option<&'a Path>,
    pub sidecar_flags: &'a [String],
}

/// `running` describes `picket up`, if that is running.
pub async fn build(home: &Home, running: Option<Running>, request: &Request<'_>) -> anyhow::Result<Value> {
    match request.client {
        Client::ClaudeDesktop => stdio_entry(home, running, request).await,
        _ => http_entry(home, running, request).await,
    }
}

/// An entry that has the client start a sidecar of its own.
async fn stdio_entry(home: &Home, running: Option<Running>, request: &Request<'_>) -> anyhow::Result<Value> {
    let has_token_flag = request
        .sidecar_flags
        .iter()
        .any(|flag| flag.split('=').next() == Some(TOKEN_FLAG));
    ensure!(
        !has_token_flag || request.token_file.is_none(),
        "give --token-file or {TOKEN_FLAG}, not both"
    );
    let deployment = if request.sidecar_flags.is_empty() {
        Deployment::Up
    } else {
        Deployment::Fleet
    };
    let mut flags = match deployment {
        Deployment::Up => flags_to_join_up(home, running, request).await?,
        Deployment::Fleet => request.sidecar_flags.to_vec(),
    };
    if !has_token_flag {
        let file = match request.token_file {
            Some(given) => caller::given_token_file(home, given)?,
            None => caller::default_token_file(home, request.profile, deployment).await?,
        };
        flags.extend([TOKEN_FLAG.into(), file.display().to_string()]);
    }
    let command = local::sidecar_command()?.into_std();
    let mut arguments: Vec<_> = command
        .get_args()
        .map(|argument| argument.display().to_string())
        .collect();
    arguments.push("--stdio".into());
    if !flags.iter().any(|flag| flag == DESKTOP_FLAG) {
        arguments.push(DESKTOP_FLAG.into());
    }
    arguments.extend(flags);
    Ok(json!({"command": command.get_program().display().to_string(), "args": arguments}))
}

/// Saves a join token, and returns the flags with which a sidecar joins the control plane of `up`.
async fn flags_to_join_up(home: &Home, running: Option<Running>, request: &Request<'_>) -> anyhow::Result<Vec<String>> {
    let running =
        running.context("`picket up` is not running; start it, or give the flags of `picket sidecar` after --")?;
    let api = Api::find(home)?;
    let route = ["profiles", request.profile, "join-tokens"];
    let Token { token } = api
        .post(
            &route,
            &NewJoinToken {
                lifetime: JOIN_TOKEN_LIFETIME,
                laptops: false,
            },
        )
        .await?;
    let token_file = format!("{}.token", request.client);
    home.save_secret(&token_file, &token)?;
    let mut flags = local::sidecar_flags(&api, &running.grpc_url)?;
    flags.extend(["--join-token-file".into(), home.join(&token_file).display().to_string()]);
    flags.extend([
        "--state-dir".into(),
        home.join(&request.client.to_string()).display().to_string(),
    ]);
    Ok(flags)
}

/// An entry that points the client at a sidecar that is already running.
async fn http_entry(home: &Home, running: Option<Running>, request: &Request<'_>) -> anyhow::Result<Value> {
    ensure!(
        request.sidecar_flags.is_empty(),
        "only claude-desktop takes a sidecar's flags"
    );
    let given = request.token_file.map(input::token).transpose()?;
    let (url, token) = match (request.sidecar_url, running) {
        // The token of `up` goes to no other address.
        (Some(url), _) => (url.to_string(), given),
        (None, Some(running)) => (running.mcp_url, given.or(running.mcp_token)),
        (None, None) => {
            let api = Api::find(home)?;
            let profile: Profile = api.get(&["profiles", request.profile]).await?;
            ensure!(
                given.is_some() || profile.spec.auth != Auth::Token,
                "give --token-file, with what `picket caller token NAME` prints"
            );
            let settings: Settings = api.get(&["settings"]).await?;
            (format!("{}/mcp", settings.sidecar_url), given)
        }
    };
    let mut entry = Map::new();
    let layout = request.client.layout();
    if let Some(kind) = layout.http_type {
        entry.insert("type".into(), kind.into());
    }
    entry.insert(layout.url_key.into(), url.into());
    if let Some(token) = token {
        entry.insert(
            layout.headers_key.into(),
            json!({"Authorization": format!("Bearer {}", token.expose())}),
        );
    }
    Ok(entry.into())
}
