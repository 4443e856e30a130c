//! A `Webhook`, as people write it.

use std::collections::BTreeSet;

use picket_proto::names::TeamName;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The name of the webhook that --webhook-url gives.
pub const FLAG_WEBHOOK: &str = "default";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WebhookSpec {
    /// A chat service's address is a secret, so no address is written here.
    pub url: SecretFile,
    #[serde(default)]
    pub format: WebhookFormat,
    /// The key that each request is signed with, as `whsec_` and base64.
    pub secret: Option<SecretFile>,
    /// With none, it gets every kind.
    #[serde(default)]
    pub events: BTreeSet<EventKind>,
    /// It gets only the events about what these teams own. With none, it gets all.
    #[serde(default)]
    pub teams: BTreeSet<TeamName>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, try_from = "Value")]
#[schemars(!try_from)]
pub struct SecretFile {
    /// In the control plane's --webhook-secrets-dir.
    pub file: String,
}

impl TryFrom<Value> for SecretFile {
    type Error = &'static str;

    /// The usual error would print a secret that has been written in place of its file.
    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let only = value.as_object().filter(|members| members.len() == 1);
        let file = only.and_then(|members| members.get("file")?.as_str());
        let file = file.ok_or("a secret is not written here; put it in a file, and give `{file: NAME}`")?;
        Ok(Self { file: file.into() })
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum WebhookFormat {
    #[default]
    Json,
    Slack,
    Teams,
    GoogleChat,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum EventKind {
    #[serde(rename = "approval.pending")]
    ApprovalPending,
    #[serde(rename = "break-glass.used")]
    BreakGlassUsed,
    #[serde(rename = "clock.wrong")]
    ClockWrong,
    #[serde(rename = "deprecation.notice")]
    DeprecationNotice,
    #[serde(rename = "deprecation.sunset")]
    DeprecationSunset,
    #[serde(rename = "disconnect.made")]
    DisconnectMade,
    #[serde(rename = "disconnect.straggler")]
    DisconnectStraggler,
    #[serde(rename = "exception.expired")]
    ExceptionExpired,
    #[serde(rename = "exception.expiring")]
    ExceptionExpiring,
    #[serde(rename = "leak.stopped")]
    LeakStopped,
    #[serde(rename = "request.decided")]
    RequestDecided,
    #[serde(rename = "request.opened")]
    RequestOpened,
    #[serde(rename = "review.opened")]
    ReviewOpened,
    #[serde(rename = "siem.rejected")]
    SiemRejected,
    #[serde(rename = "verification.failed")]
    VerificationFailed,
    #[serde(rename = "webhook.test")]
    WebhookTest,
}
