//! The sidecars that get a profile's change first.

use std::fmt;
use std::str::FromStr;

use picket_proto::token;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_GROUP_BYTES: usize = 256;

/// A share such as `10%`, or a group's name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub enum Audience {
    Percent(u8),
    Group(String),
}

impl Audience {
    /// A sidecar that is in a share is in every larger one.
    pub fn includes(&self, sidecar: &str, groups: &[String]) -> bool {
        match self {
            Self::Percent(percent) => {
                let place = u32::from_str_radix(&format!("{:.8}", token::digest(sidecar)), 16);
                place.is_ok_and(|place| place % 100 < u32::from(*percent))
            }
            Self::Group(name) => groups.contains(name),
        }
    }
}

impl FromStr for Audience {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_name = text.len() <= MAX_GROUP_BYTES && text.parse::<f64>().is_err() && !text.contains(char::is_control);
        match text.trim().strip_suffix('%').map(|number| number.trim().parse()) {
            Some(Ok(percent @ 1..=100)) => Ok(Self::Percent(percent)),
            None if is_name && !text.trim().is_empty() => Ok(Self::Group(text.trim().into())),
            _ => Err("give a share from 1% to 100%, with the sign, or a group's name".into()),
        }
    }
}

impl fmt::Display for Audience {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Percent(percent) => write!(f, "{percent}%"),
            Self::Group(name) => f.write_str(name),
        }
    }
}

impl TryFrom<String> for Audience {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Audience> for String {
    fn from(audience: Audience) -> Self {
        audience.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_about_its_size_and_keeps_its_sidecars_as_it_grows() {
        let members = |share: &str| {
            let audience: Audience = share.parse().unwrap();
            Vec::from_iter((0..2000).filter(|id| audience.includes(&format!("sidecar-{id}"), &[])))
        };
        let [few, half, all] = ["10%", "50 %", "100%"].map(members);
        assert!((150..250).contains(&few.len()) && (900..1100).contains(&half.len()) && all.len() == 2000);
        assert!(few.iter().all(|id| half.contains(id)));
        for ambiguous in ["10", "0.1", "0%", "101%", "ten%", ""] {
            assert!(ambiguous.parse::<Audience>().is_err(), "{ambiguous}");
        }
    }
}
