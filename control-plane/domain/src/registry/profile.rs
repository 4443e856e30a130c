//! A `Profile`, as people write it.

use std::collections::{BTreeMap, BTreeSet};

use picket_proto::account::ServiceAccount;
use picket_proto::flow::{FlowSettings, GRANT_SECONDS, OperatorGrant, WRITE_GRANT_SECONDS};
use picket_proto::laptop::Laptops;
use picket_proto::names::{ServerName, TeamName};
use picket_proto::policy::{
    Approvals, Approver, Auth, Defence, EgressAction, Millis, Oidc, Quota, Redaction, Settings,
};
use picket_proto::time::{Seconds, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Budget;

const DEFAULT_LEASE_SECONDS: u32 = 3600;
const DEFAULT_SIGN_IN_SECONDS: u32 = 14 * 86_400;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", default)]
pub struct ProfileSpec {
    /// The team that it belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<TeamName>,
    pub servers: Vec<ServerName>,
    pub tools: BTreeMap<ServerName, BTreeSet<String>>,
    pub methods: BTreeSet<String>,
    pub auth: Auth,
    pub oidc: Option<Oidc>,
    pub origins: Vec<String>,
    pub service_accounts: BTreeSet<ServiceAccount>,
    /// What a locked agent may reach by itself, each as `HOST:PORT`.
    pub agent_hosts: BTreeSet<String>,
    pub approvals: Approvals,
    pub approver: Approver,
    pub egress: EgressSpec,
    pub redaction: Redaction,
    pub rules: Option<String>,
    pub quotas: Quotas,
    pub budget: Budget,
    pub search: bool,
    pub audit: AuditSpec,
    pub fencing: Option<bool>,
    /// By a defence's name.
    pub defences: BTreeMap<String, Switch>,
    pub name_limit: Option<usize>,
    pub lease: Option<Seconds>,
    pub recheck: Option<Seconds>,
    /// Where any caller's data may go: a host, `*.DOMAIN`, an address, `*@DOMAIN`, a name or `OWNER/*`.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub destinations: BTreeSet<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub grants: Vec<OperatorGrant>,
    #[serde(skip_serializing_if = "FlowSpec::is_default")]
    pub flow: FlowSpec,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub laptops: Option<LaptopsSpec>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unconfined: Option<Unconfined>,
}

/// Who may put their own machine in the profile with `picket join`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", default)]
pub struct LaptopsSpec {
    /// The identity provider's groups.
    pub groups: BTreeSet<String>,
    /// Of the profiles that a person's groups give, they get the one with the highest.
    pub priority: i32,
    /// Whether a join token and a name will do in place of a sign-in.
    pub unattended: bool,
    /// How long local servers go on after the lease has run out.
    pub offline: Option<Seconds>,
    pub sign_in_for: Option<Seconds>,
}

impl LaptopsSpec {
    pub fn settings(&self) -> Laptops {
        Laptops {
            groups: self.groups.clone(),
            unattended: self.unattended,
            offline_seconds: self.offline.map_or(0, |time| time.0),
            sign_in_seconds: self.sign_in_for.map_or(DEFAULT_SIGN_IN_SECONDS, |time| time.0),
        }
    }
}

/// An exception that lets every command of the profile start on a system that cannot confine it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Unconfined {
    pub until: Time,
    pub reason: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", default)]
pub struct FlowSpec {
    pub granted_by: GrantedBy,
    pub grants_for: Option<Seconds>,
    pub write_grants_for: Option<Seconds>,
    /// Whether a host's conversation id splits a caller's state.
    pub conversations: bool,
    /// Whether a new pod's callers are taken to have read nothing.
    pub fresh_pods: bool,
}

impl FlowSpec {
    fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

/// Who may make a grant.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum GrantedBy {
    #[default]
    Caller,
    Operator,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", default)]
pub struct EgressSpec {
    pub action: EgressAction,
    pub remember_for: Option<Seconds>,
    pub trust_typed: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct AuditSpec {
    /// Whether records keep what came back, redacted and cut to size.
    pub results: bool,
    /// Whether a write waits until the control plane has stored its record.
    pub central: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Quotas {
    pub caller: Option<Rate>,
    pub user: Option<Rate>,
    pub agent: Option<Rate>,
    /// By a group's name.
    pub groups: BTreeMap<String, Rate>,
    pub tenant: Option<Rate>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rate {
    pub calls: std::num::NonZeroU32,
    pub per: Seconds,
}

impl From<Rate> for Quota {
    fn from(rate: Rate) -> Self {
        Self {
            calls: rate.calls.get(),
            seconds: rate.per.0,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase", try_from = "serde_json::Value")]
#[schemars(extend("enum" = ["on", "shadow", "off", true, false]))]
pub enum Switch {
    On,
    Shadow,
    Off,
}

impl TryFrom<serde_json::Value> for Switch {
    type Error = &'static str;

    /// YAML 1.1 tools, `kubectl` among them, turn a bare `off` into `false`.
    fn try_from(value: serde_json::Value) -> Result<Self, Self::Error> {
        match (value.as_str(), value.as_bool()) {
            (Some("on"), _) | (_, Some(true)) => Ok(Self::On),
            (Some("shadow"), _) => Ok(Self::Shadow),
            (Some("off"), _) | (_, Some(false)) => Ok(Self::Off),
            _ => Err("expected `on`, `shadow` or `off`"),
        }
    }
}

impl ProfileSpec {
    pub(super) fn switch(&self, defence: Defence) -> Switch {
        let set = self.defences.get(defence.as_str()).copied().unwrap_or(Switch::On);
        if defence == Defence::Fencing && self.fencing == Some(false) {
            Switch::Off
        } else {
            set
        }
    }

    pub fn settings(&self, egress_reset_at: Millis) -> Settings {
        let defaults = Settings::default();
        let set_to = |switch: Switch| {
            Defence::SWITCHED
                .into_iter()
                .filter(|defence| self.switch(*defence) == switch)
                .collect()
        };
        Settings {
            auth: self.auth,
            oidc: self.oidc.clone(),
            origins: self.origins.clone(),
            name_limit: self.name_limit.unwrap_or(defaults.name_limit),
            off: set_to(Switch::Off),
            shadow: set_to(Switch::Shadow),
            approvals: self.approvals,
            approver: self.approver,
            egress: self.egress.action,
            remember_seconds: self
                .egress
                .remember_for
                .map_or(defaults.remember_seconds, |time| time.0),
            trust_typed: self.egress.trust_typed,
            egress_reset_at,
            redaction: self.redaction.clone(),
            rules: self.rules.clone(),
            caller_quota: self.quotas.caller.map(Into::into),
            tenant_quota: self.quotas.tenant.map(Into::into),
            user_quota: self.quotas.user.map(Into::into),
            agent_quota: self.quotas.agent.map(Into::into),
            group_quotas: self
                .quotas
                .groups
                .iter()
                .map(|(group, rate)| (group.clone(), (*rate).into()))
                .collect(),
            search: self.search,
            keep_results: self.audit.results,
            central_audit: self.audit.central,
            service_accounts: self.service_accounts.clone(),
            agent_hosts: self.agent_hosts.clone(),
            methods: self.methods.clone(),
            recheck_seconds: self.recheck.map_or(defaults.recheck_seconds, |time| time.0),
            flow: self.flow_settings(),
            laptops: self.laptops.as_ref().map(LaptopsSpec::settings),
            unconfined_until: self.unconfined.as_ref().map(|exception| exception.until),
        }
    }

    fn flow_settings(&self) -> FlowSettings {
        FlowSettings {
            destinations: self.destinations.clone(),
            operator_grants: self.grants.clone(),
            callers_may_grant: self.flow.granted_by == GrantedBy::Caller && self.approver == Approver::Caller,
            grant_seconds: self.flow.grants_for.map_or(GRANT_SECONDS, |time| time.0),
            write_grant_seconds: self.flow.write_grants_for.map_or(WRITE_GRANT_SECONDS, |time| time.0),
            conversations: self.flow.conversations,
            fresh_pods: self.flow.fresh_pods,
        }
    }

    pub fn lease_seconds(&self) -> u32 {
        self.lease.map_or(DEFAULT_LEASE_SECONDS, |lease| lease.0)
    }
}
