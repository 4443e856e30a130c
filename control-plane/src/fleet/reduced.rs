//! The policy that is offered to a sidecar from before flow, which refuses any key or word that it does not know.
//!
//! It has the number of the full policy. Ed25519 signatures are deterministic, so every replica makes the same one.

use std::sync::Arc;

use picket_domain::registry;
use picket_proto::flow::{FlowSettings, Grants};
use picket_proto::grpc::Signed;
use picket_proto::policy::{Approvals, Defence, Disconnect, Manifest, Member, Settings, Target};
use picket_proto::signing::{self, SigningKey};

fn settings_without_flow(full: &Settings) -> Settings {
    let mut settings = full.clone();
    settings.flow = FlowSettings::default();
    // It would enforce a rule that is in shadow.
    if let Some(enforced) = full.rules.as_deref().and_then(registry::without_shadow_rules) {
        settings.rules = Some(enforced);
    }
    settings.laptops = None;
    settings.unconfined_until = None;
    settings.off.remove(&Defence::Flow);
    settings.shadow.remove(&Defence::Flow);
    if settings.approvals == Approvals::Risky {
        settings.approvals = Approvals::Writes;
    }
    settings
}

fn is_of_profile(signed: &Signed) -> bool {
    signing::unchecked::<Disconnect>(signed).is_ok_and(|disconnect| matches!(disconnect.target, Target::Profile { .. }))
}

/// The signed policy without flow, parts that vary, or servers that such a sidecar cannot run.
/// `None` if the full one has nothing to leave out.
pub fn sign(full: &Manifest, signer: &SigningKey) -> Option<Signed> {
    let settings = settings_without_flow(&full.settings);
    let is_plain = |member: &Member| member.labels.is_empty() && member.varies.is_empty() && !member.extended;
    let is_off = full.disconnects.iter().any(is_of_profile);
    let has_new_keys = settings != *full.settings || *full.grants != Grants::default();
    if !has_new_keys && !is_off && full.servers.iter().all(is_plain) {
        return None;
    }
    let mut reduced = Manifest {
        settings: settings.into(),
        grants: Arc::default(),
        ..full.clone()
    };
    // Such a sidecar cannot read the disconnect of a profile, so it is given no server in its place.
    reduced.disconnects.retain(|signed| !is_of_profile(signed));
    reduced.servers.retain(|member| !member.extended && !is_off);
    for member in &mut reduced.servers {
        member.labels.clear();
        member.varies.clear();
    }
    Some(signer.sign(&reduced))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn plain() -> Value {
        let servers = json!([{"part": "abc"}]);
        json!({"profile": "p", "number": 7, "settings": Settings::default(), "callers": {}, "servers": servers, "disconnects": []})
    }

    #[test]
    fn a_rule_in_shadow_is_left_out() {
        let permit = "permit (principal, action, resource);\n";
        let full = Settings {
            rules: Some(format!("@shadow forbid (principal, action, resource);\n{permit}")),
            ..Settings::default()
        };
        assert_eq!(settings_without_flow(&full).rules.as_deref(), Some(permit));
    }

    #[test]
    fn each_of_flows_keys_is_left_out_and_a_policy_with_none_is_not_reduced() {
        let signer = SigningKey::from_seed(&[1; 32]).unwrap();
        let manifest = |value: Value| serde_json::from_value::<Manifest>(value).unwrap();
        assert_eq!(sign(&manifest(plain()), &signer), None);
        for (parent, key, value) in [
            ("", "grants", json!({"revoked": ["g"]})),
            ("/servers/0", "labels", json!({"*": {"data": "public"}})),
            ("/servers/0", "varies", json!({"v1:a": [{"field": "description"}]})),
            ("/settings", "flow", json!({"conversations": true})),
            ("/settings", "unconfinedUntil", json!("2030-01-01T00:00:00Z")),
            (
                "/settings",
                "laptops",
                json!({"groups": [], "unattended": true, "offlineSeconds": 0, "signInSeconds": 1}),
            ),
            ("/settings", "off", json!(["flow"])),
            ("/settings", "shadow", json!(["flow"])),
            ("/settings", "approvals", json!("risky")),
        ] {
            let mut full = plain();
            full.pointer_mut(parent).unwrap()[key] = value;
            let expected = signer.sign(&manifest(plain()));
            assert_eq!(sign(&manifest(full), &signer), Some(expected), "{key}");
        }
    }
}
