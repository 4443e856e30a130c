//! `picket join`: a person trades a sign-in for a token with which one machine enrols as theirs.

use std::collections::{BTreeMap, BTreeSet};

use picket_domain::actor::Actor;
use picket_domain::error::{Error, Result};
use picket_domain::model::{Join, JoinProof, Joined, Served, Server, SignIn, Unattended};
use picket_domain::registry::laptops::choose_profile;
use picket_domain::registry::{Kind, State};
use picket_mcp::definition::DefinitionKind;
use picket_proto::laptop::Owner;
use picket_proto::names::ProfileName;
use picket_proto::time::Seconds;
use picket_proto::token::{self, JoinToken, Secret};
use serde_json::json;

use super::id_tokens::is_usable_name;
use super::{Service, log, people, resources};
use crate::keys::authority::Sidecar;
use crate::store::tokens::NewJoinToken;
use crate::{clock, store};

/// Longer than an ID token can be traded for, so that the token's row outlasts any replay.
const TOKEN_LIFETIME: Seconds = Seconds(600);
/// An owner's groups go in a certificate, which has to fit in a TLS handshake.
const MAX_GROUP_BYTES: usize = 24 << 10;

/// Whose machine it is, and what that was learned from.
struct Applicant {
    owner: Owner,
    /// The digest of the sign-in's verifier.
    sign_in: Option<String>,
    /// The profile of the join token.
    only_profile: Option<ProfileName>,
}

impl Service {
    pub async fn join(&self, request: Join) -> Result<Joined> {
        let applicant = match request.proof {
            JoinProof::SignIn(sign_in) => self.signed_in(sign_in).await?,
            JoinProof::Code(code) => self.signed_in(self.redeem_code(code).await?).await?,
            JoinProof::Unattended(unattended) => self.vouched_for(unattended).await?,
        };
        let owner = &applicant.owner;
        people::require_unrevoked(&self.pool, owner).await?;
        let mut profiles = store::laptops::profiles(&self.pool).await?;
        profiles.retain(|(name, _)| applicant.only_profile.as_ref().is_none_or(|only| only == name));
        let profile = choose_profile(&profiles, owner, request.profile.as_ref())?;
        let is_renewal = match &request.sidecar {
            Some(id) => store::laptops::is_own(&self.pool, id, &owner.name, profile.as_str()).await?,
            None => false,
        };
        Ok(Joined {
            token: self.give_owner_token(&applicant, &profile).await?,
            served: self.served_by(&profile).await?,
            person: applicant.owner.name,
            profile,
            is_renewal,
            fleet_url: self.governance.fleet_url.clone(),
            fleet_port: self.governance.fleet_port,
        })
    }

    /// A person's token enrols one machine, and none once they have been revoked.
    pub async fn claim_owner_token(&self, secret: &str, sidecar: &Sidecar, owner: &Owner) -> Result<()> {
        people::require_unrevoked(&self.pool, owner).await?;
        if !store::tokens::claim_join_token(&self.pool, &token::digest(secret), &sidecar.id).await? {
            return Err(Error::Denied(
                "another machine has used this token; run `picket join` again".into(),
            ));
        }
        Ok(())
    }

    async fn signed_in(&self, sign_in: SignIn) -> Result<Applicant> {
        let person = self.person_of(&sign_in).await?;
        if picket_proto::to_json(&person.groups).len() > MAX_GROUP_BYTES {
            return Err(Error::Invalid(format!(
                "the groups of {} take more than {} KiB; have the identity provider send fewer",
                person.name,
                MAX_GROUP_BYTES >> 10
            )));
        }
        Ok(Applicant {
            owner: Owner {
                name: person.name,
                groups: person.groups,
                signed_in_at: Some(clock::now()),
            },
            sign_in: Some(sign_in.verifier.digest()),
            only_profile: None,
        })
    }

    async fn vouched_for(&self, Unattended { token, person }: Unattended) -> Result<Applicant> {
        let token: JoinToken = token.expose().parse().map_err(|why| Error::Denied(format!("{why}")))?;
        let enrolment = self.check_join_token(token.secret.expose()).await?;
        if !enrolment.for_laptops {
            return Err(Error::Denied(
                "this token is not from `picket fleet token --laptops`".into(),
            ));
        }
        if !is_usable_name(&person) {
            return Err(Error::Invalid(
                "a person's name is 1 to 256 ASCII characters, with no space or bracket".into(),
            ));
        }
        Ok(Applicant {
            owner: Owner {
                name: person.to_lowercase(),
                groups: BTreeSet::new(),
                signed_in_at: None,
            },
            sign_in: None,
            only_profile: Some(enrolment.profile),
        })
    }

    async fn give_owner_token(&self, applicant: &Applicant, profile: &ProfileName) -> Result<Secret> {
        let owner = &applicant.owner;
        let secret = Secret::generate("join");
        let row = NewJoinToken {
            digest: secret.digest(),
            profile: profile.as_str(),
            lifetime: TOKEN_LIFETIME,
            owner: Some(owner),
            sign_in: applicant.sign_in.clone(),
            for_laptops: false,
        };
        let mut transaction = store::begin(&self.pool).await?;
        if !store::tokens::insert_join_token(&mut *transaction, row).await? {
            return Err(Error::Denied("this sign-in has been used; sign in again".into()));
        }
        let is_unattended = applicant.sign_in.is_none();
        // Whoever holds a join token is not the person that they name.
        let actor = if is_unattended {
            Actor::system("a join token")
        } else {
            Actor {
                name: owner.name.clone(),
                ..Actor::default()
            }
        };
        log::entry("join", "person", &owner.name)
            .after(json!({"profile": profile, "unattended": is_unattended}))
            .write(&mut *transaction, &actor)
            .await?;
        transaction.commit().await?;
        let ca_digest = self.authority().ca_digest.clone();
        Ok(JoinToken { secret, ca_digest }.to_secret())
    }

    /// The profile's approved servers, without what only operators are shown.
    async fn served_by(&self, name: &ProfileName) -> Result<Served> {
        let profile = store::resources::find_profile(&self.pool, name.as_str()).await?;
        let profile = profile.ok_or_else(|| resources::missing(Kind::Profile, name.as_str()))?;
        let mut servers = Vec::new();
        let mut tools = BTreeMap::new();
        for server in &profile.spec.servers {
            let server = self.server_in(&self.pool, server.as_str()).await?;
            if server.state != State::Approved {
                continue;
            }
            let pins = store::pins::list(&self.pool, server.name.as_str()).await?;
            let pinned = pins.into_iter().filter(|pin| pin.kind == DefinitionKind::Tool);
            tools.insert(server.name.clone(), pinned.map(|pin| pin.name).collect());
            servers.push(Server {
                profiles: vec![name.to_string()],
                submitted_by: Vec::new(),
                approved_by: None,
                faults: BTreeMap::new(),
                ..server
            });
        }
        Ok(Served {
            profile: profile.spec,
            servers,
            tools,
        })
    }
}
