//! Operators' tokens.

use picket_domain::actor::{Actor, Role, TeamRoles};
use picket_domain::error::{Error, Result};
use picket_domain::model::{GivenToken, NewOperatorToken, OperatorToken, Page, Paging};
use picket_domain::registry::Kind;
use picket_proto::to_json;
use picket_proto::token::{self, Secret};
use serde_json::json;

use super::tokens::is_name;
use super::{Authorized, Service, can, log, resources};
use crate::store;
use crate::store::operators::{NewToken, STARTUP_TOKEN_ID};

impl Service {
    /// Who holds this token. Fails unless it is an operator's, or the one given as --reader-token.
    pub(super) async fn authenticate_token(&self, token: &str) -> Result<Actor> {
        let digest = token::digest(token);
        if let Some(reader_token) = self.governance.reader_token.as_deref()
            && Secret::from(reader_token).digest() == digest
        {
            return Ok(Actor {
                name: "(reader)".into(),
                roles: [Role::Reader].into(),
                ..Actor::default()
            });
        }
        store::operators::token_holder(&self.pool, &digest)
            .await?
            .ok_or_else(|| {
                let advice = if self.provider_keys.is_some() {
                    "; run `picket login`"
                } else {
                    ""
                };
                Error::Denied(format!(
                    "this is not an operator's token, or it has expired or been revoked{advice}"
                ))
            })
    }

    pub async fn operator_tokens(
        &self,
        paging: &Paging,
        _: &Authorized<can::Administer>,
    ) -> Result<Page<OperatorToken>> {
        let tokens = store::operators::list_tokens(&self.pool, paging.after(), paging.rows()).await?;
        Ok(paging.page(tokens, |token| format!("{}/{}", token.operator, token.id)))
    }

    pub async fn new_operator_token(
        &self,
        NewOperatorToken {
            operator,
            roles,
            lifetime,
            teams,
        }: NewOperatorToken,
        actor: &Authorized<can::Administer>,
    ) -> Result<GivenToken> {
        // One person has one spelling, or they could be their own second person.
        if !is_name(&operator) || operator != operator.to_lowercase() || roles.is_empty() {
            return Err(Error::Invalid(
                "a token needs a role, and a name of 1 to 128 lower-case letters, digits and `-_.@`".into(),
            ));
        }
        let mut change = self.change(actor).await?;
        if let Some(role) = roles.iter().find(|role| !teams.is_empty() && !role.is_for_teams()) {
            return Err(Error::Invalid(format!("the role {role} cannot be limited to a team")));
        }
        for team in &teams {
            resources::require(change.db(), Kind::Team, team.as_str()).await?;
        }
        let team_roles: TeamRoles = teams.into_iter().map(|team| (team, roles.clone())).collect();
        let roles = if team_roles.is_empty() {
            roles
        } else {
            Default::default()
        };
        let token = Secret::generate("operator");
        let row = NewToken {
            id: format!("tok-{}", token::random_id::<6>()),
            operator: &operator,
            roles: &roles,
            digest: token.digest(),
            created_by: &actor.name,
            lifetime,
        };
        let Some(about) = store::operators::insert_token(change.db(), row, &team_roles).await? else {
            return Err(Error::Internal("the token was not stored".into()));
        };
        change
            .log(log::entry("give-token", "operator", &operator).after(to_json(&about)))
            .await?;
        change.commit().await?;
        Ok(GivenToken { token, about })
    }

    /// Revokes one token by its id, or all of an operator's by their name.
    pub async fn revoke_operator_tokens(
        &self,
        id_or_operator: &str,
        actor: &Authorized<can::Administer>,
    ) -> Result<Vec<OperatorToken>> {
        self.revoke_tokens(id_or_operator, actor).await
    }

    pub(super) async fn revoke_tokens(&self, id_or_operator: &str, actor: &Actor) -> Result<Vec<OperatorToken>> {
        if id_or_operator == STARTUP_TOKEN_ID {
            return Err(Error::Conflict(
                "that token ends when the control plane is started with another".into(),
            ));
        }
        let mut change = self.change(actor).await?;
        let revoked = store::operators::revoke_tokens(change.db(), id_or_operator).await?;
        if revoked.is_empty() {
            return Err(Error::NotFound(format!(
                "{id_or_operator:?} names no token that can be revoked; see `picket operator list`"
            )));
        }
        for token in &revoked {
            change
                .log(log::entry("revoke-token", "operator", &token.operator).after(json!({"id": token.id})))
                .await?;
        }
        change.commit().await?;
        Ok(revoked)
    }
}
