//! Tests of which keys count as a loosening.

use serde_json::{Value, json};

use super::*;
use crate::registry::Kind;

fn with(kind: Kind, more: &Value) -> Resource {
    let mut spec = if kind == Kind::Server {
        json!({"publisher": "p", "purpose": "p", "command": ["a"]})
    } else {
        json!({})
    };
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    Resource::new(kind, "x", spec).unwrap()
}

/// Each row is a key, a tight spec and a loose one.
fn assert_ordered(kind: Kind, rows: Value) {
    for row in rows.as_array().unwrap() {
        let (tight, loose) = (with(kind, &row[1]), with(kind, &row[2]));
        assert_eq!(loosened(&tight, &loose), [row[0].as_str().unwrap()], "{row}");
        assert_eq!(loosened(&loose, &tight), [""; 0], "{row}");
        for resource in [tight, loose] {
            assert_eq!(Resource::new(kind, "x", resource.spec()).unwrap(), resource);
        }
    }
}

#[test]
fn a_servers_loosening_is_named_and_its_reverse_is_not() {
    let (soon, late) = (json!({"sunset": "2027-01-01"}), json!({"sunset": "2027-06-01"}));
    assert_ordered(
        Kind::Server,
        json!([
            ["sandbox", {"sandbox": {}}, {}],
            ["sandbox", {"sandbox": {"read": ["/a"]}}, {"sandbox": {"write": ["/a"]}}],
            ["sandbox", {"sandbox": {}}, {"sandbox": {"hosts": ["a.example:443"]}}],
            ["credentials", {}, {"credentials": {"env": {"A": {"file": "a"}}}}],
            ["identify", {}, {"identify": true}],
            ["sensitive", {"sensitive": true}, {}],
            ["remember", {"remember": true}, {"remember": false}],
            ["rememberFields", {"remember": true}, {"rememberFields": ["a"]}],
            ["rememberFields", {"rememberFields": ["a", "b"]}, {"rememberFields": ["a"]}],
            ["mayReceive", {"mayReceive": ["a"]}, {"mayReceive": ["*"]}],
            ["toolsMayReceive", {}, {"toolsMayReceive": {"t": ["a"]}}],
            ["requests", {"requests": []}, {"requests": ["roots"]}],
            ["scopes", {"scopes": {}}, {"scopes": {"admin": []}}],
            ["versionChange", {"versionChange": "hold"}, {}],
            ["deprecation", {"deprecation": soon}, {"deprecation": late}],
            ["toolDeprecations", {"toolDeprecations": {"t": soon}}, {}],
            ["intake.onCall", {"intake": {"onCall": "a"}}, {}],
        ]),
    );
}

#[test]
fn a_change_of_trust_or_of_what_runs_is_a_loosening_either_way() {
    let plain = with(Kind::Server, &json!({}));
    for more in [
        json!({"trust": "trusted"}),
        json!({"command": ["b"]}),
        json!({"env": {"A": "1"}}),
        json!({"publisher": "q"}),
    ] {
        let other = with(Kind::Server, &more);
        assert!(
            !loosened(&plain, &other).is_empty() && !loosened(&other, &plain).is_empty(),
            "{more}"
        );
    }
}

#[test]
fn a_profiles_loosening_is_named_and_its_reverse_is_not() {
    let all = "permit (principal, action, resource);";
    let rate = |calls: u32, per: &str| json!({"quotas": {"caller": {"calls": calls, "per": per}}});
    assert_ordered(
        Kind::Profile,
        json!([
            ["servers", {"servers": ["a"]}, {"servers": ["b", "a"]}],
            ["tools", {"servers": ["a"], "tools": {"a": []}}, {"servers": ["a"]}],
            ["tools", {"servers": ["a"], "tools": {"a": ["t"]}}, {"servers": ["a"], "tools": {"a": ["t", "u"]}}],
            ["methods", {}, {"methods": ["x/y"]}],
            ["auth", {}, {"auth": "none"}],
            ["origins", {}, {"origins": ["https://a.example"]}],
            ["approvals", {"approvals": "all"}, {}],
            ["approvals", {}, {"approvals": "none"}],
            ["approver", {"approver": "second-person"}, {}],
            ["egress.action", {}, {"egress": {"action": "ask"}}],
            ["egress.rememberFor", {}, {"egress": {"rememberFor": "1h"}}],
            ["egress.trustTyped", {}, {"egress": {"trustTyped": true}}],
            ["redaction.patterns", {"redaction": {"patterns": ["a"]}}, {}],
            ["redaction.personal", {"redaction": {"personal": ["email"]}}, {}],
            ["rules", {"rules": all}, {}],
            ["rules", {"rules": format!("forbid (principal in Group::\"g\", action, resource);\n{all}")}, {"rules": all}],
            ["quotas.caller", rate(10, "1m"), rate(10, "1s")],
            ["quotas.caller", rate(10, "1m"), rate(600, "1h")],
            ["budget", {"budget": {"tools": 5}}, {"budget": {"tools": 6}}],
            ["defences", {}, {"fencing": false}],
            ["defences", {"defences": {"egress": "shadow"}}, {"defences": {"egress": "off"}}],
            ["lease", {}, {"lease": "2h"}],
            ["recheck", {"recheck": "1s"}, {}],
        ]),
    );
}

#[test]
fn more_pods_more_hosts_for_agents_and_less_waiting_for_records_are_loosenings() {
    assert_ordered(
        Kind::Profile,
        json!([
            ["serviceAccounts", {}, {"serviceAccounts": ["a/b"]}],
            ["serviceAccounts", {"serviceAccounts": ["a/b"]}, {"serviceAccounts": ["a/*"]}],
            ["agentHosts", {}, {"agentHosts": ["a.example:443"]}],
            ["audit.central", {"audit": {"central": true}}, {}],
        ]),
    );
}

#[test]
fn more_people_on_laptops_longer_times_and_unconfined_commands_are_loosenings() {
    let laptops = |laptops: Value| json!({"laptops": laptops});
    let unconfined = |until: &str| json!({"unconfined": {"until": until, "reason": "Windows"}});
    assert_ordered(
        Kind::Profile,
        json!([
            ["laptops", {}, laptops(json!({"groups": ["a"]}))],
            [
                "laptops",
                laptops(json!({"groups": ["a"]})),
                laptops(json!({"groups": ["a", "b"]}))
            ],
            ["laptops", laptops(json!({})), laptops(json!({"unattended": true}))],
            ["laptops", laptops(json!({})), laptops(json!({"offline": "1h"}))],
            ["laptops", laptops(json!({"signInFor": "1d"})), laptops(json!({}))],
            ["unconfined", {}, unconfined("2030-01-01")],
            ["unconfined", unconfined("2030-01-01"), unconfined("2030-01-02")],
        ]),
    );
}

#[test]
fn looser_labels_more_destinations_and_wider_or_longer_grants_are_loosenings() {
    let labels = |labels: Value| json!({"labels": labels});
    assert_ordered(
        Kind::Server,
        json!([
            ["labels", {}, labels(json!({"*": {"data": "public"}}))],
            ["labels", {}, labels(json!({"t": {"effect": "read"}}))],
            ["labels", {}, labels(json!({"t": {"bounded": ["a"]}}))],
            ["labels", labels(json!({"t": {"reach": "open"}})), {}],
            [
                "labels",
                labels(json!({"*": {"text": "trusted"}, "t": {"text": "untrusted"}})),
                labels(json!({"*": {"text": "trusted"}}))
            ],
        ]),
    );
    let grant = |from: Value| json!({"grants": [{"from": from, "destination": "a.example"}]});
    assert_ordered(
        Kind::Profile,
        json!([
            ["approvals", {}, {"approvals": "risky"}],
            ["approvals", {"approvals": "risky"}, {"approvals": "none"}],
            ["defences", {}, {"defences": {"flow": "shadow"}}],
            ["destinations", {}, {"destinations": ["a.example"]}],
            ["grants", {}, grant(json!([]))],
            ["grants", grant(json!(["a"])), grant(json!(["a", "b"]))],
            ["flow.grantedBy", {"flow": {"grantedBy": "operator"}}, {}],
            ["flow.grantsFor", {"flow": {"grantsFor": "1d"}}, {}],
            ["flow.writeGrantsFor", {"flow": {"writeGrantsFor": "1h"}}, {}],
            ["flow.conversations", {}, {"flow": {"conversations": true}}],
            ["flow.freshPods", {}, {"flow": {"freshPods": true}}],
        ]),
    );
}

#[test]
fn a_spec_without_flows_keys_is_stored_without_them() {
    let Resource::Server(_, server) = with(Kind::Server, &json!({})) else {
        unreachable!()
    };
    assert_eq!(json!(server).get("labels"), None);
    let profile = json!(ProfileSpec::default());
    assert_eq!(
        ["destinations", "grants", "flow"].map(|key| profile.get(key)),
        [None; 3]
    );
}
