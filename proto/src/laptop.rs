//! Machines that people have joined: who may join one, and whose it is.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::{Caller, Identity};
use crate::time::{Millis, Time};

/// The most direct servers that one machine reports.
pub const MAX_DIRECT_SERVERS: usize = 500;

/// What a profile allows people's own machines.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Laptops {
    pub groups: BTreeSet<String>,
    /// Whether a join token and a name will do in place of a sign-in.
    pub unattended: bool,
    /// How long local servers go on after the lease has run out.
    pub offline_seconds: u32,
    pub sign_in_seconds: u32,
}

/// The person whose machine a sidecar is on. They are the caller of all its clients.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Owner {
    pub name: String,
    /// As they were at the sign-in.
    pub groups: BTreeSet<String>,
    /// None for a machine that was joined unattended.
    pub signed_in_at: Option<Time>,
}

/// A server that a client is set to reach without Picket. It has no place for an argument, a path or a secret.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct DirectServer {
    pub client: String,
    /// What the client's settings call it.
    pub name: String,
    /// Of its URL, with any port.
    pub host: Option<String>,
    /// The file name of the program that starts it.
    pub program: Option<String>,
    /// What that program fetches and runs.
    pub package: Option<String>,
    pub version: Option<String>,
}

impl DirectServer {
    /// What stays the same from one person's settings to another's.
    pub fn label(&self) -> &str {
        self.host.as_ref().or(self.package.as_ref()).unwrap_or(&self.name)
    }
}

/// Why a machine's owner may no longer use its profile.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Lapse {
    #[error("this machine's sign-in ran out at {0}; run `picket join` to sign in again")]
    Expired(Time),
    #[error("this machine's profile no longer admits its owner; run `picket join` to get the profile that does")]
    NotAdmitted,
}

impl Laptops {
    pub fn admits(&self, owner: &Owner) -> bool {
        match owner.signed_in_at {
            Some(_) => !self.groups.is_disjoint(&owner.groups),
            None => self.unattended,
        }
    }
}

impl Owner {
    pub fn caller(&self) -> Caller {
        Caller::of(&self.name, None, None)
    }

    pub fn identity(&self) -> Identity {
        Identity {
            groups: self.groups.clone(),
            user: Some(self.name.clone()),
            ..self.caller().into()
        }
    }

    /// When they must sign in again. None if they never have to.
    pub fn expires_at(&self, laptops: &Laptops) -> Option<Time> {
        self.signed_in_at.map(|at| at.plus_seconds(laptops.sign_in_seconds))
    }

    pub fn check(&self, laptops: Option<&Laptops>, now: Millis) -> Result<(), Lapse> {
        let laptops = laptops.filter(|laptops| laptops.admits(self));
        match self.expires_at(laptops.ok_or(Lapse::NotAdmitted)?) {
            Some(end) if end.millis() <= now => Err(Lapse::Expired(end)),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_owner_needs_a_listed_group_and_a_recent_sign_in_or_a_profile_that_takes_unattended_machines() {
        let laptops = Laptops {
            groups: ["eng".into()].into(),
            unattended: false,
            offline_seconds: 0,
            sign_in_seconds: 10,
        };
        let owner = |group: &str, signed_in_at: Option<Millis>| Owner {
            name: "ana".into(),
            groups: [group.into()].into(),
            signed_in_at: signed_in_at.map(Time::from_millis),
        };
        let expired = Lapse::Expired(Time::from_millis(10_000));
        assert_eq!(owner("eng", Some(0)).check(Some(&laptops), 9_999), Ok(()));
        assert_eq!(owner("eng", Some(0)).check(Some(&laptops), 10_000), Err(expired));
        assert_eq!(owner("eng", Some(0)).check(None, 0), Err(Lapse::NotAdmitted));
        assert_eq!(owner("ops", Some(0)).check(Some(&laptops), 0), Err(Lapse::NotAdmitted));
        assert_eq!(owner("eng", None).check(Some(&laptops), 0), Err(Lapse::NotAdmitted));
        let managed = Laptops {
            unattended: true,
            ..laptops
        };
        assert_eq!(owner("ops", None).check(Some(&managed), Millis::MAX), Ok(()));
    }
}
