//! The settings of a profile: the part of its policy that is about no one server.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::account::ServiceAccount;
use crate::flow::FlowSettings;
use crate::identity::Oidc;
use crate::json::{is_default, to_json};
use crate::laptop::Laptops;
use crate::time::{Millis, Time};
use crate::words::expected_one_of;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    pub auth: Auth,
    pub origins: Vec<String>,
    pub name_limit: usize,
    /// Defences that are switched off.
    pub off: BTreeSet<Defence>,
    pub approvals: Approvals,
    pub egress: EgressAction,
    pub remember_seconds: u32,
    /// Values lost before this time no longer make untrusted calls need approval.
    pub egress_reset_at: Millis,
    /// Extension methods that may be passed to a server.
    pub methods: BTreeSet<String>,
    pub recheck_seconds: u32,
    /// Defences that only record what they would refuse.
    pub shadow: BTreeSet<Defence>,
    pub oidc: Option<Oidc>,
    pub approver: Approver,
    /// Whether to believe a host that says that the person typed a value.
    pub trust_typed: bool,
    pub redaction: Redaction,
    /// Cedar policies.
    pub rules: Option<String>,
    pub caller_quota: Option<Quota>,
    pub tenant_quota: Option<Quota>,
    pub user_quota: Option<Quota>,
    pub agent_quota: Option<Quota>,
    pub group_quotas: BTreeMap<String, Quota>,
    /// Whether the merged catalog is offered through a search.
    pub search: bool,
    /// Whether audit records keep each call's result.
    pub keep_results: bool,
    /// Whether a write waits until the control plane has stored its record.
    pub central_audit: bool,
    /// The Kubernetes service accounts whose pods may use the profile.
    pub service_accounts: BTreeSet<ServiceAccount>,
    /// What an agent may reach through the sidecar's proxy, each as `HOST:PORT`.
    pub agent_hosts: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub flow: FlowSettings,
    #[serde(default, skip_serializing_if = "is_default")]
    pub laptops: Option<Laptops>,
    /// The end of the exception that lets every command start on a system that cannot confine it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unconfined_until: Option<Time>,
}

/// What is redacted besides secrets that Picket knows by their shape or name.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Redaction {
    pub patterns: Vec<String>,
    pub personal: BTreeSet<Personal>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Quota {
    pub calls: u32,
    pub seconds: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            auth: Auth::default(),
            origins: Vec::new(),
            // Claude Code allows 64 characters, of which `mcp__picket__` takes 13.
            name_limit: 51,
            off: BTreeSet::new(),
            approvals: Approvals::default(),
            egress: EgressAction::default(),
            remember_seconds: 24 * 3600,
            egress_reset_at: 0,
            methods: BTreeSet::new(),
            recheck_seconds: 60,
            shadow: BTreeSet::new(),
            oidc: None,
            approver: Approver::default(),
            trust_typed: false,
            redaction: Redaction::default(),
            rules: None,
            caller_quota: None,
            tenant_quota: None,
            user_quota: None,
            agent_quota: None,
            group_quotas: BTreeMap::new(),
            search: false,
            keep_results: false,
            central_audit: false,
            service_accounts: BTreeSet::new(),
            agent_hosts: BTreeSet::new(),
            flow: FlowSettings::default(),
            laptops: None,
            unconfined_until: None,
        }
    }
}

impl Settings {
    /// Whether the defence is enforced.
    pub fn is_on(&self, defence: Defence) -> bool {
        !defence.has_switch() || self.runs(defence) && !self.shadow.contains(&defence)
    }

    /// Whether the defence is enforced or in shadow.
    pub fn runs(&self, defence: Defence) -> bool {
        !defence.has_switch() || !self.off.contains(&defence)
    }

    /// The settings that decide how callers are named, as text. If it changes, a name may mean somebody else.
    pub fn caller_naming(&self) -> String {
        let claims = self
            .oidc
            .as_ref()
            .map(|oidc| (&oidc.issuer, &oidc.user_claim, &oidc.agent_claim, &oidc.tenant_claim));
        to_json(&(self.auth, claims))
    }

    pub fn allows_unconfined(&self, now: Millis) -> bool {
        self.unconfined_until.is_some_and(|until| now < until.millis())
    }

    /// How long a joined machine's local servers go on after its lease.
    pub fn offline_seconds(&self) -> u32 {
        self.laptops.as_ref().map_or(0, |laptops| laptops.offline_seconds)
    }

    pub fn remember_millis(&self) -> Millis {
        Millis::from(self.remember_seconds) * 1000
    }
}

/// What can refuse a call. Those after `Audit` have no switch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[derive(strum::Display, strum::IntoStaticStr, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case", parse_err_ty = String, parse_err_fn = expected_one_of::<Self>)]
pub enum Defence {
    Allowlist,
    Namespacing,
    Screening,
    Pinning,
    Audience,
    Scopes,
    Rules,
    Schemas,
    Quotas,
    Redaction,
    Egress,
    Flow,
    Approvals,
    Fencing,
    Audit,
    Authentication,
    Lease,
    Disconnect,
    Deprecation,
    Protocol,
    Upstream,
}

impl Defence {
    /// The defences that a profile can switch off.
    pub const SWITCHED: [Self; 15] = [
        Self::Allowlist,
        Self::Namespacing,
        Self::Screening,
        Self::Pinning,
        Self::Audience,
        Self::Scopes,
        Self::Rules,
        Self::Schemas,
        Self::Quotas,
        Self::Redaction,
        Self::Egress,
        Self::Flow,
        Self::Approvals,
        Self::Fencing,
        Self::Audit,
    ];

    pub fn has_switch(self) -> bool {
        self <= Self::Audit
    }

    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[derive(strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Auth {
    None,
    #[default]
    Token,
    Oidc,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[derive(strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Approver {
    #[default]
    Caller,
    SecondPerson,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[derive(strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Personal {
    Email,
    Phone,
    Card,
    Iban,
    Ssn,
}

impl Personal {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[derive(strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Approvals {
    #[default]
    Writes,
    Risky,
    All,
    None,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[derive(strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum EgressAction {
    #[default]
    Refuse,
    Ask,
}

#[cfg(test)]
mod tests {
    use strum::VariantNames;

    use super::*;

    #[test]
    fn every_defence_with_a_switch_is_listed_and_no_other_can_be_switched_off() {
        for name in Defence::VARIANTS {
            let defence: Defence = name.parse().unwrap();
            let settings = Settings {
                off: [defence].into(),
                ..Settings::default()
            };
            assert_eq!(
                settings.is_on(defence),
                !Defence::SWITCHED.contains(&defence),
                "{defence}"
            );
        }
    }
}
