//! Reads a person's name, groups and roles from an identity provider's ID token.

use std::collections::BTreeSet;

use picket_domain::actor::Role;
use picket_oauth::Claims;
use picket_proto::policy::Millis;
use picket_proto::token::Secret;

use crate::options::sign_in::Options;

/// How long after it was issued an ID token can be traded.
const MAX_AGE: Millis = 300_000;
/// A caller's token can name the same person by any of these.
const ALIAS_CLAIMS: [&str; 5] = ["sub", "oid", "email", "upn", "preferred_username"];

pub struct Person {
    pub name: String,
    pub aliases: Vec<String>,
    pub groups: BTreeSet<String>,
}

pub fn is_usable_name(name: &str) -> bool {
    (1..=256).contains(&name.len())
        && name
            .bytes()
            .all(|byte| byte.is_ascii_graphic() && !b"()".contains(&byte))
}

impl Options {
    /// The claims' signature, issuer and expiry must already have been checked.
    pub fn person(&self, claims: &Claims, verifier: &Secret, now: Millis) -> Result<Person, String> {
        let client = self.client_id.as_deref();
        let is_for_client = claims.all("aud").any(|audience| Some(audience) == client);
        let is_for_other_party = claims.text("azp").is_some_and(|party| Some(party) != client);
        if !is_for_client || is_for_other_party {
            return Err("this token was issued for another client".into());
        }
        let has_nonce = claims.text("nonce") == Some(&picket_oauth::challenge(verifier));
        let is_recent = claims.millis("iat").is_some_and(|issued_at| issued_at >= now - MAX_AGE);
        if !has_nonce || !is_recent {
            return Err("this is not the ID token of a sign-in that has just ended".into());
        }
        let Some(name) = claims.text(&self.name_claim).filter(|name| is_usable_name(name)) else {
            return Err(format!(
                "the ID token has no `{}` that can be a name; see --oidc-name-claim",
                self.name_claim
            ));
        };
        if self.name_claim == "email" && claims.is_false("email_verified") {
            return Err("the identity provider has not verified this email address".into());
        }
        let aliases = ALIAS_CLAIMS
            .iter()
            .filter_map(|claim| claims.text(claim))
            .filter(|alias| is_usable_name(alias))
            .map(Into::into)
            .collect();
        Ok(Person {
            name: name.to_lowercase(),
            aliases,
            groups: claims.all(&self.groups_claim).map(Into::into).collect(),
        })
    }

    /// Those that --oidc-role gives.
    pub fn roles_of(&self, person: &Person) -> BTreeSet<Role> {
        let given = self.roles.iter().filter(|given| person.groups.contains(&given.0));
        given.map(|given| given.1).collect()
    }
}
