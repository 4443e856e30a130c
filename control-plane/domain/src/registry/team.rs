//! A `Team`, as people write it.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::actor::Role;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct TeamSpec {
    /// The roles that each of the identity provider's groups has in this team.
    pub groups: BTreeMap<String, BTreeSet<Role>>,
    /// The Kubernetes namespaces whose objects are this team's.
    pub namespaces: BTreeSet<String>,
}

impl TeamSpec {
    /// What both give.
    pub(super) fn common_with(&self, other: &Self) -> Self {
        let shared =
            |(group, roles): (&String, &BTreeSet<Role>)| Some((group.clone(), roles & other.groups.get(group)?));
        Self {
            groups: self.groups.iter().filter_map(shared).collect(),
            namespaces: &self.namespaces & &other.namespaces,
        }
    }
}
