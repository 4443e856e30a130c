//! A person's sign-in with the control plane's identity provider.

use std::net::SocketAddr;

use anyhow::Context;
use picket_domain::model::{IdentityProvider, SignIn, SignInCode};
use picket_oauth::{Authorization, Client, Metadata, Web};

use crate::api::Api;
use crate::browser;

/// What the control plane is to be shown.
pub enum SignedIn {
    Token(SignIn),
    /// Only the control plane can redeem it, since its client has a secret.
    Code(SignInCode),
}

/// `advice` is added to the error if the provider cannot be used.
pub async fn in_browser(api: &Api, address: Option<SocketAddr>, advice: &'static str) -> anyhow::Result<SignedIn> {
    let IdentityProvider {
        issuer,
        client_id,
        scopes,
        confidential,
    } = api.get(&["sign-in"]).await?;
    let server = Metadata::of_openid(&Web, &issuer).await.context(advice)?;
    let callback = browser::listen(address).await?;
    let scopes = scopes.into_iter().chain(["openid".into()]).collect();
    let authorization = Authorization::begin(server, Client::public(&client_id), &callback.redirect_uri(), "", scopes)?;
    let query = browser::sign_in(&callback, &authorization).await?;
    if confidential {
        return Ok(SignedIn::Code(SignInCode {
            code: authorization.code(&query)?.as_str().into(),
            verifier: authorization.verifier,
            redirect_uri: callback.redirect_uri(),
        }));
    }
    let tokens = authorization.finish(&Web, &query).await?;
    Ok(SignedIn::Token(SignIn {
        id_token: tokens.id_token.context("the identity provider gave no ID token")?,
        verifier: authorization.verifier,
    }))
}
