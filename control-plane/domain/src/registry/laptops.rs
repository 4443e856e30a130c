//! Chooses the profile of a person who joins a machine.

use picket_proto::laptop::Owner;
use picket_proto::names::ProfileName;

use super::LaptopsSpec;
use crate::error::{Error, Result};

/// Of the profiles that admit the owner, only those with the highest priority can be had.
pub fn choose_profile(
    profiles: &[(ProfileName, LaptopsSpec)],
    owner: &Owner,
    wanted: Option<&ProfileName>,
) -> Result<ProfileName> {
    let admitting = || profiles.iter().filter(|(_, spec)| spec.settings().admits(owner));
    let highest = admitting().map(|(_, spec)| spec.priority).max();
    let offered: Vec<_> = admitting()
        .filter(|(_, spec)| Some(spec.priority) == highest)
        .map(|(name, _)| name)
        .collect();
    let names = offered.iter().map(|name| name.as_str()).collect::<Vec<_>>().join(", ");
    let person = &owner.name;
    match (offered.as_slice(), wanted) {
        ([], _) if owner.signed_in_at.is_none() => Err(Error::Forbidden(
            "this token's profile does not have `laptops.unattended: true`".into(),
        )),
        ([], _) => Err(Error::Forbidden(format!(
            "none of the {} groups of {person} is in a profile's `laptops.groups`; ask whoever runs Picket to add one",
            owner.groups.len()
        ))),
        (_, Some(wanted)) if offered.contains(&wanted) => Ok(wanted.clone()),
        (_, Some(wanted)) => Err(Error::Forbidden(format!("{person} can join {names}, and not {wanted}"))),
        ([only], None) => Ok((*only).clone()),
        (_, None) => Err(Error::Conflict(format!(
            "{person} can join any of {names}; choose one with --profile"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use picket_proto::time::Time;

    use super::*;

    #[test]
    fn the_highest_priority_wins_and_only_a_tie_leaves_a_choice() {
        let profile = |name: &str, group: &str, priority| {
            let spec = LaptopsSpec {
                groups: [group.into()].into(),
                priority,
                ..LaptopsSpec::default()
            };
            (name.parse().unwrap(), spec)
        };
        let profiles = [
            profile("staff", "all", 0),
            profile("design", "design", 0),
            profile("contractors", "outside", 1),
        ];
        let choose = |groups: &[&str], wanted: Option<&str>| {
            let owner = Owner {
                name: "ana".into(),
                groups: groups.iter().map(ToString::to_string).collect(),
                signed_in_at: Some(Time::from_millis(0)),
            };
            let wanted = wanted.map(|name| name.parse().unwrap());
            choose_profile(&profiles, &owner, wanted.as_ref())
                .ok()
                .map(|name| name.to_string())
        };
        assert_eq!(choose(&["all"], None).unwrap(), "staff");
        assert_eq!(choose(&["all", "outside"], None).unwrap(), "contractors");
        assert_eq!(choose(&["all", "outside"], Some("staff")), None);
        assert_eq!(choose(&["all", "design"], None), None);
        assert_eq!(choose(&["all", "design"], Some("design")).unwrap(), "design");
        assert_eq!(choose(&["other"], None), None);
    }
}
