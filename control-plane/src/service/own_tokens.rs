//! Picket's own tokens for internal servers: their published keys, and a token for a reviewer.

use picket_domain::actor::Actor;
use picket_domain::error::{Error, Result};
use picket_domain::model::{KeySet, ServerDetail, Token};
use picket_domain::registry::Kind;
use picket_proto::names::{Caller, Identity};
use picket_proto::policy::Flow;

use super::{Authorized, Service, can, log};
use crate::keys::token_keys::{Holder, TokenKeys};
use crate::{clock, store};

impl Service {
    /// The public keys of the profiles that list the server, and of its reviewers. Anyone may ask, so an unknown name
    /// is no error.
    pub async fn token_keys(&self, server: &str) -> Result<KeySet> {
        let profiles = store::keys::profiles_listing(&self.pool, server).await?;
        let mut holders: Vec<_> = profiles
            .iter()
            .map(|row| Holder::Profile(&row.profile, row.lease_seconds))
            .collect();
        holders.push(Holder::Reviewers(server));

        let authority = self.read_authority(&self.pool).await?;
        let generations: Vec<_> = authority
            .keyring
            .trusted()
            .map(|generation| TokenKeys::new(&generation.seed))
            .collect();
        let mut keys = Vec::new();
        for holder in holders {
            for generation in &generations {
                keys.extend(generation.published(holder, clock::now().millis())?);
            }
        }
        Ok(KeySet { keys })
    }

    pub async fn review_token(&self, server: &str, actor: &Authorized<can::InTeam<can::Review>>) -> Result<Token> {
        actor.require_owner(&self.pool, Kind::Server, server).await?;
        let detail = self.detail(&mut *store::acquire(&self.pool).await?, server).await?;
        self.token_to_read(&detail, actor).await
    }

    /// A token with which a reviewer can read the server. Its key is this server's alone, so an entry that names
    /// another server's address gains nothing.
    pub(super) async fn token_to_read(&self, detail: &ServerDetail, actor: &Actor) -> Result<Token> {
        let server = detail.server.name.as_str();
        let spec = detail.candidate();
        let (Some(url), Some(Flow::Picket)) = (&spec.url, spec.flow()) else {
            return Err(Error::Invalid(format!(
                "the entry of {server} has no `auth: {{type: picket}}`"
            )));
        };
        let (key, _) = self
            .authority()
            .token_keys
            .at(Holder::Reviewers(server), clock::now().millis())?;
        let identity = Identity::from(Caller::new(&format!("(reviewer {})", actor.name)));
        let token = picket_oauth::mint(&key, &identity, None, url, clock::now())
            .map_err(|error| Error::Invalid(error.to_string()))?;
        log::entry("give-review-token", "server", server)
            .write(&self.pool, actor)
            .await?;
        Ok(Token { token })
    }
}
