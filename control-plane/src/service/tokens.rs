//! The tokens of sidecars and callers. Each kind has its own table, so none works in another's place.

use picket_domain::error::{Error, Result};
use picket_domain::model::{CallerToken, CallerTraits, CallerView, Page, Paging, Revision, Token};
use picket_domain::registry::Kind;
use picket_proto::time::Seconds;
use picket_proto::token::{self, JoinToken, Secret};
use serde_json::json;

use super::change::Affected;
use super::{Authorized, Service, can, grants, log, resources};
use crate::store;
use crate::store::grants::Selection;
use crate::store::tokens::{Enrolment, NewCaller, NewJoinToken};

/// Whether it can name an operator, a caller, a tenant or a group.
pub(super) fn is_name(name: &str) -> bool {
    (1..=128).contains(&name.len())
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_.@".contains(&byte))
}

fn check_names(caller: &str, traits: &CallerTraits) -> Result<()> {
    let groups = traits.groups.as_deref().unwrap_or_default();
    if is_name(caller) && traits.tenant.as_deref().is_none_or(is_name) && groups.iter().all(|group| is_name(group)) {
        return Ok(());
    }
    Err(Error::Invalid(
        "the name of a caller, tenant or group is 1 to 128 letters, digits and `-_.@`".into(),
    ))
}

impl Service {
    pub async fn new_join_token(
        &self,
        profile: &str,
        lifetime: Seconds,
        for_laptops: bool,
        actor: &Authorized<can::Administer>,
    ) -> Result<Token> {
        let mut change = self.change(actor).await?;
        resources::require(change.db(), Kind::Profile, profile).await?;
        let secret = Secret::generate("join");
        let row = NewJoinToken {
            digest: secret.digest(),
            profile,
            lifetime,
            owner: None,
            sign_in: None,
            for_laptops,
        };
        store::tokens::insert_join_token(change.db(), row).await?;
        change
            .log(log::entry("give-join-token", "profile", profile).after(json!({"lifetime": lifetime})))
            .await?;
        let ca_digest = change.authority.ca_digest.clone();
        change.commit().await?;
        Ok(Token {
            token: JoinToken { secret, ca_digest }.to_secret(),
        })
    }

    pub async fn check_join_token(&self, secret: &str) -> Result<Enrolment> {
        let enrolment = store::tokens::find_join_token(&self.pool, &token::digest(secret)).await?;
        enrolment.ok_or_else(|| {
            Error::Denied("the join token is unknown or has expired; make another with `picket fleet token`".into())
        })
    }

    /// A caller that exists gets a new token, and its old one stops working. It keeps the traits that are not given.
    pub async fn new_caller_token(
        &self,
        profile: &str,
        name: &str,
        traits: CallerTraits,
        actor: &Authorized<can::Administer>,
    ) -> Result<CallerToken> {
        check_names(name, &traits)?;
        let mut change = self.change(actor).await?;
        resources::require(change.db(), Kind::Profile, profile).await?;
        let after = json!({"profile": profile, "tenant": traits.tenant, "groups": traits.groups});
        change
            .log(log::entry("give-token", "caller", name).after(after))
            .await?;
        change.affects(Affected::Profile(profile.into()));
        let token = Secret::generate("caller");
        let caller = NewCaller {
            profile,
            name,
            token_digest: token.digest(),
            created_by: &actor.name,
            traits,
        };
        store::tokens::upsert_caller(change.db(), caller).await?;
        Ok(CallerToken {
            token,
            revision: change.commit().await?.revision,
        })
    }

    pub async fn revoke_caller(
        &self,
        profile: &str,
        name: &str,
        actor: &Authorized<can::InTeam<can::Respond>>,
    ) -> Result<Revision> {
        actor.require_owner(&self.pool, Kind::Profile, profile).await?;
        let mut change = self.change(actor).await?;
        if !store::tokens::delete_caller(change.db(), profile, name).await? {
            return Err(Error::NotFound(format!(
                "profile {profile:?} has no caller {name:?}; see `picket caller list`"
            )));
        }
        change
            .log(log::entry("revoke-token", "caller", name).after(json!({"profile": profile})))
            .await?;
        grants::revoke(&mut change, Selection::Caller { profile, caller: name }).await?;
        change.affects(Affected::Profile(profile.into()));
        change.commit().await
    }

    pub async fn callers(&self, paging: &Paging, _: &Authorized<can::View>) -> Result<Page<CallerView>> {
        let callers = store::tokens::list_callers(&self.pool, paging.after(), paging.rows()).await?;
        Ok(paging.page(callers, |caller| format!("{}/{}", caller.profile, caller.name)))
    }
}
