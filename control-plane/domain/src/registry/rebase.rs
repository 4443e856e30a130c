//! Carries a proposal over to a spec that has changed since it was made.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::Resource;

/// `current`, with the change from `base` to `proposed`. `None` if the two changes disagree.
pub fn rebase(base: &Resource, current: &Resource, proposed: &Resource) -> Option<Resource> {
    let spec = merge(&base.spec(), &current.spec(), &proposed.spec())?;
    Resource::new(base.kind(), base.name(), spec).ok()
}

/// A list counts as a set, and null as a key that is left out.
fn merge(base: &Value, ours: &Value, theirs: &Value) -> Option<Value> {
    match (ours, theirs) {
        _ if ours == base => Some(theirs.clone()),
        _ if theirs == base || theirs == ours => Some(ours.clone()),
        (Value::Object(our_members), Value::Object(their_members)) => {
            let mut merged = Map::new();
            for key in BTreeSet::from_iter(our_members.keys().chain(their_members.keys())) {
                let [base, ours, theirs] = [base, ours, theirs].map(|side| side.get(key).unwrap_or(&Value::Null));
                let value = merge(base, ours, theirs)?;
                merged.extend((!value.is_null()).then(|| (key.clone(), value)));
            }
            Some(merged.into())
        }
        (Value::Array(ours), Value::Array(theirs)) => {
            let base = base.as_array().map_or(&[][..], Vec::as_slice);
            let kept = ours.iter().filter(|item| theirs.contains(item) || !base.contains(item));
            let added = theirs
                .iter()
                .filter(|item| !ours.contains(item) && !base.contains(item));
            Some(kept.chain(added).cloned().collect())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn two_changes_both_hold_unless_they_disagree() {
        let base = json!({"servers": ["a", "b"], "lease": "1h"});
        let ours = json!({"servers": ["a", "c"], "lease": "1h", "search": true});
        let theirs = json!({"servers": ["a", "b", "d"]});
        let both = json!({"servers": ["a", "c", "d"], "search": true});
        assert_eq!(merge(&base, &ours, &theirs), Some(both));
        assert_eq!(merge(&base, &json!({"lease": "2h"}), &json!({"lease": "3h"})), None);
    }

    #[test]
    fn no_item_comes_or_goes_that_neither_side_chose() {
        let mut random = fastrand::Rng::with_seed(22);
        for _ in 0..500 {
            let sets = [(); 3].map(|()| BTreeSet::from_iter((0..5).filter(|_| random.bool())));
            let [base, ours, theirs] = &sets;
            let expected = &(&(ours & theirs) | &(ours - base)) | &(theirs - base);
            let merged = merge(&json!(base), &json!(ours), &json!(theirs)).unwrap();
            assert_eq!(serde_json::from_value::<BTreeSet<i32>>(merged).unwrap(), expected);
        }
    }
}
