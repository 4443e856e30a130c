//! The three kinds of token. Each has its own table, so none works in another's place.

use picket_proto::names::ProfileName;
use picket_proto::token::{self, JoinToken, Secret};
use sqlx::{PgExecutor, query, query_scalar};

use super::change::Reach;
use super::{Store, documents};
use crate::api::{CallerToken, CallerTraits, CallerView, Revision};
use crate::error::{Error, Result};
use crate::registry::Seconds;

pub(super) async fn require_profile(db: impl PgExecutor<'_>, name: &str) -> Result<()> {
    let found = query("SELECT FROM profiles WHERE name = $1").bind(name).fetch_optional(db).await?;
    found
        .map(drop)
        .ok_or_else(|| Error::NotFound(format!("there is no profile named {name:?}; see `picket profile list`")))
}

impl Store {
    /// Gives an operator this token, in place of any that it had.
    pub async fn set_operator(&self, name: &str, token: &Secret) -> Result<()> {
        let mut change = self.change().await?;
        let digest = token.digest();
        query("DELETE FROM operators WHERE name = $1 OR token_digest = $2")
            .bind(name)
            .bind(&digest)
            .execute(change.db())
            .await?;
        query("INSERT INTO operators VALUES ($1, $2)").bind(name).bind(&digest).execute(change.db()).await?;
        // Start-up also publishes any policy that this version compiles differently.
        change.commit(Reach::Everyone).await.map(drop)
    }

    pub async fn operator(&self, token: &str) -> Result<Option<String>> {
        let name = query_scalar("SELECT name FROM operators WHERE token_digest = $1").bind(token::digest(token));
        Ok(name.fetch_optional(&self.pool).await?)
    }

    pub async fn new_join_token(&self, profile: &str, lifetime: Seconds, operator: &str) -> Result<JoinToken> {
        require_profile(&self.pool, profile).await?;
        let secret = Secret::generate("join");
        query(
            "WITH expired AS (DELETE FROM join_tokens WHERE expires_at < now())
             INSERT INTO join_tokens VALUES ($1, $2, $3, now() + make_interval(secs => $4))",
        )
        .bind(secret.digest())
        .bind(profile)
        .bind(operator)
        .bind(f64::from(lifetime.0))
        .execute(&self.pool)
        .await?;
        Ok(JoinToken { secret, ca_digest: self.authority.ca_digest.clone() })
    }

    pub async fn join_token_profile(&self, secret: &str) -> Result<ProfileName> {
        let profile = query("SELECT to_json(profile) FROM join_tokens WHERE token_digest = $1 AND expires_at > now()");
        documents(&self.pool, profile.bind(token::digest(secret))).await?.pop().ok_or_else(|| {
            Error::Denied("the join token is unknown or has expired; make another with `picket fleet token`".into())
        })
    }

    /// A caller that exists gets a new token, and its old one stops working. It keeps the traits that are not given.
    pub async fn new_caller_token(
        &self,
        profile: &str,
        name: &str,
        traits: CallerTraits,
        operator: &str,
    ) -> Result<CallerToken> {
        let is_legal = |name: &str| {
            (1..=128).contains(&name.len())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.@".contains(&byte))
        };
        if !is_legal(name) || !traits.tenant.iter().chain(traits.groups.iter().flatten()).all(|it| is_legal(it)) {
            return Err(Error::Invalid(
                "the name of a caller, tenant or group is 1 to 128 letters, digits and `-_.@`".into(),
            ));
        }
        let mut change = self.change().await?;
        require_profile(change.db(), profile).await?;
        let token = Secret::generate("caller");
        query(
            "INSERT INTO callers AS c VALUES ($1, $2, $3, $4, now(), $5, coalesce($6, '{}'::text[]))
             ON CONFLICT (profile, name) DO UPDATE SET token_digest = $3, created_by = $4, created_at = now(),
                 tenant = coalesce($5, c.tenant), groups = coalesce($6, c.groups)",
        )
        .bind(profile)
        .bind(name)
        .bind(token.digest())
        .bind(operator)
        .bind(traits.tenant)
        .bind(traits.groups)
        .execute(change.db())
        .await?;
        Ok(CallerToken { token, revision: change.commit(Reach::Profile(profile)).await?.revision })
    }

    pub async fn revoke_caller(&self, profile: &str, name: &str) -> Result<Revision> {
        let mut change = self.change().await?;
        let revoked = query("DELETE FROM callers WHERE profile = $1 AND name = $2").bind(profile).bind(name);
        if revoked.execute(change.db()).await?.rows_affected() == 0 {
            return Err(Error::NotFound(format!(
                "profile {profile:?} has no caller {name:?}; see `picket caller list`"
            )));
        }
        change.commit(Reach::Profile(profile)).await
    }

    pub async fn callers(&self) -> Result<Vec<CallerView>> {
        documents(&self.pool, query("SELECT to_json(c) FROM callers c ORDER BY profile, name")).await
    }
}
