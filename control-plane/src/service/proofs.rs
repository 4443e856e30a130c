//! A publisher proves its domain and signs its entries in one step, by signing a challenge with a key that the
//! domain publishes.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use picket_domain::error::{Error, Result};
use picket_domain::model::{Challenge, NewChallenge, Prove, Proved};
use picket_domain::registry::proof::{Key, Proof, Purpose, Statement};
use picket_domain::registry::{KeyState, Kind, Publisher, Release, Resource};
use picket_proto::{to_json, token};
use serde_json::json;

use super::change::Change;
use super::{Authorized, Service, can, log, publishers, resources};
use crate::domains::{self, Published};
use crate::store::proofs::{NewSignature, OpenChallenge, ProvedKey};
use crate::{clock, store};

const CHALLENGE_SECONDS: u32 = 7 * 86_400;
const MAX_OPEN_CHALLENGES: i64 = 20;

/// A challenge, and the published key that signed it.
struct SignedChallenge<'a> {
    challenge: &'a OpenChallenge,
    key: &'a Key,
    /// Where the key is published.
    proof: Proof,
}

fn find_signed<'a>(
    published: &'a Published,
    challenges: &'a [OpenChallenge],
    signature: &[u8],
) -> Option<SignedChallenge<'a>> {
    for (proof, key) in published.keys() {
        if let Some(challenge) = challenges
            .iter()
            .find(|challenge| key.has_signed(&challenge.statement, signature))
        {
            return Some(SignedChallenge { challenge, key, proof });
        }
    }
    None
}

fn decode_signature(text: &str) -> Result<Vec<u8>> {
    let compact: String = text.split_whitespace().collect();
    BASE64_STANDARD
        .decode(compact)
        .map_err(|_| Error::Invalid("the signature must be in base64, as `picket publisher sign` prints it".into()))
}

fn domain_of(publisher: &Publisher) -> Result<&str> {
    let name = &publisher.name;
    let advice = format!("set `domain` in its resource, or have an administrator run `picket publisher attest {name}`");
    publisher
        .spec
        .domain
        .as_deref()
        .ok_or_else(|| Error::Conflict(format!("publisher {name} has no domain; {advice}")))
}

impl Service {
    pub async fn challenge(
        &self,
        name: &str,
        NewChallenge { servers }: NewChallenge,
        actor: &Authorized<can::InTeam<can::Prepare>>,
    ) -> Result<Challenge> {
        actor.require_owner(&self.pool, Kind::Publisher, name).await?;
        let publisher = publishers::unrevoked(&self.pool, name).await?;
        let servers = self.releases_to_sign(&publisher, &servers).await?;
        let statement = Statement {
            purpose: Purpose::Publisher,
            audience: self.authority().keyring.registry.clone(),
            nonce: token::random_id::<16>(),
            expires: clock::now().plus_seconds(CHALLENGE_SECONDS),
            publisher: name.into(),
            domain: domain_of(&publisher)?.into(),
            servers,
        };
        // Hidden characters are spelled out as a terminal shows them, so that what is printed is what is signed.
        let text = picket_mcp::json::visible(&to_json(&statement)).into_owned();
        let challenge = store::proofs::NewChallenge {
            publisher: name,
            statement: &text,
            expires: statement.expires,
        };
        store::proofs::insert_challenge(&self.pool, challenge, MAX_OPEN_CHALLENGES).await?;
        Ok(Challenge { statement: text })
    }

    /// The release of each named server or, if none is named, of each of the publisher's. A proposal takes the place of
    /// the spec in force.
    async fn releases_to_sign(&self, publisher: &Publisher, named: &[String]) -> Result<BTreeMap<String, Release>> {
        let name = &publisher.name;
        let servers = if named.is_empty() { &publisher.servers } else { named };
        let mut releases = BTreeMap::new();
        for server in servers {
            let mut stored = resources::require(&self.pool, Kind::Server, server).await?;
            let resource = stored
                .proposals
                .pop()
                .map_or(stored.resource, |proposal| proposal.resource);
            if let Resource::Server(_, spec) = resource
                && spec.publisher.as_str() == name
            {
                releases.insert(server.clone(), spec.release());
            } else if !named.is_empty() {
                return Err(Error::Conflict(format!("server {server} is not of publisher {name}")));
            }
        }
        Ok(releases)
    }

    pub async fn prove(
        &self,
        name: &str,
        Prove { signature }: Prove,
        actor: &Authorized<can::InTeam<can::Prepare>>,
    ) -> Result<Proved> {
        actor.require_owner(&self.pool, Kind::Publisher, name).await?;
        let signature = decode_signature(&signature)?;
        let domain = domain_of(&publishers::unrevoked(&self.pool, name).await?)?.to_owned();
        let published = domains::published(&domain, &self.governance).await;

        let mut change = self.change(actor).await?;
        let challenges = store::proofs::open_challenges(change.db(), name).await?;
        let Some(SignedChallenge { challenge, key, proof }) = find_signed(&published, &challenges, &signature) else {
            let cause = format!("no key that {domain} publishes made that signature of an open challenge. It has:");
            return Err(Error::Conflict(format!("{cause}\n{}", published.describe())));
        };
        let statement: Statement = serde_json::from_str(&challenge.statement)?;
        let publisher = publishers::unrevoked(change.db(), name).await?;
        if statement.domain != domain || domain_of(&publisher)? != domain {
            return Err(Error::Conflict(format!(
                "the domain of {name} has changed since that challenge; make another"
            )));
        }
        let key_id = key.id();
        if store::proofs::is_key_revoked(change.db(), &key_id).await? {
            return Err(Error::Conflict(format!(
                "key {key_id} has been revoked; publish a new one"
            )));
        }

        let proved = ProvedKey {
            publisher: name,
            domain: &domain,
            key,
            proof,
            challenge: challenge.id,
        };
        store::proofs::upsert_key(change.db(), proved).await?;
        change.update_keys(&publisher, &published).await?;
        let evidence = json!({
            "proof": proof,
            "record": key.record(),
            "statement": challenge.statement,
            "signature": BASE64_STANDARD.encode(signature),
        });
        let logged = change
            .log(log::entry("prove", "publisher", name).after(evidence))
            .await?;
        for (server, release) in &statement.servers {
            let signature = NewSignature {
                server,
                release: &release.digest(name),
                key: &key_id,
                change: logged,
            };
            store::proofs::upsert_signature(change.db(), signature).await?;
        }
        change.commit().await?;
        Ok(Proved {
            domain,
            proof,
            key: key_id,
            servers: statement.servers.into_keys().collect(),
        })
    }

    pub async fn refresh_keys(&self, name: &str, actor: &Authorized<can::InTeam<can::Prepare>>) -> Result<Publisher> {
        actor.require_owner(&self.pool, Kind::Publisher, name).await?;
        let publisher = publishers::find(&self.pool, name).await?;
        let published = domains::published(domain_of(&publisher)?, &self.governance).await;
        let mut change = self.change(actor).await?;
        let all_checked = change.update_keys(&publisher, &published).await?;
        change.commit().await?;
        if !all_checked {
            return Err(Error::Conflict(format!(
                "its keys stand as they were, since they could not be fetched:\n{}",
                published.describe()
            )));
        }
        publishers::find(&self.pool, name).await
    }
}

impl Change<'_> {
    /// Marks each active key as seen, or retires it if its domain no longer publishes it. A key is retired only if the
    /// place where it was published has answered. Returns whether every key could be checked.
    async fn update_keys(&mut self, publisher: &Publisher, published: &Published) -> Result<bool> {
        let name = &publisher.name;
        let mut all_checked = true;
        for key in publisher.keys.iter().filter(|key| key.state == KeyState::Active) {
            let has_answered = published
                .0
                .iter()
                .any(|(proof, keys)| *proof == key.proof && keys.is_ok());
            let found = published.keys().find(|(_, live)| live.id() == key.id);
            if let Some((proof, _)) = found {
                store::proofs::mark_key_seen(self.db(), name, &key.id, proof).await?;
            } else if has_answered {
                self.log(log::entry("retire-key", "publisher", name).after(json!({"key": key.id})))
                    .await?;
                store::proofs::retire_key(self.db(), name, &key.id).await?;
            } else {
                all_checked = false;
            }
        }
        Ok(all_checked)
    }
}
