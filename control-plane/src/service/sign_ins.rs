//! Operators who sign in with an identity provider.

use std::collections::BTreeSet;

use picket_domain::actor::{Actor, Role};
use picket_domain::error::{Error, Result};
use picket_domain::model::{GivenToken, IdentityProvider, SignIn, SignInCode};
use picket_mcp::uri;
use picket_oauth::{Authorization, Client, Metadata, Web};
use picket_proto::to_json;
use picket_proto::token::Secret;

use super::id_tokens::Person;
use super::{Authorized, Service, can, log};
use crate::store::operators::NewToken;
use crate::{clock, store};

/// How long a sign-in's token stays on record after it has expired.
const TOKEN_RETENTION_DAYS: i32 = 30;

fn no_provider() -> Error {
    Error::NotFound(
        "this control plane has no identity provider; start it with --oidc-issuer, or use `picket operator token`"
            .into(),
    )
}

async fn redeem(authorization: Authorization, code: &str) -> Result<SignIn> {
    let tokens = authorization.redeem(&Web, code).await;
    let id_token = tokens.map_err(|why| Error::Denied(why.to_string()))?.id_token;
    Ok(SignIn {
        id_token: id_token.ok_or_else(|| Error::Denied("the identity provider gave no ID token".into()))?,
        verifier: authorization.verifier,
    })
}

impl Service {
    pub fn identity_provider(&self) -> Result<IdentityProvider> {
        let options = &self.governance.sign_in;
        let issuer = options.issuer.clone().ok_or_else(no_provider)?;
        let client_id = options.client_id.clone().ok_or_else(no_provider)?;
        Ok(IdentityProvider {
            issuer,
            client_id,
            scopes: options.scopes.clone(),
            confidential: options.client_secret.is_some(),
        })
    }

    /// Begins an operator's sign-in at the identity provider.
    pub async fn begin_sign_in(&self, redirect: &str) -> Result<Authorization> {
        let provider = self.identity_provider()?;
        let unusable = |why| {
            Error::Conflict(format!(
                "the identity provider cannot be used: {why}. A break-glass token still works"
            ))
        };
        let server = Metadata::of_openid(&Web, &provider.issuer).await.map_err(unusable)?;
        let client = Client {
            client_secret: self.governance.sign_in.client_secret.clone(),
            ..Client::public(&provider.client_id)
        };
        let scopes = provider.scopes.into_iter().chain(["openid".into()]).collect();
        Authorization::begin(server, client, redirect, "", scopes).map_err(unusable)
    }

    /// Trades a sign-in's code for an operator's token.
    pub async fn finish_sign_in(&self, authorization: Authorization, code: &str) -> Result<GivenToken> {
        self.sign_in(redeem(authorization, code).await?).await
    }

    /// Finishes a sign-in that `picket login` began.
    pub async fn sign_in_with_code(&self, given: SignInCode) -> Result<GivenToken> {
        self.sign_in(self.redeem_code(given).await?).await
    }

    /// Trades the code of a sign-in that the CLI began for its ID token.
    pub(super) async fn redeem_code(&self, given: SignInCode) -> Result<SignIn> {
        let redirect = uri::safe_url(&given.redirect_uri);
        if !redirect.is_some_and(|url| url.host_str().is_some_and(uri::is_loopback)) {
            return Err(Error::Invalid("`redirect_uri` must be on loopback".into()));
        }
        let mut authorization = self.begin_sign_in(&given.redirect_uri).await?;
        authorization.verifier = given.verifier;
        redeem(authorization, given.code.expose()).await
    }

    /// The person who has just signed in.
    pub(super) async fn person_of(&self, sign_in: &SignIn) -> Result<Person> {
        let keys = self.provider_keys.as_ref().ok_or_else(no_provider)?;
        let claims = keys
            .verify(sign_in.id_token.expose())
            .await
            .map_err(|why| Error::Denied(why.into()))?;
        self.governance
            .sign_in
            .person(&claims, &sign_in.verifier, clock::now().millis())
            .map_err(Error::Denied)
    }

    /// Trades an ID token for an operator's token, so that the provider is not needed again until that ends.
    pub async fn sign_in(&self, sign_in: SignIn) -> Result<GivenToken> {
        let options = &self.governance.sign_in;
        let person = self.person_of(&sign_in).await?;
        let roles = self.roles_of(&person).await?;
        let Person { name, aliases, groups } = person;
        let groups = Vec::from_iter(groups.into_iter().filter(|group| !group.contains('\0')));
        let actor = Actor {
            name,
            ..Actor::default()
        };
        let token = Secret::generate("operator");
        let row = NewToken {
            // The id comes from the sign-in, which can thus be used only once.
            id: format!("oidc-{:.16}", sign_in.verifier.digest()),
            operator: &actor.name,
            roles: &roles,
            digest: token.digest(),
            created_by: options.issuer.as_deref().unwrap_or_default(),
            lifetime: options.lifetime,
        };

        let mut transaction = store::begin(&self.pool).await?;
        let inserted =
            store::operators::insert_sign_in_token(&mut *transaction, row, &aliases, &groups, TOKEN_RETENTION_DAYS);
        let Some(about) = inserted.await? else {
            return Err(Error::Denied("this sign-in has been used; sign in again".into()));
        };
        log::entry("sign-in", "operator", &actor.name)
            .after(to_json(&about))
            .write(&mut *transaction, &actor)
            .await?;
        transaction.commit().await?;
        Ok(GivenToken { token, about })
    }

    /// The roles that no team limits. Whoever may join a laptop may ask for servers. Fails if they would have no role
    /// at all, since a public provider signs anybody in.
    async fn roles_of(&self, person: &Person) -> Result<BTreeSet<Role>> {
        let options = &self.governance.sign_in;
        let mut roles = options.roles_of(person);
        if !roles.is_empty() {
            return Ok(roles);
        }
        let profiles = store::laptops::profiles(&self.pool).await?;
        if profiles
            .iter()
            .any(|(_, laptops)| !laptops.groups.is_disjoint(&person.groups))
        {
            roles.insert(Role::Requester);
        } else if store::teams::roles_of(&self.pool, &Vec::from_iter(person.groups.clone()))
            .await?
            .is_empty()
        {
            return Err(Error::Denied(format!(
                "none of the {} groups in the `{}` claim of {} has a role; see --oidc-role, and each Team's `groups`",
                person.groups.len(),
                options.groups_claim,
                person.name
            )));
        }
        Ok(roles)
    }

    pub async fn sign_out(&self, actor: &Authorized<can::Ask>) -> Result<()> {
        self.revoke_tokens(&actor.token, actor).await?;
        Ok(())
    }
}
