//! An operator's sign-in with the control plane's identity provider.

use std::net::SocketAddr;

use anyhow::Context;
use picket_control_plane::rest::Nothing;
use picket_domain::actor::describe_roles;
use picket_domain::model::GivenToken;
use picket_platform::files;

use crate::api::{self, Api};
use crate::home::{self, Home, SESSION, Session};
use crate::output::{self, or_dash};
use crate::sign_in::{self, SignedIn};

pub async fn login(home: &Home, address: Option<SocketAddr>) -> anyhow::Result<()> {
    let api_url = api::url(home)?;
    let api = Api::new(home, &api_url, "".into())?;
    let advice = "cannot sign in; if the identity provider is down, set PICKET_TOKEN to a break-glass token";
    let GivenToken { token, about } = match sign_in::in_browser(&api, address, advice).await? {
        SignedIn::Token(token) => api.post(&["sign-in"], &token).await?,
        SignedIn::Code(code) => api.post(&["sign-in", "code"], &code).await?,
    };
    files::private_dir(home.path())?;
    files::save(&home.join(SESSION), &Session { api_url, token })?;
    if home::token_from_environment().is_some() {
        output::note("PICKET_TOKEN is set, and is used in place of this sign-in until you unset it.");
    }
    Ok(output::line(format!(
        "Signed in as {} ({}) until {}.",
        about.operator,
        describe_roles(&about.roles, &about.team_roles),
        or_dash(about.expires_at)
    ))?)
}

/// The token is forgotten here even if the control plane cannot be told.
pub async fn logout(home: &Home) -> anyhow::Result<()> {
    let Session { api_url, token } = files::load(&home.join(SESSION))?.context("you are not signed in")?;
    files::remove(&home.join(SESSION))?;
    if let Err(error) = Api::new(home, &api_url, token)?
        .post::<Nothing>(&["sign-out"], &Nothing {})
        .await
    {
        output::note(format!("The token was not revoked: {error}."));
    }
    Ok(output::line("Signed out.")?)
}
